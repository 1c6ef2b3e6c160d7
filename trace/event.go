package trace

import "time"

// An Event is one step of a store or a lock manager. The comment on each
// [Kind] lists the fields that it sets; the others are zero.
type Event struct {
	Kind  Kind
	Mode  Mode
	From  Mode
	Flags Flags

	Owner uint64 // a lock owner, which is one attempt of a transaction; never 0, never reused
	Lock  uint64 // a sublock; never 0, never reused
	Other uint64 // a second owner, a second sublock, a shard or a count
	Seq   uint64 // a commit's sequence number

	// Start and End are the event's range: the keys k with Start <= k < End,
	// where a nil End has no bound. With the flag [Single] the range is the
	// key Start alone and End is ignored.
	Start, End []byte

	Label  string
	Cycle  []uint64
	Waited time.Duration

	// The recorder sets these two. N counts the trace's events from 0. Time
	// runs from the start of the trace; only the kinds marked "timed" read the
	// clock, and the others repeat its last reading.
	N    uint64
	Time time.Duration
}

// A Kind says what an [Event] records. The numbers are part of the file format.
type Kind uint8

// Events of one lock owner. Package rangelock emits them on the owner's
// goroutine, under no particular mutex.
const (
	// Begin precedes every other event of an owner: it is emitted at the
	// first request under each owner id. Timed. Fields: Owner, Label.
	Begin Kind = iota + 1

	// Request opens a top lock on a range, before its first sublock is
	// touched. A lock on one key is never cut, so it needs neither Request nor
	// Acquire. Pieces may be granted in a stronger mode than was asked for.
	// Fields: Owner, Mode, range.
	Request

	// Acquire closes the owner's Request: every piece is held or, with the
	// flag Undo, the request failed and has given its pieces back.
	// Fields: Owner, Flags.
	Acquire

	// LockTime follows each Wait, once the owner runs again. Timed.
	// Fields: Owner, Lock, Waited, and if the lock was not granted, one of the
	// flags Victim, Timeout and Canceled.
	LockTime

	// Release follows the last Dequeue of an owner that had a Begin, and
	// retires its id. Timed. Fields: Owner.
	Release
)

// Events of one sublock. Package rangelock emits them under the mutex of the
// sublock's table, in the critical section that makes the change. Each also
// carries the sublock's flags Locked and Demoting as they then stand.
//
// An owner has at most one granted mode (H) and one awaited mode (W) on a
// sublock. The usual sequences are:
//
//	hit      promote
//	miss     [create] queue [demote_rq...] [wait ...] [state_change] promote
//	upgrade  [queue wait ...] [convert state_change] promote
//	evict    demote_rq [state_change] put
const (
	// Create makes a sublock, in state NL. Fields: Lock, range.
	Create Kind = iota + 16

	// Queue adds a waiting holder. What the owner already holds on the sublock
	// stays granted. Fields: Lock, Owner, Mode.
	Queue

	// Wait says that the queued owner is about to sleep, because Other holds,
	// or has queued earlier for, an overlapping lock in an incompatible mode.
	// It comes once, in the critical section of the Queue; the blocker may then
	// change without an event. Timed. Fields: Lock, Owner, Mode, Other, the sublock's range.
	Wait

	// DemoteRq asks a sublock to lower its state to Mode. Fields: Lock, Mode;
	// with the flag Remote also the requesting Owner and the sublock's range.
	DemoteRq

	// StateChange moves a sublock from state From to state Mode, with Locked
	// set and no holder granted. If the state rises, a Promote follows before
	// Locked clears. Fields: Lock, From, Mode.
	StateChange

	// Promote grants Mode, replacing the owner's weaker grant and its waiting
	// holder if it has them. The flag First marks a grant made while no other
	// owner has one. Fields: Lock, Owner, Mode.
	Promote

	// Convert turns the only granted holder into one that waits for Mode. Its
	// Promote follows in the same critical section. Fields: Lock, Owner, Mode.
	Convert

	// Dequeue removes an owner's waiting holder, if any, and lowers its grant
	// to Mode. A release has Mode NL. The flag Undo marks a failed request that
	// stops waiting or gives a piece back; Mode is then what the owner held
	// before the request. Fields: Lock, Owner, Mode.
	Dequeue

	// Put frees a sublock that is in state NL and has no holder. Fields: Lock.
	Put

	// Deadlock names a cycle in which each owner waits for the next and the
	// last for the first. It is emitted under the mutexes of all the tables in
	// which they wait, before the victim's Dequeue. Timed.
	// Fields: Owner (the victim, which is in Cycle), Cycle.
	Deadlock
)

