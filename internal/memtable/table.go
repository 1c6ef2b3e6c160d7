// Package memtable holds recent writes in memory, every version of every key,
// so that a reader needs only a sequence number to see a fixed state.
//
// One goroutine at a time writes; any number read, and take no mutex for a
// point read. The bytes live in an arena, a hash index finds a key, and an
// ordered index, kept up off the writer's path, serves scans.
package memtable

import (
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/keys"
)

// Latest is a sequence number at which a read sees every write.
const Latest = math.MaxUint64

// An Entry is what a table knows of a key. Its bytes must not be changed.
type Entry struct {
	Key, Value []byte
	Expiry     int64
	Seq        uint64
	Deleted    bool
}

// A Table is a set of versioned writes.
type Table struct {
	// What every read loads lies apart from what every write changes, so that a
	// write costs other processors as few cache lines as it can.
	arena      arena
	hash       hashIndex
	tombstones tombstones
	used       atomic.Bool

	_     cpu.CacheLinePad
	last  atomic.Uint32 // the newest node
	size  atomic.Int64
	spare spare // the writer's
	order orderIndex
}

// New returns an empty table that expects about keyCount keys.
func New(keyCount int) *Table {
	t := &Table{}
	t.hash.expected = keyCount
	t.order.init(&t.arena)
	return t
}

// Size returns roughly the bytes of heap that t holds.
func (t *Table) Size() int64 { return t.size.Load() }

// Empty reports whether nothing has been applied.
func (t *Table) Empty() bool { return !t.used.Load() }

// KeyCount returns the number of distinct keys written.
func (t *Table) KeyCount() int { return int(t.order.count.Load()) }

// Apply performs a Put, Delete or DeleteRange, and copies its bytes. seq never
// falls; operations under one seq take effect in order.
func (t *Table) Apply(seq uint64, op *batch.Op) {
	if t.Empty() {
		t.used.Store(true)
	}
	if op.Kind == batch.DeleteRange {
		t.size.Add(t.tombstones.add(seq, ref(t.last.Load()), op.Range().Clone()))
		return
	}
	at, n, size := t.arena.add(op, &t.spare)
	n.seq, n.before = seq, ref(t.last.Load())
	hash := hashOf(op.Key)
	if _, first := t.hash.find(&t.arena, hash, op.Key); first != nil {
		t.arena.link(n, at, ref(first.newest.Load()))
		first.newest.Store(uint32(at))
	} else {
		n.newest.Store(uint32(at))
		t.hash.insert(hash, at, t.KeyCount()+1)
		t.order.add(op.Key, at)
		size += indexBytes
	}
	t.last.Store(uint32(at))
	t.size.Add(int64(size))
}

// indexBytes is a key's usual share of the hash index and the ordered index.
const indexBytes = 24 + 40

// Get returns what t says of key as of seq, or false if it says nothing.
func (t *Table) Get(key []byte, seq uint64, e *Entry) bool {
	if t.Empty() {
		return false
	}
	ranges := t.tombstones.at(seq)
	if at, _ := t.hash.find(&t.arena, hashOf(key), key); at != 0 && t.read(at, seq, ranges, e) {
		return true
	}
	if span := ranges.Find(key); span != nil {
		*e = Entry{Seq: span.Value.seq, Deleted: true}
		return true
	}
	return false
}

// read fills e with the version as of seq of the key whose first node is given.
func (t *Table) read(first ref, seq uint64, ranges *rangeSet, e *Entry) bool {
	at := t.arena.version(first, seq)
	if at == 0 {
		return false
	}
	t.arena.entry(at, e)
	if span := ranges.Find(e.Key); span != nil && at <= span.Value.upTo {
		e.Value, e.Seq, e.Deleted = nil, span.Value.seq, true
	}
	return true
}

// MayHaveWritten reports whether a write after seq touched r. It says yes
// rather than look at more than effort writes.
func (t *Table) MayHaveWritten(r keys.Range, seq uint64, effort int) bool {
	if t.tombstones.newest() > seq {
		return true
	}
	for at := ref(t.last.Load()); at != 0; effort-- {
		n, key := t.arena.node(at)
		if n.seq <= seq {
			break
		}
		if effort == 0 || r.Contains(key) {
			return true
		}
		at = n.before
	}
	return false
}

// DeletedRanges returns the parts of r that range deletes have cleared, in order.
func (t *Table) DeletedRanges(r keys.Range) []keys.Range {
	var out []keys.Range
	for _, span := range t.tombstones.at(Latest).Overlapping(r) {
		if last := len(out) - 1; last >= 0 && slices.Equal(out[last].End, span.Start) {
			out[last].End = span.Intersect(r).End
		} else {
			out = append(out, span.Intersect(r))
		}
	}
	return out
}

// HasDeletedRanges reports whether t holds a range delete.
func (t *Table) HasDeletedRanges() bool { return t.tombstones.newest() != 0 }
