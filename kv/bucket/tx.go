package bucket

import (
	"context"
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// A Tx is a transaction or a snapshot, seen as buckets. One goroutine at a time
// may use it, its buckets and their cursors.
type Tx struct {
	writer   *kv.Tx       // nil in a snapshot
	snapshot *kv.Snapshot // nil in a writer
	managed  bool         // Update or View ends it
	closed   bool
	err      error // damage that package kv cannot see
	onCommit []func()

	// shape counts the changes that can outdate what a Bucket knows of its header.
	shape uint64
	// key is room for a stored key, good until the next call into the store returns.
	key [48]byte
}

var (
	errNil     = fmt.Errorf("%w: the function is nil", kv.ErrInvalid)
	errManaged = fmt.Errorf("%w: Commit or Rollback inside Update or View, which ends its own transaction", kv.ErrInvalid)
)

// Update is [kv.DB.Update] for buckets. Unlike in bbolt, fn may run more than
// once: leave its effects outside the store to [Tx.OnCommit], or use [Declare].
//
// If fn panics after its transaction was spoiled, the panic is put down to the
// nil that the failed call returned, and Update acts on that failure instead.
func Update(ctx context.Context, db *kv.DB, fn func(*Tx) error, opts ...kv.TxOption) error {
	if fn == nil {
		return errNil
	}
	tx := &Tx{managed: true}
	err := db.Update(ctx, func(writer *kv.Tx) error {
		tx.writer, tx.err, tx.onCommit = writer, nil, nil
		tx.shape++
		return tx.run(fn)
	}, opts...)
	return tx.ended(err)
}

// View is [kv.DB.View] for buckets. It treats a panic as [Update] does.
func View(ctx context.Context, db *kv.DB, fn func(*Tx) error) error {
	if fn == nil {
		return errNil
	}
	return db.View(ctx, func(s *kv.Snapshot) error {
		tx := &Tx{snapshot: s, managed: true}
		return tx.run(fn)
	})
}

func (tx *Tx) run(fn func(*Tx) error) (err error) {
	defer func() {
		if failure := tx.Err(); failure != nil && (recover() != nil || err == nil) {
			err = failure
		}
	}()
	return fn(tx)
}

// Begin is [kv.DB.Begin] for buckets. End it with Commit or Rollback.
func Begin(ctx context.Context, db *kv.DB, opts ...kv.TxOption) (*Tx, error) {
	writer, err := db.Begin(ctx, opts...)
	if err != nil {
		return nil, err
	}
	return &Tx{writer: writer}, nil
}

// Read returns the buckets that a snapshot sees. Rollback closes the snapshot.
// Goroutines that share a snapshot each call Read.
func Read(s *kv.Snapshot) *Tx { return &Tx{snapshot: s} }

// Commit ends a transaction from [Begin], as [kv.Tx.Commit] does.
func (tx *Tx) Commit() error {
	switch err := tx.endable(); {
	case err != nil:
		return err
	case tx.writer == nil:
		return ErrTxNotWritable
	case tx.err != nil:
		return errors.Join(tx.err, tx.Rollback())
	}
	return tx.ended(tx.writer.Commit())
}

// Rollback ends a transaction from [Begin] or [Read], and discards its writes.
// After Commit it returns [ErrTxClosed] and does nothing, so it may be deferred.
func (tx *Tx) Rollback() error {
	if err := tx.endable(); err != nil {
		return err
	}
	if tx.closed = true; tx.writer == nil {
		return tx.snapshot.Close()
	}
	return tx.writer.Rollback()
}

func (tx *Tx) endable() error {
	switch {
	case tx.closed:
		return ErrTxClosed
	case tx.managed:
		return tx.fail(errManaged)
	}
	return nil
}

// ended takes the outcome of a commit, and returns it.
func (tx *Tx) ended(err error) error {
	if tx.closed = true; err == nil {
		for _, fn := range tx.onCommit {
			fn()
		}
	}
	return err
}

// OnCommit has fn called once the transaction is durable. It is forgotten if
// this attempt does not commit.
func (tx *Tx) OnCommit(fn func()) { tx.onCommit = append(tx.onCommit, fn) }

// Err returns the error that has spoiled tx, if any. It tells a failed read from
// one that found nothing.
func (tx *Tx) Err() error {
	switch {
	case tx.err != nil:
		return tx.err
	case tx.writer != nil:
		return tx.writer.Err()
	}
	return tx.snapshot.Err()
}

func (tx *Tx) fail(err error) error {
	if tx.err == nil {
		tx.err = err
	}
	return err
}

// Writable reports whether tx can write.
func (tx *Tx) Writable() bool { return tx.writer != nil }

// KV returns the transaction underneath, for plain keys and for [kv.Tx.NextID],
// or nil if tx is not writable.
func (tx *Tx) KV() *kv.Tx { return tx.writer }

// Reader returns the transaction or snapshot underneath.
func (tx *Tx) Reader() kv.Reader {
	if tx.writer != nil {
		return tx.writer
	}
	return tx.snapshot
}

// At returns the bucket at a location without looking for it, which saves a
// read for each name in the path. It is never nil: a bucket that does not exist
// is empty, and refuses writes with [ErrBucketNotFound].
func (tx *Tx) At(l Location) *Bucket { return &Bucket{tx: tx, prefix: l.prefix} }

func (tx *Tx) root() *Bucket { return tx.At(Location{}) }

// Bucket returns the top-level bucket with this name, or nil.
func (tx *Tx) Bucket(name []byte) *Bucket { return tx.root().Bucket(name) }

// CreateBucket is [Bucket.CreateBucket] at the top level.
func (tx *Tx) CreateBucket(name []byte) (*Bucket, error) { return tx.root().CreateBucket(name) }

// CreateBucketIfNotExists is [Bucket.CreateBucketIfNotExists] at the top level.
func (tx *Tx) CreateBucketIfNotExists(name []byte) (*Bucket, error) {
	return tx.root().CreateBucketIfNotExists(name)
}

// DeleteBucket is [Bucket.DeleteBucket] at the top level.
func (tx *Tx) DeleteBucket(name []byte) error { return tx.root().DeleteBucket(name) }

// MoveBucket is [Bucket.MoveBucket] from src to dst, where nil is the top level.
// A bucket that was not found is nil too, so check for that first.
func (tx *Tx) MoveBucket(name []byte, src, dst *Bucket) error {
	if src == nil {
		src = tx.root()
	}
	if dst == nil {
		dst = tx.root()
	}
	return src.MoveBucket(name, dst)
}

// Cursor returns a cursor over the names of the top-level buckets.
func (tx *Tx) Cursor() *Cursor { return tx.root().Cursor() }

// ForEach calls fn with each top-level bucket, in order, until fn returns an error.
func (tx *Tx) ForEach(fn func(name []byte, b *Bucket) error) error {
	root := tx.root()
	return root.ForEachBucket(func(name []byte) error {
		return fn(name, tx.At(Location{root.prefix.Child(name)}))
	})
}

// An access is the lock that a read takes, in a transaction that locks.
type access uint8

const (
	adaptive access = iota
	shared
	exclusive
)

// get returns a stored value, or nil if there is none.
func (tx *Tx) get(key []byte, how access) (value []byte, err error) {
	switch {
	case len(key) > kv.MaxKeySize:
		return nil, nil
	case tx.writer == nil:
		value, err = tx.snapshot.Get(key)
	case how == shared:
		value, err = tx.writer.GetShared(key)
	case how == exclusive:
		value, err = tx.writer.GetForUpdate(key)
	default:
		value, err = tx.writer.Get(key)
	}
	if err != nil && errors.Is(err, kv.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

// entry returns what is at an entry's stored key.
func (tx *Tx) entry(key []byte, how access) ([]byte, layout.Kind, error) {
	stored, err := tx.get(key, how)
	if stored == nil {
		return nil, layout.Absent, err
	}
	value, kind := layout.Decode(stored)
	return value, kind, nil
}
