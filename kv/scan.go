package kv

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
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
	keys, values [][]byte
	expiries     []int64
	at           int  // the next to yield
	exhausted    bool // the merge had no more
	buffer       []byte
}

const (
	maxLot      = 256
	maxLotBytes = 32 << 10
)

func pairs(src source, r Range, opts []ScanOption) iter.Seq2[[]byte, []byte] {
	r, o := r.Clone(), mergeScanOptions(opts)
	return func(yield func(key, value []byte) bool) {
		runScan(src, r, o, func(sc *scan) {
			for sc.next() && yield(sc.keys[sc.at-1], sc.values[sc.at-1]) { //nolint:revive // all is in the condition
			}
		})
	}
}

func records(src source, r Range, opts []ScanOption) iter.Seq[Record] {
	r, o := r.Clone(), mergeScanOptions(opts)
	return func(yield func(Record) bool) {
		runScan(src, r, o, func(sc *scan) {
			for sc.next() {
				if i := sc.at - 1; !yield(Record{sc.keys[i], sc.values[i], fromExpiry(sc.expiries[i])}) {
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
	if sc.source, sc.rest = nil, (Range{}); cap(sc.buffer) > 4*maxLotBytes {
		sc.buffer = nil
	}
}

// next moves on to the record at sc.at-1.
func (sc *scan) next() bool {
	for sc.at == len(sc.keys) {
		if sc.ended || sc.limit == 0 {
			return false
		}
		if err := sc.source.refill(sc); err != nil {
			_ = sc.source.spoil(err)
			sc.clear()
			sc.ended = true
		}
	}
	sc.at++
	sc.limit--
	return true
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
	clear(l.keys)
	clear(l.values)
	l.keys, l.values, l.expiries, l.at = l.keys[:0], l.values[:0], l.expiries[:0], 0
}

// read replaces the lot with up to n records from the merge.
func (sc *scan) read(n int) error {
	sc.clear()
	m := &sc.merger
	return m.shards.Guard(func() {
		size := 0
		for len(sc.keys) < n && size < maxLotBytes {
			r := m.next()
			if sc.exhausted = r == nil; sc.exhausted {
				break
			}
			value := r.Value
			if sc.has(keysOnly) {
				value = nil
			}
			sc.keys, sc.values, sc.expiries = append(sc.keys, r.Key), append(sc.values, value), append(sc.expiries, r.Expiry)
			size += len(r.Key) + len(value)
		}
		// Keys and values are apart, so that a key that is kept does not keep values.
		var room []byte
		if sc.has(noCopy) {
			sc.buffer = slices.Grow(sc.buffer[:0], size+1)
			room = sc.buffer
		}
		if room = copyAll(sc.keys, room); !sc.has(keysOnly) {
			copyAll(sc.values, room)
		}
	})
}

// copyAll replaces each part with a copy that is not nil. The copies go in room,
// of which it returns the rest, or in new memory if room is nil.
func copyAll(parts [][]byte, room []byte) []byte {
	if room != nil {
		for i, p := range parts {
			room = append(room, p...)
			parts[i], room = room[:len(p):len(p)], room[len(p):]
		}
		return room
	}
	all := bytes.Join(parts, nil) // which, unlike make, does not clear the memory first
	if all == nil {
		all = []byte{}
	}
	for i, p := range parts {
		parts[i], all = all[:len(p):len(p)], all[len(p):]
	}
	return nil
}
