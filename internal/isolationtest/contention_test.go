package isolationtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

const accounts = 100

// transfer moves money, and may leave a debt, so the balances add up to 0.
func transfer(ctx context.Context, db *kv.DB, random *rand.Rand) error {
	from, to := numbered("account", random.IntN(accounts)), numbered("account", random.IntN(accounts))
	amount, spaces := 1+random.IntN(100), random.IntN(1000)
	return db.Update(ctx, func(tx *kv.Tx) error {
		add(tx, from, -amount, spaces)
		add(tx, to, amount, spaces)
		return nil
	})
}

func audit(r kv.Reader, opts ...kv.ScanOption) error {
	total := 0
	for _, v := range r.Scan(kv.Prefix([]byte("account")), opts...) {
		total += number(v)
	}
	if r.Err() == nil && total != 0 {
		return fmt.Errorf("the balances add up to %d", total)
	}
	return r.Err()
}

func auditSnapshot(ctx context.Context, db *kv.DB) error {
	return db.View(ctx, func(s *kv.Snapshot) error { return audit(s) })
}

func (s *store) runBank(t *testing.T, clients, transfers int) {
	together(t, clients, func(ctx context.Context, i int) error {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		return repeat(transfers, func(int) error { return transfer(ctx, s.DB, random) })
	})
}

func TestBankBalancesWhileShardsSplit(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	stopSnapshots := meanwhile(t, func() error {
		time.Sleep(100 * time.Microsecond)
		return auditSnapshot(ctx, s.DB)
	})
	stopScans := meanwhile(t, func() error {
		time.Sleep(time.Millisecond)
		return s.Update(ctx, func(tx *kv.Tx) error { return audit(tx, kv.Reverse) })
	})
	s.runBank(t, 16, 60)
	stopSnapshots()
	stopScans()
	require.NotZero(t, s.Stats().Splits)
	before := s.contents(t)
	s.reopen(t)
	require.Equal(t, before, s.contents(t))
	require.NoError(t, auditSnapshot(ctx, s.DB))
}

func TestBackupUnderWritesIsOneState(t *testing.T) {
	s, ctx := open(t, tiny()), t.Context()
	var backups []*bytes.Buffer
	stop := meanwhile(t, func() error {
		backups = append(backups, new(bytes.Buffer))
		time.Sleep(time.Millisecond)
		return s.Backup(ctx, backups[len(backups)-1])
	})
	s.runBank(t, 8, 60)
	stop()
	for part := range 4 {
		dir := filepath.Join(t.TempDir(), "restored")
		require.NoError(t, kv.Restore(ctx, dir, backups[len(backups)*(part+1)/5]))
		db, err := kv.Open(dir, nil)
		require.NoError(t, err)
		require.NoError(t, errors.Join(auditSnapshot(ctx, db), db.Close()))
	}
}

// A booking holds the slots from the one in its key up to the one in its value.
func TestNoRoomIsBookedTwice(t *testing.T) {
	const rooms, slots, longest = 4, 400, 5
	s := open(t, tiny())
	var booked atomic.Int64
	errTaken := errors.New("taken")
	together(t, 16, func(ctx context.Context, i int) error {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		return repeat(80, func(int) error {
			room, from := fmt.Sprint("room", random.IntN(rooms), "/"), random.IntN(slots)
			to := from + 1 + random.IntN(longest)
			err := s.Update(ctx, func(tx *kv.Tx) error {
				for _, v := range tx.Scan(kv.Between([]byte(room), numbered(room, to)), kv.Reverse, kv.Limit(1)) {
					if number(v) > from {
						return errTaken
					}
				}
				runtime.Gosched()
				return tx.Put(numbered(room, from), pad(fmt.Sprint(to), 500))
			})
			if err == nil {
				booked.Add(1)
			} else if !errors.Is(err, errTaken) {
				return err
			}
			return nil
		})
	})
	require.NotZero(t, s.Stats().Splits)
	taken, bookings := make(map[string]bool), s.contents(t)
	require.Len(t, bookings, int(booked.Load()))
	for key, to := range bookings {
		room := key[:len("room0/")]
		for slot := number([]byte(key[len(room):])); slot < number([]byte(to)); slot++ {
			require.False(t, taken[fmt.Sprint(room, slot)], "%s%d is booked twice", room, slot)
			taken[fmt.Sprint(room, slot)] = true
		}
	}
}

