package kv_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func TestATransactionPastItsLimitIsRefusedWhole(t *testing.T) {
	db := open(t, t.TempDir(), nil)
	// A range delete counts for a kibibyte, and takes far less until it commits.
	r, value, accepted := kv.Prefix([]byte("k")), make([]byte, kv.MaxValueSize), 0
	err := db.Update(t.Context(), func(tx *kv.Tx) error {
		require.NoError(t, tx.Put(nil, value))
		for tx.DeleteRange(r) == nil {
			accepted++
		}
		return nil
	}, kv.Declare(kv.Exclusive, kv.All()))
	require.ErrorIs(t, err, kv.ErrTooLarge)
	require.Equal(t, (kv.MaxTxSize-kv.MaxValueSize)/(1024+2), accepted)
	require.Zero(t, db.Stats().LogWritten)
}

func TestWhatAFailedCallReturnsCanBeClosed(t *testing.T) {
	db, err := kv.Open("", nil)
	require.ErrorIs(t, err, kv.ErrInvalid)
	require.ErrorIs(t, db.Close(), kv.ErrClosed)
	require.ErrorIs(t, db.Put(t.Context(), nil, nil), kv.ErrClosed)
	tx, err := db.Begin(t.Context())
	require.ErrorIs(t, err, kv.ErrClosed)
	require.ErrorIs(t, tx.Rollback(), kv.ErrTxDone)
	s, err := db.Snapshot()
	require.ErrorIs(t, err, kv.ErrClosed)
	require.NoError(t, s.Close())
}