// Events of a store, from packages kv, wal and stripe.
const (
	// IOBegin precedes a transaction's access to the memtable or the shards,
	// and follows the grant of the locks that it needs. Fields: Owner.
	IOBegin Kind = iota + 32

	// IOEnd follows the access and names what it touched; several may share
	// one IOBegin. The locks must have been held since that IOBegin.
	//
	// A read has Mode SH, and its range is all that the transaction learns
	// about: a key, present or not, or a stretch of a scan with its gaps. A
	// SkipLocked scan reports each key alone. A look ahead whose result is
	// thrown away is not reported. Fields: Owner, Mode, range.
	//
	// A write has Mode EX and is emitted under the commit mutex, once for each
	// key or deleted range. Fields: Owner, Mode, Seq, range, the flag Stored.
	IOEnd

	// Fill stores a value just read in its key's sublock, which Owner holds.
	// Seq is that of the key's last write, or a later one that is durable. A
	// commit that stores what it wrote needs no Fill. Fields: Owner, Seq, the key.
	Fill

	// Hit is a transaction's read served from a sublock that it holds, in place
	// of IOBegin and IOEnd. Seq is what the Fill, or the commit, stored with
	// the value. Fields: Owner, Seq, the key.
	Hit

	// Commit acknowledges a transaction, after its Release and its wait for the
	// log. Seq is its own or, if it wrote nothing, the one that it depended on.
	// Owner is the id from before the Release. Timed. Fields: Owner, Seq.
	Commit

	// Abort ends an attempt that did not commit, after its Release. Seq is the
	// commit that it waited for, or 0 if it did not wait or the log failed.
	// Timed. Fields: Owner, Seq, and Victim, Timeout or Canceled if known.
	Abort

	// Snapshot shows the store as of Seq to a snapshot or a lock-free read. It
	// is emitted after Seq has been chosen. Fields: Seq.
	Snapshot

	// Open says that a store has recovered, with everything up to Seq durable.
	// See [Tracer.Opened]. Timed. Fields: Seq, the flag NoSync.
	Open

	// Sync says that every commit up to Seq is durable. See [Tracer.Synced].
	// Timed. Fields: Seq.
	Sync

	// CheckpointBegin and CheckpointEnd surround the move of the commits up to
	// Seq into the shards. Timed. Fields: Seq.
	CheckpointBegin
	CheckpointEnd

	// ShardWrite precedes a write to the shard Other of commits up to Seq. The
	// files of a bulk load, which count for nothing until the manifest names
	// them, are not reported. Timed. Fields: Other, Seq, the shard's range.
	ShardWrite

	// Split follows the replacement of the shard with this range by Other new
	// ones. Timed. Fields: Other, range.
	Split

	// Merge follows the replacement of Other shards by one with this range.
	// Timed. Fields: Other, range.
	Merge
)

// Events that frame a trace, which reads:
//
//	start [open] listing... events... stop listing... end
const (
	// Start opens a trace. Other is the wall clock in Unix nanoseconds. The
	// flag Partial marks a dump whose beginning has been overwritten.
	Start Kind = iota + 56

	// ListLock is a live sublock in a listing. Fields: Lock, Mode (its state),
	// range.
	ListLock

	// ListHolder is a holder of the sublock listed last: granted, or with the
	// flag Waiting, awaited. An owner that waits to upgrade is listed once as
	// each. Fields: Lock, Owner, Mode, Label.
	ListHolder

	// Lost stands for Other events that were dropped. Timed.
	Lost

	// Stop ends the recording; the closing listing follows. Timed.
	Stop

	// End is the last event of a whole trace.
	End
)

// A Mode is a lock mode or a sublock's state. A greater one is stronger.
type Mode uint8

// The modes.
const (
	NL Mode = iota // no lock
	SH             // shared
	EX             // exclusive
)

// Flags qualify an [Event].
type Flags uint16

// The flags. Their bits are part of the file format.
const (
	Single   Flags = 1 << iota // the range is the one key Start
	Locked                     // l: the sublock is changing state
	Demoting                   // D: a demote is pending
	First                      // f: no other holder is granted, so this one may fill the cache
	Remote                     // the demote is for a conflicting request, not eviction or Close
	Undo                       // a failed request is backing out
	Waiting                    // W: the listed holder is not granted
	Victim                     // chosen to break a deadlock
	Timeout                    // the lock timeout passed
	Canceled                   // the context ended, or the manager closed
	NoSync                     // the store shows and acknowledges commits before their sync
	Partial                    // the trace's beginning is missing
	Stored                     // the write leaves a value, unlike a delete
)