func TestUpgradeStormsAreTamed(t *testing.T) {
	const clients, each = 50, 24
	counter, list := []byte("counter"), kv.Prefix([]byte("item"))
	appendItem := func(opts ...kv.ScanOption) func(*kv.Tx) {
		return func(tx *kv.Tx) {
			last := 0
			for _, v := range tx.Scan(list, opts...) {
				last = max(last, number(v))
			}
			runtime.Gosched()
			_ = tx.Put(numbered("item", last+1), pad(fmt.Sprint(last+1), 0))
			_ = tx.Delete(numbered("item", last-10))
			_ = tx.Put(counter, pad(fmt.Sprint(last+1), 0))
		}
	}
	for name, increment := range map[string]func(*kv.Tx){
		"get then put":          func(tx *kv.Tx) { add(tx, counter, 1, 0) },
		"scan then insert":      appendItem(),
		"read last then append": appendItem(kv.Reverse, kv.Limit(1)),
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, kv.Options{})
			var runs atomic.Int64
			together(t, clients, func(ctx context.Context, _ int) error {
				return repeat(each, func(int) error {
					return s.Update(ctx, func(tx *kv.Tx) error {
						runs.Add(1)
						increment(tx)
						return nil
					})
				})
			})
			require.Equal(t, fmt.Sprint(clients*each), s.contents(t)["counter"])
			perCommit := float64(runs.Load()) / (clients * each)
			t.Logf("%.3f runs a commit", perCommit)
			require.LessOrEqual(t, perCommit, 1.1)
			require.EqualValues(t, runs.Load()-clients*each, s.Stats().Retries)
		})
	}
}

func TestDeclaredRunsOnceAmongOthers(t *testing.T) {
	s := open(t, tiny())
	together(t, 16, func(ctx context.Context, i int) error {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		return repeat(60, func(int) error {
			from, to := numbered("account", random.IntN(6)), numbered("account", random.IntN(6))
			var opts []kv.TxOption
			if i%2 == 0 {
				opts = append(opts, kv.Declare(kv.Exclusive, kv.Key(from), kv.Key(to)))
			}
			runs := 0
			return s.Update(ctx, func(tx *kv.Tx) error {
				if runs++; runs > 1 && opts != nil {
					return errors.New("a declared transaction ran again")
				}
				add(tx, from, -1, 1000)
				add(tx, to, 1, 1000)
				return nil
			}, opts...)
		})
	})
	require.NotZero(t, s.Stats().Retries, "the others should have deadlocked")
	require.NoError(t, auditSnapshot(t.Context(), s.DB))
}

func TestOverlappingDeclarationsDoNotDeadlock(t *testing.T) {
	s, key := open(t, kv.Options{}), []byte("counter")
	opts := []kv.TxOption{kv.Declare(kv.Shared, kv.All()), kv.Declare(kv.Exclusive, kv.Key(key))}
	together(t, 16, func(ctx context.Context, _ int) error {
		return repeat(20, func(int) error {
			return s.Update(ctx, func(tx *kv.Tx) error { add(tx, key, 1, 0); return nil }, opts...)
		})
	})
	require.Equal(t, "320", s.contents(t)["counter"])
	require.Zero(t, s.Stats().Locks.Deadlocks)
}

var jobs = kv.Prefix([]byte("job"))

func takeJob(tx *kv.Tx) (job int) {
	for k, v := range tx.Scan(jobs, kv.ForUpdate, kv.SkipLocked, kv.Limit(1)) {
		job, _ = number(v), tx.Delete(k)
	}
	return job
}

