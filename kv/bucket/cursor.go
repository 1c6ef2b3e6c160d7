package bucket

import (
	"errors"
	"iter"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// clamp cuts a bound that is longer than any key can be, which changes nothing
// of what sorts before it.
func clamp(bound []byte) []byte { return bound[:min(len(bound), kv.MaxKeySize+1)] }

func (b *Bucket) entries(r kv.Range) kv.Range {
	r = b.prefix.Entries(r)
	return kv.Between(clamp(r.Start), clamp(r.End))
}

// Scan yields the bucket's keys in r, in order, with their values; that of a
// nested bucket is nil. It takes the options of [kv.Tx.Scan], and locks as that
// does. If it fails it stops, and [Tx.Err] says why.
func (b *Bucket) Scan(r kv.Range, opts ...kv.ScanOption) iter.Seq2[[]byte, []byte] {
	if b == nil {
		return func(func(key, value []byte) bool) {}
	}
	stored, overhead := b.tx.Reader().Scan(b.entries(r), opts...), b.prefix.Overhead()
	return func(yield func(key, value []byte) bool) {
		stored(func(key, value []byte) bool {
			value, _ = layout.Decode(value)
			return yield(key[overhead:], value)
		})
	}
}

// ForEach calls fn with each key in order, until fn returns an error. The value
// of a nested bucket is nil. fn may change the bucket, and is not shown its own
// changes.
func (b *Bucket) ForEach(fn func(key, value []byte) error) error {
	if b == nil {
		return nil
	}
	for key, value := range b.Scan(kv.All()) {
		if err := fn(key, value); err != nil {
			return err
		}
	}
	return b.tx.Err()
}

// ForEachBucket is ForEach over the names of the nested buckets.
func (b *Bucket) ForEachBucket(fn func(name []byte) error) error {
	switch err := b.find(); {
	case errors.Is(err, ErrBucketNotFound):
		return nil
	case err != nil || b.kind == layout.Flat:
		return err
	}
	return b.ForEach(func(name, value []byte) error {
		if value != nil {
			return nil
		}
		return fn(name)
	})
}

// A Cursor moves back and forth over a bucket, as a [kv.Cursor] does. A move
// returns a nil key if there is none to arrive at, and a nil value at a nested
// bucket. Each move sees the transaction's writes, so the bucket may be changed
// under it: no key is skipped or repeated.
type Cursor struct {
	bucket *Bucket
	stored *kv.Cursor // nil if bucket is
	key    []byte     // where it is; empty if that is at no key
}

// Cursor returns a cursor that is at no key yet.
func (b *Bucket) Cursor() *Cursor {
	c := &Cursor{bucket: b}
	switch {
	case b == nil:
	case b.tx.writer != nil:
		c.stored = b.tx.writer.Cursor(b.entries(kv.All()))
	default:
		c.stored = b.tx.snapshot.Cursor(b.entries(kv.All()))
	}
	return c
}

// Bucket returns the bucket that c moves over.
func (c *Cursor) Bucket() *Bucket { return c.bucket }

// First moves to the first key.
func (c *Cursor) First() (key, value []byte) { return c.move((*kv.Cursor).First) }

// Last moves to the last key.
func (c *Cursor) Last() (key, value []byte) { return c.move((*kv.Cursor).Last) }

// Next moves to the following key.
func (c *Cursor) Next() (key, value []byte) { return c.move((*kv.Cursor).Next) }

// Prev moves to the key before.
func (c *Cursor) Prev() (key, value []byte) { return c.move((*kv.Cursor).Prev) }

// Seek moves to the first key that is not below the one given.
func (c *Cursor) Seek(to []byte) (key, value []byte) {
	return c.move(func(stored *kv.Cursor) (key, value []byte) {
		return stored.Seek(clamp(c.bucket.entryKey(to)))
	})
}

func (c *Cursor) move(step func(*kv.Cursor) (key, value []byte)) (key, value []byte) {
	if c.stored == nil {
		return nil, nil
	}
	if key, value = step(c.stored); key != nil {
		key = key[c.bucket.prefix.Overhead():]
		value, _ = layout.Decode(value)
	}
	c.key = append(c.key[:0], key...)
	return key, value
}

// Delete removes the key that c is at, if any, as [Bucket.Delete] does. Next and
// Prev then move to its neighbours.
func (c *Cursor) Delete() error {
	if len(c.key) == 0 {
		return c.bucket.findToWrite()
	}
	return c.bucket.Delete(c.key)
}
