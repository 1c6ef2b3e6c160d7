package top_test

import (
	"bytes"
	"io"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/top"
)

func ExampleWrite() {
	data, err := os.ReadFile("../testdata/sample.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	if err := top.Write(os.Stdout, bytes.NewReader(data), top.Options{Rows: 2}); err != nil {
		log.Fatal(err)
	}
	// Output:
	// 100ms, 70 events, 5 transactions, 2 commits in 1 syncs
	// 4 waits for 96ms in all, 1 remote demotes, 1 deadlocks
	// cache hit rate: 16.7% of 6 locks, 100.0% of 1 key reads
	//
	// Still waiting at the end (1)
	// WAITED  TRANSACTION   WANTS   BECAUSE OF  HOLDING
	// 20ms    5 (no label)  SH "z"  4 "import"  "z"
	//
	// Transactions at fault
	// CAUSED  WAITS  TRANSACTION                          HOLDING
	// 75ms    2      1 "<b>audit</b><!--<script>\x1b[2J"  ["k/", "k0")
	// 20ms    1      4 "import"                           "z"
	//
	// Ranges
	// WAITED  WAITS  LONGEST  DEMOTES  DEADLOCKS  RANGE
	// 55ms    2      35ms     0        1          "z"
	// 40ms    1      40ms     0        0          "k/</script><img/src=x/onerror=window.hacked=1>"
	//
	// Labels
	// CAUSED  WAITED  WAITS  DEMOTES  DEADLOCKS  TRANSACTIONS  LABEL
	// 1ms     76ms    3      1        1          2             "transfer"
	// 75ms    0s      0      0        0          1             "<b>audit</b><!--<script>\x1b[2J"
}

func sample(tb testing.TB) []byte {
	tb.Helper()
	data, err := os.ReadFile("../testdata/sample.jsonl")
	require.NoError(tb, err)
	return data
}

func report(t *testing.T, data []byte, opts top.Options) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, top.Write(&out, bytes.NewReader(data), opts))
	return out.String()
}

func TestOrders(t *testing.T) {
	assert.Regexp(t, `RANGE\n.*\["k/", "k0"\)\n`, report(t, sample(t), top.Options{By: top.ByDemotes}))
	assert.Regexp(t, `RANGE\n.*"z"\n.*"y"\n`, report(t, sample(t), top.Options{By: top.ByDeadlocks}))
	require.ErrorContains(t, top.Write(io.Discard, nil, top.Options{By: "size"}), `"size"`)
}

func TestWhatATraceLacksIsSaid(t *testing.T) {
	data := sample(t)
	assert.Contains(t, report(t, data[:len(data)/2], top.Options{}), "cut short")
	dump := report(t, []byte(`{"kind":"start","flags":["partial"]}
		{"kind":"lost","other":7,"time_ns":5000}
		{"kind":"lock_time","owner":1,"lock":1,"time_ns":9000,"waited_ns":8000}
		{"kind":"end"}`), top.Options{})
	assert.Contains(t, dump, "last moments")
	assert.Contains(t, dump, "7 events were lost")
	assert.Contains(t, dump, "1 waits for 4µs")
	require.ErrorIs(t, top.Write(io.Discard, strings.NewReader("hello"), top.Options{}), trace.ErrNotTrace)
}
