package kvraft

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/boltwork/boltwork/kv"
)

const keptSnapshots = 2

// Config describes a [Node]. Only Store may be left out.
type Config struct {
	// Dir holds the directories log, state and snapshots.
	Dir string
	// Raft is usually [raft.DefaultConfig] with a LocalID. Start settles
	// NoSnapshotRestoreOnStart itself, in a copy.
	Raft *raft.Config
	// Transport is closed when a node that has started stops.
	Transport raft.Transport
	// Apply performs each command.
	Apply ApplyFunc
	// Store adjusts the state's store; see [OpenStateMachine].
	Store *kv.Options
}

// A Node is one member of a cluster: Raft, with its log, state and snapshots.
// If its state machine halts it shuts Raft down, so that another node can lead.
type Node struct {
	raft    *raft.Raft
	log     *LogStore
	state   *StateMachine
	stop    func() error // shuts Raft down, once, and waits for that
	stopped chan struct{}
}

// Start opens or creates a node. A new one does nothing until it is given to
// [raft.Raft.AddVoter] on the leader, or founds a cluster with
// [raft.Raft.BootstrapCluster].
func Start(c Config) (_ *Node, err error) {
	if c.Dir == "" || c.Raft == nil || c.Transport == nil {
		return nil, fmt.Errorf("%w: a node needs a Dir, a Raft configuration and a Transport", kv.ErrInvalid)
	}
	n := &Node{stopped: make(chan struct{})}
	if n.state, err = OpenStateMachine(filepath.Join(c.Dir, "state"), c.Apply, c.Store); err != nil {
		return nil, err
	}
	if n.log, err = OpenLogStore(filepath.Join(c.Dir, "log"), nil); err != nil {
		return nil, errors.Join(err, n.state.Close())
	}
	if n.raft, err = n.newRaft(c); err != nil {
		return nil, errors.Join(err, n.log.Close(), n.state.Close())
	}
	n.stop = sync.OnceValue(func() error {
		defer close(n.stopped)
		return n.raft.Shutdown().Error()
	})
	context.AfterFunc(n.state.halted, func() { _ = n.stop() })
	return n, nil
}

func (n *Node) newRaft(c Config) (*raft.Raft, error) {
	conf := *c.Raft
	if conf.Logger == nil {
		conf.Logger = hclog.New(&hclog.LoggerOptions{Name: "raft", Level: hclog.LevelFromString(conf.LogLevel), Output: conf.LogOutput})
	}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(c.Dir, keptSnapshots, conf.Logger)
	if err != nil {
		return nil, err
	}
	list, err := snapshots.List()
	if err != nil {
		return nil, err
	}
	var snapshotted uint64
	if len(list) > 0 {
		snapshotted = list[0].Index
	}
	logged, err := n.log.LastIndex()
	if err != nil {
		return nil, err
	}
	applied, known := n.state.Applied(), max(logged, snapshotted)
	if applied > known { // new entries would be taken for old ones
		return nil, &kv.CorruptError{Path: c.Dir, Reason: fmt.Sprintf(
			"the state holds entry %d, but the log and snapshots end at %d; to wipe a node, remove its whole directory", applied, known)}
	}
	conf.NoSnapshotRestoreOnStart = applied >= snapshotted
	return raft.NewRaft(&conf, n.state, n.log, n.log, snapshots, c.Transport)
}

// Raft returns the node's Raft, for membership, leadership and barriers. Stop it
// with [Node.Close], not Shutdown.
func (n *Node) Raft() *raft.Raft { return n.raft }

// View reads this node's state; see [StateMachine.View].
func (n *Node) View(ctx context.Context, fn func(*kv.Snapshot) error) error {
	return n.state.View(ctx, fn)
}

// Propose replicates a command, and returns what the [ApplyFunc] returned for it.
// Only the leader takes one; the others return [raft.ErrNotLeader].
//
// After [raft.ErrLeadershipLost], [raft.ErrRaftShutdown], [ErrHalted] or an error
// from ctx, the command may or may not be committed.
func (n *Node) Propose(ctx context.Context, command []byte) ([]byte, error) {
	if len(command) > MaxEntrySize { // a leader that fails to store an entry steps down
		return nil, fmt.Errorf("%w: command of %d bytes; the limit is %d", kv.ErrTooLarge, len(command), MaxEntrySize)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var timeout time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		timeout = max(time.Until(deadline), 1)
	}
	// A future takes no context, and Raft abandons some of them when it shuts down.
	command = bytes.Clone(command)
	done := make(chan Result, 1)
	go func() {
		future := n.raft.Apply(command, timeout)
		if err := future.Error(); err != nil {
			done <- Result{Err: err}
		} else {
			done <- future.Response().(Result)
		}
	}()
	select {
	case result := <-done:
		return result.Value, result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-n.stopped:
		return nil, cmp.Or(n.state.Err(), raft.ErrRaftShutdown)
	}
}

// Done returns a channel that is closed once Raft has stopped, because of Close
// or because the state machine has halted.
func (n *Node) Done() <-chan struct{} { return n.stopped }

// Close stops the node and closes its stores. If it had halted, Close returns why.
func (n *Node) Close() error {
	return errors.Join(n.stop(), n.state.Err(), n.log.Close(), n.state.Close())
}