func TestEachJobIsTakenOnce(t *testing.T) {
	const producers, consumers, each = 4, 64, 250
	s := open(t, tiny())
	var taken [producers*each + 1]atomic.Int32
	var done atomic.Int32
	together(t, producers+consumers, func(ctx context.Context, i int) error {
		if i < producers {
			return repeat(each, func(n int) error {
				job := 1 + n*producers + i
				return s.Put(ctx, numbered("job", job), pad(fmt.Sprint(job), 200))
			})
		}
		for done.Load() < producers*each {
			job := 0
			if err := s.Update(ctx, func(tx *kv.Tx) error { job = takeJob(tx); runtime.Gosched(); return nil }); err != nil {
				return err
			}
			if job == 0 {
				time.Sleep(5 * time.Millisecond)
			} else if done.Add(1); taken[job].Add(1) > 1 {
				return fmt.Errorf("job %d was taken twice", job)
			}
		}
		return nil
	})
	require.Empty(t, s.contents(t))
	require.Zero(t, s.Stats().Locks.Waits, "nobody should have waited for a lock")
}

func TestBusyConsumersDoNotHoldUpProducers(t *testing.T) {
	s, ctx := open(t, kv.Options{}), t.Context()
	for job := 1; job <= 64; job++ {
		// Each job goes in ahead of all that are being worked on, and another behind.
		require.NoError(t, s.Update(ctx, func(tx *kv.Tx) error {
			_ = tx.Put(numbered("job", 1000+job), []byte("0"))
			return tx.Put(numbered("job", 1000-job), pad(fmt.Sprint(job), 0))
		}, kv.NoWait))
		consumer, err := s.Begin(ctx, kv.NoWait)
		require.NoError(t, err)
		require.Equal(t, job, takeJob(consumer))
	}
	require.Len(t, s.Locks(), 64)
}

func TestOnlyOneInsertWins(t *testing.T) {
	s := open(t, tiny())
	var wins [100]atomic.Int32
	together(t, 8, func(ctx context.Context, _ int) error {
		return repeat(len(wins), func(i int) error {
			err := s.Update(ctx, func(tx *kv.Tx) error { return tx.Insert(numbered("k", i), nil) })
			if err == nil {
				wins[i].Add(1)
			} else if !errors.Is(err, kv.ErrExists) {
				return err
			}
			return nil
		})
	})
	for i := range wins {
		require.EqualValues(t, 1, wins[i].Load())
	}
}

func TestLockErrorsAndDumpsNameTheParties(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := open(t, kv.Options{LockTimeout: time.Second}), t.Context()
		older, err := s.Begin(ctx, kv.Label("import"))
		require.NoError(t, err)
		younger, err := s.Begin(ctx, kv.Label("report"))
		require.NoError(t, err)
		require.NoError(t, older.Lock(rangeOf("a..c"), kv.Exclusive))
		require.NoError(t, younger.Lock(rangeOf("x"), kv.Shared))

		var timeout *kv.TimeoutError
		require.ErrorAs(t, s.Put(ctx, []byte("b"), nil), &timeout)
		require.ErrorIs(t, timeout, kv.ErrLockTimeout)
		require.ErrorContains(t, timeout, `"import" holds EX on ["a", "c")`)

		go func() { assert.NoError(t, older.Put([]byte("x"), nil)) }()
		synctest.Wait()
		locks := s.Locks()
		require.Len(t, locks, 2)
		require.Equal(t, "import", locks[0].Holders[0].Label)
		require.Equal(t, "report", locks[1].Holders[0].Label)
		require.Equal(t, "import", locks[1].Waiters[0].Label)

		_, err = younger.Get([]byte("b"))
		var deadlock *kv.DeadlockError
		require.ErrorAs(t, err, &deadlock)
		require.Len(t, deadlock.Cycle, 2)
		require.ErrorContains(t, err, `"report" waits for SH on "b"`)
		require.ErrorContains(t, err, `"import" waits for EX on "x"`)
		synctest.Wait()
		require.NoError(t, errors.Join(older.Commit(), younger.Rollback()))
		require.Empty(t, s.Locks())
	})
}
