package digest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/boltwork/boltwork/trace"
)

// Totals describe a whole trace.
type Totals struct {
	From, To time.Duration // the first and last readings of the clock

	Events, Transactions, Commits, Syncs, Waits, Deadlocks, RemoteDemotes uint64

	Waited time.Duration // summed over all waits

	Grants, CachedGrants uint64 // sublocks granted, and those that needed no queueing
	Reads, CachedReads   uint64 // transactions' reads of one key, and those that a sublock served

	Lost    uint64 // events that the recorder dropped
	Partial bool   // the beginning is missing
	Whole   bool   // the end is there
}

// Warnings says what the trace lacks, in sentences.
func (t *Totals) Warnings() []string {
	var warnings []string
	if t.Partial {
		warnings = append(warnings, "This is a dump of the last moments: waits that began before it are cut short.")
	}
	if t.Lost != 0 {
		warnings = append(warnings, fmt.Sprintf("%d events were lost while recording, so the figures are incomplete.", t.Lost))
	}
	if !t.Whole {
		warnings = append(warnings, "The trace is cut short: the figures cover only what is there.")
	}
	return warnings
}

// A Row is the contention of one range, label or transaction.
type Row struct {
	Party

	Transactions  uint64        // with this label
	Waits         uint64        // on this range, by this label, or caused by this transaction
	Waited        time.Duration // summed over those waits
	Longest       Wait          // of those waits
	Caused        time.Duration // the waiting that this label caused
	RemoteDemotes uint64        // of this range, or asked for by this label
	Deadlocks     uint64        // cycles through this range, or that this label was the victim of
}

func (r *Row) add(w *Wait) {
	r.Waits++
	if r.Waited += w.Duration(); w.Duration() >= r.Longest.Duration() {
		r.Longest = *w
	}
}

// ByWait orders rows by waiting, greatest first.
func ByWait(a, b *Row) int { return cmp.Compare(b.Waited+b.Caused, a.Waited+a.Caused) }

// A Tally is a [Sink] that adds up contention. The zero value is ready.
type Tally struct {
	Totals
	Stuck []Wait // the waits that the trace ends in

	ranges   rows[Range]
	labels   rows[string]
	culprits rows[uint64]
	queued   map[uint64]bool   // the owners whose next grant is not a cached one
	demotes  map[uint64]uint64 // by requesting owner, until its label is sure
	timed    bool              // From is set
}

type rows[K comparable] map[K]*Row

func (m *rows[K]) at(key K, p Party) *Row {
	if *m == nil {
		*m = rows[K]{}
	}
	r := (*m)[key]
	if r == nil {
		r = &Row{Party: p}
		(*m)[key] = r
	}
	return r
}

func (m rows[K]) first(n int, order func(a, b *Row) int) []*Row {
	all := slices.SortedFunc(maps.Values(m), func(a, b *Row) int {
		if c := cmp.Or(order(a, b), ByWait(a, b)); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(b.Transactions, a.Transactions), cmp.Compare(b.RemoteDemotes, a.RemoteDemotes),
			cmp.Compare(a.Owner, b.Owner), cmp.Compare(a.Label, b.Label), Compare(a.Range, b.Range))
	})
	return all[:min(n, len(all))]
}

// Compare orders ranges by their starts.
func Compare(a, b Range) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.shape, b.shape), cmp.Compare(a.End, b.End))
}

// Ranges returns the first n contended ranges in the given order.
func (t *Tally) Ranges(n int, order func(a, b *Row) int) []*Row { return t.ranges.first(n, order) }

// Labels returns the first n labels in the given order.
func (t *Tally) Labels(n int, order func(a, b *Row) int) []*Row { return t.labels.first(n, order) }

// Culprits returns the n transactions that caused the most waiting.
func (t *Tally) Culprits(n int) []*Row { return t.culprits.first(n, ByWait) }

func (t *Tally) onRange(r Range) *Row      { return t.ranges.at(r, Party{Range: r}) }
func (t *Tally) onLabel(label string) *Row { return t.labels.at(label, Party{Label: label}) }

// Event implements [Sink].
func (t *Tally) Event(e *trace.Event) {
	if t.Events++; t.queued == nil {
		t.queued, t.demotes = map[uint64]bool{}, map[uint64]uint64{}
	}
	if t.To = max(t.To, e.Time); e.Flags&trace.Partial != 0 {
		t.Partial = true
	} else if !t.timed {
		t.From, t.timed = t.To, true
	}
	switch e.Kind {
	case trace.Queue, trace.Convert:
		t.queued[e.Owner] = true
	case trace.Promote:
		if t.Grants++; !t.queued[e.Owner] {
			t.CachedGrants++
		}
		delete(t.queued, e.Owner)
	case trace.DemoteRq:
		if e.Flags&trace.Remote != 0 {
			t.RemoteDemotes++
			t.demotes[e.Owner]++
			t.onRange(RangeOf(e)).RemoteDemotes++
		}
	case trace.Hit:
		t.Reads++
		t.CachedReads++
	case trace.IOEnd:
		if e.Mode == trace.SH && e.Flags&trace.Single != 0 {
			t.Reads++
		}
	case trace.Commit:
		t.Commits++
	case trace.Sync:
		t.Syncs++
	case trace.Lost:
		t.Lost += e.Other
	case trace.End:
		t.Whole = true
	default:
	}
}

// Tx implements [Sink].
func (t *Tally) Tx(tx *Tx) {
	t.Transactions++
	row := t.onLabel(tx.Label)
	row.Transactions++
	row.RemoteDemotes += t.demotes[tx.Owner]
	delete(t.demotes, tx.Owner)
	delete(t.queued, tx.Owner)
}

// Wait implements [Sink].
func (t *Tally) Wait(w *Wait) {
	t.Waits++
	t.Waited += w.Duration()
	t.onRange(w.Range).add(w)
	t.onLabel(w.Label).add(w)
	if w.Cause.Owner != 0 {
		t.onLabel(w.Cause.Label).Caused += w.Duration()
		culprit := t.culprits.at(w.Cause.Owner, w.Cause)
		if culprit.add(w); culprit.Longest.Cause.Range.Known() {
			culprit.Party = culprit.Longest.Cause
		}
	}
	if w.Outcome == Unfinished {
		t.Stuck = append(t.Stuck, *w)
	}
}

// Deadlock implements [Sink].
func (t *Tally) Deadlock(d *Deadlock) {
	t.Deadlocks++
	counted := map[Range]bool{}
	for _, p := range d.Cycle {
		if !counted[p.Range] {
			counted[p.Range] = true
			t.onRange(p.Range).Deadlocks++
		}
		if p.Owner == d.Victim {
			t.onLabel(p.Label).Deadlocks++
		}
	}
}
