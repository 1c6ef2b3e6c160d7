package kv

import (
	"bytes"
	"errors"
	"iter"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/trace"
)

// Scan yields the keys of r in order, with their values, and locks the keys and
// the gaps that it crosses. It locks a little ahead of what it has yielded: a few
// records at first, then twice as many each time. If it fails it stops, and
// spoils the transaction.
//
// A scan sees the writes that the transaction made before the loop began, and
// none made inside it.
func (tx *Tx) Scan(r Range, opts ...ScanOption) iter.Seq2[[]byte, []byte] {
	return tx.query(r, opts).pairs()
}

// Records is Scan, with each value's expiry.
func (tx *Tx) Records(r Range, opts ...ScanOption) iter.Seq[Record] {
	return tx.query(r, opts).records()
}

// Cursor returns a cursor over r, which locks as Scan does. Each of its moves
// sees every write that the transaction has made.
func (tx *Tx) Cursor(r Range, opts ...ScanOption) *Cursor { return newCursor(tx, r, opts) }

func (tx *Tx) query(r Range, opts []ScanOption) query {
	return query{tx, r.Clone(), mergeScanOptions(opts)}
}

func (tx *Tx) store() *DB         { return tx.db }
func (tx *Tx) writeCount() uint64 { return tx.writes.count }

// A scan that would have to look at more writes than this, to learn whether one
// is in its span, supposes that one is.
const recentWrites = 64

// refill looks ahead to learn how far to lock, and locks. What it saw counts
// only if, with the lock held, nothing turns out to have been written there
// meanwhile; otherwise it reads again.
func (tx *Tx) refill(sc *scan) error {
	if err := tx.usable(); err != nil {
		return err
	}
	q := rangelock.Request{Mode: Shared, Adaptive: true}
	first := 4
	if sc.has(forUpdate) {
		q, first = rangelock.Request{Mode: Exclusive}, 1
	}
	if tx.declared != nil {
		// The whole range, so that the outcome does not depend on the data.
		if err := tx.declared.check(sc.rest, q.Mode); err != nil {
			return err
		}
	} else if sc.has(skipLocked) {
		return tx.refillUnlocked(sc, q)
	}
	if sc.size > 0 {
		q.Points = -1 // only a scan's first stretch is likely to be asked for again
	}
	const limitedLot = 16
	n := sc.nextSize(first, limitedLot)
	v, span, err := tx.readLot(sc, sc.rest, n)
	if err != nil {
		return err
	}
	if err := tx.lockRange(span, q); err != nil {
		return err
	}
	tx.traceIOBegin()
	if tx.db.current.Load() != v || v.active.MayHaveWritten(span, sc.merger.seq, recentWrites) {
		if v, span, err = tx.readLot(sc, span, n); err != nil {
			return err
		}
	}
	if t := tx.db.tracer; t.On() {
		t.Emit(trace.Event{Kind: trace.IOEnd, Owner: tx.id, Mode: trace.SH, Start: span.Start, End: span.End})
	}
	m := &sc.merger
	tx.read = max(tx.read, tx.db.dependency(v, m, span))
	if m.own == nil {
		tx.db.learnHole(v, m)
	} else if hole, ok := m.takeHole(); ok && sc.writes == tx.writes.count {
		tx.writes.holes.add(hole, sc.writes) // nobody else can write there now
	}
	sc.pass(span)
	return nil
}

// dependency returns the newest commit that a merge of span may have read. A merge
// overlooks a delete in a hole, and a range delete that hides nothing. They change
// no result, but a trace cannot tell them from those that do, so they count.
func (db *DB) dependency(v *version, m *merger, span Range) uint64 {
	overlooks := m.learned != nil || m.holes != nil || v.active.HasDeletedRanges() || v.frozen != nil && v.frozen.HasDeletedRanges()
	if overlooks && v.mayHaveWritten(span, db.published(), recentWrites) {
		return m.seq
	}
	return m.newest
}

// readLot reads up to n records of r, as the newest commit left them. It returns
// the stretch of r that the lot accounts for.
func (tx *Tx) readLot(sc *scan, r Range, n int) (*version, Range, error) {
	p, newest, err := tx.db.pinAt(tx.lane, allSubmitted)
	if err != nil {
		return nil, r, err
	}
	defer p.release()
	at := view{moment: newest, now: tx.now}
	if sc.writes > 0 && tx.writes.mayTouch(r) {
		at.own, at.ownSeq, at.ownHoles = tx.writes.index(), sc.writes, tx.writes.holes.load()
	}
	sc.merger.open(p.version, at, sc.ScanOption, r)
	if err := sc.read(n); err != nil || sc.exhausted {
		return p.version, r, err
	}
	last, _ := sc.pair(sc.count - 1)
	return p.version, sc.upTo(r, last), nil
}

// upTo returns the part of r that a scan has crossed once it has yielded key.
func (sc *scan) upTo(r Range, key []byte) Range {
	if sc.has(reverse) {
		r.Start = bytes.Clone(key)
	} else {
		r.End = keys.Next(key)
	}
	return r
}

// pass takes span, which has been read, off the front of the scan.
func (sc *scan) pass(span Range) {
	sc.rest = beyond(sc.rest, span, sc.has(reverse))
	sc.ended = sc.rest.Empty()
}

// refillUnlocked is for SkipLocked. Its lot is the next key that it can lock.
func (tx *Tx) refillUnlocked(sc *scan, q rangelock.Request) error {
	q.NoWait, q.Adaptive, q.Points = true, false, -1
	const candidates = 2
	sc.size = min(max(sc.size, candidates), maxLot)
	v, span, err := tx.readLot(sc, sc.rest, sc.size)
	if err != nil {
		return err
	}
	m := &sc.merger
	if tx.read = max(tx.read, m.newest); m.own == nil {
		tx.db.learnHole(v, m)
	}
	for i := range sc.count {
		key, _ := sc.pair(i)
		var e memtable.Entry
		if m.own != nil && m.own.Get(key, m.ownSeq, &e) {
			e.Value = copyOf(e.Value)
		} else if err := tx.lockAndRead(key, q, &e); errors.Is(err, ErrWouldBlock) {
			continue
		} else if err != nil {
			return err
		}
		if e.Deleted || stripe.Expired(e.Expiry, tx.now) {
			continue
		}
		sc.pass(sc.upTo(sc.rest, key))
		sc.clear()
		sc.pile.Add(key, e.Value, e.Expiry)
		sc.deal(sc.ScanOption)
		sc.size = candidates
		return nil
	}
	sc.pass(span)
	sc.clear()
	sc.size *= 2
	return nil
}
