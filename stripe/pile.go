package stripe

import "bytes"

// A Pile is copies of records. Its index holds no pointers, so filling it costs
// the garbage collector nothing.
type Pile struct {
	Keys, Values []byte // end to end
	NoValues     bool   // Add leaves them out
	ends         []pileEnd
}

type pileEnd struct {
	key, value uint32
	expiry     int64
}

// Reset empties p, and keeps its memory.
func (p *Pile) Reset() {
	p.Keys, p.Values, p.ends = p.Keys[:0], p.Values[:0], append(p.ends[:0], pileEnd{})
}

// Len returns the number of records, after a Reset.
func (p *Pile) Len() int { return len(p.ends) - 1 }

// Add copies r onto the pile.
func (p *Pile) Add(r *Record) { p.add(r.Key, r.Value, r.Expiry) }

func (p *Pile) add(key, value []byte, expiry int64) {
	if p.Keys = append(p.Keys, key...); !p.NoValues {
		p.Values = append(p.Values, value...)
	}
	p.ends = append(p.ends, pileEnd{uint32(len(p.Keys)), uint32(len(p.Values)), expiry})
}

// Span returns where record i lies in Keys and in Values.
func (p *Pile) Span(i int) (keyFrom, keyTo, valueFrom, valueTo uint32) {
	from, to := &p.ends[i], &p.ends[i+1]
	return from.key, to.key, from.value, to.value
}

// Expiry returns that of record i.
func (p *Pile) Expiry(i int) int64 { return p.ends[i+1].expiry }

// Drain is a quick way to call Next and add the record to p, up to n times. It
// stops at the end of the block, and before a record that is not simple: one that
// is large, has expired by now, or is at or past the fence, if there is one. The
// Record is then not the current one, until the next move.
func (c *Cursor) Drain(p *Pile, n int, now int64, fence []byte, fenced bool) {
	w, step := c.walker, 1
	if c.reverse {
		step = -1
	}
	if fenced {
		// A fence outside the block needs no comparing.
		fenced = bytes.Compare(fence, w.start) >= 0 && (w.end() == nil || bytes.Compare(fence, w.end()) < 0)
	}
	var r Record
	for at := c.at + step; n > 0 && at >= 0 && at < w.count; at, n = at+step, n-1 {
		if large, err := w.record(at, &r); large || err != nil || r.expired(now) ||
			!c.inside && !c.bounds.Contains(r.Key) || fenced && step*bytes.Compare(r.Key, fence) >= 0 {
			return
		}
		p.add(r.Key, r.Value, r.Expiry)
		c.at = at
	}
}
