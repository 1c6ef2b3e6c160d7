package bucket

import (
	"fmt"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// child looks at the entry for name. Its kind says whether it is a bucket.
func (b *Bucket) child(name []byte, how access) (*Bucket, error) {
	_, kind, err := b.tx.entry(b.entryKey(name), how)
	return &Bucket{tx: b.tx, prefix: b.prefix.Child(name), kind: kind, shape: b.tx.shape}, err
}

// Bucket returns the nested bucket with this name, or nil.
func (b *Bucket) Bucket(name []byte) *Bucket {
	if b == nil {
		return nil
	}
	if child, _ := b.child(name, shared); child.kind.IsBucket() { // an error sticks
		return child
	}
	return nil
}

// CreateBucket creates a nested bucket, or returns [ErrBucketExists].
func (b *Bucket) CreateBucket(name []byte) (*Bucket, error) {
	child, created, err := b.create(name, layout.Flat)
	if err == nil && !created {
		return nil, ErrBucketExists
	}
	return child, err
}

// CreateBucketIfNotExists returns a nested bucket, which it creates if need be.
// If the bucket is there, this costs and locks no more than [Bucket.Bucket].
func (b *Bucket) CreateBucketIfNotExists(name []byte) (*Bucket, error) {
	child, _, err := b.create(name, layout.Flat)
	return child, err
}

func (b *Bucket) create(name []byte, kind layout.Kind) (child *Bucket, created bool, err error) {
	if err := b.findToWrite(); err != nil {
		return nil, false, err
	}
	if len(name) == 0 {
		return nil, false, ErrBucketNameRequired
	}
	switch child, err = b.child(name, shared); {
	case err != nil:
		return nil, false, err
	case child.kind.IsBucket():
		return child, false, nil
	case child.kind == layout.Value:
		return nil, false, ErrIncompatibleValue
	case child.prefix.Overhead() >= kv.MaxKeySize:
		return nil, false, ErrKeyTooLarge
	}
	if b.kind == layout.Flat {
		b.tx.shape++
		err = b.setHeader(layout.Nesting)
	}
	if err == nil {
		err = child.setHeader(kind)
	}
	if err != nil {
		return nil, false, err
	}
	return child, true, nil
}

func (b *Bucket) setHeader(kind layout.Kind) error {
	b.kind, b.shape = kind, b.tx.shape
	return b.tx.writer.Put(b.prefix.AppendHeader(b.tx.key[:0]), layout.Header(kind))
}

// DeleteBucket deletes a nested bucket and all that is in it, with two log
// entries whatever its size. The space comes back in the background.
func (b *Bucket) DeleteBucket(name []byte) error {
	child, err := b.childToRemove(name)
	if err != nil {
		return err
	}
	return child.remove()
}

func (b *Bucket) childToRemove(name []byte) (*Bucket, error) {
	if err := b.findToWrite(); err != nil {
		return nil, err
	}
	switch child, err := b.child(name, exclusive); {
	case err != nil:
		return nil, err
	case child.kind.IsBucket():
		return child, nil
	case child.kind == layout.Value:
		return nil, ErrIncompatibleValue
	case len(name) == 0:
		// bbolt answers so where the bucket is empty, and programs test for it.
		return nil, ErrIncompatibleValue
	}
	return nil, ErrBucketNotFound
}

func (b *Bucket) remove() error {
	b.tx.shape++
	if err := b.tx.writer.Delete(b.prefix.AppendHeader(b.tx.key[:0])); err != nil {
		return err
	}
	return b.tx.writer.DeleteRange(b.prefix.Tree())
}

// MoveBucket moves a nested bucket into dst. Unlike in bbolt it copies every
// key, so the bucket must fit in [kv.MaxTxSize].
func (b *Bucket) MoveBucket(name []byte, dst *Bucket) error {
	from, err := b.childToRemove(name)
	switch {
	case err != nil:
		return err
	case dst == nil:
		return ErrBucketNotFound
	case dst.tx != b.tx:
		return fmt.Errorf("%w: the buckets belong to different transactions", kv.ErrInvalid)
	case from.prefix.Contains(dst.prefix), from.prefix.Contains(dst.prefix.Child(name)):
		return ErrSameBuckets
	}
	to, created, err := dst.create(name, from.kind)
	if err != nil {
		return err
	}
	if !created {
		return ErrBucketExists
	}
	writer, key := b.tx.writer, to.prefix.Append(nil)
	for r := range writer.Records(from.prefix.Tree(), kv.ForUpdate, kv.NoCopy) {
		key = append(key[:to.prefix.Len()], r.Key[from.prefix.Len():]...)
		if err := writer.Put(key, r.Value, kv.ExpiresAt(r.Expires)); err != nil {
			return err
		}
	}
	return from.remove() // which fails if the scan did
}
