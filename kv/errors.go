package kv

import (
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/stripe"
)

// Answers about the data. They do not spoil a transaction.
var (
	// ErrNotFound says that a key has no value.
	ErrNotFound = errors.New("key not found")
	// ErrExists says that [Tx.Insert] found a value.
	ErrExists = errors.New("key exists")
)

// Failed lock requests.
var (
	// ErrDeadlock says that a transaction was chosen to break a deadlock. See [DeadlockError].
	ErrDeadlock = rangelock.ErrDeadlock
	// ErrLockTimeout says that one wait outlasted Options.LockTimeout. See [TimeoutError].
	ErrLockTimeout = rangelock.ErrLockTimeout
	// ErrWouldBlock says that a [NoWait] transaction would have had to wait.
	ErrWouldBlock = rangelock.ErrWouldBlock
)

// Wrong calls.
var (
	// ErrClosed reports use of a closed store, snapshot or watcher.
	ErrClosed = errors.New("store is closed")
	// ErrTxDone reports use of a transaction or snapshot that has ended.
	ErrTxDone = errors.New("transaction has ended")
	// ErrReadOnly reports a write, or a lock, where only reading is possible.
	ErrReadOnly = errors.New("read-only")
	// ErrTooLarge reports input past a limit, such as [MaxKeySize].
	ErrTooLarge = errors.New("too large")
	// ErrReversedRange reports a range that ends before it starts.
	ErrReversedRange = keys.ErrReversed
	// ErrUndeclared reports access outside the ranges given to [Declare].
	ErrUndeclared = errors.New("access outside the declared ranges")
	// ErrInvalid reports an argument or a call that can never be right.
	ErrInvalid = errors.New("invalid use")
)

// Trouble with the files.
var (
	// ErrLocked says that the directory is open elsewhere.
	ErrLocked = vfs.ErrLocked
	// ErrNotStore says that the directory holds something else.
	ErrNotStore = stripe.ErrNotStore
	// ErrFormat says that a store or a backup has a format version that this
	// program does not know.
	ErrFormat = stripe.ErrFormat
	// ErrCorrupt reports a damaged, missing, stale or foreign file. See [CorruptError].
	ErrCorrupt = damage.ErrCorrupt
	// ErrCommitUnknown says that a commit could not be made durable. After the
	// store is reopened it is either all there or not there at all.
	ErrCommitUnknown = errors.New("commit may or may not be durable")
	// ErrStopped says that an earlier failure, which the error also wraps, has
	// stopped all writes until the store is reopened. Nothing was committed.
	ErrStopped = errors.New("writes have stopped")
)

// Details, for errors.As.
type (
	// A DeadlockError lists the transactions that were waiting for one another.
	DeadlockError = rangelock.DeadlockError
	// A TimeoutError names the transaction that was in the way.
	TimeoutError = rangelock.TimeoutError
	// A CorruptError names the file and, where they are known, the offset and the keys.
	CorruptError = damage.Error
)

// A closedError reports use of something that its owner has ended.
type closedError string

func (e closedError) Error() string      { return string(e) }
func (closedError) Is(target error) bool { return target == ErrClosed || target == ErrTxDone }

// Limits, in bytes. They are checked before anything is logged.
const (
	MaxKeySize   = batch.MaxKeySize
	MaxValueSize = batch.MaxValueSize
	// MaxTxSize bounds the keys and values of a transaction's writes, together.
	// A key counts each time that it is written, and a range delete for 1 KiB more.
	MaxTxSize = 1 << 30
	// MaxTxWrites bounds the number of those writes.
	MaxTxWrites = 1 << 25
)

func checkSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: %s of %d bytes; the limit is %d", ErrTooLarge, what, size, limit)
	}
	return nil
}

func checkKey(key []byte) error { return checkSize("key", len(key), MaxKeySize) }

func checkRecord(key, value []byte) error {
	if err := checkKey(key); err != nil {
		return err
	}
	return checkSize("value", len(value), MaxValueSize)
}

// checkRange allows for the end of a range that holds the longest key.
func checkRange(r Range) error {
	if err := checkSize("range bound", max(len(r.Start), len(r.End)), MaxKeySize+1); err != nil {
		return err
	}
	return r.Validate()
}

// outcome returns what a closure's caller is told, given the closure's own
// error and the one that stuck.
func outcome(returned, stuck error) error {
	switch {
	case stuck == nil || errors.Is(returned, stuck):
		return returned
	case returned == nil:
		return stuck
	}
	return errors.Join(stuck, returned)
}
