// Package engine is the one interface through which kvbench drives every store.
package engine

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

// ErrNotFound is every engine's answer for a missing key.
var ErrNotFound = errors.New("key not found")

// A Role says how an engine's figures enter the ratios.
type Role string

// The roles.
const (
	Subject   Role = "subject"    // the store being judged
	TxPeer    Role = "tx-peer"    // a peer with transactions of its own
	PlainPeer Role = "plain-peer" // a peer whose transactions kvbench builds from mutexes
	Limit     Role = "limit"      // not a store, but what the disk allows
)

// An Engine is a kind of store.
type Engine struct {
	Name string
	Role Role
	// LoadsUnsorted says that Store.Load takes records in any order.
	LoadsUnsorted bool
	// Modes are the ways to commit from several goroutines, if there is a
	// choice. Each is measured and the best is reported.
	Modes []string
	Open  func(Config) (Store, error)
}

// A Config tells an engine where to open and what work is coming, so that it
// can be tuned as its own users would tune it.
type Config struct {
	Dir         string // exists, and is empty or holds this engine's store
	Mode        string // one of Engine.Modes, or empty for the plainest
	Label       string // names the transactions in a trace
	Writers     int    // goroutines that will commit
	Ascending   bool   // keys will be written in order
	ReuseValues bool   // Get copies into one buffer, as the peers always do
	Tracer      *trace.Tracer
	Tuning
}

// Tuning holds the settings of a store. Zero is the default. Only Cold applies to the peers.
type Tuning struct {
	MemoryBudget int64         `json:"memory_budget,omitempty"`
	ShardSize    int64         `json:"shard_size,omitempty"`
	SyncDelay    time.Duration `json:"sync_delay_ns,omitempty"`
	Cold         bool          `json:"cold,omitempty"` // its files start outside the page cache
}

// A Store is an open engine. Every write is durable on return.
type Store interface {
	// Client returns a handle for one goroutine, valid until Close.
	Client() Client
	// Load fills an empty store in the quickest way. The records are in key
	// order unless the engine LoadsUnsorted, and their bytes are reused.
	Load(ctx context.Context, records iter.Seq2[[]byte, []byte]) error
	Close() error
}

// A Sharded store reports on its background work.
type Sharded interface {
	Progress() (shards, checkpoints int)
}

// A Reader reads one consistent state in each call.
type Reader interface {
	// Get returns a value that is valid until the next call.
	Get(key []byte) ([]byte, error)
	// Scan calls visit for each record in r, and stops at its first error.
	Scan(r keys.Range, opts ScanOptions, visit Visitor) error
}

// A Visitor is lent one record at a time.
type Visitor func(key, value []byte) error

// ScanOptions shape a scan.
type ScanOptions struct {
	Limit   int // zero is no limit
	Reverse bool
	NoCopy  bool // the visitor keeps nothing; peers never copy anyway
	Claim   bool // the transaction will delete what it finds, and may skip what others hold
}

// A Client runs one operation at a time.
type Client interface {
	Reader
	Put(key, value []byte) error
	// Update runs fn as a serializable transaction, again if need be. Two
	// transactions that may conflict share a guard: an engine with no
	// transactions locks those, and the others ignore them.
	Update(guards []uint64, fn func(Tx) error) error
}

// A Tx is a transaction. It need not see its own writes, and the bytes given to
// it must stay unchanged until Update returns.
type Tx interface {
	Reader
	Put(key, value []byte) error
	Delete(key []byte) error
}
