package kv

import (
	"sync/atomic"
	"time"

	"github.com/boltwork/boltwork/internal/memtable"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/stripe"
)

// Stats describes a store. Its counters run from Open.
type Stats struct {
	Seq     uint64 // the newest published commit
	Commits uint64 // those that were logged
	Retries uint64 // after a deadlock
	Locks   LockStats

	Groups       uint64 // of commits, each with one write and one sync
	LargestGroup uint64
	LogBytes     int64 // on the disk now
	LogWritten   int64

	MemtableBytes int64
	Stalls        uint64        // commits that waited for a checkpoint to make room
	StallTime     time.Duration // their waits, added up

	Checkpoints  uint64
	Rewrites     uint64 // shards replaced by new files
	Splits       uint64
	Merges       uint64
	ShardWritten int64
	Shards       []ShardStats // in key order; they lack what is still in a memtable

	Transactions   int // open now
	Snapshots      int
	OldestSnapshot time.Duration
	PinnedMemory   int64 // memtables that only snapshots keep
	PinnedDisk     int64 // replaced shard files that only snapshots keep

	Stopped error // why writes have stopped, or nil
}

type (
	// LockStats counts lock waits, deadlocks and cache hits.
	LockStats = rangelock.Stats
	// ShardStats gives a shard's bounds and sizes.
	ShardStats = stripe.Shard
)

type counters struct {
	retries, stalls, checkpoints atomic.Uint64
	rewrites, splits, merges     atomic.Uint64
	stallTime                    atomic.Int64
}

func (c *counters) addReport(r stripe.Report) {
	c.rewrites.Add(uint64(r.Rewritten))
	c.splits.Add(uint64(r.Splits))
	c.merges.Add(uint64(r.Merges))
}

// Stats returns the store's figures. After Close only the counters remain.
func (db *DB) Stats() Stats {
	c := &db.counters
	s := Stats{
		Seq: db.published(), Retries: c.retries.Load(), Locks: db.locks.Stats(),
		Stalls: c.stalls.Load(), StallTime: time.Duration(c.stallTime.Load()),
		Checkpoints: c.checkpoints.Load(), Rewrites: c.rewrites.Load(), Splits: c.splits.Load(), Merges: c.merges.Load(),
		ShardWritten: db.store.Written(), Stopped: db.stopped(),
	}
	if db.log != nil {
		l := db.log.Stats()
		s.Commits, s.Groups, s.LargestGroup = l.Records, l.Groups, l.LargestGroup
		s.LogBytes, s.LogWritten = db.log.DiskSize(), l.BytesWritten
	}
	if v := db.current.Load(); v != nil {
		s.MemtableBytes, s.Shards = v.memory(), v.layout.Shards()
		db.addVisitors(&s, v)
	}
	return s
}

// addVisitors counts the open transactions and snapshots, and what those keep
// that the current version does not.
func (db *DB) addVisitors(s *Stats, current *version) {
	now := time.Now().UnixNano()
	pinned := make(map[*version]bool)
	db.lanes.each(func(v *visitor) {
		if v.pin == nil {
			s.Transactions++
			return
		}
		s.Snapshots++
		s.OldestSnapshot = max(s.OldestSnapshot, time.Duration(now-v.now))
		pinned[v.pin.version] = true
	})
	tables := map[*memtable.Table]bool{nil: true, current.active: true, current.frozen: true}
	files := make(map[uint64]bool)
	for _, shard := range s.Shards {
		files[shard.ID] = true
	}
	for v := range pinned {
		for _, t := range [...]*memtable.Table{v.active, v.frozen} {
			if !tables[t] {
				tables[t] = true
				s.PinnedMemory += t.Size()
			}
		}
		for _, shard := range v.layout.Shards() {
			if !files[shard.ID] {
				files[shard.ID] = true
				s.PinnedDisk += shard.FileBytes
			}
		}
	}
}
