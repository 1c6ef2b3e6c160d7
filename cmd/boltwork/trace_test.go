package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sampleTrace = "../../trace/testdata/sample.jsonl"
	badTrace    = "../../trace/check/testdata/rule06-unlocked-gap.jsonl"
)

// callTrace runs "boltwork trace" with the words of a command line.
func callTrace(t *testing.T, stdin, line string, more ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	status = run(t.Context(), append(strings.Fields("trace "+line), more...), strings.NewReader(stdin), &out, &errs)
	return status, out.String(), errs.String()
}

func TestTraceExitStatus(t *testing.T) {
	for _, c := range []struct {
		line, stdin    string
		status         int
		stdout, stderr string
	}{
		{line: "check " + sampleTrace, stdout: "^ok: "},
		{line: "top " + sampleTrace, stdout: "Transactions at fault"},
		{line: "view -o - " + sampleTrace, stdout: "^<!doctype html>"},
		{line: "check " + badTrace, status: 1, stdout: "^violated: rule 6"},
		{line: "check -", stdin: `{"kind":"start"}`, status: 1, stdout: "^inconclusive: rule 10"},
		{line: "print -", stdin: `{"kind":"start"}`, status: 1, stdout: "start", stderr: "standard input: the trace is cut short"},
		{line: "check main.go", status: 1, stderr: "main.go: not a Boltwork trace"},
		{line: "top missing", status: 1, stderr: "missing"},
		{line: "view -o - --from 1h " + sampleTrace, status: 1, stderr: "ends at 100ms"},
		{line: "", status: 2, stderr: "Usage"},
		{line: "chek x", status: 2, stderr: "unknown command"},
		{line: "check", status: 2, stderr: "1 arg"},
		{line: "print --kind wiat x", status: 2, stderr: "the kinds are begin, "},
		{line: "print --hex --key xy x", status: 2, stderr: "--key"},
		{line: "print --start b --end a x", status: 2, stderr: "no key"},
		{line: "top --by size x", status: 2, stderr: "cannot rank"},
		{line: "view x", status: 2, stderr: "output"},
		{line: "view x -o y --from 2s --to 1s", status: 2, stderr: "no time"},
		{line: "view main.go -o ./main.go", status: 2, stderr: "overwrite"},
	} {
		status, stdout, stderr := callTrace(t, c.stdin, c.line)
		assert.Equal(t, c.status, status, c.line)
		for _, stream := range [][2]string{{c.stdout, stdout}, {c.stderr, stderr}} {
			if stream[0] == "" {
				stream[0] = "^$"
			}
			assert.Regexp(t, stream[0], stream[1], c.line)
		}
	}
}

func TestTracePrintFilters(t *testing.T) {
	for filter, want := range map[string]string{
		"--kind sync,Split":                     "sync split",
		"--tx 1 --kind wait,deadlock,commit":    "wait commit",
		"--tx 2,5 --kind deadlock,begin":        "begin deadlock begin",
		"--key k/0":                             "request create queue state_change promote io_end demote_rq dequeue state_change put shard_write split",
		"--hex --prefix 79 --tx 2":              "queue wait promote lock_time dequeue",
		"--start l --end z --kind create,fill":  "create",
		"--start z --kind create,hit,list_lock": "create hit list_lock",
	} {
		status, stdout, _ := callTrace(t, "", "print "+filter, sampleTrace)
		require.Zero(t, status)
		var kinds []string
		for line := range strings.Lines(stdout) {
			kinds = append(kinds, strings.Fields(line)[2])
		}
		assert.Equal(t, want, strings.Join(kinds, " "), filter)
	}
}

func TestOnlyUnfilteredJSONChecksOK(t *testing.T) {
	for filter, want := range map[string]int{"": 0, "--kind start,stop,end": 1} {
		_, lines, _ := callTrace(t, "", "print --json "+filter, sampleTrace)
		status, _, _ := callTrace(t, lines, "check -")
		assert.Equal(t, want, status, filter)
	}
}

func TestABadTraceLeavesTheOldPage(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.html")
	for path, want := range map[string]int{sampleTrace: 0, "main.go": 1} {
		require.NoError(t, os.WriteFile(page, []byte("old"), 0o600))
		status, _, _ := callTrace(t, "", "view -o", page, path)
		data, err := os.ReadFile(page)
		require.NoError(t, err)
		assert.Equal(t, want, status)
		assert.Equal(t, want != 0, string(data) == "old")
	}
}

func TestAClosedPipeIsQuietButHidesNoFinding(t *testing.T) {
	for args, want := range map[[2]string]int{{"print", sampleTrace}: 0, {"check", badTrace}: 1} {
		r, w := io.Pipe()
		r.CloseWithError(syscall.EPIPE)
		var stderr strings.Builder
		assert.Equal(t, want, run(t.Context(), []string{"trace", args[0], args[1]}, nil, w, &stderr))
		assert.Empty(t, stderr.String())
	}
}

func TestAnInterruptEndsABlockedTraceRead(t *testing.T) {
	stdin, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = io.WriteString(w, `{"kind":"start"}`+"\n")
		cancel()
	}()
	var stderr strings.Builder
	assert.Equal(t, 1, run(ctx, []string{"trace", "check", "-"}, stdin, io.Discard, &stderr))
	assert.Equal(t, "boltwork: interrupted\n", stderr.String())
}
