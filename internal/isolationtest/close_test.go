package isolationtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/boltwork/boltwork/kv"
)

// requireReleased checks, where the system can tell, that the process has no
// descriptor or mapping of anything in dir.
func requireReleased(t *testing.T, dir string) {
	t.Helper()
	require.Empty(t, inUse(t, dir))
}

func inUse(t *testing.T, dir string) (found []string) {
	if runtime.GOOS != "linux" {
		return nil
	}
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	uses := strings.Split(string(maps), "\n")
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, fd := range descriptors {
		target, _ := os.Readlink(fd) // the listing's own is gone
		uses = append(uses, target)
	}
	for _, use := range uses {
		if strings.Contains(use, dir) {
			found = append(found, use)
		}
	}
	return found
}

// everything returns one repeatable job for each way to use a store.
func everything(db *kv.DB, committed *atomic.Int64) []func(context.Context) error {
	count := func(ctx context.Context) error {
		err := db.Update(ctx, func(tx *kv.Tx) error { add(tx, []byte("counter"), 1, 0); return nil })
		if err == nil {
			committed.Add(1)
		}
		return err
	}
	pay := func(ctx context.Context) error { return transfer(ctx, db, rand.New(rand.NewPCG(rand.Uint64(), 0))) }
	return []func(context.Context) error{
		count, count, count, pay, pay, pay,
		func(ctx context.Context) error { return auditSnapshot(ctx, db) },
		func(ctx context.Context) error { return db.Update(ctx, func(tx *kv.Tx) error { return audit(tx) }) },
		func(ctx context.Context) error { return db.Backup(ctx, io.Discard) },
		func(ctx context.Context) error { _, err := db.NextID(ctx, "ids"); return err },
		func(ctx context.Context) error { _, err := db.Get(ctx, []byte("loaded")); return err },
		func(context.Context) error { db.Stats(); db.Locks(); return db.Sync() },
		func(ctx context.Context) error { return (&stage{store: &store{DB: db}}).load(ctx, "loaded=1") },
		func(ctx context.Context) error {
			w, err := db.Watch(ctx, kv.Prefix([]byte("account")))
			if err != nil {
				return err
			}
			defer w.Close()
			return repeat(10, func(int) error { _, err := w.Next(); return err })
		},
		db.Compact, db.Check,
	}
}

func TestCloseRacesWithEverything(t *testing.T) {
	s := openUntraced(t, tiny())
	require.NoError(t, s.Put(t.Context(), []byte("loaded"), nil))
	before := goleak.IgnoreCurrent()
	var committed atomic.Int64
	for round, end := 0, time.Now().Add(*soak/4); round < 25 || time.Now().Before(end); round++ {
		require.NoError(t, s.Close())
		opts := tiny()
		opts.NoSync = round%3 == 0
		s.open(t, opts)
		require.EqualValues(t, committed.Load(), number([]byte(s.contents(t)["counter"])), "commits that returned nil")
		require.NoError(t, auditSnapshot(t.Context(), s.DB))
		forgotten, err := s.Snapshot()
		require.NoError(t, err)
		require.Equal(t, runtime.GOOS == "linux", len(inUse(t, s.dir)) > 0)

		work := everything(s.DB, &committed)
		const closers = 2
		together(t, len(work)+closers, func(ctx context.Context, i int) (err error) {
			if i >= len(work) {
				time.Sleep(rand.N(60 * time.Millisecond))
				return s.Close()
			}
			for err == nil {
				err = work[i](ctx)
				runtime.Gosched()
			}
			if !errors.Is(err, kv.ErrClosed) || errors.Is(err, kv.ErrCommitUnknown) {
				return fmt.Errorf("job %d: %w", i, err)
			}
			return nil
		})
		requireReleased(t, s.dir)
		goleak.VerifyNone(t, before)
		require.ErrorIs(t, audit(forgotten), kv.ErrClosed)
	}
	require.NotZero(t, committed.Load())
}

func TestCloseInsideALoop(t *testing.T) {
	closeInside := func(s *store, r kv.Reader) (err error) {
		for k, v := range r.Scan(kv.All(), kv.NoCopy) {
			if err = s.Close(); err != nil || number(v) != number(k[1:]) {
				return fmt.Errorf("%q is %q after Close returned %w", k, v, err)
			}
		}
		return nil
	}
	for name, run := range map[string]func(*store) error{
		"View": func(s *store) error {
			return s.View(t.Context(), func(snap *kv.Snapshot) error { return closeInside(s, snap) })
		},
		"Update": func(s *store) error {
			return s.Update(t.Context(), func(tx *kv.Tx) error { return closeInside(s, tx) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, tiny())
			s.fill(t, 500, 50)
			require.NoError(t, s.Compact(t.Context()))
			require.ErrorIs(t, run(s), kv.ErrClosed)
			requireReleased(t, s.dir)
		})
	}
}

func TestSnapshotIsClosedUnderItsReaders(t *testing.T) {
	s := openUntraced(t, tiny())
	for range 5 {
		s.fill(t, 200, 50)
		require.NoError(t, s.Compact(t.Context()))
		snap, err := s.Snapshot()
		require.NoError(t, err)
		together(t, 5, func(ctx context.Context, i int) error {
			if i == 0 { // leaves the snapshot the last user of its files
				return errors.Join(s.Update(ctx, func(tx *kv.Tx) error { return tx.DeleteRange(kv.All()) }), s.Compact(ctx), snap.Close())
			}
			for ; ; runtime.Gosched() {
				if n := len(collect(snap, kv.All())); errors.Is(snap.Err(), kv.ErrClosed) {
					return nil
				} else if n != 200 {
					return fmt.Errorf("saw %d keys: %w", n, snap.Err())
				}
			}
		})
	}
	require.Zero(t, s.Stats().Snapshots)
}
