package report

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/boltwork/boltwork/internal/bench/workload"
)

// Setting describes what the title leaves out.
func (c Case) Setting() string {
	p, t := c.Params, c.Tuning
	var parts []string
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	synthetic := c.Workload != workload.Index
	add(synthetic, "%s keys of %d B, values of %d B", humanize.Comma(int64(p.Keys)), p.KeySize, p.ValueSize)
	add(synthetic && p.KeyPrefix > 0, "prefix of %d B", p.KeyPrefix)
	add(synthetic && p.Skew > 0, "skew %g", p.Skew)
	add(p.Think > 0, "think %v", p.Think)
	add(t.MemoryBudget > 0, "memory budget %s", size(float64(t.MemoryBudget)))
	add(t.ShardSize > 0, "shard size %s", size(float64(t.ShardSize)))
	add(t.SyncDelay > 0, "sync delay %v, which the peers do not pay", t.SyncDelay)
	add(t.Cold, "cold")
	add(c.Duration > 0, "%v", c.Duration)
	add(c.Duration == 0, "Close included")
	return strings.Join(parts, ", ")
}

// Verdict spells out the ratios.
func (c Case) Verdict() string {
	var parts []string
	if r := c.VersusBest; r != nil {
		parts = append(parts, fmt.Sprintf("%.2f× the best peer (%s)", r.Value, r.Engine))
	}
	if r := c.VersusBestTx; r != nil && c.VersusBest != nil && *r != *c.VersusBest {
		parts = append(parts, fmt.Sprintf("%.2f× the best with transactions (%s)", r.Value, r.Engine))
	}
	if r := c.VersusLimit; r != nil {
		parts = append(parts, fmt.Sprintf("%.0f%% of a bare write and sync", 100*r.Value))
	}
	return strings.Join(parts, ", ")
}

func size(bytes float64) string { return humanize.IBytes(uint64(bytes)) }

func rate(perSecond float64) string { return humanize.Comma(int64(math.Round(perSecond))) }

// latency keeps three digits.
func latency(nanos float64) string {
	return time.Duration(nanos).Round(time.Duration(math.Pow10(int(math.Log10(nanos)) - 2))).String()
}

func decimals(n int) func(float64) string {
	return func(x float64) string { return fmt.Sprintf("%.*f", n, x) }
}

// Rows is the case's table, headings first. The throughput comes second, and any
// other column is left out if it is zero for every engine.
func (c Case) Rows() [][]string {
	rows := [][]string{{"engine", c.Unit + "s/s"}}
	for _, r := range c.Results {
		throughput := rate(r.Median.Throughput)
		if r.Wrong != "" {
			throughput = "WRONG"
		} else if r.Failed != "" {
			throughput = "FAILED"
		}
		rows = append(rows, []string{r.Title(), throughput})
	}
	column := func(heading string, format func(float64) string, pick func(Result) float64) {
		shown := func(r Result) bool { return r.Valid() && pick(r) > 0 }
		if !slices.ContainsFunc(c.Results, shown) {
			return
		}
		rows[0] = append(rows[0], heading)
		for i, r := range c.Results {
			cell := "-"
			if shown(r) {
				cell = format(pick(r))
			}
			rows[i+1] = append(rows[i+1], cell)
		}
	}
	per := "/" + c.Unit
	column("spread", func(x float64) string { return fmt.Sprintf("±%.0f%%", 100*x) }, func(r Result) float64 { return r.Spread })
	column("p50", latency, func(r Result) float64 { return r.Median.P50 })
	column("p99", latency, func(r Result) float64 { return r.Median.P99 })
	column("p99.9", latency, func(r Result) float64 { return r.Median.P999 })
	column("retries"+per, decimals(3), func(r Result) float64 { return r.Median.Retries })
	column("cpu"+per, latency, func(r Result) float64 { return r.Median.CPU })
	column("allocs"+per, decimals(1), func(r Result) float64 { return r.Median.Allocs })
	column("written"+per, size, func(r Result) float64 { return math.Floor(r.Median.Written) })
	column("memory", size, func(r Result) float64 { return r.Median.PeakMemory })
	column("disk", size, func(r Result) float64 { return r.Median.Disk })
	column("shards", rate, func(r Result) float64 { return r.Median.Shards })
	column("checkpoints", rate, func(r Result) float64 { return r.Median.Checkpoints })
	column("writes/s", rate, func(r Result) float64 { return r.Median.WriterRate })
	return rows
}

func (r *Report) writeTable(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, r.Machine)
	for _, c := range r.Cases {
		fmt.Fprintf(out, "\n%s: %s\n", c.Title(), c.Setting())
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
		for _, row := range c.Rows() {
			fmt.Fprintln(table, strings.Join(row, "\t")+"\t")
		}
		if err := table.Flush(); err != nil {
			return err
		}
		if verdict := c.Verdict(); verdict != "" {
			fmt.Fprintf(out, "  => %s\n", verdict)
		}
	}
	return out.Flush()
}

// writeBenchstat writes a line for each valid round.
func (r *Report) writeBenchstat(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "goos: %s\ngoarch: %s\npkg: kvbench\n", r.Machine.OS, r.Machine.Arch)
	for _, c := range r.Cases {
		for _, result := range c.Results {
			if !result.Valid() {
				continue
			}
			name := fmt.Sprintf("BenchmarkKV/workload=%s/clients=%d/engine=%s-%d",
				c.Workload, c.Params.Clients, strings.ReplaceAll(result.Engine, " ", "_"), r.Machine.Procs)
			for _, f := range result.Rounds {
				fmt.Fprintf(out, "%s %.0f %.1f ns/op %.0f p50-ns %.0f p99-ns %.0f p99.9-ns %.4f retries/op",
					name, f.Units, f.Seconds*1e9/f.Units, f.P50, f.P99, f.P999, f.Retries)
				fmt.Fprintf(out, " %.0f cpu-ns/op %.0f B/op %.2f allocs/op %.0f written-B/op %.0f memory-B %.0f disk-B\n",
					f.CPU, f.AllocBytes, f.Allocs, f.Written, f.PeakMemory, f.Disk)
			}
		}
	}
	return out.Flush()
}
