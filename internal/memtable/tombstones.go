package memtable

import (
	"sort"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/ordered"
	"github.com/boltwork/boltwork/keys"
)

// A tombstone is a range delete. It hides the table's nodes up to a ref, and
// everything that is older than the table.
type tombstone struct {
	seq  uint64
	upTo ref
}

type rangeSet = ordered.Spans[tombstone]

// tombstones keeps the deleted ranges as they stood after each range delete.
// The states share structure, so each costs a path of the tree.
type tombstones struct {
	history atomic.Pointer[[]rangeState]
	current *rangeSet // the writer's
}

type rangeState struct {
	seq    uint64
	ranges *rangeSet
}

// add deletes r, and returns roughly the memory that this took.
func (t *tombstones) add(seq uint64, upTo ref, r keys.Range) int64 {
	var history []rangeState
	if old := t.history.Load(); old != nil {
		history = *old
	} else {
		t.current = ordered.NewSpans[tombstone]()
	}
	t.current.Set(r, tombstone{seq, upTo})
	history = append(history, rangeState{seq, t.current.Clone()})
	t.history.Store(&history)
	const pathBytes = 1 << 10
	return int64(pathBytes + len(r.Start) + len(r.End))
}

// at returns the ranges deleted as of seq; nil if there are none.
func (t *tombstones) at(seq uint64) *rangeSet {
	p := t.history.Load()
	if p == nil {
		return nil
	}
	history := *p
	if n := sort.Search(len(history), func(i int) bool { return history[i].seq > seq }); n > 0 {
		return history[n-1].ranges
	}
	return nil
}

// newest returns the sequence number of the last range delete, or 0.
func (t *tombstones) newest() uint64 {
	if p := t.history.Load(); p != nil {
		return (*p)[len(*p)-1].seq
	}
	return 0
}
