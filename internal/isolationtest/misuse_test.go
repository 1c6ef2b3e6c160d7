package isolationtest

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var (
	longKey  = make([]byte, kv.MaxKeySize+1)
	reversed = rangeOf("z..a")
)

func drain(r kv.Reader, keys kv.Range, opts ...kv.ScanOption) {
	r.Scan(keys, opts...)(func(_, _ []byte) bool { return true })
}

var badReads = map[string]struct {
	want error
	call func(reader)
}{
	"long key":       {kv.ErrTooLarge, func(r reader) { _, _ = r.Get(longKey) }},
	"long bound":     {kv.ErrTooLarge, func(r reader) { drain(r, kv.Key(longKey)) }},
	"reversed scan":  {kv.ErrReversedRange, func(r reader) { drain(r, reversed, kv.Reverse) }},
	"negative limit": {kv.ErrInvalid, func(r reader) { drain(r, kv.All(), kv.Limit(-1)) }},
	"cursor's range": {kv.ErrReversedRange, func(r reader) { r.Cursor(reversed).First() }},
	"cursor's limit": {kv.ErrInvalid, func(r reader) { r.Cursor(kv.All(), kv.Limit(1)).Next() }},
}

// requireSticks makes a bad call in a transaction that ignores its error.
func (s *store) requireSticks(t *testing.T, want error, call func(*kv.Tx)) {
	before := s.Stats().Seq
	require.ErrorIs(t, s.Update(t.Context(), func(tx *kv.Tx) error {
		require.NoError(t, tx.Put([]byte("k"), nil))
		call(tx)
		_, err := tx.Get([]byte("k"))
		assert.ErrorIs(t, err, want)
		assert.ErrorIs(t, tx.Delete([]byte("k")), want)
		assert.Empty(t, collect(tx, kv.All()))
		assert.Empty(t, s.Locks())
		return nil
	}), want)
	require.Equal(t, before, s.Stats().Seq)
}

func TestBadReadsStick(t *testing.T) {
	s := open(t, tiny())
	s.fill(t, 1, 0)
	for name, bad := range badReads {
		t.Run(name, func(t *testing.T) {
			s.requireSticks(t, bad.want, func(tx *kv.Tx) { bad.call(tx) })
			require.ErrorIs(t, s.View(t.Context(), func(snap *kv.Snapshot) error {
				bad.call(snap)
				assert.Empty(t, collect(snap, kv.All()))
				return nil
			}), bad.want)
		})
	}
}

func TestBadWritesStick(t *testing.T) {
	s := open(t, tiny())
	for name, bad := range map[string]struct {
		want error
		call func(*kv.Tx) error
	}{
		"long key":        {kv.ErrTooLarge, func(tx *kv.Tx) error { return tx.Put(longKey, nil) }},
		"long value":      {kv.ErrTooLarge, func(tx *kv.Tx) error { return tx.Insert(nil, make([]byte, kv.MaxValueSize+1)) }},
		"long delete":     {kv.ErrTooLarge, func(tx *kv.Tx) error { return tx.Delete(longKey) }},
		"reversed range":  {kv.ErrReversedRange, func(tx *kv.Tx) error { return tx.DeleteRange(reversed) }},
		"no such mode":    {kv.ErrInvalid, func(tx *kv.Tx) error { return tx.Lock(kv.All(), 0) }},
		"no time to live": {kv.ErrInvalid, func(tx *kv.Tx) error { return tx.Put(nil, nil, kv.TTL(0)) }},
		"long name":       {kv.ErrTooLarge, func(tx *kv.Tx) error { _, err := tx.NextID(strings.Repeat("n", 257)); return err }},
		"own Commit":      {kv.ErrInvalid, (*kv.Tx).Commit},
		"own Rollback":    {kv.ErrInvalid, (*kv.Tx).Rollback},
	} {
		t.Run(name, func(t *testing.T) {
			s.requireSticks(t, bad.want, func(tx *kv.Tx) { assert.ErrorIs(t, bad.call(tx), bad.want) })
		})
	}
}

func TestBothErrorsAreReturned(t *testing.T) {
	err := open(t, tiny()).Update(t.Context(), func(tx *kv.Tx) error {
		_ = tx.Delete(longKey)
		return errChangedMind
	})
	require.ErrorIs(t, err, kv.ErrTooLarge)
	require.ErrorIs(t, err, errChangedMind)
}

