// Package digest turns the events of a trace into what people ask about:
// transactions, waits with someone to blame, and deadlocks.
package digest

import (
	"time"

	"github.com/boltwork/boltwork/trace"
)

// A Range is a range of keys that can be a map's key. The zero Range stands for
// one that the trace does not tell.
type Range struct {
	Start, End string
	shape      shape
}

type shape uint8

const (
	unknown shape = iota
	single        // End is unused
	bounded
	unbounded // End is unused
)

// RangeOf returns the range of an event that has one.
func RangeOf(e *trace.Event) Range {
	r := Range{Start: string(e.Start), End: string(e.End), shape: bounded}
	if e.Flags&trace.Single != 0 {
		r.shape = single
	} else if e.End == nil {
		r.shape = unbounded
	}
	return r
}

// Known reports whether the trace told the range.
func (r Range) Known() bool { return r.shape != unknown }

// EndsAfter reports whether r reaches key or beyond.
func (r Range) EndsAfter(key string) bool {
	return r.shape == unbounded || key < r.End || r.shape == single && key <= r.Start
}

func (r Range) overlaps(o Range) bool { return r.EndsAfter(o.Start) && o.EndsAfter(r.Start) }

// A Party is a transaction and a range that it held or wanted.
type Party struct {
	Owner uint64 // 0 if unknown
	Label string
	Range Range
}

// A Tx is one attempt of a transaction. It holds or awaits locks from Begin to
// Released, and then awaits the log until End.
type Tx struct {
	Owner                uint64
	Label                string
	Begin, Released, End time.Duration
	Seq                  uint64
	Locks                int
	Outcome              Outcome
}

// A Wait is one sleep for a sublock.
type Wait struct {
	Party
	Mode     trace.Mode
	From, To time.Duration
	Outcome  Outcome

	// Blocker kept the sublock's queue from moving for longest. Cause is the
	// same, unless Blocker spent most of that time waiting too; then it is the
	// cause of that wait.
	Blocker, Cause Party
}

// Duration returns how long the wait lasted.
func (w *Wait) Duration() time.Duration { return w.To - w.From }

// A Deadlock is a cycle in which each party wants its Range from the next.
type Deadlock struct {
	Time   time.Duration
	Victim uint64
	Cycle  []Party
}

// An Outcome is how a transaction or a wait ended.
type Outcome string

// The outcomes.
const (
	Unfinished Outcome = "unfinished"
	Granted    Outcome = "granted"
	Released   Outcome = "released" // an owner of a lock manager that has no store
	Committed  Outcome = "committed"
	RolledBack Outcome = "rolled back"
	Victim     Outcome = "deadlock victim"
	TimedOut   Outcome = "timed out"
	Canceled   Outcome = "canceled"
)

func outcome(flags trace.Flags, otherwise Outcome) Outcome {
	switch {
	case flags&trace.Victim != 0:
		return Victim
	case flags&trace.Timeout != 0:
		return TimedOut
	case flags&trace.Canceled != 0:
		return Canceled
	}
	return otherwise
}

// A Sink takes what [Read] finds. Nothing that it is passed may be kept by
// pointer.
type Sink interface {
	Event(e *trace.Event)
	Tx(tx *Tx)
	Wait(w *Wait)
	Deadlock(d *Deadlock)
}
