package stripe

import (
	"bytes"
	"runtime/debug"

	"github.com/boltwork/boltwork/keys"
)

// A Cursor walks a Layout's records in one direction. It can be opened again.
//
// Its Record lies in a mapped file, where any access can fault. So Seek, Next
// and all use of the Record belong inside Guard.
type Cursor struct {
	Record // the current one, good until the Layout is released

	layout          *Layout
	reverse, values bool
	bounds          keys.Range
	index           int // of the shard
	file            *file
	walker          *walker
	at              int  // the record's index in its block
	inside          bool // the rest of the block lies within bounds
	err             error
}

// Open points c at l. Without values, the bytes of a Record's Value must not be used.
func (c *Cursor) Open(l *Layout, reverse, values bool) {
	*c = Cursor{layout: l, reverse: reverse, values: values}
}

// Close drops c's references to its Layout.
func (c *Cursor) Close() {
	c.leave()
	*c = Cursor{}
}

func (c *Cursor) leave() {
	if c.walker != nil && c.err == nil {
		c.walker.done()
	}
	c.walker = nil
}

// Guard runs fn unless an error has stopped c, and returns that error if there
// is one by then.
func (c *Cursor) Guard(fn func()) error {
	c.guard(fn)
	return c.err
}

func (c *Cursor) guard(fn func()) {
	defer catch(debug.SetPanicOnFault(true), &c.file, &c.err)
	if c.walker != nil && c.err == nil {
		if err := c.walker.verifyAgain(); err != nil {
			c.fail(err)
		}
	}
	if c.err == nil {
		fn()
	}
}

// Seek confines c to r and moves to its first record, or in reverse its last.
func (c *Cursor) Seek(r keys.Range) bool {
	if c.bounds = r; r.Empty() || c.err != nil {
		return false
	}
	bounds := c.layout.bounds
	switch {
	case !c.reverse:
		c.index = bounds.Find(r.Start)
	case r.End == nil:
		c.index = len(bounds)
	default:
		if c.index = bounds.Find(r.End); c.index > 0 && bytes.Equal(bounds[c.index-1], r.End) {
			c.index--
		}
	}
	return c.enter() && c.Next()
}

// enter moves to just before the first record wanted of shard c.index.
func (c *Cursor) enter() bool {
	c.leave()
	s := c.layout.shards[c.index]
	c.file = s.file
	if c.walker, c.err = s.walker(); c.err != nil {
		return false
	}
	w := c.walker
	var err error
	if c.reverse {
		if err = w.seekBelow(c.bounds.End); err == nil {
			if c.at = w.count; c.bounds.End != nil {
				c.at, err = w.search(c.bounds.End)
			}
		}
	} else if err = w.seek(c.bounds.Start); err == nil {
		c.at, err = w.search(c.bounds.Start)
		c.at--
	}
	return c.entered(err)
}

// entered notes that the walker is at a new block, unless err says otherwise.
func (c *Cursor) entered(err error) bool {
	switch {
	case err != nil:
		return c.fail(err)
	case c.reverse:
		c.inside = bytes.Compare(c.bounds.Start, c.walker.start) <= 0
	default:
		c.inside = keys.CompareEnds(c.walker.end(), c.bounds.End) <= 0
	}
	return true
}

func (c *Cursor) fail(err error) bool {
	c.err = c.file.damaged(err)
	return false
}

func (c *Cursor) step() int {
	if c.reverse {
		return -1
	}
	return 1
}

// Next moves to the following record. Once it or Seek has returned false, it
// must not be called again before a Seek.
func (c *Cursor) Next() bool {
	step := c.step()
	for c.at += step; c.at < 0 || c.at >= c.walker.count; c.at += step {
		if !c.nextBlock() {
			return false
		}
	}
	if !c.inside {
		if _, err := c.walker.record(c.at, &c.Record); err == nil && !c.bounds.Contains(c.Key) {
			return false
		}
	}
	if err := c.walker.read(c.at, &c.Record, c.values); err != nil {
		return c.fail(err)
	}
	return true
}

// nextBlock moves to just before the first record wanted of the next block.
func (c *Cursor) nextBlock() bool {
	w := c.walker
	atEdge := c.reverse && len(w.start) == 0 || !c.reverse && w.end() == nil
	if !c.inside && !atEdge {
		return false
	}
	var more bool
	var err error
	if c.reverse {
		more, err = w.prev()
		c.at = w.count
	} else {
		more, err = w.next()
		c.at = -1
	}
	if more || err != nil {
		return c.entered(err)
	}
	c.index += c.step()
	return c.index >= 0 && c.index < len(c.layout.shards) &&
		c.layout.shards[c.index].bounds.Overlaps(c.bounds) && c.enter()
}
