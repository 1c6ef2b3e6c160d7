package check_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
)

var update = flag.Bool("update", false, "rewrite testdata/reports.txt")

func samples(tb testing.TB, pattern string) map[string][]byte {
	tb.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", pattern+".jsonl"))
	require.NoError(tb, err)
	require.NotEmpty(tb, paths, pattern)
	files := map[string][]byte{}
	for _, path := range paths {
		files[filepath.Base(path)], err = os.ReadFile(path)
		require.NoError(tb, err)
	}
	return files
}

func mustCheck(t *testing.T, data []byte) check.Report {
	t.Helper()
	report, err := check.Trace(bytes.NewReader(data))
	require.NoError(t, err)
	return report
}

func TestGoodTracesPass(t *testing.T) {
	for name, data := range samples(t, "ok-*") {
		report := mustCheck(t, data)
		assert.Equal(t, check.OK, report.Verdict, "%s: %s", name, report)
	}
}

func TestEachRuleRejectsItsBadTraces(t *testing.T) {
	var reports []string
	for rule := check.LifeCycle; rule <= check.Wholeness; rule++ {
		want := check.Violated
		if rule == check.Wholeness {
			want = check.Inconclusive
		}
		for name, data := range samples(t, fmt.Sprintf("rule%02d-*", uint8(rule))) {
			report := mustCheck(t, data)
			assert.Equal(t, want, report.Verdict, name)
			assert.Equal(t, rule, report.Rule, "%s: %s", name, report)
			reports = append(reports, fmt.Sprintf("== %s\n%s\n", name, report))
		}
	}
	slices.Sort(reports)
	got, path := strings.Join(reports, "\n"), filepath.Join("testdata", "reports.txt")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, strings.ReplaceAll(string(want), "\r\n", "\n"), got)
}

func TestNoPrefixOrExcerptIsOK(t *testing.T) {
	var lines [][]byte
	for e, err := range trace.Read(bytes.NewReader(samples(t, "ok-store")["ok-store.jsonl"])) {
		require.NoError(t, err)
		lines = append(lines, append(e.AppendJSON(nil), '\n'))
	}
	whole := bytes.Join(lines, nil)
	require.Equal(t, check.OK, mustCheck(t, whole).Verdict)
	offset := 0
	for i, line := range lines {
		for _, n := range []int{offset, offset + len(line)/2, offset + len(line) - 2} {
			report, _ := check.Trace(bytes.NewReader(whole[:n]))
			require.Equal(t, check.Inconclusive, report.Verdict, "cut to %d bytes", n)
		}
		offset += len(line)
		report := mustCheck(t, bytes.Join(slices.Delete(slices.Clone(lines), i, i+1), nil))
		require.Equal(t, check.Inconclusive, report.Verdict, "without line %d", i+1)
	}
}

func TestForeignInputIsAnError(t *testing.T) {
	report, err := check.Trace(strings.NewReader("GIF89a"))
	require.ErrorIs(t, err, trace.ErrNotTrace)
	assert.Equal(t, check.Inconclusive, report.Verdict)
}

func TestHistoryKeepsAnOldGrant(t *testing.T) {
	data := samples(t, "rule04-key-in-range")["rule04-key-in-range.jsonl"]
	second := []byte(`{"kind":"begin","owner":2`)
	noise := bytes.Repeat([]byte(`{"kind":"snapshot"}`+"\n"), 5000)
	report := mustCheck(t, bytes.Replace(data, second, append(noise, second...), 1))
	assert.Contains(t, report.String(), "promote owner=1 lock=1 mode=SH")
	assert.Contains(t, report.String(), `create lock=1 start="a" end="m"`)
}

func FuzzTrace(f *testing.F) {
	for _, data := range samples(f, "*") {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		report, err := check.Trace(bytes.NewReader(data))
		if err != nil {
			require.Equal(t, check.Inconclusive, report.Verdict)
		}
		require.NotEmpty(t, report.String())
	})
}
