package kv

import (
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/stripe"
	"github.com/boltwork/boltwork/trace"
)

// A version is the places where data lies, newest first. A reader pins one and
// picks a sequence number, and so sees a fixed state while commits go on.
type version struct {
	active *memtable.Table
	frozen *memtable.Table // being checkpointed, or nil
	layout *stripe.Layout
	holes  [2]holes // by reach

	// Each lane counts its own readers, so that cores do not share a counter.
	pins     [laneCount]pin
	pinned   atomic.Int32 // pins not yet at zero
	released func()
}

// A pin keeps a version's shards open. Once at zero it never rises.
type pin struct {
	*version
	count atomic.Int32
	_     cpu.CacheLinePad
}

func (p *pin) acquire() bool {
	for n := p.count.Load(); n > 0; n = p.count.Load() {
		if p.count.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// drop reports whether the caller was the version's last user.
func (p *pin) drop() bool { return p.count.Add(-1) == 0 && p.pinned.Add(-1) == 0 }

func (p *pin) release() {
	if p.drop() {
		go p.released() // closing and removing files is no work for a reader
	}
}

// installLocked makes v current, and takes over its layout. v is nil at Close.
// The caller, or the store, holds the old layout too, so this closes no file.
func (db *DB) installLocked(v *version) {
	if v != nil {
		for i := range v.pins {
			v.pins[i].version = v
			v.pins[i].count.Store(1)
		}
		v.pinned.Store(laneCount)
		db.versions.Add(1)
		v.released = func() {
			v.layout.Release()
			db.versions.Done()
		}
	}
	if old := db.current.Swap(v); old != nil {
		for i := range old.pins {
			if old.pins[i].drop() {
				old.released()
			}
		}
	}
}

// A reach says which commits a reader sees.
type reach int

const (
	publishedOnly reach = iota // a reader that takes no locks
	allSubmitted               // a transaction, which awaits what it has read
)

// A moment is a state of a version.
type moment struct {
	reach reach
	seq   uint64
	holes *holeSet // as they were at seq
}

// pinAt pins the current version, and reads the newest commit within reach while
// it is still current. So the version has every commit up to that one, and its
// shards have no later one.
func (db *DB) pinAt(l *lane, r reach) (*pin, moment, error) {
	for {
		v := db.current.Load()
		if v == nil {
			return nil, moment{}, ErrClosed
		}
		p := &v.pins[l.index]
		if !p.acquire() {
			continue
		}
		at := moment{reach: r, holes: v.holes[r].load()}
		if r == publishedOnly {
			at.seq = db.published()
		} else {
			at.seq = db.last.Load()
		}
		if db.current.Load() == v && v.holes[r].load() == at.holes {
			return p, at, nil
		}
		p.release()
	}
}

func (db *DB) pinPublished(l *lane) (*pin, moment, error) {
	p, at, err := db.pinAt(l, publishedOnly)
	if err == nil && db.tracer.On() {
		db.tracer.Emit(trace.Event{Kind: trace.Snapshot, Seq: at.seq})
	}
	return p, at, err
}

// get reads key as of seq. The entry's Value is appended to dst and is not nil,
// and its Seq is 0 if it is older than the memtables.
func (v *version) get(dst, key []byte, seq uint64, e *memtable.Entry) (err error) {
	if dst == nil {
		dst = []byte{}
	}
	if v.active.Get(key, seq, e) || v.frozen != nil && v.frozen.Get(key, seq, e) {
		if !e.Deleted {
			e.Value = append(dst, e.Value...)
		}
		return nil
	}
	e.Value, e.Expiry, err = v.layout.Append(dst, key)
	e.Deleted = e.Value == nil
	return err
}

// mayHaveWritten reports whether a commit after seq touched r. A snapshot's seq
// can lie within the frozen table, until that has been synced.
func (v *version) mayHaveWritten(r Range, seq uint64, effort int) bool {
	return v.active.MayHaveWritten(r, seq, effort) || v.frozen != nil && v.frozen.MayHaveWritten(r, seq, effort)
}

// memory returns the heap that v's memtables hold.
func (v *version) memory() int64 {
	if v.frozen == nil {
		return v.active.Size()
	}
	return v.active.Size() + v.frozen.Size()
}

// copyOf never returns nil, as an empty value is not a missing one.
func copyOf(b []byte) []byte {
	c := make([]byte, len(b))
	copy(c, b)
	return c
}
