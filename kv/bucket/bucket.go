package bucket

import (
	"fmt"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// A Bucket is an ordered set of keys, each of which has a value or names a
// nested bucket. It lasts as long as its transaction, but the keys and values
// that it returns are the caller's to keep.
type Bucket struct {
	tx     *Tx
	prefix layout.Prefix

	// kind is what the header said when tx.shape was shape, if it has been read.
	// The header's lock keeps other transactions from changing it.
	kind  layout.Kind
	shape uint64
}

// Tx returns the bucket's transaction.
func (b *Bucket) Tx() *Tx {
	if b == nil {
		return nil
	}
	return b.tx
}

// Writable reports whether the bucket's transaction can write.
func (b *Bucket) Writable() bool { return b != nil && b.tx.Writable() }

func (b *Bucket) entryKey(key []byte) []byte { return b.prefix.AppendEntry(b.tx.key[:0], key) }

// find makes sure that the bucket exists and that b.kind is true.
func (b *Bucket) find() (err error) {
	switch {
	case b == nil:
		return ErrBucketNotFound
	case b.prefix.IsRoot():
		b.kind = layout.Nesting
	case !b.kind.IsBucket() || b.shape != b.tx.shape:
		b.shape = b.tx.shape
		_, b.kind, err = b.tx.entry(b.prefix.AppendHeader(b.tx.key[:0]), shared)
	}
	if err == nil && !b.kind.IsBucket() {
		return ErrBucketNotFound
	}
	return err
}

// findToWrite comes before every write, so that none lands in a deleted bucket.
func (b *Bucket) findToWrite() error {
	switch {
	case b == nil:
		return ErrBucketNotFound
	case b.tx.closed:
		return ErrTxClosed
	case b.tx.writer == nil:
		return ErrTxNotWritable
	}
	return b.find()
}

// Get returns key's value. It returns nil if there is none or key names a bucket,
// and never for an empty value.
func (b *Bucket) Get(key []byte) []byte { return b.get(key, adaptive) }

// GetForUpdate is Get for a key that the transaction will go on to write; see
// [kv.Tx.GetForUpdate].
func (b *Bucket) GetForUpdate(key []byte) []byte { return b.get(key, exclusive) }

func (b *Bucket) get(key []byte, how access) []byte {
	if b == nil {
		return nil
	}
	value, _, _ := b.tx.entry(b.entryKey(key), how) // an error sticks
	return value
}

// Put sets key's value. It takes [kv.TTL] and [kv.ExpiresAt].
func (b *Bucket) Put(key, value []byte, opts ...kv.PutOption) error {
	if err := b.findToWrite(); err != nil {
		return err
	}
	switch value = layout.Encode(value); {
	case len(key) == 0:
		return ErrKeyRequired
	case b.prefix.Overhead()+len(key) > kv.MaxKeySize:
		return ErrKeyTooLarge
	case len(value) > kv.MaxValueSize:
		return ErrValueTooLarge
	case b.prefix.IsRoot():
		return ErrIncompatibleValue
	}
	stored := b.entryKey(key)
	if err := b.refuseHeader(stored); err != nil {
		return err
	}
	return b.tx.writer.Put(stored, value, opts...)
}

// Delete removes key if it is there. It does not delete a bucket.
func (b *Bucket) Delete(key []byte) error {
	if err := b.findToWrite(); err != nil {
		return err
	}
	stored := b.entryKey(key)
	if err := b.refuseHeader(stored); err != nil || len(stored) > kv.MaxKeySize {
		return err
	}
	return b.tx.writer.Delete(stored)
}

// refuseHeader keeps a write of a value off a nested bucket's header.
func (b *Bucket) refuseHeader(stored []byte) error {
	if b.kind == layout.Flat {
		return nil
	}
	_, kind, err := b.tx.entry(stored, exclusive)
	if kind.IsBucket() {
		return ErrIncompatibleValue
	}
	return err
}

// Sequence returns the bucket's sequence, which starts at 0.
func (b *Bucket) Sequence() uint64 {
	if b == nil {
		return 0
	}
	n, _ := b.sequence(adaptive) // an error sticks
	return n
}

func (b *Bucket) sequence(how access) (uint64, error) {
	stored, err := b.tx.get(b.prefix.AppendSequence(b.tx.key[:0]), how)
	n, ok := layout.DecodeSequence(stored)
	if stored != nil && !ok {
		err = b.tx.fail(fmt.Errorf("%w: the sequence of bucket %s was overwritten as a plain key",
			kv.ErrCorrupt, keys.Quote(b.prefix.Name())))
	}
	return n, err
}

// SetSequence sets the bucket's sequence.
func (b *Bucket) SetSequence(n uint64) error {
	if err := b.findToWrite(); err != nil {
		return err
	}
	if b.prefix.IsRoot() {
		return ErrIncompatibleValue
	}
	return b.tx.writer.Put(b.prefix.AppendSequence(b.tx.key[:0]), layout.EncodeSequence(n))
}

// NextSequence adds one to the bucket's sequence and returns it. A rollback
// undoes that, so the bucket's other callers wait until this transaction ends.
// Where gaps do no harm, [kv.Tx.NextID] makes nobody wait.
func (b *Bucket) NextSequence() (uint64, error) {
	if err := b.findToWrite(); err != nil {
		return 0, err
	}
	n, err := b.sequence(exclusive)
	if err == nil {
		err = b.SetSequence(n + 1)
	}
	if err != nil {
		return 0, err
	}
	return n + 1, nil
}
