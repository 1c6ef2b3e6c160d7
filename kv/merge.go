package kv

import (
	"bytes"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/stripe"
)

// A view says which state of a version to read.
type view struct {
	moment
	now int64

	// A transaction's own writes lie on top, if it has any that matter.
	own      *memtable.Table
	ownSeq   uint64
	ownHoles *holeSet
}

// A merger walks the live records of a range, through the layers of a version:
// the newest layer that knows of a key decides. Its methods read mapped files,
// and so run inside shards.Guard; open and close do not.
type merger struct {
	view
	bounds  Range
	reverse bool
	learned *holeSet // the holes as they are now, some too new to use

	tables [3]memtable.Cursor // the first count, newest first; the shards are layer count
	count  int
	shards stripe.Cursor
	valid  layers // those that are at a record
	spent  layers // those whose record has been dealt with
	sought bool

	record stripe.Record
	newest uint64 // the latest commit that has decided anything
	deadRuns
}

// layers is a set of a merger's layers.
type layers uint8

func (m *merger) open(v *version, at view, o ScanOption, r Range) {
	m.close()
	m.view, m.bounds, m.reverse, m.learned = at, r, o.has(reverse), v.holes[at.reach].load()
	if at.own != nil {
		m.addTable(at.own, at.ownSeq)
	}
	for _, t := range [...]*memtable.Table{v.active, v.frozen} {
		if t != nil && !t.Empty() {
			m.addTable(t, at.seq)
		}
	}
	m.shards.Open(v.layout, m.reverse, false)
}

func (m *merger) addTable(t *memtable.Table, seq uint64) {
	m.tables[m.count].Open(t, seq, m.reverse)
	m.count++
}

func (m *merger) close() {
	for i := range m.count {
		m.tables[i].Close()
	}
	m.shards.Close()
	m.view, m.bounds, m.learned, m.record, m.deadRuns = view{}, Range{}, nil, stripe.Record{}, deadRuns{}
	m.count, m.valid, m.spent, m.sought, m.newest = 0, 0, 0, false, 0
}

// next returns the following live record, or nil. A value in the shards has yet to
// be verified.
func (m *merger) next() *stripe.Record {
	if !m.sought {
		m.sought, m.valid = true, 1<<(m.count+1)-1
		m.seek(0, m.pastLeadingHole())
	}
	for {
		m.advance()
		top := m.pick()
		if top < 0 {
			m.endRun(m.reverse)
			return nil
		}
		if r := m.decide(top); r != nil {
			if m.endRun(m.reverse); !stripe.Expired(r.Expiry, m.now) {
				return r
			}
		}
	}
}

// fill adds records to p until it meets q. It returns false if they run out first,
// or the shards fail.
func (m *merger) fill(p *stripe.Pile, q stripe.Quota, values bool) bool {
	for !q.Met(p) {
		switch r := m.next(); {
		case r == nil:
			return false
		case !values:
			p.Add(r.Key, nil, r.Expiry)
		case r == &m.record:
			p.Add(r.Key, r.Value, r.Expiry)
		case !m.shards.AddTo(p):
			return false
		}
		m.drain(p, q)
	}
	return true
}

// drain adds to p the records that next would return, as Cursor.Drain does, if that
// is quick: while they come from the shards, with nothing in a memtable to say otherwise.
func (m *merger) drain(p *stripe.Pile, q stripe.Quota) {
	if m.spent != 1<<m.count {
		return
	}
	for i := range m.count {
		t := &m.tables[i]
		if t.HasDeletedRanges() {
			return
		}
		if m.valid&(1<<i) != 0 && (q.Fence == nil || bytes.Compare(t.Key, q.Fence) < 0 != m.reverse) {
			q.Fence = t.Key // which is never nil
		}
	}
	if !m.shards.Drain(p, &q) {
		m.valid, m.spent = m.valid&^m.spent, 0
	}
}

// seek moves the layers from first on to the start of r, unless they are past it.
func (m *merger) seek(first int, r Range) {
	for i := first; i <= m.count; i++ {
		bit := layers(1) << i
		if m.valid&bit == 0 {
			continue
		}
		var ok bool
		if i < m.count {
			ok = !r.Empty() && m.tables[i].Seek(r)
		} else {
			ok = m.shards.Seek(r)
		}
		if m.spent &^= bit; !ok {
			m.valid &^= bit
		}
	}
}

// skip moves the layers from first on past a range in which they have nothing live.
func (m *merger) skip(first int, dead Range) {
	rest := beyond(m.bounds, dead, m.reverse)
	valid := m.valid
	var past layers
	for i := first; i <= m.count; i++ {
		if valid&(1<<i) != 0 && !dead.Contains(m.key(i)) {
			past |= 1 << i
		}
	}
	m.valid &^= past
	m.seek(first, rest)
	m.valid |= past
}

// beyond returns the part of r that a scan reaches after it has crossed span.
func beyond(r, span Range, reverse bool) Range {
	switch {
	case reverse && len(span.Start) > 0:
		return r.Intersect(Range{End: span.Start})
	case !reverse && span.End != nil:
		return r.Intersect(Range{Start: span.End})
	}
	return Range{End: []byte{}}
}

func (m *merger) advance() {
	for i := range m.count {
		if m.spent&(1<<i) != 0 && !m.tables[i].Next() {
			m.valid &^= 1 << i
		}
	}
	if m.spent&(1<<m.count) != 0 && !m.shards.Next() {
		m.valid &^= 1 << m.count
	}
}

func (m *merger) key(layer int) []byte {
	if layer < m.count {
		return m.tables[layer].Key
	}
	return m.shards.Key
}

// pick returns the newest layer at the next key, or -1, and marks as spent all
// that are at that key.
func (m *merger) pick() int {
	if m.spent = m.valid; m.valid == 1<<m.count {
		return m.count
	}
	top := -1
	for i := 0; i <= m.count; i++ {
		if m.valid&(1<<i) == 0 {
			continue
		}
		order := -1
		if top >= 0 {
			if order = bytes.Compare(m.key(i), m.key(top)); m.reverse {
				order = -order
			}
		}
		if order < 0 {
			top, m.spent = i, 1<<i
		} else if order == 0 {
			m.spent |= 1 << i
		}
	}
	return top
}

// decide returns the record of the layer top, or nil if it has been deleted.
func (m *merger) decide(top int) *stripe.Record {
	for i := range top {
		if !m.tables[i].HasDeletedRanges() {
			continue
		}
		key := m.key(top)
		if dead, seq, ok := m.tables[i].DeletedRange(key); ok {
			m.noteWrite(i, seq)
			m.noteDead(key, seekCost)
			m.skip(i+1, dead)
			return nil
		}
	}
	if top == m.count {
		return &m.shards.Record
	}
	e := &m.tables[top].Entry
	m.noteWrite(top, e.Seq)
	if e.Deleted {
		m.passDead(e.Key)
		return nil
	}
	m.record = stripe.Record{Key: e.Key, Value: e.Value, Expiry: e.Expiry}
	return &m.record
}

// noteWrite notes that a layer's write with this number has decided something.
func (m *merger) noteWrite(layer int, seq uint64) {
	if layer > 0 || m.own == nil {
		m.newest = max(m.newest, seq)
	}
}
