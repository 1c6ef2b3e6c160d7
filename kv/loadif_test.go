package kv_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func TestLoadIfLoadsOnlyAfterACleanCheck(t *testing.T) {
	db := open(t, t.TempDir(), nil)
	load := func(check func(*kv.Tx) error) error {
		return db.LoadIf(t.Context(), func(yield func(kv.Record, error) bool) {
			yield(kv.Record{Key: []byte("k"), Value: []byte("v")}, nil)
		}, check)
	}
	require.ErrorIs(t, load(func(*kv.Tx) error { return kv.ErrExists }), kv.ErrExists)
	require.ErrorIs(t, load(func(tx *kv.Tx) error { return tx.Put([]byte("other"), nil) }), kv.ErrReadOnly)
	require.ErrorIs(t, load(func(tx *kv.Tx) error {
		_, _ = tx.Get(make([]byte, kv.MaxKeySize+1))
		return nil
	}), kv.ErrTooLarge)
	require.Empty(t, contents(t, db))

	require.NoError(t, load(func(tx *kv.Tx) error {
		require.Empty(t, scanned(tx, kv.All()))
		return nil
	}))
	require.Equal(t, []string{"k=v"}, contents(t, db))
}
