package walletdb

import (
	"github.com/btcsuite/btcwallet/walletdb"

	"github.com/boltwork/boltwork/kv/bucket"
)

type tx struct{ *bucket.Tx }

func (t tx) Commit() error   { return rename(t.Tx.Commit()) }
func (t tx) Rollback() error { return rename(t.Tx.Rollback()) }

func (t tx) ReadBucket(key []byte) walletdb.ReadBucket           { return found(t.Bucket(key)) }
func (t tx) ReadWriteBucket(key []byte) walletdb.ReadWriteBucket { return found(t.Bucket(key)) }
func (t tx) DeleteTopLevelBucket(key []byte) error               { return rename(t.DeleteBucket(key)) }

func (t tx) CreateTopLevelBucket(key []byte) (walletdb.ReadWriteBucket, error) {
	return created(t.CreateBucketIfNotExists(key))
}

func (t tx) ForEachBucket(fn func(key []byte) error) error {
	return rename(t.ForEach(func(name []byte, _ *bucket.Bucket) error { return fn(name) }))
}

type handle struct{ b *bucket.Bucket }

// found keeps a nil pointer from becoming an interface that is not nil.
func found(b *bucket.Bucket) walletdb.ReadWriteBucket {
	if b == nil {
		return nil
	}
	return handle{b}
}

func created(b *bucket.Bucket, err error) (walletdb.ReadWriteBucket, error) {
	return found(b), rename(err)
}

func (h handle) Tx() walletdb.ReadWriteTx                  { return tx{h.b.Tx()} }
func (h handle) Get(key []byte) []byte                     { return h.b.Get(key) }
func (h handle) Put(key, value []byte) error               { return rename(h.b.Put(key, value)) }
func (h handle) Delete(key []byte) error                   { return rename(h.b.Delete(key)) }
func (h handle) ForEach(fn func(k, v []byte) error) error  { return rename(h.b.ForEach(fn)) }
func (h handle) Sequence() uint64                          { return h.b.Sequence() }
func (h handle) SetSequence(n uint64) error                { return rename(h.b.SetSequence(n)) }
func (h handle) DeleteNestedBucket(key []byte) error       { return rename(h.b.DeleteBucket(key)) }
func (h handle) ReadCursor() walletdb.ReadCursor           { return cursor{h.b.Cursor()} }
func (h handle) ReadWriteCursor() walletdb.ReadWriteCursor { return cursor{h.b.Cursor()} }

func (h handle) NestedReadBucket(key []byte) walletdb.ReadBucket { return found(h.b.Bucket(key)) }

func (h handle) NestedReadWriteBucket(key []byte) walletdb.ReadWriteBucket {
	return found(h.b.Bucket(key))
}

func (h handle) CreateBucket(key []byte) (walletdb.ReadWriteBucket, error) {
	return created(h.b.CreateBucket(key))
}

func (h handle) CreateBucketIfNotExists(key []byte) (walletdb.ReadWriteBucket, error) {
	return created(h.b.CreateBucketIfNotExists(key))
}

func (h handle) NextSequence() (uint64, error) {
	n, err := h.b.NextSequence()
	return n, rename(err)
}

type cursor struct{ *bucket.Cursor }

func (c cursor) Delete() error { return rename(c.Cursor.Delete()) }
