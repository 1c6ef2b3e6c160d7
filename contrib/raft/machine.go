package kvraft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/boltwork/boltwork/kv"
)

var (
	// ErrHalted says that a state machine has stopped at an entry that this machine
	// could not apply; the error also wraps the cause. The entry is committed, and
	// the other nodes apply it. This one applies nothing more and makes no snapshot
	// until it is opened again, when it resumes with that entry.
	ErrHalted = errors.New("state machine has halted")
	// ErrApplied is the result of an entry that the state already held.
	ErrApplied = errors.New("entry was applied before")
)

// An ApplyFunc performs one committed entry in tx. What it returns goes to the
// entry's proposer. An error refuses the entry and discards its writes.
//
// It must do the same on every node, so it may depend on tx and entry alone: not
// on the clock, [kv.TTL], [kv.ExpiresAt] or [kv.Tx.NextID]. For a time use
// entry.AppendedAt, and for an id entry.Index. If it cannot go on for a reason of
// this node's own, such as a command from a newer program, it returns an error
// that wraps [ErrHalted]. Failures of tx are noticed without its help.
//
// The empty key is reserved: see [Data].
type ApplyFunc func(tx *kv.Tx, entry *raft.Log) ([]byte, error)

// A Result is what an [ApplyFunc] returned, as [raft.ApplyFuture.Response] gives it.
type Result struct {
	Value []byte
	Err   error
}

// Data returns the range of the keys that are the application's: all but the
// empty key, which holds the index of the last entry. An entry that puts the
// empty key is refused.
func Data() kv.Range { return kv.Range{Start: []byte{0}} }

var (
	indexKey    = []byte{}
	errReserved = fmt.Errorf("%w: the empty key is reserved for the applied index", kv.ErrInvalid)
)

// A StateMachine is a [raft.FSM] whose state is a Boltwork store. Apply, Snapshot
// and Restore are for Raft, which calls one at a time; any goroutine may call the rest.
//
// With [raft.NewRaft], leave NoSnapshotRestoreOnStart off: a crash can leave the
// state behind the newest snapshot. Raft then restores that snapshot at each start
// and replays the log after it, which gives the same state. [Start] spares that work.
type StateMachine struct {
	apply     ApplyFunc
	dir       *stateDir
	applied   atomic.Uint64 // what indexKey holds
	replaying bool          // Raft has yet to come as far as applied

	halted context.Context // its cause wraps ErrHalted
	halt   context.CancelCauseFunc
}

var _ raft.FSM = (*StateMachine)(nil)

// OpenStateMachine opens or creates the state in dir. opts may be nil. NoSync is
// safe here and saves a sync for each entry: what a power cut takes from the
// state, Raft's log still has.
func OpenStateMachine(dir string, apply ApplyFunc, opts *kv.Options) (*StateMachine, error) {
	if apply == nil || opts != nil && opts.ReadOnly {
		return nil, fmt.Errorf("%w: a state machine needs an ApplyFunc, and cannot be ReadOnly", kv.ErrInvalid)
	}
	d, err := openStateDir(dir, opts)
	if err != nil {
		return nil, err
	}
	index, err := readIndex(d.current.db)
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	m := &StateMachine{apply: apply, dir: d, replaying: index > 0}
	m.applied.Store(index)
	m.halted, m.halt = context.WithCancelCause(context.Background())
	return m, nil
}

// readIndex returns the applied index. Only an empty store may lack one.
func readIndex(db *kv.DB) (index uint64, err error) {
	err = db.View(context.Background(), func(s *kv.Snapshot) error {
		switch key, value := s.Cursor(kv.All()).First(); {
		case len(key) > 0:
			err = fmt.Errorf("%w: it has keys but no applied index, so no state machine made it", kv.ErrNotStore)
		case key != nil:
			index, err = decodeUint64("the applied index", value)
		}
		return err
	})
	return index, err
}

// Close closes the state. Shut Raft down first.
func (m *StateMachine) Close() error { return m.dir.close() }

// Applied returns the index of the last command that the state holds, refused or not.
func (m *StateMachine) Applied() uint64 { return m.applied.Load() }

// Halted returns a channel that is closed when the state machine halts. Raft does
// not learn of that by itself, and should then be shut down.
func (m *StateMachine) Halted() <-chan struct{} { return m.halted.Done() }

// Err returns why the state machine has halted, or nil.
func (m *StateMachine) Err() error { return context.Cause(m.halted) }

func (m *StateMachine) haltFor(cause error) error {
	if !errors.Is(cause, ErrHalted) {
		cause = fmt.Errorf("%w: %w", ErrHalted, cause)
	}
	m.halt(cause)
	return m.Err()
}

