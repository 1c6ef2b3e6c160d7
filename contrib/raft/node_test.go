package kvraft

import (
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// A lone is a cluster of one, which can be started again and again.
type lone struct {
	*Node
	dir   string
	calls atomic.Int64
}

func (l *lone) config() Config {
	conf := raft.DefaultConfig()
	conf.LocalID, conf.LogOutput, conf.TrailingLogs = "lone", io.Discard, 0
	conf.HeartbeatTimeout, conf.ElectionTimeout, conf.LeaderLeaseTimeout = 10*time.Millisecond, 10*time.Millisecond, 10*time.Millisecond
	_, transport := raft.NewInmemTransport("lone")
	return Config{Dir: l.dir, Raft: conf, Transport: transport, Apply: func(tx *kv.Tx, entry *raft.Log) ([]byte, error) {
		l.calls.Add(1)
		return appendText(tx, entry)
	}}
}

// start returns once the node leads and has applied its log.
func (l *lone) start(t *testing.T) {
	t.Helper()
	n, err := Start(l.config())
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Close() })
	l.Node = n
	if n.raft.LastIndex() == 0 {
		require.NoError(t, n.raft.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "lone", Address: "lone"}}}).Error())
	}
	require.Eventually(t, func() bool { return n.raft.Barrier(0).Error() == nil }, time.Minute, time.Millisecond)
}

func (l *lone) propose(t *testing.T, command, want string) {
	t.Helper()
	text, err := l.Propose(t.Context(), []byte(command))
	require.NoError(t, err)
	require.Equal(t, want, string(text))
}

func TestRestartRunsNoEntryAgain(t *testing.T) {
	l := &lone{dir: t.TempDir()}
	l.start(t)
	l.propose(t, "a", "a")
	require.NoError(t, l.Raft().Snapshot().Error())
	l.propose(t, "b", "ab")
	_, err := l.Propose(t.Context(), []byte("refuse"))
	require.ErrorIs(t, err, errRefused)
	_, err = l.Propose(t.Context(), make([]byte, MaxEntrySize+1))
	require.ErrorIs(t, err, kv.ErrTooLarge)
	require.NoError(t, l.Close())
	_, err = l.Propose(t.Context(), []byte("late"))
	require.ErrorIs(t, err, raft.ErrRaftShutdown)

	l.start(t)
	l.propose(t, "c", "abc")
	require.EqualValues(t, 4, l.calls.Load())
}

func TestStateBehindTheSnapshotIsRestored(t *testing.T) {
	l := &lone{dir: t.TempDir()}
	state, old := filepath.Join(l.dir, "state"), t.TempDir()
	l.start(t)
	l.propose(t, "a", "a")
	require.NoError(t, l.Close())
	require.NoError(t, os.CopyFS(old, os.DirFS(state)))
	l.start(t)
	l.propose(t, "b", "ab")
	require.NoError(t, l.Raft().Snapshot().Error())
	l.propose(t, "c", "abc")
	require.NoError(t, l.Close())

	require.NoError(t, os.RemoveAll(state))
	require.NoError(t, os.CopyFS(state, os.DirFS(old)))
	l.start(t)
	l.propose(t, "d", "abcd")
}

func TestOperatorRestoresAnOlderSnapshot(t *testing.T) {
	l := &lone{dir: t.TempDir()}
	l.start(t)
	l.propose(t, "a", "a")
	future := l.Raft().Snapshot()
	require.NoError(t, future.Error())
	l.propose(t, "b", "ab")
	meta, source, err := future.Open()
	require.NoError(t, err)
	defer source.Close()
	require.NoError(t, l.Raft().Restore(meta, source, 0))
	l.propose(t, "c", "ac")
	require.NoError(t, l.Close())
	l.start(t)
	l.propose(t, "d", "acd")
}

func TestStateAheadOfTheLogIsRefused(t *testing.T) {
	l := &lone{dir: t.TempDir()}
	l.start(t)
	l.propose(t, "a", "a")
	require.NoError(t, l.Close())
	require.NoError(t, os.RemoveAll(filepath.Join(l.dir, "log")))
	_, err := Start(l.config())
	require.ErrorIs(t, err, kv.ErrCorrupt)
}

func TestHaltedNodeStopsAndResumes(t *testing.T) {
	l := &lone{dir: t.TempDir()}
	failing := failable(t, filepath.Join(l.dir, "state", generationName(1)))
	l.start(t)
	l.propose(t, "a", "a")
	failing.Store(true)
	_, err := l.Propose(t.Context(), []byte("b"))
	require.ErrorIs(t, err, ErrHalted)
	<-l.Done()
	require.Equal(t, raft.Shutdown, l.Raft().State())
	require.ErrorIs(t, l.Close(), errDisk)

	failing.Store(false)
	l.start(t)
	l.propose(t, "c", "abc")
}
