package memtable

import (
	"bytes"
	"slices"

	"github.com/boltwork/boltwork/internal/ordered"
	"github.com/boltwork/boltwork/keys"
)

// A Cursor walks the keys of a table in one direction, as of one sequence
// number, deleted keys included. It can be opened again, to reuse its memory.
type Cursor struct {
	Entry // the current one

	table   *Table
	seq     uint64
	ranges  *rangeSet
	reverse bool
	view    *orderView
	count   int64 // keys listed when the cursor was opened

	start, end bound
	sorted     queue // the next items of the tree
	unsorted   queue // the items that the tree lacks
	lot        int   // how many were last asked of the tree
}

type bound struct {
	key  []byte
	item ordered.Item
}

type queue struct {
	items []ordered.Item
	at    int
}

func (q *queue) reset()      { q.items, q.at = q.items[:0], 0 }
func (q *queue) empty() bool { return q.at == len(q.items) }

const firstLot, maxLot = 8, 256

// Open points c at t as of seq. Call Seek next.
func (c *Cursor) Open(t *Table, seq uint64, reverse bool) {
	c.table, c.seq, c.reverse = t, seq, reverse
	c.ranges = t.tombstones.at(seq)
	c.count = t.order.count.Load()
	c.view = t.order.current(c.count)
}

// Close drops c's references to its table.
func (c *Cursor) Close() { *c = Cursor{sorted: c.sorted, unsorted: c.unsorted} }

// DeletedRange returns the range delete that hides key in older tables and in
// the shards, if there is one.
func (c *Cursor) DeletedRange(key []byte) (r keys.Range, seq uint64, ok bool) {
	if span := c.ranges.Find(key); span != nil {
		return span.Range, span.Value.seq, true
	}
	return keys.Range{}, 0, false
}

// HasDeletedRanges reports whether DeletedRange can ever find one.
func (c *Cursor) HasDeletedRanges() bool { return c.ranges != nil }

// Seek confines c to r and moves to its first entry, or in reverse its last.
func (c *Cursor) Seek(r keys.Range) bool {
	c.start = bound{r.Start, ordered.NewItem(r.Start, 0)}
	c.end = bound{r.End, ordered.NewItem(r.End, 0)}
	c.unsorted.reset()
	c.view.unsorted(c.count, func(it ordered.Item) {
		if c.belowEnd(it) && !c.below(it, &c.start) {
			c.unsorted.items = append(c.unsorted.items, it)
		}
	})
	slices.SortFunc(c.unsorted.items, func(x, y ordered.Item) int {
		if c.before(x, y) {
			return -1
		}
		return 1
	})

	c.lot = firstLot
	from := &c.start.key
	if c.reverse {
		from = &c.end.key
	}
	if c.reverse && r.End == nil {
		c.sorted.reset()
		c.view.DescendAll(c.collect)
	} else {
		probe := lend(from)
		c.fetch(probe)
		takeBack(probe)
	}
	return c.Next()
}

// fetch refills the queue from the tree, going on from the item given.
func (c *Cursor) fetch(from ordered.Item) {
	c.sorted.reset()
	if c.reverse {
		c.view.Descend(from, func(it ordered.Item) bool { return it == from || !c.belowEnd(it) || c.collect(it) })
	} else {
		c.view.Ascend(from, func(it ordered.Item) bool { return it == from || c.collect(it) })
	}
	c.warm()
}

// warm reads the nodes that are due next. The reads of a tight loop miss the
// cache together, where those of Next would wait for one another.
func (c *Cursor) warm() {
	a := &c.table.arena
	var newest [maxLot]ref
	for i, it := range c.sorted.items {
		newest[i] = ref(nodeAt(a.memory(ref(it.Ref))).newest.Load())
	}
	for _, at := range newest[:len(c.sorted.items)] {
		nodeAt(a.memory(at)).newest.Load()
	}
}

func (c *Cursor) collect(it ordered.Item) bool {
	if c.reverse && c.below(it, &c.start) || !c.reverse && !c.belowEnd(it) {
		return false
	}
	c.sorted.items = append(c.sorted.items, it)
	return len(c.sorted.items) < c.lot
}

func (c *Cursor) below(it ordered.Item, b *bound) bool {
	if order := it.Compare(b.item); order != 0 {
		return order < 0
	}
	return bytes.Compare(c.table.arena.key(ref(it.Ref)), b.key) < 0
}

func (c *Cursor) belowEnd(it ordered.Item) bool { return c.end.key == nil || c.below(it, &c.end) }

// before reports whether c meets x before y, which differ.
func (c *Cursor) before(x, y ordered.Item) bool { return c.table.order.less(x, y) != c.reverse }

// Next moves to the following entry, and returns false if there is none.
func (c *Cursor) Next() bool {
	for {
		if c.sorted.at == c.lot { // a full lot was used up, so there may be more
			c.lot = min(2*c.lot, maxLot)
			c.fetch(c.sorted.items[c.sorted.at-1])
		}
		q := &c.sorted
		if !c.unsorted.empty() && (q.empty() || c.before(c.unsorted.items[c.unsorted.at], q.items[q.at])) {
			q = &c.unsorted
		}
		if q.empty() {
			return false
		}
		q.at++
		if c.table.read(ref(q.items[q.at-1].Ref), c.seq, c.ranges, &c.Entry) {
			return true
		}
	}
}
