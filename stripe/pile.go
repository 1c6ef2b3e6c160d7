package stripe

import (
	"bytes"

	"github.com/boltwork/boltwork/keys"
)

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
func (p *Pile) Add(r *Record) {
	if p.Keys = append(p.Keys, r.Key...); !p.NoValues {
		p.Values = append(p.Values, r.Value...)
	}
	p.ends = append(p.ends, pileEnd{uint32(len(p.Keys)), uint32(len(p.Values)), r.Expiry})
}

// Span returns where record i lies in Keys and in Values.
func (p *Pile) Span(i int) (keyFrom, keyTo, valueFrom, valueTo uint32) {
	from, to := &p.ends[i], &p.ends[i+1]
	return from.key, to.key, from.value, to.value
}

// Expiry returns that of record i.
func (p *Pile) Expiry(i int) int64 { return p.ends[i+1].expiry }

// Drain is a quick way to call Next and add the record to p, up to n times. It
// stops at the end of the block, at the fence if there is one, and before a record
// that is large or has an expiry. The Record is then not the current one, until
// the next move.
func (c *Cursor) Drain(p *Pile, n int, fence []byte, fenced bool) {
	w, step := c.walker, 1
	if c.reverse {
		step, n = -1, min(n, c.at)
	} else {
		n = min(n, w.count-1-c.at)
	}
	// A fence outside the block needs no comparing.
	fenced = fenced && bytes.Compare(fence, w.start) >= 0 && keys.Below(fence, w.end())
	for ; n > 0; n-- {
		key, value, ok := w.plain(c.at + step)
		if !ok || !c.inside && !c.bounds.Contains(key) || fenced && step*bytes.Compare(key, fence) >= 0 {
			return
		}
		if p.Keys = append(p.Keys, key...); !p.NoValues {
			p.Values = append(p.Values, value...)
		}
		p.ends = append(p.ends, pileEnd{key: uint32(len(p.Keys)), value: uint32(len(p.Values))})
		c.at += step
	}
}
