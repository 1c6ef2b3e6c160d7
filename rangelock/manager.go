package rangelock

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/boltwork/boltwork/internal/spin"
	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

// The defaults of [Options].
const (
	DefaultTimeout    = 30 * time.Second
	DefaultCacheBytes = 32 << 20
)

// Options configure a [Manager]. The zero value works.
type Options struct {
	// Timeout is the longest single wait. Zero means DefaultTimeout, and a
	// negative value no limit.
	Timeout time.Duration

	// CacheBytes bounds the cached sublocks of all tables together, with their
	// keys and values. Zero means DefaultCacheBytes, and a negative value no
	// caching. Locks in use are never refused for want of room.
	CacheBytes int64

	// Tracer, if not nil, receives the lock events while it is on. It serves
	// one manager.
	Tracer *trace.Tracer
}

// A Manager grants locks on keys and ranges to its owners. Its methods may be
// called from any goroutine, and it starts none.
//
// Lock order: mu, then tables in ascending order. Only who holds mu may hold
// more than one table. (A split also locks its new tables, before anyone else
// can know of them.)
type Manager struct {
	timeout time.Duration
	budget  int64
	tracer  *trace.Tracer
	seed    maphash.Seed
	layout  atomic.Pointer[layout] // replaced under mu and every table's mutex
	closed  atomic.Bool            // set under mu and every table's mutex

	sublocks, nodes sync.Pool

	_      cacheLine
	clock  atomic.Uint64 // issues owner ids, which double as ages, and queue tickets
	_      cacheLine
	cached atomic.Int64  // bytes charged to the budget
	hand   atomic.Uint32 // counts the tables swept
	lockID atomic.Uint64 // issues blocks of sublock ids
	slept  atomic.Int64  // nanoseconds that owners have spent parked

	mu      mutex // guards the fields below
	retired Stats // the counts of tables that no longer exist
	search  search
}

// cacheLine keeps a field that is often written apart from its neighbours.
type cacheLine [64]byte

// A mutex is one that tests can watch.
type mutex struct {
	mu    spin.Mutex
	watch func(held bool)
}

func (m *mutex) lock() {
	m.mu.Lock()
	if m.watch != nil {
		m.watch(true)
	}
}

func (m *mutex) unlock() {
	if m.watch != nil {
		m.watch(false)
	}
	m.mu.Unlock()
}

// New returns a manager with one table. See [Manager.SetBounds].
func New(opts Options) *Manager {
	m := &Manager{
		timeout: cmp.Or(opts.Timeout, DefaultTimeout),
		budget:  max(cmp.Or(opts.CacheBytes, DefaultCacheBytes), 0),
		tracer:  opts.Tracer,
		seed:    maphash.MakeSeed(),
	}
	m.sublocks.New = func() any { return new(sublock) }
	m.nodes.New = func() any { return new(node) }
	only := []*table{m.newTable(keys.All())}
	m.layout.Store(&layout{stripes: only, tables: only})
	m.tracer.SetLister(m.list)
	return m
}

// freeze calls fn while no lock can change.
func (m *Manager) freeze(fn func(tables []*table)) {
	m.mu.lock()
	defer m.mu.unlock()
	tables := m.layout.Load().tables
	lockAll(tables)
	defer unlockAll(tables)
	fn(tables)
}

func lockAll(tables []*table) {
	for _, t := range tables {
		t.mu.lock()
	}
}

func unlockAll(tables []*table) {
	for _, t := range tables {
		t.mu.unlock()
	}
}

// Close fails the waiters and all later requests with [ErrClosed], and empties
// the cache. Granted locks last until their owners release them.
func (m *Manager) Close() {
	m.freeze(func(tables []*table) {
		m.closed.Store(true)
		for _, t := range tables {
			t.close()
		}
	})
}

// Stats are a manager's counters since [New], and two gauges. A range counts
// once for each table that it crosses; a request for what its owner already
// holds does not count.
type Stats struct {
	Hits          uint64        // requests granted from a sublock's cached state
	Misses        uint64        // requests that searched for conflicts
	Waits         uint64        // misses that had to queue
	WaitTime      time.Duration // total time that finished waits spent asleep
	Deadlocks     uint64        // owners chosen to break a cycle
	Timeouts      uint64
	RemoteDemotes uint64 // cached states lowered for a conflicting request
	Evictions     uint64 // cached sublocks dropped to make room
	Sublocks      int    // in use or cached, now
	CacheBytes    int64  // charged to Options.CacheBytes, now
}

func (s *Stats) add(t *table) {
	s.Hits += t.stats.Hits
	s.Misses += t.stats.Misses
	s.Waits += t.stats.Waits
	s.Deadlocks += t.stats.Deadlocks
	s.Timeouts += t.stats.Timeouts
	s.RemoteDemotes += t.stats.RemoteDemotes
	s.Evictions += t.stats.Evictions
	s.Sublocks += t.count
}

// Stats returns the counters. It visits one table at a time.
func (m *Manager) Stats() Stats {
	m.mu.lock()
	defer m.mu.unlock()
	s := m.retired
	for _, t := range m.layout.Load().tables {
		t.mu.lock()
		s.add(t)
		t.mu.unlock()
	}
	s.WaitTime, s.CacheBytes = time.Duration(m.slept.Load()), m.cached.Load()
	return s
}

// A LockInfo describes a sublock that is in use.
type LockInfo struct {
	Range    Range
	State    Mode
	Demoting bool         // the state will fall when the last holder leaves
	Holders  []HolderInfo // in the order granted
	Waiters  []HolderInfo // in the order of arrival
}

// Locks returns the sublocks that have holders or waiters at one instant, in
// key order. All locking pauses while it walks the tables, cache included.
func (m *Manager) Locks() []LockInfo {
	var locks []LockInfo
	m.freeze(func(tables []*table) {
		for _, t := range tables {
			for s := range t.all {
				if s.inUse() {
					locks = append(locks, s.info())
				}
			}
		}
	})
	slices.SortFunc(locks, func(a, b LockInfo) int {
		return cmp.Or(bytes.Compare(a.Range.Start, b.Range.Start), keys.CompareEnds(a.Range.End, b.Range.End))
	})
	return locks
}
