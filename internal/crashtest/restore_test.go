package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// backup returns a backup, and what a store made from it must hold.
func backup(t *testing.T) ([]byte, promises) {
	var stream bytes.Buffer
	m := newMachine(t, nil)
	require.NoError(t, m.run(session{Commits: 12, Clients: 1}))
	held := m.promised()
	db, err := kv.Open(m.dir, nil)
	require.NoError(t, err)
	require.NoError(t, errors.Join(db.Backup(background, &stream), db.Close()))
	return stream.Bytes(), held
}

func (m *machine) restore(stream []byte, held promises) error {
	err := kv.Restore(background, m.dir, bytes.NewReader(stream))
	if err == nil {
		m.note(held)
	}
	return err
}

// finishRestore checks that m has all of a backup, or none of it and room for
// another try.
func (m *machine) finishRestore(stream []byte, held promises) error {
	at, err := m.look()
	if err == nil && at == (progress{}) {
		err = m.explain(m.restore(stream, held))
	}
	if err != nil {
		return err
	}
	m.note(held)
	return m.intact()
}

func cutRestore(t *testing.T, m *machine, every int) error {
	stream, held := backup(t)
	require.NoError(t, m.restore(stream, held))
	require.NoError(t, m.Audit())
	_, err := m.eachCrash(allCrashes, every, func(m *machine) error { return m.finishRestore(stream, held) })
	return err
}

func TestCrashDuringRestore(t *testing.T) {
	require.NoError(t, cutRestore(t, newMachine(t, newRandom(t)), thin(len(allCrashes))))
}

func cutRefusedRestore(t *testing.T, m *machine, every int) error {
	stream, held := backup(t)
	require.ErrorIs(t, m.restore(stream[:len(stream)-1], held), kv.ErrCorrupt)
	require.NoDirExists(t, m.dir)
	require.NoError(t, m.Audit())
	m.start = m.Steps() - 16
	_, err := m.eachCrash(allCrashes, every, func(m *machine) error { return m.finishRestore(stream, held) })
	return err
}

func TestCrashWhileRestoreCleansUp(t *testing.T) {
	require.NoError(t, cutRefusedRestore(t, newMachine(t, newRandom(t)), thin(1)))
}

func TestDiskFailsDuringRestore(t *testing.T) {
	stream, held := backup(t)
	random := newRandom(t)
	for call := 1; ; call += thin(1) {
		m := newMachine(t, random)
		f := &failure{skip: call - 1, cause: syscall.EIO, lasting: random.IntN(2) == 0}
		m.SetHook(f.hook)
		err := m.restore(stream, held)
		m.SetHook(nil)
		if f.site == "" {
			require.NoError(t, err)
			return
		}
		m.history = fmt.Sprintf("%v: ", f)
		require.NoError(t, m.explain(errors.Join(f.judge(err), leaks(m.Root()))))
		require.NoError(t, m.finishRestore(stream, held))
		m.discard()
	}
}
