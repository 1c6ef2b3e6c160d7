package monitor

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/boltwork/boltwork/internal/status"
	"github.com/boltwork/boltwork/kv"
)

// An observation is what can be learnt of a store without pausing it.
type observation struct {
	kv.Stats
	shards []status.Shard
	total  status.Sizes
}

func observe(db *kv.DB) *observation {
	o := &observation{Stats: db.Stats()}
	o.shards, o.total = status.Shards(o.Shards)
	return o
}

// state is "open", "stopped" if writes have, or "closed", when there are no shards.
func (o *observation) state() string {
	switch {
	case len(o.Shards) == 0:
		return "closed"
	case o.Stopped != nil:
		return "stopped"
	}
	return "open"
}

// A figure is one number, as the page, the JSON and the metrics all give it. By
// Prometheus's custom its name ends in its unit, and then in _total if it only grows.
type figure struct {
	Name, Label, Help string
	Value             float64
}

// Counter reports whether f only grows.
func (f figure) Counter() bool { return strings.HasSuffix(f.Name, "_total") }

// A section is a group of figures on the page.
type section struct {
	Title   string
	Figures []figure
}

func (o *observation) sections() []section {
	return []section{
		{"Transactions", []figure{
			{"commits_total", "Commits", "Commits written to the log.", float64(o.Commits)},
			{"retries_total", "Retries", "Transactions run again after a deadlock.", float64(o.Retries)},
			{"transactions", "Open", "Transactions that are open.", float64(o.Transactions)},
			{"last_commit", "Last commit", "The number of the newest commit that readers see.", float64(o.Seq)},
		}},
		{"Lock requests", []figure{
			{"lock_waits_total", "Waits", "Lock requests that had to queue.", float64(o.Locks.Waits)},
			{"lock_wait_seconds_total", "Time waited", "Time spent in lock waits that have ended.", o.Locks.WaitTime.Seconds()},
			{"deadlocks_total", "Deadlocks", "Transactions chosen to break a deadlock.", float64(o.Locks.Deadlocks)},
			{"lock_timeouts_total", "Timeouts", "Lock waits that outlasted LockTimeout.", float64(o.Locks.Timeouts)},
		}},
		{"Snapshots", []figure{
			{"snapshots", "Open", "Snapshots that are open.", float64(o.Snapshots)},
			{"oldest_snapshot_seconds", "Oldest", "The age of the oldest open snapshot.", o.OldestSnapshot.Seconds()},
			{"pinned_memory_bytes", "Memory kept", "Memtables that only snapshots keep.", float64(o.PinnedMemory)},
			{"pinned_disk_bytes", "Disk kept", "Replaced shard files that only snapshots keep.", float64(o.PinnedDisk)},
		}},
		{"Data", []figure{
			{"records", "Records", "Records in the shards, which lack what is still in a memtable.", float64(o.total.Records)},
			{"live_bytes", "Live", "Keys, values and their overhead in the shards.", float64(o.total.LiveBytes)},
			{"file_bytes", "In files", "What the shard files use, free pages included.", float64(o.total.FileBytes)},
			{"shards", "Shards", "Shard files.", float64(len(o.Shards))},
		}},
		{"Log", []figure{
			{"log_groups_total", "Groups", "Groups of commits, each with one write and one sync.", float64(o.Groups)},
			{"log_written_bytes_total", "Written", "Bytes written to the log.", float64(o.LogWritten)},
			{"log_largest_group", "Largest group", "The most commits that have shared a sync.", float64(o.LargestGroup)},
			{"log_bytes", "On disk", "The size of the log's files.", float64(o.LogBytes)},
		}},
		{"Lock cache", []figure{
			{"lock_hits_total", "Hits", "Lock requests granted from a cached sublock.", float64(o.Locks.Hits)},
			{"lock_misses_total", "Misses", "Lock requests that searched for conflicts.", float64(o.Locks.Misses)},
			{"lock_demotes_total", "Demotes", "Cached states lowered for a conflicting request.", float64(o.Locks.RemoteDemotes)},
			{"lock_evictions_total", "Evictions", "Cached sublocks dropped to make room.", float64(o.Locks.Evictions)},
			{"sublocks", "Sublocks", "Sublocks in use or cached.", float64(o.Locks.Sublocks)},
			{"lock_cache_bytes", "Size", "Memory of the cached sublocks.", float64(o.Locks.CacheBytes)},
		}},
		{"Checkpoints", []figure{
			{"memtable_bytes", "Memtables", "Commits in memory that await a checkpoint.", float64(o.MemtableBytes)},
			{"checkpoints_total", "Checkpoints", "Moves of a memtable into the shards.", float64(o.Checkpoints)},
			{"stalls_total", "Stalls", "Commits that waited for a checkpoint to make room.", float64(o.Stalls)},
			{"stall_seconds_total", "Time stalled", "Time that commits waited for room.", o.StallTime.Seconds()},
		}},
		{"Shard upkeep", []figure{
			{"shard_written_bytes_total", "Written", "Bytes of pages written to shards.", float64(o.ShardWritten)},
			{"shard_rewrites_total", "Rewrites", "Shards replaced by new files.", float64(o.Rewrites)},
			{"shard_splits_total", "Splits", "Shards cut into several.", float64(o.Splits)},
			{"shard_merges_total", "Merges", "Times that neighbouring shards became one.", float64(o.Merges)},
		}},
	}
}

// figures lists those of every section, after one for the state.
func (o *observation) figures() []figure {
	all := []figure{{Name: "up", Help: "1 while the store is open and no failure has stopped its writes."}}
	if o.state() == "open" {
		all[0].Value = 1
	}
	for _, s := range o.sections() {
		all = append(all, s.Figures...)
	}
	return all
}

// appendMetrics appends the figures in Prometheus's text format. They have no
// labels, so no key can reach a metrics server, and there is nothing to escape.
func appendMetrics(b []byte, o *observation) []byte {
	for _, f := range o.figures() {
		kind := "gauge"
		if f.Counter() {
			kind = "counter"
		}
		b = fmt.Appendf(b, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[1]s %[4]s\n",
			"boltwork_"+f.Name, f.Help, kind, strconv.FormatFloat(f.Value, 'f', -1, 64))
	}
	return b
}