func second[T any](_ T, err error) error { return err }

// calls makes every call on a store that takes a context.
func (s *store) calls(ctx context.Context) []error {
	return []error{
		s.Update(ctx, func(*kv.Tx) error { return nil }), second(s.Begin(ctx)), s.Put(ctx, nil, nil), s.Delete(ctx, nil),
		second(s.NextID(ctx, "")), s.AdvanceID(ctx, "", 1), s.Compact(ctx), (&stage{store: s}).load(ctx, "k=v"),
		// Those from here on only read.
		s.View(ctx, func(*kv.Snapshot) error { return nil }), second(s.Get(ctx, []byte("k000000"))),
		second(s.Watch(ctx, kv.All())), s.Check(ctx), s.Backup(ctx, io.Discard),
	}
}

func requireAll(t *testing.T, want error, errs ...error) {
	t.Helper()
	for i, err := range errs {
		require.ErrorIs(t, err, want, "call %d", i)
	}
}

func TestBadCallsOnAStore(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	s.fill(t, 1, 0)
	run := func(*kv.Tx) error { return errors.New("it ran") }
	ended, cancel := context.WithCancel(ctx)
	cancel()
	requireAll(t, context.Canceled, s.calls(ended)...)
	requireAll(t, kv.ErrInvalid, s.calls(nil)...) //nolint:staticcheck // the mistake under test
	requireAll(t, kv.ErrInvalid, s.Update(ctx, nil), s.View(ctx, nil), s.Load(ctx, nil),
		s.Update(ctx, run, kv.Declare(9, kv.All())), second(s.Watch(ctx, kv.All(), kv.WatchBuffer(0))))
	requireAll(t, kv.ErrReversedRange, s.Update(ctx, run, kv.Declare(kv.Shared, reversed)), second(s.Watch(ctx, reversed)))
	requireAll(t, kv.ErrTooLarge, second(s.Get(ctx, longKey)), s.Put(ctx, longKey, nil), s.Delete(ctx, longKey))
	requireAll(t, kv.ErrReadOnly, s.View(ctx, func(snap *kv.Snapshot) error { drain(snap, kv.All(), kv.ForUpdate); return nil }))
	requireAll(t, kv.ErrLocked, second(kv.Open(s.dir, nil)), second(kv.Open(s.dir, &kv.Options{ReadOnly: true})))

	require.NoError(t, s.Close())
	requireAll(t, kv.ErrClosed, append(s.calls(ctx), s.Sync(), second(s.Snapshot()))...)
	require.Empty(t, s.Locks())

	s.open(t, kv.Options{ReadOnly: true})
	const writes = 8
	errs := s.calls(ctx)
	requireAll(t, kv.ErrReadOnly, errs[:writes]...)
	requireAll(t, nil, errs[writes:]...)
	require.Equal(t, map[string]string{"k000000": "0"}, s.contents(t))
}

func TestEndedTransactionTouchesNoOther(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	s.fill(t, 3, 0)
	var leaked *kv.Tx
	var cursor *kv.Cursor
	require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
		leaked, cursor = tx, tx.Cursor(kv.All())
		cursor.First()
		return nil
	}))
	require.NoError(t, s.Update(ctx, func(*kv.Tx) error { // it takes over the first one's memory
		key, _ := cursor.Next()
		assert.Nil(t, key)
		assert.Empty(t, collect(leaked, kv.All()))
		requireAll(t, kv.ErrTxDone, leaked.Err(), leaked.Put(nil, nil), second(leaked.Get(nil)), leaked.DeleteRange(kv.All()),
			leaked.Lock(kv.All(), kv.Shared), second(leaked.NextID("")), leaked.Commit(), leaked.Rollback())
		return nil
	}))
	require.Len(t, s.contents(t), 3)
}

func TestBadOpenChangesNothing(t *testing.T) {
	dir := t.TempDir()
	requireAll(t, kv.ErrInvalid, second(kv.Open("", nil)), second(kv.Open(dir, &kv.Options{MemoryBudget: -1})))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("mine"), 0o600))
	require.ErrorIs(t, second(kv.Open(dir, nil)), kv.ErrNotStore)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}
