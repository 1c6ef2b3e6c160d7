package bucket

import (
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/kv"
)

// The errors have the names and the meanings that they have in bbolt.
var (
	// ErrBucketNotFound says that there is no such bucket, or no longer.
	ErrBucketNotFound = errors.New("bucket not found")
	// ErrBucketExists says that a bucket of that name is already there.
	ErrBucketExists = errors.New("bucket already exists")
	// ErrBucketNameRequired refuses an empty name.
	ErrBucketNameRequired = errors.New("bucket name required")
	// ErrKeyRequired refuses an empty key.
	ErrKeyRequired = errors.New("key required")
	// ErrIncompatibleValue refuses to treat a bucket as a value, or a value as a bucket.
	ErrIncompatibleValue = errors.New("incompatible value")
	// ErrSameBuckets refuses to move a bucket to where it is, or into itself.
	ErrSameBuckets = errors.New("the source and target are the same bucket")
	// ErrKeyTooLarge refuses a key or a name that does not fit in [kv.MaxKeySize]
	// together with the names of the buckets around it.
	ErrKeyTooLarge = fmt.Errorf("key %w", kv.ErrTooLarge)
	// ErrValueTooLarge refuses a value beyond [kv.MaxValueSize].
	ErrValueTooLarge = fmt.Errorf("value %w", kv.ErrTooLarge)
	// ErrTxNotWritable refuses a write in [View].
	ErrTxNotWritable = kv.ErrReadOnly
	// ErrTxClosed reports use of a transaction that has ended.
	ErrTxClosed = kv.ErrTxDone
)
