package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/internal/digest"
)

// longest keeps the items of greatest length, in memory for twice its limit.
type longest[T any] struct {
	items  []T
	limit  int
	length func(*T) time.Duration
	seen   int
	floor  time.Duration // of the lengths kept, once any has been dropped
}

func (l *longest[T]) add(item *T) {
	if l.seen++; l.length(item) >= l.floor {
		if l.items = append(l.items, *item); len(l.items)/2 >= l.limit {
			l.trim()
		}
	}
}

func (l *longest[T]) trim() {
	if len(l.items) <= l.limit {
		return
	}
	order := make([]int, len(l.items))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(l.length(&l.items[b]), l.length(&l.items[a])) })
	l.floor = l.length(&l.items[order[l.limit-1]])
	order = order[:l.limit]
	slices.Sort(order)
	for to, from := range order {
		l.items[to] = l.items[from]
	}
	l.items = l.items[:l.limit]
}

// A mark is something that the store did, other than a transaction.
type mark struct {
	Kind  string        `json:"kind"`
	From  time.Duration `json:"from"`
	To    time.Duration `json:"to"`
	Seq   uint64        `json:"seq,omitempty"`
	Count uint64        `json:"count,omitempty"`
	Range string        `json:"range,omitempty"`
}

// A collector is a [digest.Sink] that keeps what lies in a window of time.
type collector struct {
	from, to time.Duration
	limit    int

	txs       longest[digest.Tx]
	waits     longest[digest.Wait]
	deadlocks []digest.Deadlock
	marks     []mark
	syncs     []time.Duration
	omitted   int // deadlocks, marks and syncs past the limit

	checkpoint int // the index in marks of the one that is running, or -1
}

func newCollector(from, to time.Duration, limit int) *collector {
	return &collector{
		from: from, to: to, limit: limit, checkpoint: -1,
		txs:   longest[digest.Tx]{limit: limit, length: func(tx *digest.Tx) time.Duration { return tx.End - tx.Begin }},
		waits: longest[digest.Wait]{limit: limit, length: (*digest.Wait).Duration},
	}
}

func (c *collector) shows(from, to time.Duration) bool { return from <= c.to && to >= c.from }

// fits reports whether a list of this length may take one more item.
func (c *collector) fits(length int) bool {
	if length >= c.limit {
		c.omitted++
	}
	return length < c.limit
}

func (c *collector) Event(e *trace.Event) {
	if c.checkpoint >= 0 {
		c.marks[c.checkpoint].To = e.Time
	}
	m := mark{From: e.Time, To: e.Time, Seq: e.Seq, Count: e.Other}
	switch e.Kind {
	case trace.Sync:
		if c.shows(e.Time, e.Time) && c.fits(len(c.syncs)) {
			c.syncs = append(c.syncs, e.Time)
		}
	case trace.CheckpointBegin:
		if m.Kind = "checkpoint"; e.Time <= c.to && c.fits(len(c.marks)) {
			c.checkpoint, c.marks = len(c.marks), append(c.marks, m)
		}
	case trace.CheckpointEnd:
		c.checkpoint = -1
	case trace.Split, trace.Merge, trace.Lost:
		if m.Kind = e.Kind.String(); e.HasRange() {
			m.Range = digest.RangeOf(e).String()
		}
		if c.shows(e.Time, e.Time) && c.fits(len(c.marks)) {
			c.marks = append(c.marks, m)
		}
	default:
	}
}

func (c *collector) Tx(tx *digest.Tx) {
	if c.shows(tx.Begin, tx.End) {
		c.txs.add(tx)
	}
}

func (c *collector) Wait(w *digest.Wait) {
	if c.shows(w.From, w.To) {
		c.waits.add(w)
	}
}

func (c *collector) Deadlock(d *digest.Deadlock) {
	if c.shows(d.Time, d.Time) && c.fits(len(c.deadlocks)) {
		c.deadlocks = append(c.deadlocks, *d)
	}
}
