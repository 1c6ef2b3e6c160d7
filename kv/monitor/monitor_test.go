package monitor_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/monitor"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	markup = "<img src=x>\x1b\xff"
	secret = "swordfish"
)

func open(t *testing.T, dir string) *kv.DB {
	db, err := kv.Open(dir, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func request(db *kv.DB, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	monitor.Handler(db).ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func get(db *kv.DB, target string) string { return request(db, http.MethodGet, target).Body.String() }

type claims struct {
	Count int
	First []struct {
		Label, Mode       string
		Range             struct{ Text string }
		Holders, Blockers *claims
	}
}

type report struct {
	State, Stopped string
	Figures        map[string]float64
	Waiters, Locks claims
	Shards         []struct{ Records int }
}

func reportOf(t require.TestingT, db *kv.DB) (r report) {
	require.NoError(t, json.Unmarshal([]byte(get(db, "/status.json")), &r))
	return r
}

// hold begins a transaction that keeps a lock until the test ends.
func hold(t *testing.T, db *kv.DB, label string, r kv.Range, mode kv.Mode) *kv.Tx {
	tx, err := db.Begin(t.Context(), kv.Label(label))
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	require.NoError(t, tx.Lock(r, mode))
	return tx
}

// await returns once a transaction is waiting for a lock, as it does until the test ends.
func await(t *testing.T, db *kv.DB, label string, r kv.Range, mode kv.Mode) {
	waits := db.Stats().Locks.Waits
	var running sync.WaitGroup
	running.Go(func() { _ = db.Update(t.Context(), func(tx *kv.Tx) error { return tx.Lock(r, mode) }, kv.Label(label)) })
	t.Cleanup(running.Wait)
	require.Eventually(t, func() bool { return db.Stats().Locks.Waits > waits }, time.Minute, time.Millisecond)
}

func TestWhoWaitsForWhom(t *testing.T) {
	db := open(t, t.TempDir())
	hold(t, db, "reader", kv.Prefix([]byte("a")), kv.Shared)
	hold(t, db, "elsewhere", kv.Key([]byte("b")), kv.Exclusive)
	await(t, db, "writer", kv.Key([]byte("a1")), kv.Exclusive)
	await(t, db, "latecomer", kv.Between([]byte("a0"), []byte("b")), kv.Shared)

	r := reportOf(t, db)
	assert.Equal(t, 2, r.Locks.Count)
	assert.Equal(t, "elsewhere", r.Locks.First[1].Holders.First[0].Label)
	require.Equal(t, 2, r.Waiters.Count)
	late, writer := r.Waiters.First[0], r.Waiters.First[1]
	assert.Equal(t, []string{"latecomer", "SH", "writer", "EX", `"a1"`}, []string{late.Label, late.Mode, writer.Label, writer.Mode, writer.Range.Text})
	assert.Zero(t, late.Blockers.Count)
	require.Equal(t, 1, writer.Blockers.Count)
	assert.Equal(t, "reader", writer.Blockers.First[0].Label)
	assert.EqualValues(t, 4, r.Figures["transactions"])
	assert.Regexp(t, `(?s)latecomer.*an earlier waiter.*writer.*reader.*Locks held.*</html>`, get(db, "/"))
}

func TestManyLocksMakeAShortList(t *testing.T) {
	db := open(t, t.TempDir())
	tx := hold(t, db, "bulk", kv.Key(nil), kv.Exclusive)
	for i := range 999 {
		require.NoError(t, tx.Put(fmt.Append(nil, i), nil))
	}
	await(t, db, "all", kv.All(), kv.Shared)
	r := reportOf(t, db)
	assert.Equal(t, 1000, r.Locks.Count)
	assert.Len(t, r.Locks.First, 200)
	assert.Equal(t, 1, r.Waiters.First[0].Blockers.Count)
	assert.Contains(t, get(db, "/"), "and 800 more")
}

func TestKeysAreEscapedAndValuesNeverShown(t *testing.T) {
	db := open(t, t.TempDir())
	require.NoError(t, db.Tracer().StartRing(0))
	require.NoError(t, db.Put(t.Context(), []byte(markup), []byte(secret)))
	require.NoError(t, hold(t, db, markup, kv.Key([]byte(markup)), kv.Exclusive).Put([]byte(markup), []byte(secret)))
	await(t, db, markup, kv.Key([]byte(markup)), kv.Shared)
	for _, target := range []string{"/", "/status.json", "/metrics", "/trace"} {
		body := get(db, target)
		assert.NotContains(t, body, secret, target)
		assert.Equal(t, target == "/trace", strings.Contains(body, "<img") || strings.Contains(body, "\x1b"), target)
	}
	assert.Contains(t, get(db, "/"), html.EscapeString(`"<img src=x>\x1b\xff"`))
	require.NoError(t, db.Tracer().Stop())
}

func TestMetrics(t *testing.T) {
	db := open(t, t.TempDir())
	for i := range 3 {
		require.NoError(t, db.Put(t.Context(), fmt.Append(nil, i), nil))
	}
	require.NoError(t, db.Compact(t.Context()))
	metrics, r := get(db, "/metrics"), reportOf(t, db)
	assert.Regexp(t, `^(# HELP boltwork_[a-z_]+ [^\\\n]+\n# TYPE boltwork_[a-z_]+ (counter|gauge)\nboltwork_[a-z_]+ [0-9.]+\n)+$`, metrics)
	assert.Equal(t, len(r.Figures), strings.Count(metrics, "# TYPE"), "a name is used twice")
	for _, line := range []string{"up 1", "commits_total 3", "records 3", "shards 1"} {
		assert.Contains(t, metrics, "\nboltwork_"+line+"\n")
	}
	assert.Equal(t, 3, r.Shards[0].Records)

	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	for name := range r.Figures {
		assert.True(t, bytes.Contains(manual, []byte("`"+name+"`")), "the manual lacks %s", name)
	}
}

func TestAStoppedStoreAndAClosedOne(t *testing.T) {
	dir := t.TempDir()
	db := open(t, dir)
	require.NoError(t, db.Put(t.Context(), []byte("k"), []byte(secret)))
	require.NoError(t, db.Close())
	assert.Equal(t, "closed", reportOf(t, db).State)
	assert.Contains(t, get(db, "/"), "</html>")

	db = open(t, dir)
	path := db.Stats().Shards[0].Path
	require.NoError(t, db.Close())
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(secret), []byte(strings.ToUpper(secret))), 0o600))
	db = open(t, dir)
	_, err = db.Get(t.Context(), []byte("k"))
	require.ErrorIs(t, err, kv.ErrCorrupt)
	r := reportOf(t, db)
	assert.Equal(t, "stopped", r.State)
	assert.Contains(t, r.Stopped, "corrupt")
	assert.Contains(t, get(db, "/metrics"), "\nboltwork_up 0\n")
	assert.Contains(t, get(db, "/"), "Writes fail")
}

