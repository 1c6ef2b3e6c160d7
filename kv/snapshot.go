package kv

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/stripe"
)

// A Reader is what a [Tx] and a [Snapshot] have in common.
type Reader interface {
	Get(key []byte) ([]byte, error)
	Scan(r Range, opts ...ScanOption) iter.Seq2[[]byte, []byte]
	Err() error
}

// A Record is a key, its value and when it expires.
type Record struct {
	Key, Value []byte
	Expires    time.Time // zero for never
}

func recordOf(key []byte, e *memtable.Entry, err error) (Record, error) {
	if err != nil {
		return Record{}, err
	}
	return Record{copyOf(key), e.Value, fromExpiry(e.Expiry)}, nil
}

// A Snapshot reads the store as it stood at one moment, with every commit that
// had returned by then. It takes no locks: it never waits, and nobody waits for
// it. Any number of goroutines may use it at once.
//
// Any error from its methods but [ErrNotFound] sticks: later calls return it.
type Snapshot struct {
	db  *DB
	ctx context.Context
	moment
	visitor
	ended atomic.Bool
	err   atomic.Pointer[error]
}

var errSnapshotClosed = closedError("snapshot is closed")

// View runs fn with a snapshot, and returns fn's error or the one that stuck.
func (db *DB) View(ctx context.Context, fn func(*Snapshot) error) error {
	if fn == nil {
		return errNilFunc
	}
	s, err := db.snapshot(ctx, db.pinPublished)
	if err != nil {
		return err
	}
	defer s.Close()
	err = fn(s)
	return outcome(err, s.Err())
}

// Snapshot returns a snapshot that lasts until it is closed. Until then it keeps
// the memory and the files that the store had when it was taken.
func (db *DB) Snapshot() (*Snapshot, error) {
	return db.snapshot(context.Background(), db.pinPublished)
}

func (db *DB) snapshot(ctx context.Context, take func(*lane) (*pin, moment, error)) (*Snapshot, error) {
	if err := db.usable(ctx); err != nil {
		return nil, err
	}
	l := db.lanes.pick()
	p, at, err := take(l)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{db: db, ctx: ctx, moment: at, visitor: visitor{pin: p}}
	if l.enter(&s.visitor); db.closed.Load() { // Close may have gone through the lanes already
		s.leave()
		return nil, ErrClosed
	}
	return s, nil
}

// Close ends the snapshot. It may be called again.
func (s *Snapshot) Close() error {
	if s != nil && s.lane != nil { // nil, as after a failed call of DB.Snapshot
		s.ended.Store(true)
		s.leave()
	}
	return nil
}

// Seq returns the sequence number of the last commit that s sees.
func (s *Snapshot) Seq() uint64 { return s.seq }

// Err returns the error that has stuck, if any. Check it after a scan.
func (s *Snapshot) Err() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Snapshot) spoil(err error) error {
	if err != nil {
		s.err.CompareAndSwap(nil, new(err))
	}
	return err
}

func (s *Snapshot) usable() error {
	if err := s.Err(); err != nil {
		return err
	}
	if s.ended.Load() {
		return s.spoil(errSnapshotClosed)
	}
	return s.spoil(s.db.usable(s.ctx))
}

// hold pins the snapshot's version for one read, which Close then cannot pull
// from under it. No user code runs before the release.
func (s *Snapshot) hold() error {
	if err := s.usable(); err != nil || s.pin.acquire() {
		return err
	}
	return s.usable() // it has been closed since
}

// Get returns key's value, or [ErrNotFound].
func (s *Snapshot) Get(key []byte) ([]byte, error) {
	e, err := s.get(key)
	return e.Value, err
}

// Record is Get, with the value's expiry.
func (s *Snapshot) Record(key []byte) (Record, error) {
	e, err := s.get(key)
	return recordOf(key, &e, err)
}

func (s *Snapshot) get(key []byte) (e memtable.Entry, err error) {
	if err := s.hold(); err != nil {
		return e, err
	}
	if err = checkKey(key); err == nil {
		err = s.pin.get(nil, key, s.seq, &e)
	}
	s.pin.release()
	switch {
	case err != nil:
		return memtable.Entry{}, s.spoil(err)
	case e.Deleted || stripe.Expired(e.Expiry, s.now):
		return memtable.Entry{}, ErrNotFound
	}
	return e, nil
}

// Scan yields the keys of r in order, with their values. If it fails it stops,
// and Err says why.
func (s *Snapshot) Scan(r Range, opts ...ScanOption) iter.Seq2[[]byte, []byte] {
	return s.query(r, opts).pairs()
}

// Records is Scan, with each value's expiry.
func (s *Snapshot) Records(r Range, opts ...ScanOption) iter.Seq[Record] {
	return s.query(r, opts).records()
}

// Cursor returns a cursor over r.
func (s *Snapshot) Cursor(r Range, opts ...ScanOption) *Cursor { return newCursor(s, r, opts) }

func (s *Snapshot) query(r Range, opts []ScanOption) query {
	return query{s, r.Clone(), mergeScanOptions(opts)}
}

func (s *Snapshot) store() *DB         { return s.db }
func (s *Snapshot) writeCount() uint64 { return 0 }

// refill reads the next lot. One merge serves the whole scan.
func (s *Snapshot) refill(sc *scan) error {
	if sc.has(forUpdate | skipLocked) {
		return fmt.Errorf("ForUpdate and SkipLocked need a transaction: a snapshot is %w", ErrReadOnly)
	}
	if err := s.hold(); err != nil {
		return err
	}
	defer s.pin.release()
	const limitedLot = 64
	first := 16
	if sc.size == 0 {
		sc.merger.open(s.pin.version, view{moment: s.moment, now: s.now}, sc.ScanOption, sc.rest)
		if sc.has(seeking) {
			first = 1
		}
	}
	err := sc.read(sc.nextSize(first, limitedLot))
	sc.ended = sc.exhausted
	s.db.learnHole(s.pin.version, &sc.merger)
	return err
}
