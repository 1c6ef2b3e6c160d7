package kv

import (
	"bytes"
	"fmt"
	"slices"
	"sort"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/rangelock"
)

// Declare takes a transaction's locks before it starts, in key order. It then
// waits for no other, so it is never chosen to break a deadlock, and the function
// given to [DB.Update] runs exactly once. Access outside the declared ranges, or
// a write to those declared Shared, fails with [ErrUndeclared].
//
// Give Declare twice for both modes. [Key] makes the range of one key.
func Declare(mode Mode, ranges ...Range) TxOption {
	locks := make([]declaredLock, len(ranges))
	for i, r := range ranges {
		locks[i] = declaredLock{r.Clone(), mode}
	}
	return func(o *txOptions) {
		if o.declared == nil {
			o.declared = new(declaration)
		}
		o.declared.locks = append(o.declared.locks, locks...)
	}
}

type declaredLock struct {
	Range
	mode Mode
}

type declaration struct {
	locks []declaredLock
	// What the locks allow: ascending, and neither overlapping nor touching.
	readable, writable []Range
}

func (tx *Tx) lockDeclared() error {
	d := tx.declared
	slices.SortFunc(d.locks, func(a, b declaredLock) int {
		if order := bytes.Compare(a.Start, b.Start); order != 0 {
			return order
		}
		return int(b.mode) - int(a.mode)
	})
	d.readable, d.writable = nil, nil
	for _, l := range d.locks {
		if err := checkLock(l.Range, l.mode); err != nil {
			return err
		}
		if d.readable = unite(d.readable, l.Range); l.mode == Exclusive {
			d.writable = unite(d.writable, l.Range)
		}
	}
	for _, l := range d.locks {
		if err := tx.owner.Acquire(tx.ctx, l.Range, rangelock.Request{Mode: l.mode, NoWait: tx.noWait}); err != nil {
			return err
		}
	}
	return nil
}

// unite adds r, which starts no earlier than any of ranges.
func unite(ranges []Range, r Range) []Range {
	last := len(ranges) - 1
	if last < 0 || ranges[last].End != nil && bytes.Compare(ranges[last].End, r.Start) < 0 {
		return append(ranges, r)
	}
	if keys.CompareEnds(ranges[last].End, r.End) < 0 {
		ranges[last].End = r.End
	}
	return ranges
}

// around returns the only range that can allow access at key.
func (d *declaration) around(key []byte, mode Mode) Range {
	ranges := d.readable
	if mode == Exclusive {
		ranges = d.writable
	}
	if i := sort.Search(len(ranges), func(i int) bool { return keys.Below(key, ranges[i].End) }); i < len(ranges) {
		return ranges[i]
	}
	return Range{End: []byte{}}
}

func (d *declaration) checkKey(key []byte, mode Mode) error {
	if d.around(key, mode).Contains(key) {
		return nil
	}
	return d.check(Key(key), mode)
}

func (d *declaration) check(r Range, mode Mode) error {
	if r.Empty() || d.around(r.Start, mode).Covers(r) {
		return nil
	}
	return fmt.Errorf("%w: %v on %s", ErrUndeclared, mode, r.String())
}