// View runs fn with a snapshot of this node's state, which may lag the leader's.
// For a linearizable read, first wait for [raft.Raft.Barrier] on the leader.
// Neither entries nor a restore wait for fn, or disturb it.
func (m *StateMachine) View(ctx context.Context, fn func(*kv.Snapshot) error) error {
	if err := m.Err(); err != nil {
		return err
	}
	g := m.dir.acquire()
	defer m.dir.release(g)
	return g.db.View(ctx, fn)
}

// Apply applies entry in one transaction, and returns a [Result].
func (m *StateMachine) Apply(entry *raft.Log) any {
	if err := m.Err(); err != nil {
		return Result{Err: err}
	}
	m.replaying = entry.Index < m.Applied()
	if entry.Index <= m.Applied() {
		return Result{Err: ErrApplied}
	}
	result, err := m.commit(entry, m.apply)
	if err == nil && result.Err != nil {
		_, err = m.commit(entry, func(*kv.Tx, *raft.Log) ([]byte, error) { return nil, nil })
	}
	if err != nil {
		return Result{Err: m.haltFor(fmt.Errorf("entry %d: %w", entry.Index, err))}
	}
	m.applied.Store(entry.Index)
	return result
}

// commit runs apply and, unless that refuses the entry, commits its writes with
// the entry's index. An error is a failure of this node.
func (m *StateMachine) commit(entry *raft.Log, apply ApplyFunc) (Result, error) {
	g := m.dir.acquire()
	defer m.dir.release(g)
	var result Result
	// Nobody else locks, so one declared lock is the cheapest, and apply runs once.
	err := g.db.Update(context.Background(), func(tx *kv.Tx) error {
		value, err := apply(tx, entry)
		if err == nil {
			err = m.stamp(tx, entry.Index)
		}
		if err == nil {
			result.Value = value
		} else if !errors.Is(err, ErrHalted) && sameEverywhere(tx.Err()) {
			result.Err = err
		}
		return err
	}, kv.Declare(kv.Exclusive, kv.All()))
	if result.Err != nil {
		return result, nil
	}
	return result, err
}

// stamp records index, having checked that no value of the application's is lost
// under it. A range delete may have taken the old index, which loses nothing.
func (m *StateMachine) stamp(tx *kv.Tx, index uint64) error {
	if old, err := tx.Get(indexKey); err == nil && (len(old) != 8 || be.Uint64(old) != m.Applied()) {
		return errReserved
	}
	return tx.Put(indexKey, be.AppendUint64(nil, index)) // it fails if anything has spoiled tx
}

// sameEverywhere reports whether what has spoiled a transaction, if anything,
// would spoil it on every node. An error that is not known to is taken as local.
func sameEverywhere(spoiled error) bool {
	if errors.Is(spoiled, kv.ErrStopped) {
		return false
	}
	return spoiled == nil || errors.Is(spoiled, kv.ErrTooLarge) ||
		errors.Is(spoiled, kv.ErrInvalid) || errors.Is(spoiled, kv.ErrReversedRange)
}

// Snapshot captures the state without copying it. It persists as a [kv.DB.Backup].
func (m *StateMachine) Snapshot() (raft.FSMSnapshot, error) {
	// Raft labels a snapshot with the last index that it sent, and then drops the
	// log up to there. A halted state is behind that label; a replaying one, ahead.
	if err := m.Err(); err != nil {
		return nil, err
	}
	if m.replaying {
		return nil, raft.ErrNothingNewToSnapshot
	}
	g := m.dir.acquire()
	s, err := g.db.Snapshot()
	if err != nil {
		m.dir.release(g)
		return nil, err
	}
	return &snapshot{s, sync.OnceFunc(func() { m.dir.release(g) })}, nil
}

type snapshot struct {
	state   *kv.Snapshot
	release func()
}

func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.state.Backup(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s *snapshot) Release() {
	_ = s.state.Close()
	s.release()
}

// Restore replaces the state with a snapshot's. It builds the new store beside
// the old, so it needs room for both. A crash leaves one or the other whole, and
// a damaged snapshot changes nothing.
func (m *StateMachine) Restore(source io.ReadCloser) error {
	if err := m.Err(); err != nil {
		return err
	}
	g, err := m.dir.build(source)
	if err != nil {
		return err
	}
	index, err := readIndex(g.db)
	if err != nil {
		return errors.Join(fmt.Errorf("snapshot: %w", err), g.remove())
	}
	if err := m.dir.switchTo(g); err != nil {
		return m.haltFor(err) // either store may be the one that the next start finds
	}
	m.applied.Store(index)
	m.replaying = false
	return nil
}
