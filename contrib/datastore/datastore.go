package kvds

import (
	"context"
	"errors"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/boltwork/boltwork/kv"
)

// A Datastore is a go-datastore in a Boltwork store. Its methods may be called
// from any goroutine. A missing key is [ds.ErrNotFound]; other errors are kv's.
type Datastore struct{ db *kv.DB }

var (
	_ ds.Batching            = (*Datastore)(nil)
	_ ds.TxnDatastore        = (*Datastore)(nil)
	_ ds.TTLDatastore        = (*Datastore)(nil)
	_ ds.CheckedDatastore    = (*Datastore)(nil)
	_ ds.GCDatastore         = (*Datastore)(nil)
	_ ds.PersistentDatastore = (*Datastore)(nil)
)

// Open opens the datastore in dir, as [kv.Open] does. opts may be nil.
func Open(dir string, opts *kv.Options) (*Datastore, error) {
	db, err := kv.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	return &Datastore{db}, nil
}

// DB returns the store underneath, for backups, watches and statistics.
func (d *Datastore) DB() *kv.DB { return d.db }

// Close closes the store. Open queries and transactions fail with [kv.ErrClosed].
func (d *Datastore) Close() error { return d.db.Close() }

// Get returns key's value.
func (d *Datastore) Get(ctx context.Context, key ds.Key) ([]byte, error) {
	value, err := d.db.Get(ctx, key.Bytes())
	return value, translate(err)
}

// Has reports whether key has a value.
func (d *Datastore) Has(ctx context.Context, key ds.Key) (bool, error) {
	return ds.GetBackedHas(ctx, d, key)
}

// GetSize returns the length of key's value, or -1 with an error.
func (d *Datastore) GetSize(ctx context.Context, key ds.Key) (int, error) {
	return ds.GetBackedSize(ctx, d, key)
}

// Query runs q on a snapshot, which lasts until the results end or are closed.
func (d *Datastore) Query(ctx context.Context, q query.Query) (query.Results, error) {
	s, err := d.db.Snapshot()
	if err != nil {
		return nil, err
	}
	return stream(ctx, s, q, s.Close)
}

// Put sets key's value, and clears its expiry.
func (d *Datastore) Put(ctx context.Context, key ds.Key, value []byte) error {
	return d.db.Put(ctx, key.Bytes(), value)
}

// Delete removes key if it is there.
func (d *Datastore) Delete(ctx context.Context, key ds.Key) error {
	return d.db.Delete(ctx, key.Bytes())
}

// Sync makes every write so far durable, whatever its prefix. Only a store
// opened with NoSync needs it.
func (d *Datastore) Sync(context.Context, ds.Key) error { return d.db.Sync() }

// PutWithTTL sets a value that expires after ttl: at once, if ttl is not positive.
func (d *Datastore) PutWithTTL(ctx context.Context, key ds.Key, value []byte, ttl time.Duration) error {
	return d.db.Put(ctx, key.Bytes(), value, expiresIn(ttl))
}

// SetTTL makes key's present value expire after ttl.
func (d *Datastore) SetTTL(ctx context.Context, key ds.Key, ttl time.Duration) error {
	return d.db.Update(ctx, func(tx *kv.Tx) error { return setTTL(tx, key, ttl) })
}

// GetExpiration returns when key's value expires, or the zero time for never.
func (d *Datastore) GetExpiration(ctx context.Context, key ds.Key) (time.Time, error) {
	var r kv.Record
	err := d.db.View(ctx, func(s *kv.Snapshot) (err error) {
		r, err = s.Record(key.Bytes())
		return err
	})
	return r.Expires, translate(err)
}

// Check verifies every file, and reports damage as [kv.ErrCorrupt].
func (d *Datastore) Check(ctx context.Context) error { return d.db.Check(ctx) }

// CollectGarbage gives back the space of deleted and expired values.
func (d *Datastore) CollectGarbage(ctx context.Context) error { return d.db.Compact(ctx) }

// DiskUsage returns the bytes in the store's log and shard files.
func (d *Datastore) DiskUsage(context.Context) (uint64, error) {
	stats := d.db.Stats()
	total := stats.LogBytes + stats.PinnedDisk
	for _, shard := range stats.Shards {
		total += shard.FileBytes
	}
	return uint64(total), nil
}

func setTTL(tx *kv.Tx, key ds.Key, ttl time.Duration) error {
	value, err := tx.GetForUpdate(key.Bytes())
	if err != nil {
		return translate(err)
	}
	return tx.Put(key.Bytes(), value, expiresIn(ttl))
}

// expiresIn differs from kv.TTL in that it counts from the call, not from the
// start of the transaction, and takes a ttl that has already run out.
func expiresIn(ttl time.Duration) kv.PutOption {
	if ttl <= 0 {
		return kv.ExpiresAt(time.Unix(0, 0)) // past for a transaction of any age
	}
	return kv.ExpiresAt(time.Now().Add(ttl))
}

// translate returns ds.ErrNotFound bare, because callers compare it with ==.
func translate(err error) error {
	if errors.Is(err, kv.ErrNotFound) {
		return ds.ErrNotFound
	}
	return err
}