func TestLinksWorkUnderAnyPrefix(t *testing.T) {
	h, mux := monitor.Handler(open(t, t.TempDir())), http.NewServeMux()
	mux.Handle("/{$}", h)
	mux.Handle("/{name}", h)
	mux.Handle("/debug/trace/", h)
	mux.Handle("/cut/", http.StripPrefix("/cut/", h))
	mux.Handle("/a:b/c%20d/", http.StripPrefix("/a:b", h))
	mux.Handle("/a:b/c%20d", http.StripPrefix("/a:b", h))
	fetch := func(target string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, nil))
		return w
	}
	for _, prefix := range []string{"/", "/debug/trace/", "/cut/", "/a:b/c%20d/", "/a:b/c%20d"} {
		var types []string
		for _, link := range regexp.MustCompile(`(?:<a href|action)="([^"]*)"`).FindAllStringSubmatch(fetch(prefix).Body.String(), -1) {
			base, err := url.Parse(prefix)
			require.NoError(t, err)
			target, err := base.Parse(link[1] + "?seconds=0.001")
			require.NoError(t, err)
			assert.True(t, strings.HasPrefix(target.String(), prefix), target)
			kind, _, _ := strings.Cut(fetch(target.String()).Header().Get("Content-Type"), ";")
			types = append(types, kind)
		}
		assert.Equal(t, []string{"application/json", "text/plain", "application/octet-stream"}, types, prefix)
	}
}

