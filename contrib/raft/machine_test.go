package kvraft

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
)

var (
	errRefused = errors.New("refused")
	errDisk    = errors.New("disk failed")
	textKey    = []byte("text")
)

// appendText appends a command to one key. Some commands then misbehave.
func appendText(tx *kv.Tx, entry *raft.Log) ([]byte, error) {
	text, _ := tx.Get(textKey)
	text = append(text, entry.Data...)
	_ = tx.Put(textKey, text)
	switch string(entry.Data) {
	case "refuse":
		return nil, errRefused
	case "long key":
		_ = tx.Put(make([]byte, kv.MaxKeySize+1), nil)
	case "empty key":
		_ = tx.Put(nil, []byte("mine"))
	case "clear":
		_ = tx.DeleteRange(kv.All())
	case "halt":
		return nil, fmt.Errorf("unknown command: %w", ErrHalted)
	}
	return text, nil
}

func openMachine(t *testing.T, dir string) *StateMachine {
	t.Helper()
	m, err := OpenStateMachine(dir, appendText, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func send(m *StateMachine, index uint64, command string) error {
	return m.Apply(&raft.Log{Index: index, Data: []byte(command)}).(Result).Err
}

func textOf(t *testing.T, m *StateMachine) (text string) {
	t.Helper()
	require.NoError(t, m.View(t.Context(), func(s *kv.Snapshot) error {
		for _, value := range s.Scan(Data()) {
			text += string(value)
		}
		return nil
	}))
	return text
}

type sink struct {
	bytes.Buffer
	raft.DiscardSnapshotSink
}

func (s *sink) Write(p []byte) (int, error) { return s.Buffer.Write(p) }

func persist(t *testing.T, snapshot raft.FSMSnapshot) []byte {
	t.Helper()
	defer snapshot.Release()
	var s sink
	require.NoError(t, snapshot.Persist(&s))
	return s.Bytes()
}

// newSnapshot returns the snapshot of a state that holds "new", from entry 5.
func newSnapshot(t *testing.T) []byte {
	t.Helper()
	m := openMachine(t, t.TempDir())
	require.NoError(t, send(m, 5, "new"))
	return persist(t, must(m.Snapshot()))
}

func restore(m *StateMachine, snapshot []byte) error {
	return m.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

func storesIn(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, generationPrefix+"*")))
}

// A hookedFS calls its hook before and after each sync and rename. An error from
// the hook is the operation's.
type hookedFS struct {
	vfs.OS
	hook func() error
}

type hookedFile struct {
	vfs.File
	fs hookedFS
}

func (fs hookedFS) around(op func() error) error {
	if err := fs.hook(); err != nil {
		return err
	}
	return errors.Join(op(), fs.hook())
}

func (fs hookedFS) Open(path string, flag int) (vfs.File, error) {
	f, err := fs.OS.Open(path, flag)
	return hookedFile{f, fs}, err
}

func (fs hookedFS) Rename(from, to string) error {
	return fs.around(func() error { return fs.OS.Rename(from, to) })
}

func (f hookedFile) Sync() error { return f.fs.around(f.File.Sync) }

// failable makes syncs in dir fail while the result is set.
func failable(t *testing.T, dir string) *atomic.Bool {
	failing := new(atomic.Bool)
	t.Cleanup(vfs.Substitute(dir, hookedFS{hook: func() error {
		if failing.Load() {
			return errDisk
		}
		return nil
	}}))
	return failing
}

func TestEntriesApplyOnceAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	entries := []struct {
		command string
		err     error
		text    string
	}{
		{"a", nil, "a"},
		{"refuse", errRefused, "a"},
		{"long key", kv.ErrTooLarge, "a"},
		{"empty key", errReserved, "a"},
		{"b", nil, "ab"},
		{"clear", nil, ""},
		{"c", nil, "c"},
	}
	for i, e := range entries {
		m := openMachine(t, dir)
		require.Equal(t, uint64(i), m.Applied())
		for j, old := range entries[:i] {
			_, err := m.Snapshot()
			require.Same(t, raft.ErrNothingNewToSnapshot, err, "the state is ahead of Raft")
			require.ErrorIs(t, send(m, uint64(j+1), old.command), ErrApplied)
		}
		must(m.Snapshot()).Release()
		require.ErrorIs(t, send(m, uint64(i+1), e.command), e.err)
		require.Equal(t, e.text, textOf(t, m))
		require.NoError(t, m.Close())
	}
}

func requireHalted(t *testing.T, m *StateMachine, applied uint64) {
	t.Helper()
	require.ErrorIs(t, send(m, 99, "z"), ErrHalted)
	_, err := m.Snapshot()
	require.ErrorIs(t, err, ErrHalted)
	require.ErrorIs(t, m.View(t.Context(), func(*kv.Snapshot) error { return nil }), ErrHalted)
	require.Equal(t, applied, m.Applied())
	<-m.Halted()
}

func TestFailedCommitHalts(t *testing.T) {
	for command, want := range map[string]string{"b": "abc", "refuse": "ac"} {
		dir := t.TempDir()
		failing := failable(t, filepath.Join(dir, generationName(1)))
		m := openMachine(t, dir)
		require.NoError(t, send(m, 1, "a"))
		failing.Store(true)
		require.ErrorIs(t, send(m, 2, command), errDisk)
		failing.Store(false)
		requireHalted(t, m, 1)
		require.ErrorIs(t, m.Close(), errDisk)

		m = openMachine(t, dir)
		require.NotErrorIs(t, send(m, 2, command), ErrHalted)
		require.NoError(t, send(m, 3, "c"))
		require.Equal(t, want, textOf(t, m))
	}
}

