package isolationtest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// follow builds a copy of r from a snapshot and a watch, up to a later snapshot.
// Every commit must touch r.
func follow(ctx context.Context, db *kv.DB, r kv.Range) error {
	first, w, err := db.SnapshotAndWatch(ctx, r)
	if err != nil {
		return err
	}
	defer first.Close()
	defer w.Close()
	replica := collect(first, r)
	return db.View(ctx, func(last *kv.Snapshot) error {
		for seq := first.Seq() + 1; seq <= last.Seq(); seq++ {
			commit, err := w.Next()
			if err != nil || commit.Seq != seq {
				return fmt.Errorf("got commit %d for %d: %w", commit.Seq, seq, err)
			}
			for _, c := range commit.Changes {
				switch c.Kind {
				case kv.KeyPut:
					replica[string(c.Key)] = unpad(c.Value)
				case kv.KeyDeleted:
					delete(replica, string(c.Key))
				case kv.RangeDeleted:
					maps.DeleteFunc(replica, func(k, _ string) bool { return c.Range.Contains([]byte(k)) })
				}
			}
		}
		if want := collect(last, r); !maps.Equal(want, replica) {
			return fmt.Errorf("the replica is %v, not %v", replica, want)
		}
		return first.Err()
	})
}

func TestWatchBeginsWhereItsSnapshotEnds(t *testing.T) {
	s, watched := open(t, tiny()), kv.Between(numbered("k", 10), numbered("k", 40))
	stop := meanwhile(t, func() error { return follow(t.Context(), s.DB, watched) })
	together(t, 8, func(ctx context.Context, i int) error {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		return repeat(150, func(n int) error {
			return s.Update(ctx, func(tx *kv.Tx) error {
				from := random.IntN(50)
				_ = tx.Put(numbered("k", random.IntN(50)), pad(fmt.Sprint(i, "/", n), 300))
				_ = tx.DeleteRange(kv.Between(numbered("k", from), numbered("k", from+random.IntN(3))))
				_ = tx.Delete(numbered("k", random.IntN(50)))
				return tx.Put(numbered("k", 10+random.IntN(30)), pad(fmt.Sprint(n), 300))
			})
		})
	})
	stop()
}

func TestSlowWatcherEndsWithoutAGap(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	w, err := s.Watch(ctx, kv.All(), kv.WatchBuffer(4<<10))
	require.NoError(t, err)
	require.NoError(t, repeat(100, func(i int) error { return s.Put(ctx, numbered("k", i), pad("", 200)) }))
	n := 0
	for commit := range w.Commits() {
		require.Equal(t, numbered("k", n), commit.Changes[0].Key)
		n++
	}
	require.ErrorIs(t, w.Err(), kv.ErrWatchLost)
	require.True(t, n > 1 && n < 20, "%d commits of 200 bytes were held in 4 KiB", n)
}

func TestClosedWatcherDeliversNoMore(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	w, err := s.Watch(ctx, kv.All())
	require.NoError(t, err)
	require.NoError(t, s.Put(ctx, nil, nil))
	require.NoError(t, s.Put(ctx, nil, nil))
	commit, err := w.Next()
	require.NoError(t, err)
	require.Equal(t, []kv.Change{{Kind: kv.KeyPut, Record: kv.Record{Key: []byte{}, Value: []byte{}}}}, commit.Changes)
	require.NoError(t, w.Close())
	_, err = w.Next()
	require.ErrorIs(t, err, kv.ErrClosed)
}
