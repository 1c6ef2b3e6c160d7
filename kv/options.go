package kv

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/trace"
)

// Options adjust a store. The zero value is durable and needs no tuning.
type Options struct {
	// ReadOnly writes nothing to the directory, which other read-only stores
	// may then open too.
	ReadOnly bool
	// NoSync returns from a commit once the operating system has it. A power
	// cut may then lose the newest commits, whole; see [DB.Sync].
	NoSync bool
	// MemoryBudget bounds unflushed writes plus cached locks, in bytes. The
	// default is 256 MiB. Below 16 MiB, fixed buffers outweigh it.
	MemoryBudget int64
	// ShardSize is the live bytes at which a shard splits. By default it is
	// 32 MiB, and grows with the square root of a store beyond 256 MiB.
	ShardSize int64
	// LockTimeout is the longest single wait for a lock. The default is 30 s.
	LockTimeout time.Duration
	// Logger is told of recoveries, checkpoints and failures. The default is silence.
	Logger *slog.Logger
	// Tracer lets a trace begin before Open and end after Close. A store that is
	// given none makes its own; see [DB.Tracer].
	Tracer *trace.Tracer
}

func (o *Options) withDefaults() (Options, error) {
	var out Options
	if o != nil {
		out = *o
	}
	if out.MemoryBudget < 0 || out.ShardSize < 0 || out.LockTimeout < 0 {
		return out, fmt.Errorf("%w: MemoryBudget (%d), ShardSize (%d) and LockTimeout (%v) must not be negative",
			ErrInvalid, out.MemoryBudget, out.ShardSize, out.LockTimeout)
	}
	out.MemoryBudget = cmp.Or(out.MemoryBudget, 256<<20)
	out.Logger = cmp.Or(out.Logger, slog.New(slog.DiscardHandler))
	out.Tracer = cmp.Or(out.Tracer, new(trace.Tracer))
	return out, nil
}

// The budget is mostly for two memtables: one that fills and one that is being
// checkpointed. Cached locks get little, since one that has left the processor's
// cache costs more to find than a new one and a read do.
func (o *Options) lockCacheSize() int64 {
	return max(o.MemoryBudget/128, min(o.MemoryBudget/8, 1<<20), 1)
}

func (o *Options) memtablesSize() int64 {
	const most = 3 << 29 // with the largest commit on top, it fits an arena and a log frame
	return min(max(o.MemoryBudget/16*15, 1), most)
}

// A Range holds the keys from Start up to, but not including, End. A nil End
// has no bound. Its fields and methods are those of [keys.Range].
type Range = keys.Range

// Between returns the range from start up to, but not including, end.
func Between(start, end []byte) Range { return keys.Between(start, end) }

// Prefix returns the range of the keys that begin with p.
func Prefix(p []byte) Range { return keys.Prefix(p) }

// All returns the range of every key.
func All() Range { return keys.All() }

// Key returns the range that holds key alone.
func Key(key []byte) Range { return keys.Single(key) }

// A Mode is the strength of a lock.
type Mode = rangelock.Mode

// Shared locks admit one another; an Exclusive lock admits nothing.
const (
	Shared    = rangelock.Shared
	Exclusive = rangelock.Exclusive
)

// A TxOption adjusts a transaction.
type TxOption func(*txOptions)

type txOptions struct {
	label    string
	noWait   bool
	declared *declaration
}

// NoWait fails a transaction with [ErrWouldBlock] where it would wait for a lock.
var NoWait TxOption = func(o *txOptions) { o.noWait = true }

// Label names a transaction in errors, traces and [DB.Locks].
func Label(label string) TxOption { return func(o *txOptions) { o.label = label } }

// A PutOption adjusts a Put.
type PutOption struct {
	ttl      time.Duration
	at       time.Time
	relative bool
}

// TTL makes a value expire d after its transaction began. d must be positive.
func TTL(d time.Duration) PutOption { return PutOption{ttl: d, relative: true} }

// ExpiresAt makes a value expire at t. The zero time is never.
func ExpiresAt(t time.Time) PutOption { return PutOption{at: t} }

// expiryFor returns the expiry that opts ask for at the time now.
func expiryFor(opts []PutOption, now int64) (expiry int64, err error) {
	for _, o := range opts {
		if o.relative {
			if o.ttl <= 0 {
				return 0, fmt.Errorf("%w: TTL of %v is not positive", ErrInvalid, o.ttl)
			}
			o.at = time.Unix(0, now).Add(o.ttl)
		}
		expiry = toExpiry(o.at)
	}
	return expiry, nil
}

// An expiry is stored as Unix nanoseconds, where 0 is never. Times that do not
// fit become the nearest that does.
func toExpiry(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return max(int64(t.Sub(time.Unix(0, 0))), 1)
}

func fromExpiry(expiry int64) time.Time {
	if expiry == 0 {
		return time.Time{}
	}
	return time.Unix(0, expiry)
}

// A ScanOption adjusts a scan.
type ScanOption struct {
	flags   scanFlags
	limit   int
	limited bool
}

type scanFlags uint8

const (
	reverse scanFlags = 1 << iota
	keysOnly
	noCopy
	forUpdate
	skipLocked
	seeking // a cursor's, which may well want only the first record
)

var (
	// Reverse scans the same range from its last key to its first.
	Reverse = ScanOption{flags: reverse}
	// KeysOnly yields nil for every value.
	KeysOnly = ScanOption{flags: keysOnly}
	// NoCopy lends each key and value for one step of the loop, which spares
	// the garbage collector.
	NoCopy = ScanOption{flags: noCopy}
	// ForUpdate takes Exclusive locks, for a transaction that will go on to write.
	ForUpdate = ScanOption{flags: forUpdate}
	// SkipLocked passes over keys that it cannot lock at once. It locks single
	// keys and no gaps, so it is not serializable: use it, with ForUpdate, to
	// share out a queue.
	SkipLocked = ScanOption{flags: skipLocked}
)

// Limit ends a scan after n records. n must not be negative.
func Limit(n int) ScanOption { return ScanOption{limit: n, limited: true} }

func mergeScanOptions(opts []ScanOption) ScanOption {
	all := ScanOption{limit: math.MaxInt}
	for _, o := range opts {
		if all.flags |= o.flags; o.limited {
			all.limit, all.limited = min(all.limit, o.limit), true
		}
	}
	return all
}

func (o *ScanOption) has(f scanFlags) bool { return o.flags&f != 0 }
