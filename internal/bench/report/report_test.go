package report_test

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/report"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

func result(name string, role engine.Role, throughputs ...float64) report.Result {
	r := report.Result{Engine: name, Role: role}
	for _, x := range throughputs {
		r.Record(report.Figures{Throughput: x, Units: x, Seconds: 1, P50: 1234567 / x}, nil)
	}
	return r
}

func sample() *report.Report {
	cheat := result("cheat", engine.TxPeer, 9000)
	cheat.Record(report.Figures{}, fmt.Errorf("%w: key <script>", workload.ErrWrong))
	c := report.Case{
		Workload: "booking", Unit: "op", Duration: time.Second,
		Params: workload.Params{Clients: 8, Keys: 1000, KeySize: 16, ValueSize: 100},
		Results: []report.Result{
			result("ours", engine.Subject, 1100, 900, 1000), result("slow", engine.TxPeer, 100),
			result("plain", engine.PlainPeer, 2000), cheat,
		},
	}
	c.Rank()
	return &report.Report{Machine: report.Machine{Go: "go1", OS: "linux", Arch: "amd64", Procs: 2}, Cases: []report.Case{c}}
}

func written(t testing.TB, r *report.Report, format string) string {
	var out strings.Builder
	require.NoError(t, report.Formats[format](r, &out))
	return out.String()
}

func TestTable(t *testing.T) {
	assert.Equal(t, `go1 linux/amd64, GOMAXPROCS=2

booking, 8 clients: 1,000 keys of 16 B, values of 100 B, 1s
  engine  ops/s  spread     p50
    ours  1,000    ±10%  1.23µs
    slow    100       -  12.3µs
   plain  2,000       -   617ns
   cheat  WRONG       -       -
  => 0.50× the best peer (plain), 10.00× the best with transactions (slow)
`, written(t, sample(), "table"))
}

func TestBenchstatHasALineForEachValidRound(t *testing.T) {
	text := written(t, sample(), "benchstat")
	assert.Equal(t, 5, strings.Count(text, "\nBenchmarkKV/"))
	assert.Contains(t, text, "BenchmarkKV/workload=booking/clients=8/engine=plain-2 2000 500000.0 ns/op 617 p50-ns")
}

func TestPageIsSelfContainedAndKeepsTextAsText(t *testing.T) {
	page := written(t, sample(), "html")
	assert.Contains(t, page, "key &lt;script&gt;")
	assert.Contains(t, page, `class="bar subject" style="width: 50%"`)
	assert.NotRegexp(t, `<script|<link|src=|href=`, page)
}

func TestChartDrawsALossToTheLeft(t *testing.T) {
	var svg struct {
		Lines []struct {
			X int `xml:"x1,attr"`
		} `xml:"line"`
		Bars []struct {
			X     int    `xml:"x,attr"`
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(written(t, sample(), "svg")), &svg))
	half, one, bar := svg.Lines[0].X, svg.Lines[1].X, svg.Bars[1]
	assert.Equal(t, half, bar.X)
	assert.Equal(t, fmt.Sprint(one-half), bar.Width)
}

func TestMerge(t *testing.T) {
	text := written(t, sample(), "json")
	var merged report.Report
	require.NoError(t, merged.Merge([]byte(text)))
	assert.Equal(t, sample(), &merged)
	require.NoError(t, merged.Merge([]byte("\ufeff"+strings.ReplaceAll(text, `"keys": 1000`, `"keys": 5000`))))
	assert.Contains(t, written(t, &merged, "svg"), "booking, 8 clients, 5,000 keys")

	require.ErrorContains(t, merged.Merge([]byte(strings.ReplaceAll(text, "amd64", "arm64"))), "arm64")
	require.ErrorContains(t, merged.Merge([]byte("{}")), "no cases")
	require.ErrorContains(t, merged.Merge([]byte("booking")), "not a report")
}

func FuzzMerge(f *testing.F) {
	f.Add(written(f, sample(), "json"))
	f.Add(`{"cases":[{"results":[{}],"versus_best":{"value":1e308}},{}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var r report.Report
		if r.Merge([]byte(text)) == nil {
			for _, write := range report.Formats {
				require.NoError(t, write(&r, io.Discard))
			}
		}
	})
}
