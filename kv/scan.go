package kv

import (
	"fmt"
	"iter"

	"github.com/boltwork/boltwork/stripe"
)

// A source is a transaction or a snapshot, as a scan sees it.
type source interface {
	usable() error
	spoil(error) error
	store() *DB // it may be called while usable returns nil
	writeCount() uint64
	// refill replaces the scan's lot, perhaps with an empty one, and sets ended
	// if no more follows.
	refill(*scan) error
}

// A scan reads records a lot at a time, and copies each lot out of the store
// before it yields any. So user code never runs on the store's memory, or while
// a mapping is pinned.
type scan struct {
	ScanOption
	source source
	rest   Range  // what is yet to be read; a snapshot's merge keeps its own place
	writes uint64 // the transaction's own, when the scan began
	size   int    // of the last lot asked for; 0 before the first
	ended  bool
	merger merger
	lot
}

// A query is a scan that has yet to run. Scan and Records make only one call and a
// closure, which is just small enough to inline. The caller's loop then allocates nothing.
type query struct {
	source source
	bounds Range
	opts   ScanOption
}

func (q query) pairs() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) { q.yieldPairs(yield) }
}

func (q query) records() iter.Seq[Record] {
	return func(yield func(Record) bool) { q.yieldRecords(yield) }
}

func (q query) yieldPairs(yield func(key, value []byte) bool) {
	q.run(func(l *lot) bool {
		for i := range l.count {
			if !yield(l.pair(i)) {
				return false
			}
		}
		return true
	})
}

func (q query) yieldRecords(yield func(Record) bool) {
	q.run(func(l *lot) bool {
		for i := range l.count {
			if key, value := l.pair(i); !yield(Record{key, value, fromExpiry(l.pile.Index[i].Expiry)}) {
				return false
			}
		}
		return true
	})
}

func (q query) run(yield func(*lot) bool) {
	if q.source.usable() != nil {
		return
	}
	pool := &q.source.store().scans
	sc, ok := pool.Get().(*scan)
	if !ok {
		sc = new(scan)
	}
	sc.start(q.source, q.bounds, q.opts)
	for sc.nextLot() && yield(&sc.lot) { //nolint:revive // all is in the condition
	}
	sc.stop()
	pool.Put(sc)
}

// start begins a scan of r, whose bytes it keeps.
func (sc *scan) start(src source, r Range, o ScanOption) {
	sc.source, sc.rest, sc.ScanOption = src, r, o
	sc.writes, sc.size = src.writeCount(), 0
	sc.clear()
	err := checkRange(r)
	if o.limit < 0 {
		err = fmt.Errorf("%w: Limit(%d) is negative", ErrInvalid, o.limit)
	}
	sc.ended = src.spoil(err) != nil || r.Empty()
}

// stop drops the scan's references, so that an idle one keeps nothing alive.
func (sc *scan) stop() {
	sc.merger.close()
	sc.clear()
	if sc.source, sc.rest = nil, (Range{}); cap(sc.pile.Bytes) > maxKeptLot {
		sc.pile.Bytes = nil
	}
}

// next moves on to the record at sc.at-1.
func (sc *scan) next() bool {
	sc.at++
	return sc.at <= sc.count || sc.nextLot()
}

func (sc *scan) nextLot() bool {
	for sc.clear(); !sc.ended && sc.limit > 0; {
		if err := sc.source.refill(sc); err != nil {
			_ = sc.source.spoil(err)
			sc.clear()
			sc.ended = true
		}
		if sc.count > 0 {
			sc.at, sc.limit = 1, sc.limit-sc.count
			return true
		}
	}
	return false
}

// nextSize returns how many records to read: few at first, in case the scan
// stops early, and then twice as many each time.
func (sc *scan) nextSize(first, firstIfLimited int) int {
	if sc.limited {
		first = firstIfLimited
	}
	sc.size = min(max(2*sc.size, first), maxLot, sc.limit)
	return sc.size
}

// read replaces the lot with up to n records from the merge.
func (sc *scan) read(n int) error {
	sc.clear()
	m := &sc.merger
	q := stripe.Quota{Count: n, Size: maxLotBytes, Now: m.now}
	err := m.shards.Guard(func() { sc.exhausted = !m.fill(&sc.pile, q, !sc.has(keysOnly)) })
	sc.deal(sc.ScanOption)
	return err
}
