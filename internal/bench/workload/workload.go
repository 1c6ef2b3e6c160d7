// Package workload holds what kvbench asks of an engine, and the checks on its
// answers.
//
// An operation can take under a microsecond, so a step formats nothing,
// allocates nothing and writes to no memory that all clients share.
package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/boltwork/boltwork/internal/bench/engine"
)

// ErrWrong marks an answer that no correct store could have given.
var ErrWrong = errors.New("wrong answer")

// ErrFinished is how a step of a finite job says that no work is left.
var ErrFinished = errors.New("no work left")

func wrongf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrWrong, fmt.Sprintf(format, args...))
}

// Params shape a workload.
type Params struct {
	Clients    int           `json:"clients"`
	Keys       int           `json:"keys"`
	KeySize    int           `json:"key_size"`
	KeyPrefix  int           `json:"key_prefix,omitempty"`
	ValueSize  int           `json:"value_size"`
	Skew       float64       `json:"skew"`
	Think      time.Duration `json:"think_ns,omitempty"`
	ScanLength int           `json:"scan_length"`
	Batch      int           `json:"batch"`
	WriteRate  int           `json:"write_rate"`
	Seed       uint64        `json:"seed"`
	Corpus     *Corpus       `json:"-"`
}

// Default leaves the choice of Keys, ValueSize or Skew to the workload.
const Default = -1

// A Workload is a named kind of work.
type Workload struct {
	Name    string
	About   string
	Clients []int // the default client counts
	Core    bool  // it runs when no workload is named

	fixedKeys int  // if set, Params.Keys does not apply
	valueSize int  // the default, if not 100
	counts    bool // values hold a number, so they need a whole header
	skewed    bool
	plan      func(Params) Job
}

// A Job is one engine's turn at a workload. It remembers what the engine has
// acknowledged, so it cannot be used twice.
type Job struct {
	Unit        string   // what a step counts
	Preload     *Dataset // what the store must hold at the start; nil for nothing
	Writers     int      // goroutines that commit
	Ascending   bool     // keys are written in order
	ReuseValues bool     // see engine.Config
	Finite      bool     // it runs until ErrFinished, and closing the store is part of the work

	// Step returns the function that a client calls over and over.
	Step func(c *Client) Step
	// Bulk, if set, replaces the steps for an engine that LoadsUnsorted.
	Bulk func(ctx context.Context, s engine.Store) (units int, err error)
	// Writer, if set, keeps writing while the clients are measured.
	Writer *Writer
	// Audit checks the store after it has been closed and reopened. A job
	// that writes nothing has none.
	Audit func(r engine.Reader) error
}

// A Step runs and checks one operation, and says how many units that was.
type Step func() (units int, err error)

// The workloads that others have to know by name.
const (
	Put   = "put"   // with one client, it is measured beside a bare write-and-sync loop
	Index = "index" // it needs Params.Corpus
)

const (
	readers = 2
	writers = 64
)

// All lists the workloads in the order in which they run.
var All = []Workload{
	{Name: Put, About: "overwrite one key", Core: true, Clients: []int{1, writers}, plan: mix{update: 100}.plan},
	{Name: "transfer", About: "read two accounts, then write both", Core: true, Clients: []int{writers}, counts: true, plan: planTransfer},
	{Name: "booking", About: "scan a window, insert if it is empty", Core: true, Clients: []int{writers}, plan: planBooking},
	{Name: "get", About: "read one key", Core: true, Clients: []int{readers}, plan: mix{read: 100}.plan},
	{Name: "get-append", About: "get, with Boltwork's AppendValue", Clients: []int{readers}, plan: mix{read: 100, noCopy: true}.plan},
	{Name: "get-skewed", About: "read one key, mostly popular ones", Clients: []int{readers}, skewed: true, plan: mix{read: 100}.plan},
	{Name: "scan", About: "read consecutive keys", Core: true, Clients: []int{readers}, plan: mix{scan: 100}.plan},
	{Name: "scan-nocopy", About: "scan, with Boltwork's NoCopy", Clients: []int{readers}, plan: mix{scan: 100, noCopy: true}.plan},
	{Name: "scan-reverse", About: "scan, backwards", Clients: []int{readers}, plan: mix{scan: 100, reverse: true}.plan},
	{Name: "get-writing", About: "get, while a writer keeps writing", Clients: []int{readers}, plan: mix{read: 100, writing: true}.plan},
	{Name: "scan-writing", About: "scan, while a writer keeps writing", Clients: []int{readers}, plan: mix{scan: 100, writing: true}.plan},
	{Name: "transfer-hot", About: "transfer among 32 accounts", Core: true, Clients: []int{writers}, counts: true, fixedKeys: 32, plan: planTransfer},
	{Name: "queue", About: "add a job at the tail, take one from the head", Clients: []int{writers}, fixedKeys: queueBacklog, plan: planQueue},
	ycsb("a", "50% reads, 50% updates", mix{read: 50, update: 50}),
	ycsb("b", "95% reads, 5% updates", mix{read: 95, update: 5}),
	ycsb("c", "only reads", mix{read: 100}),
	ycsb("d", "95% reads of the latest records, 5% inserts", mix{latest: 95, insert: 5}),
	ycsb("e", "95% scans of 1 to 100 records, 5% inserts", mix{scan: 95, insert: 5, maxScan: 100}),
	ycsb("f", "50% reads, 50% read-modify-writes", mix{read: 50, modify: 50}),
	{Name: "fill", About: "write every key in random order, then close", Core: true, Clients: []int{writers}, plan: fill{}.plan},
	{Name: "fill-ascending", About: "fill, in key order", Clients: []int{1}, plan: fill{ascending: true}.plan},
	{Name: "load", About: "Boltwork's Load of unsorted keys, against the peers' fill", Clients: []int{writers}, plan: fill{bulk: true}.plan},
	{Name: Index, About: "build an inverted index of text files, then close", Core: true, Clients: []int{writers}, plan: planIndex},
}

func ycsb(letter, about string, m mix) Workload {
	return Workload{
		Name: "ycsb-" + letter, About: about, Clients: []int{writers},
		valueSize: 1000, skewed: true, counts: m.modify > 0, plan: m.plan,
	}
}

// Resolve fills in what p leaves to the workload.
func (w Workload) Resolve(p Params) Params {
	const (
		defaultKeys  = 100_000
		defaultBytes = 256 << 20
	)
	if p.ValueSize == Default {
		p.ValueSize = max(w.valueSize, 100)
	}
	if w.counts {
		p.ValueSize = max(p.ValueSize, headerSize)
	}
	if p.Skew == Default {
		p.Skew = 0
		if w.skewed {
			p.Skew = 0.99
		}
	}
	fit := max(MinKeys, defaultBytes/(p.KeySize+p.ValueSize))
	switch {
	case w.fixedKeys > 0:
		p.Keys = min(w.fixedKeys, fit)
	case p.Keys == Default:
		p.Keys = min(defaultKeys, fit)
	}
	return p
}

// Plan starts a job. Its parameters must have been resolved.
func (w Workload) Plan(p Params) Job {
	job := w.plan(p)
	job.Unit = cmp.Or(job.Unit, "op")
	return job
}
