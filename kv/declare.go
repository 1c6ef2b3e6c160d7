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
// a write to those declared Shared, fails with [ErrUndeclared]. So does a scan
// whose range reaches outside them, however early it would have stopped.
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

// lockDeclared locks each key once, in its strongest mode. Were it to upgrade,
// any two transactions with the same declaration could deadlock.
func (tx *Tx) lockDeclared() error {
	d := tx.declared
	if err := d.settle(); err != nil {
		return err
	}
	for r, mode := range d.pieces {
		if err := tx.owner.Acquire(tx.ctx, r, rangelock.Request{Mode: mode, NoWait: tx.noWait}); err != nil {
			return err
		}
	}
	return nil
}

// settle works out what the locks allow.
func (d *declaration) settle() error {
	slices.SortFunc(d.locks, func(a, b declaredLock) int { return bytes.Compare(a.Start, b.Start) })
	d.readable, d.writable = nil, nil
	for _, l := range d.locks {
		if err := checkLock(l.Range, l.mode); err != nil {
			return err
		}
		if l.Empty() {
			continue
		}
		if d.readable = unite(d.readable, l.Range); l.mode == Exclusive {
			d.writable = unite(d.writable, l.Range)
		}
	}
	return nil
}

// pieces yields what to lock: ascending, disjoint ranges, some of them empty.
func (d *declaration) pieces(yield func(Range, Mode) bool) {
	writable := d.writable
	for _, rest := range d.readable {
		for ; len(writable) > 0 && rest.Contains(writable[0].Start); writable = writable[1:] {
			w := writable[0]
			if len(w.Start) > 0 && !yield(Between(rest.Start, w.Start), Shared) || !yield(w, Exclusive) {
				return
			}
			rest = beyond(rest, w, false)
		}
		if !yield(rest, Shared) {
			return
		}
	}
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
