package crashtest

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/kv"
)

// A checkpoint that changes many megabytes of one shard in place takes several bbolt
// transactions, and a crash between them leaves the shard part way.
func TestCrashWhileHugeValuesAreReplaced(t *testing.T) {
	const count, size = 36, 512 << 10
	m, ctx := newMachine(t, newRandom(t)), t.Context()
	key := func(i int) []byte { return fmt.Appendf(nil, "k%02d", i) }
	value := func(i, round int) []byte { return bytes.Repeat([]byte{byte(i), byte(round)}, size/2) }
	// write puts every step'th key, and returns the store still open.
	write := func(step, round int) *kv.DB {
		db, err := kv.Open(m.dir, nil)
		require.NoError(t, err)
		require.NoError(t, db.Update(ctx, func(tx *kv.Tx) (err error) {
			for i := 0; i < count && err == nil; i += step {
				err = tx.Put(key(i), value(i, round))
			}
			return err
		}))
		return db
	}
	require.NoError(t, write(1, 1).Close())

	var steps []int
	transactions := 0
	m.SetHook(func(c fault.Call) error {
		if c.Op == fault.BoltSyncPages || c.Op == fault.BoltSyncMeta {
			steps = append(steps, c.Step)
		}
		if c.Op == fault.BoltSyncMeta {
			transactions++
		}
		return nil
	})
	require.NoError(t, write(2, 2).Close())
	m.SetHook(nil)
	require.Greater(t, transactions, 1, "transactions in place")

	verify := func(dir string) error {
		db, err := kv.Open(dir, nil)
		if err != nil {
			return err
		}
		for i := 0; i < count && err == nil; i++ {
			var got []byte
			if got, err = db.Get(ctx, key(i)); err == nil && !bytes.Equal(got, value(i, 2-i%2)) {
				err = fmt.Errorf("%s has the wrong value", key(i))
			}
		}
		return errors.Join(err, db.Check(ctx), db.Close())
	}
	for i, step := range steps {
		for j, c := range allCrashes {
			if (i+j)%thin(len(allCrashes)) == 0 {
				next := m.crash(step, c)
				require.NoError(t, next.explain(verify(next.dir)))
				require.NoError(t, next.explain(verify(next.dir)), "after its own checkpoint")
				next.discard()
			}
		}
	}
}
