package kv

import (
	"bytes"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/ordered"
	"github.com/boltwork/boltwork/keys"
)

// A deleted key stays in the memtable until the next checkpoint, so the scan for
// a queue's head would cross every job ever taken. Instead, a scan that crosses
// many dead keys leaves word of a hole: a range that has had no live key since
// some commit. Later scans jump it. A put into a hole splits it.
//
// Transactions keep their holes apart from those of snapshots, for which they
// would always be too new. Holes are only hints, and may be forgotten at any time.

// A holeSet maps each hole to the commit since which it has been empty.
type holeSet = ordered.Spans[uint64]

const (
	minHoleCost = 16 // what a run of dead keys must cost, in keys, to be worth a hole
	seekCost    = 4
	maxHoles    = 4096
)

// holes has one writer at a time, and any number of readers. What a reader loads
// must be current at or after the commit that it reads at.
type holes struct {
	published atomic.Pointer[holeSet]
	current   *holeSet // or nil
}

func (h *holes) load() *holeSet { return h.published.Load() }

func (h *holes) publish() {
	if h.current.Len() == 0 || h.current.Len() > maxHoles {
		h.current = nil
		h.published.Store(nil)
		return
	}
	h.published.Store(h.current.Clone())
}

// inherit takes over the holes of a version that gets no more commits.
func (h *holes) inherit(old *holes) {
	h.current, old.current = old.current, nil
	h.published.Store(old.load())
}

func (h *holes) add(r Range, since uint64) {
	if h.current == nil {
		h.current = ordered.NewSpans[uint64]()
	}
	h.current.Set(r, since)
	h.publish()
}

// fill takes the keys that a batch puts out of the holes.
func (h *holes) fill(writes batch.Reader) {
	if h.current == nil {
		return
	}
	changed := false
	var op batch.Op
	for writes.Next(&op) && h.current.Len() <= maxHoles {
		if op.Kind == batch.Put && h.current.Find(op.Key) != nil {
			h.current.Clear(keys.Single(op.Key))
			changed = true
		}
	}
	if changed {
		h.publish()
	}
}

// learnHole records the hole that a merge of v has found, unless it may have
// been written to since. It gives up rather than wait for a commit.
func (db *DB) learnHole(v *version, m *merger) {
	effort := max(m.longestCost, 1024)
	hole, ok := m.takeHole()
	if !ok || !db.mu.TryLock() {
		return
	}
	defer db.mu.Unlock()
	if db.current.Load() == v && !v.mayHaveWritten(hole, m.seq, effort) {
		v.holes[m.reach].add(hole, m.seq)
	}
}

// deadRuns follows the runs of dead keys that a merge crosses.
type deadRuns struct {
	first, last []byte
	cost        int
	leading     bool // first is the start of the merge, and nothing live has been met

	longest     Range
	longestCost int
}

func (d *deadRuns) endRun(reverse bool) {
	if d.cost >= max(minHoleCost, d.longestCost) {
		if reverse {
			d.first, d.last = d.last, d.first
		}
		d.longest, d.longestCost = Between(bytes.Clone(d.first), keys.Next(d.last)), d.cost
	}
	d.cost, d.leading = 0, false
}

func (d *deadRuns) takeHole() (Range, bool) {
	found := d.longestCost > 0
	d.longestCost = 0
	return d.longest, found
}

func (d *deadRuns) noteDead(key []byte, cost int) {
	if d.cost == 0 && !d.leading {
		d.first = key
	}
	d.last = key
	d.cost += cost
}

// holeAt returns a hole that holds key, or nil. Whoever jumps it relies on the
// deletes that made it.
func (m *merger) holeAt(key []byte) *ordered.Span[uint64] {
	hole := m.learned.Find(key)
	if (hole == nil || hole.Value > m.seq) && m.learned != m.holes {
		hole = m.holes.Find(key)
	}
	if hole == nil || hole.Value > m.seq {
		return nil
	}
	m.newest = max(m.newest, hole.Value)
	return hole
}

// pastLeadingHole returns what is left of the merge's range after any hole at its
// start. Holes are made to begin there, so that a queue's head takes one seek.
func (m *merger) pastLeadingHole() Range {
	if m.reverse || m.own != nil {
		return m.bounds
	}
	m.first, m.leading = m.bounds.Start, true
	if hole := m.holeAt(m.first); hole != nil {
		m.noteDead(m.first, seekCost)
		return beyond(m.bounds, hole.Range, false)
	}
	return m.bounds
}

// passDead crosses a deleted key, and the hole that it is in.
func (m *merger) passDead(key []byte) {
	hole, firstLayer := m.ownHoles.Find(key), 0
	if hole == nil || hole.Value > m.ownSeq {
		if hole = m.holeAt(key); m.own != nil {
			firstLayer = 1
		}
	}
	if hole == nil {
		m.noteDead(key, 1)
		return
	}
	m.noteDead(key, seekCost)
	m.skip(firstLayer, hole.Range)
}
