package view_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/view"
)

// browse opens the page of a trace in headless Chromium, and runs one of the
// scenarios of testdata/scenarios.js in it.
func browse(t *testing.T, data func() []byte, scenario string) {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH, so the page is not tested in a browser")
	}
	script, err := os.ReadFile("testdata/scenarios.js")
	require.NoError(t, err)
	script = fmt.Appendf(bytes.ReplaceAll(script, []byte("\r"), nil), "run(%s);", scenario)
	hash := sha256.Sum256(script)
	page := strings.NewReplacer(
		"script-src ", "script-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"' ",
		"</body>", "<script>"+string(script)+"</script></body>",
	).Replace(pageOf(t, data(), view.Options{}))
	dir := t.TempDir()
	path := filepath.Join(dir, "page.html")
	require.NoError(t, os.WriteFile(path, []byte(page), 0o600))

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"),
		"--window-size=1400,900", "--enable-logging=stderr", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not run as root without it
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), chromium, append(args, path)...)
	cmd.Stderr = &stderr
	dom, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	require.Empty(t, regexp.MustCompile(`.*:CONSOLE.*`).FindAllString(stderr.String(), -1))
	result := regexp.MustCompile(`<body data-result="([^"]*)"`).FindSubmatch(dom)
	require.NotNil(t, result, "the scenario did not run")
	require.Equal(t, "passed", html.UnescapeString(string(result[1])))
}

func TestThePageInABrowser(t *testing.T) {
	browse(t, func() []byte { return sample(t) }, "sample")
}

func TestAnEmptyPageInABrowser(t *testing.T) {
	browse(t, func() []byte { return []byte(`{"kind":"start"}`) }, "empty")
}

func TestAMillionEventsInABrowser(t *testing.T) {
	browse(t, func() []byte { return convoy(t, 50_000) }, "million")
}

// convoy returns a trace of 20 events to a transaction, in which each waits for
// the one before.
func convoy(t *testing.T, transactions uint64) []byte {
	var buf bytes.Buffer
	var tr trace.Tracer
	require.NoError(t, tr.Start(&buf, trace.Options{Lossless: true}))
	for id := uint64(1); id <= transactions; id++ {
		lock := 1 + id%1000
		tr.Emit(trace.Event{Kind: trace.Begin, Owner: id, Label: fmt.Sprint("job ", id%20)})
		if id > 1 {
			tr.Emit(trace.Event{Kind: trace.Wait, Owner: id, Lock: lock, Other: id - 1, Flags: trace.Single, Start: fmt.Append(nil, lock)})
			tr.Emit(trace.Event{Kind: trace.Dequeue, Owner: id - 1, Lock: lock})
			tr.Emit(trace.Event{Kind: trace.Promote, Owner: id, Lock: lock})
			tr.Emit(trace.Event{Kind: trace.Release, Owner: id - 1})
			tr.Emit(trace.Event{Kind: trace.LockTime, Owner: id, Lock: lock})
		}
		for range 15 {
			tr.Emit(trace.Event{Kind: trace.Snapshot})
		}
	}
	require.NoError(t, tr.Stop())
	return buf.Bytes()
}
