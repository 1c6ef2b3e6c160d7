// Package report holds kvbench's results and writes them in each format.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/exp/stats"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

// A Report is the outcome of a run.
type Report struct {
	Machine Machine `json:"machine"`
	Cases   []Case  `json:"cases"`
}

// A Machine says where a run took place.
type Machine struct {
	Go    string `json:"go"`
	OS    string `json:"os"`
	Arch  string `json:"arch"`
	Procs int    `json:"gomaxprocs"`
}

func (m Machine) String() string {
	return fmt.Sprintf("%s %s/%s, GOMAXPROCS=%d", m.Go, m.OS, m.Arch, m.Procs)
}

// A Case is one workload at one client count.
type Case struct {
	Workload string          `json:"workload"`
	Unit     string          `json:"unit"`
	Duration time.Duration   `json:"duration_ns,omitempty"` // zero if the work is finite
	Params   workload.Params `json:"params"`
	Tuning   engine.Tuning   `json:"tuning"`
	Results  []Result        `json:"results"`

	// The subject's median throughput over others'; nil if either is missing or not valid.
	VersusBest   *Ratio `json:"versus_best,omitempty"`
	VersusBestTx *Ratio `json:"versus_best_with_transactions,omitempty"`
	VersusLimit  *Ratio `json:"versus_bare_sync,omitempty"`
}

// A Ratio compares the subject with one other engine.
type Ratio struct {
	Engine string  `json:"engine"`
	Value  float64 `json:"value"`
}

// A Result is one engine's part in a case.
type Result struct {
	Engine string      `json:"engine"`
	Mode   string      `json:"mode,omitempty"`
	Role   engine.Role `json:"role"`
	Wrong  string      `json:"wrong,omitempty"`  // the wrong answer that it gave
	Failed string      `json:"failed,omitempty"` // the error that stopped it
	Median Figures     `json:"median"`           // each figure's own median
	Spread float64     `json:"spread"`           // half the range of the throughputs, over their median
	Rounds []Figures   `json:"rounds"`
}

// Figures are the measurements of one turn. Zero may mean not measured.
type Figures struct {
	Throughput  float64 `json:"units_per_second"`
	Units       float64 `json:"units"`
	Seconds     float64 `json:"seconds"`
	Close       float64 `json:"close_seconds"`
	P50         float64 `json:"p50_ns"`
	P99         float64 `json:"p99_ns"`
	P999        float64 `json:"p999_ns"`
	Retries     float64 `json:"retries_per_unit"`
	Allocs      float64 `json:"allocs_per_unit"`
	AllocBytes  float64 `json:"alloc_bytes_per_unit"`
	CPU         float64 `json:"cpu_ns_per_unit"`
	Written     float64 `json:"written_bytes_per_unit"`
	PeakMemory  float64 `json:"peak_memory_bytes"`
	PeakHeap    float64 `json:"peak_live_heap_bytes"`
	Disk        float64 `json:"disk_bytes"`
	Shards      float64 `json:"shards,omitempty"`
	Checkpoints float64 `json:"checkpoints,omitempty"`
	WriterRate  float64 `json:"writer_records_per_second,omitempty"`
}

func (f *Figures) fields() []*float64 {
	return []*float64{
		&f.Throughput, &f.Units, &f.Seconds, &f.Close, &f.P50, &f.P99, &f.P999, &f.Retries, &f.Allocs, &f.AllocBytes,
		&f.CPU, &f.Written, &f.PeakMemory, &f.PeakHeap, &f.Disk, &f.Shards, &f.Checkpoints, &f.WriterRate,
	}
}

// Title names the case for a reader.
func (c Case) Title() string {
	return c.Workload + ", " + english.Plural(c.Params.Clients, "client", "")
}

// Title names the engine and its mode.
func (r Result) Title() string {
	if r.Mode == "" {
		return r.Engine
	}
	return r.Engine + " " + r.Mode
}

// Valid reports whether the engine finished and every answer was right.
func (r Result) Valid() bool { return r.Wrong == "" && r.Failed == "" }

// Record adds the outcome of a turn.
func (r *Result) Record(f Figures, err error) {
	switch {
	case errors.Is(err, workload.ErrWrong):
		r.Wrong = err.Error()
		return
	case err != nil:
		r.Failed = err.Error()
		return
	}
	r.Rounds = append(r.Rounds, f)
	for i, median := range r.Median.fields() {
		values := make([]float64, len(r.Rounds))
		for round := range values {
			values[round] = *r.Rounds[round].fields()[i]
		}
		if *median = stats.Median(values); median == &r.Median.Throughput {
			r.Spread = (slices.Max(values) - slices.Min(values)) / 2 / *median
		}
	}
}

// Rank works out the ratios from the results.
func (c *Case) Rank() {
	c.VersusBest = c.versus(engine.TxPeer, engine.PlainPeer)
	c.VersusBestTx = c.versus(engine.TxPeer)
	c.VersusLimit = c.versus(engine.Limit)
}

func (c *Case) versus(roles ...engine.Role) *Ratio {
	subject, other := c.fastest(engine.Subject), c.fastest(roles...)
	if subject == nil || other == nil {
		return nil
	}
	return &Ratio{other.Title(), subject.Median.Throughput / other.Median.Throughput}
}

func (c *Case) fastest(roles ...engine.Role) (best *Result) {
	for i, r := range c.Results {
		if r.Valid() && slices.Contains(roles, r.Role) && (best == nil || r.Median.Throughput > best.Median.Throughput) {
			best = &c.Results[i]
		}
	}
	return best
}

// Findings describes each wrong answer and failure.
func (r *Report) Findings() (all []string) {
	for _, c := range r.Cases {
		for _, result := range c.Results {
			if !result.Valid() {
				all = append(all, fmt.Sprintf("%s, %s: %s", c.Title(), result.Title(), result.Wrong+result.Failed))
			}
		}
	}
	return all
}

// Formats are the ways to write a report, by name.
var Formats = map[string]func(*Report, io.Writer) error{
	"table":     (*Report).writeTable,
	"json":      (*Report).writeJSON,
	"benchstat": (*Report).writeBenchstat,
	"html":      (*Report).writeHTML,
	"svg":       (*Report).writeSVG,
}

func (r *Report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Merge appends the cases of a report in the json format. Reports from
// different machines do not merge, since a report names only one.
func (r *Report) Merge(text []byte) error {
	var other Report
	switch err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &other); {
	case err != nil:
		return fmt.Errorf("not a report in the json format: %w", err)
	case len(other.Cases) == 0:
		return errors.New("not a report in the json format: it has no cases")
	case len(r.Cases) > 0 && r.Machine != other.Machine:
		return fmt.Errorf("it was measured on %v, and the others on %v", other.Machine, r.Machine)
	}
	r.Machine, r.Cases = other.Machine, append(r.Cases, other.Cases...)
	return nil
}