// The function hides the failed read behind an error of its own, or behind none.
func TestFailedReadHalts(t *testing.T) {
	for _, command := range []string{"b", "refuse"} {
		dir := t.TempDir()
		m := openMachine(t, dir)
		require.NoError(t, send(m, 1, "precious"))
		// Opening reads the first keys, so these keep the damage away from them.
		require.NoError(t, m.dir.current.db.Update(t.Context(), func(tx *kv.Tx) error {
			for i := range 100 {
				_ = tx.Put([]byte{byte(i), 0}, make([]byte, 8<<10))
			}
			return nil
		}))
		require.NoError(t, m.Close())
		for _, path := range must(filepath.Glob(filepath.Join(storesIn(dir)[0], "*"))) {
			damaged := bytes.ReplaceAll(must(os.ReadFile(path)), []byte("precious"), []byte("Precious"))
			require.NoError(t, os.WriteFile(path, damaged, 0o600))
		}
		m = openMachine(t, dir)
		require.ErrorIs(t, send(m, 2, command), kv.ErrCorrupt)
		requireHalted(t, m, 1)
	}
}

func TestApplyFuncMayHalt(t *testing.T) {
	m := openMachine(t, t.TempDir())
	require.ErrorContains(t, send(m, 1, "halt"), "unknown command")
	requireHalted(t, m, 0)
}

func TestRestoreLeavesReadersTheirState(t *testing.T) {
	dir := t.TempDir()
	m := openMachine(t, dir)
	require.NoError(t, send(m, 9, "old"))
	old := must(m.Snapshot())
	require.NoError(t, send(m, 10, "er"))
	require.NoError(t, m.View(t.Context(), func(s *kv.Snapshot) error {
		require.NoError(t, restore(m, newSnapshot(t)))
		require.Equal(t, "older", string(must(s.Get(textKey))))
		return nil
	}))
	require.NoError(t, send(m, 6, "!"))
	require.Equal(t, "new!", textOf(t, m))

	require.Len(t, storesIn(dir), 2)
	require.NoError(t, restore(m, persist(t, old)))
	require.Len(t, storesIn(dir), 1)
	require.Equal(t, "old", textOf(t, m))
	require.Equal(t, uint64(9), m.Applied())
}

func TestBadSnapshotChangesNothing(t *testing.T) {
	dir, good := t.TempDir(), newSnapshot(t)
	m := openMachine(t, dir)
	require.NoError(t, send(m, 1, "old"))
	require.ErrorIs(t, restore(m, good[:len(good)-1]), kv.ErrCorrupt)
	require.ErrorIs(t, restore(m, bytes.Replace(good, []byte("new"), []byte("New"), 1)), kv.ErrCorrupt)

	plain := must(kv.Open(t.TempDir(), nil))
	defer plain.Close()
	var backup bytes.Buffer
	require.NoError(t, plain.Put(t.Context(), textKey, nil))
	require.NoError(t, plain.Backup(t.Context(), &backup))
	require.ErrorIs(t, restore(m, backup.Bytes()), kv.ErrNotStore)

	require.NoError(t, send(m, 2, "er"))
	require.Equal(t, "older", textOf(t, m))
	require.Len(t, storesIn(dir), 1)
}

// A copy of the directory is what a process killed at that moment would leave.
func TestCrashDuringRestoreLeavesOneStateWhole(t *testing.T) {
	dir, snapshot := t.TempDir(), newSnapshot(t)
	m := openMachine(t, dir)
	require.NoError(t, send(m, 1, "old"))
	require.NoError(t, m.Close())
	m = openMachine(t, dir)

	var mu sync.Mutex
	var images []string
	fs := hookedFS{hook: func() error {
		mu.Lock()
		defer mu.Unlock()
		images = append(images, t.TempDir())
		return os.CopyFS(images[len(images)-1], os.DirFS(dir))
	}}
	undoDir, undoStore := vfs.Substitute(dir, fs), vfs.Substitute(filepath.Join(dir, generationName(2)), fs)
	require.NoError(t, restore(m, snapshot))
	crashes := images
	require.NoError(t, m.Close())
	undoDir()
	undoStore()

	var states []string
	for _, image := range crashes {
		m := openMachine(t, image)
		states = append(states, fmt.Sprint(textOf(t, m), m.Applied()))
		require.Len(t, storesIn(image), 1)
		require.NoError(t, m.Close())
	}
	require.Regexp(t, `^(old1){10,}(new5)+$`, strings.Join(states, ""))
}

func TestFailedSwitchHalts(t *testing.T) {
	dir := t.TempDir()
	failing := failable(t, dir)
	m := openMachine(t, dir)
	require.NoError(t, send(m, 1, "old"))
	failing.Store(true)
	require.ErrorIs(t, restore(m, newSnapshot(t)), errDisk)
	failing.Store(false)
	requireHalted(t, m, 1)
	require.NoError(t, m.Close())
	require.Equal(t, "old", textOf(t, openMachine(t, dir)))
}

func TestOpenRefusesADoubtfulDirectory(t *testing.T) {
	dir := t.TempDir()
	refused := func(want error) {
		t.Helper()
		_, err := OpenStateMachine(dir, appendText, nil)
		require.ErrorIs(t, err, want)
		require.Len(t, storesIn(dir), 1)
	}
	m := openMachine(t, dir)
	require.NoError(t, restore(m, newSnapshot(t)))
	refused(kv.ErrLocked)
	require.NoError(t, m.Close())

	current := filepath.Join(dir, currentName)
	for _, text := range []string{"", "2", "store-1\n", "../store-2"} {
		require.NoError(t, os.WriteFile(current, []byte(text), 0o600))
		refused(kv.ErrCorrupt)
	}
	require.NoError(t, os.Remove(current))
	refused(kv.ErrNotStore)
}
