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

// A lot is the records in hand.
type lot struct {
	pile         stripe.Pile
	keys, values []byte // the pile's bytes, or unless the scan is NoCopy a copy to give away
	at, count    int    // the next to yield, and how many there are
	exhausted    bool   // the merge had no more
}

const (
	maxLot      = 256
	maxLotBytes = 32 << 10
	maxKeptLot  = 4 * maxLotBytes
)

func pairs(src source, r Range, opts []ScanOption) iter.Seq2[[]byte, []byte] {
	r, o := r.Clone(), mergeScanOptions(opts)
	return func(yield func(key, value []byte) bool) {
		runScan(src, r, o, func(sc *scan) {
			for sc.next() && yield(sc.pair(sc.at-1)) { //nolint:revive // all is in the condition
			}
		})
	}
}

func records(src source, r Range, opts []ScanOption) iter.Seq[Record] {
	r, o := r.Clone(), mergeScanOptions(opts)
	return func(yield func(Record) bool) {
		runScan(src, r, o, func(sc *scan) {
			for sc.next() {
				if key, value := sc.pair(sc.at - 1); !yield(Record{key, value, fromExpiry(sc.pile.Expiry(sc.at - 1))}) {
					return
				}
			}
		})
	}
}

func runScan(src source, r Range, o ScanOption, loop func(*scan)) {
	if src.usable() != nil {
		return
	}
	pool := &src.store().scans
	sc, ok := pool.Get().(*scan)
	if !ok {
		sc = new(scan)
	}
	sc.start(src, r, o)
	loop(sc)
	sc.stop()
	pool.Put(sc)
}

// start begins a scan of r, whose bytes it keeps.
func (sc *scan) start(src source, r Range, o ScanOption) {
	sc.source, sc.rest, sc.ScanOption = src, r, o
	sc.writes, sc.size, sc.pile.NoValues = src.writeCount(), 0, o.has(keysOnly)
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
	if sc.source, sc.rest = nil, (Range{}); cap(sc.pile.Values) > maxKeptLot {
		sc.pile.Values = nil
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

func (l *lot) clear() {
	l.pile.Reset()
	l.keys, l.values, l.at, l.count = nil, nil, 0, 0
}

// pair returns record i. Only a scan for keys alone has nil values.
func (l *lot) pair(i int) (key, value []byte) {
	a, b, c, d := l.pile.Span(i)
	return l.keys[a:b:b], l.values[c:d:d]
}

// read replaces the lot with up to n records from the merge.
func (sc *scan) read(n int) error {
	sc.clear()
	m, p := &sc.merger, &sc.pile
	err := m.shards.Guard(func() {
		for p.Len() < n && len(p.Keys)+len(p.Values) < maxLotBytes {
			r := m.next()
			if sc.exhausted = r == nil; sc.exhausted {
				break
			}
			p.Add(r)
			m.drain(p, n-p.Len())
		}
	})
	sc.deal()
	return err
}

// deal makes the pile's records the lot. Keys and values are apart, so that a
// key that is kept does not keep values.
func (sc *scan) deal() {
	sc.count, sc.keys, sc.values = sc.pile.Len(), sc.give(&sc.pile.Keys), nil
	if !sc.has(keysOnly) {
		sc.values = sc.give(&sc.pile.Values)
	}
}

// give returns the bytes of a buffer, not nil, for the caller of the scan.
func (sc *scan) give(buffer *[]byte) []byte {
	b := *buffer
	switch {
	case len(b) == 0:
		return []byte{}
	case sc.has(noCopy):
		return b
	case len(b) > maxKeptLot:
		*buffer = nil
		return b
	}
	return append([]byte(nil), b...) // which, unlike make, does not clear the memory first
}