func TestRefusals(t *testing.T) {
	db := open(t, t.TempDir())
	assert.Equal(t, http.StatusMethodNotAllowed, request(db, http.MethodPost, "/").Code)
	for _, seconds := range []string{"0", "-1", "301", "NaN", "5s"} {
		assert.Equal(t, http.StatusBadRequest, request(db, http.MethodGet, "/trace?seconds="+seconds).Code, seconds)
	}
	assert.Empty(t, request(db, http.MethodHead, "/trace?seconds=300").Body.String())

	require.NoError(t, db.Tracer().Start(io.Discard, trace.Options{}))
	w := request(db, http.MethodGet, "/trace")
	assert.Equal(t, http.StatusConflict, w.Code)
	assert.Empty(t, w.Header().Get("Content-Disposition"))
	assert.True(t, db.Tracer().On(), "the application's own trace was stopped")
	require.NoError(t, db.Tracer().Stop())
}

func TestATraceOutlastsTheServersTimeoutAndChecksOK(t *testing.T) {
	db := open(t, t.TempDir())
	server := httptest.NewUnstartedServer(monitor.Handler(db))
	server.Config.WriteTimeout = 100 * time.Millisecond
	server.Start()
	defer server.Close()
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		for db.Put(ctx, []byte("busy key"), nil) == nil {
			time.Sleep(time.Millisecond)
		}
	})
	defer writing.Wait()
	defer stop()

	response, err := server.Client().Get(server.URL + "/trace?seconds=0.3")
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Regexp(t, `^attachment; filename="boltwork-\d{8}-\d{6}\.trace"$`, response.Header.Get("Content-Disposition"))
	verdict, err := check.Trace(response.Body)
	require.NoError(t, err)
	assert.Equal(t, check.OK, verdict.Verdict, verdict)
	assert.False(t, db.Tracer().On())
}

type brokenResponse struct{ *httptest.ResponseRecorder }

func (brokenResponse) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestATraceEndsWhenTheClientLeaves(t *testing.T) {
	db := open(t, t.TempDir())
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	monitor.Handler(db).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, http.MethodGet, "/trace?seconds=300", nil))
	assert.False(t, db.Tracer().On())
	monitor.Handler(db).ServeHTTP(brokenResponse{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/trace?seconds=300", nil))
	assert.False(t, db.Tracer().On())
}

func TestThePageRefreshesInABrowser(t *testing.T) {
	chromium, err := exec.LookPath("chromium")
	if err != nil || testing.Short() {
		t.Skip("this needs chromium on PATH, and a few seconds")
	}
	db := open(t, t.TempDir())
	hold(t, db, markup, kv.Key([]byte(markup)), kv.Exclusive)
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) > 2 {
			http.Error(w, "gone", http.StatusBadGateway)
			return
		}
		time.Sleep(2 * time.Millisecond) // the browser's clock is virtual, and a rate needs real time
		assert.NoError(t, db.Put(r.Context(), nil, nil))
		monitor.Handler(db).ServeHTTP(w, r)
	}))
	defer server.Close()
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--virtual-time-budget=5000", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not run as root without it
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), chromium, append(args, server.URL+"/store/")...)
	cmd.Stderr = &stderr
	dom, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	assert.NotContains(t, stderr.String(), "Content Security Policy")
	assert.Regexp(t, `id="commits_total" data-value="2" data-unit="">[\d.]+/s<`, string(dom))
	assert.Contains(t, string(dom), `role="alert">The application does not answer`)
	assert.NotContains(t, string(dom), "<img")
}
