package kv

import (
	"fmt"

	"github.com/boltwork/boltwork/keys"
)

// A Cursor moves back and forth over the records of a range. Each move returns
// the key and the value that it arrives at, or a nil key if there is none or the
// move failed; the Err of its transaction or snapshot tells which. The empty key
// is returned as an empty slice, not nil.
//
// One goroutine at a time may use it. It needs no closing.
type Cursor struct {
	source source
	bounds Range
	opts   ScanOption
	scan   scan

	place place
	key   []byte // where it is, if it is at a record
}

type place uint8

const (
	unplaced place = iota
	beforeFirst
	atRecord
	afterLast
)

func newCursor(src source, r Range, opts []ScanOption) *Cursor {
	c := &Cursor{source: src, bounds: r.Clone(), opts: mergeScanOptions(opts)}
	err := checkRange(r)
	if c.opts.limited || c.opts.has(reverse) {
		err = fmt.Errorf("%w: a cursor takes neither Limit nor Reverse", ErrInvalid)
	}
	_ = src.spoil(err)
	return c
}

// First moves to the first record.
func (c *Cursor) First() (key, value []byte) { return c.restart(All(), false) }

// Last moves to the last record.
func (c *Cursor) Last() (key, value []byte) { return c.restart(All(), true) }

// Seek moves to the first record whose key is not below the one given.
func (c *Cursor) Seek(to []byte) (key, value []byte) {
	return c.restart(Range{Start: copyOf(to)}, false)
}

// Next moves to the following record. On a new cursor, or one that has run off
// the start, it is First.
func (c *Cursor) Next() (key, value []byte) {
	switch {
	case c.place == afterLast:
		return nil, nil
	case c.place != atRecord:
		return c.First()
	case c.continues(false):
		return c.step()
	}
	return c.restart(Range{Start: keys.Next(c.key)}, false)
}

// Prev moves to the record before. On a new cursor, or one that has run off the
// end, it is Last.
func (c *Cursor) Prev() (key, value []byte) {
	switch {
	case c.place == beforeFirst:
		return nil, nil
	case c.place != atRecord:
		return c.Last()
	case c.continues(true):
		return c.step()
	}
	return c.restart(Range{End: copyOf(c.key)}, true)
}

// continues reports whether the scan in hand has the next record in a direction.
func (c *Cursor) continues(backward bool) bool {
	return c.source.usable() == nil && c.scan.has(reverse) == backward && c.scan.writes == c.source.writeCount()
}

func (c *Cursor) restart(r Range, backward bool) (key, value []byte) {
	if c.source.usable() != nil {
		return nil, nil
	}
	o := c.opts
	if o.flags |= seeking; backward {
		o.flags |= reverse
	}
	if r = r.Intersect(c.bounds); r.Empty() {
		r = Range{End: []byte{}}
	}
	c.scan.start(c.source, r, o)
	return c.step()
}

func (c *Cursor) step() (key, value []byte) {
	sc := &c.scan
	switch {
	case sc.next():
		key, value = sc.pair(sc.at - 1)
		c.place, c.key = atRecord, append(c.key[:0], key...)
	case sc.has(reverse):
		c.place = beforeFirst
	default:
		c.place = afterLast
	}
	return key, value
}
