package stripe

import (
	"bytes"
	"slices"

	"github.com/boltwork/boltwork/keys"
)

// A Pile is copies of records. Its index holds no pointers, so filling it costs
// the garbage collector nothing.
type Pile struct {
	Bytes []byte // the records, with gaps between
	Index []Extent
}

// An Extent says where in a Pile's bytes a record lies.
type Extent struct {
	Key, KeyEnd, Value, ValueEnd uint32
	Expiry                       int64
}

// Reset empties p, and keeps its memory.
func (p *Pile) Reset() { p.Bytes, p.Index = p.Bytes[:0], p.Index[:0] }

// Add copies a record onto the pile.
func (p *Pile) Add(key, value []byte, expiry int64) {
	p.push(append(append(p.Bytes, key...), value...), key, expiry)
}

// push takes over longer, which is p's bytes followed by key and its value.
func (p *Pile) push(longer, key []byte, expiry int64) {
	at, split := uint32(len(p.Bytes)), uint32(len(p.Bytes)+len(key))
	p.Bytes, p.Index = longer, append(p.Index, Extent{at, split, split, uint32(len(longer)), expiry})
}

// AddTo copies the current record onto p. It verifies the value as it does, so c
// may have been opened without values. After an error, which Guard returns, c must
// not be moved.
func (c *Cursor) AddTo(p *Pile) bool {
	longer, err := c.walker.appendValue(append(p.Bytes, c.Key...), c.at)
	if err != nil {
		return c.fail(err)
	}
	p.push(longer, c.Key, c.Expiry)
	return true
}

// A Quota says how much to drain.
type Quota struct {
	Count, Size int    // until the pile has this many records, or about this many bytes
	Fence       []byte // unless it is nil, only the records before this key
	Now         int64  // those that have expired by then are passed over
}

// Met reports whether p has its records or its bytes.
func (q *Quota) Met(p *Pile) bool { return len(p.Index) >= q.Count || len(p.Bytes) >= q.Size }

// Drain is a quick way to call Next and add the record to p, again and again. It
// may stop early, as it does before a large record. The Record is then not the
// current one, until the next move. It returns false where Next would have.
func (c *Cursor) Drain(p *Pile, q *Quota) bool {
	for c.drainBlock(p, q) && !q.Met(p) {
		if !c.nextBlock() {
			return false
		}
	}
	return true
}

// drainBlock reports whether it has passed the block's last record.
func (c *Cursor) drainBlock(p *Pile, q *Quota) bool {
	w, left, had := c.walker, c.at, len(p.Index)
	if !c.reverse {
		left = w.count - 1 - c.at
	}
	n := c.within(min(q.Count-had, left), q.Fence)
	if n == 0 {
		return left == 0
	}
	first := c.at + 1
	if c.reverse {
		first = c.at - n
	}
	if !w.pile(p, first, first+n, q.Now) {
		return false
	}
	if c.reverse {
		slices.Reverse(p.Index[had:])
	}
	c.at += n * c.step()
	return n == left
}

// within returns how many of the next n records of the block come before the
// fence, the bounds and any large one.
func (c *Cursor) within(n int, fence []byte) int {
	w, step := c.walker, c.step()
	if fence != nil && (c.reverse && bytes.Compare(fence, w.start) < 0 || !c.reverse && !keys.Below(fence, w.end())) {
		fence = nil
	}
	if fence == nil && c.inside && len(w.large) == 0 {
		return n
	}
	var r Record
	for i := range n {
		large, err := w.record(c.at+step*(i+1), &r)
		if large || err != nil || !c.inside && !c.bounds.Contains(r.Key) || fence != nil && step*bytes.Compare(r.Key, fence) >= 0 {
			return i
		}
	}
	return n
}

// pile adds the records from first up to end with one copy, unless one of them is
// large or malformed. It leaves those that have expired out of the index.
func (b *block) pile(p *Pile, first, end int, now int64) bool {
	had, head, from := len(p.Index), b.head, b.offset(first)
	if end-first > cap(p.Index)-had {
		p.Index = slices.Grow(p.Index, end-first)
	}
	room, n := p.Index[had:had+end-first], 0
	shift, at := len(p.Bytes)-from, from
	for i := first; i < end; i++ {
		next := b.offset(i + 1)
		if at+recordHeaderSize > next || next > len(head) {
			return false
		}
		data := head[at:next]
		flags, key, value := recordLayout(data)
		if flags&flagLarge != 0 || value > len(data) {
			return false
		}
		e := &room[n]
		e.Key, e.KeyEnd, e.Value, e.ValueEnd = uint32(shift+at+key), uint32(shift+at+value), uint32(shift+at+value), uint32(shift+next)
		if e.Expiry = recordExpiry(data); !Expired(e.Expiry, now) {
			n++
		}
		at = next
	}
	p.Index = p.Index[:had+n]
	p.Bytes = append(p.Bytes, head[from:at]...)
	return true
}
