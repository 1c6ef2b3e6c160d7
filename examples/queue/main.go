// Queue shares jobs among many consumers. A consumer takes a lease on a job, and
// if it dies the lease runs out and another takes the job over.
//
// A job's key is ("job", when it may next be taken, id). Taking a job moves it to
// the end of the lease, so the head of the queue is always a job that is due.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/keys/tuple"
	"github.com/boltwork/boltwork/kv"
)

const (
	jobCount, consumers, deaths = 200, 8, 3
	leaseTime                   = 200 * time.Millisecond
)

var jobs, results = tuple.New().Text("job"), tuple.New().Text("result")

// A lease is a job that has been taken.
type lease struct {
	key  tuple.Key
	id   uint64
	task []byte
}

func enqueue(ctx context.Context, db *kv.DB, task string) error {
	id, err := db.NextID(ctx, "jobs")
	if err != nil {
		return err
	}
	return db.Put(ctx, jobs.Time(time.Now()).Uint(id), []byte(task))
}

// take returns nil if no job is due. SkipLocked passes over the jobs that other
// consumers are taking at this moment, so none waits for another.
func take(ctx context.Context, db *kv.DB) (taken *lease, err error) {
	err = db.Update(ctx, func(tx *kv.Tx) error {
		taken = nil // this function may run again
		now := time.Now()
		for key, task := range tx.Scan(kv.Between(jobs, jobs.Time(now)), kv.ForUpdate, kv.SkipLocked, kv.Limit(1)) {
			taken = &lease{task: task}
			if err := tuple.Unpack(key, nil, nil, &taken.id); err != nil {
				return err
			}
			taken.key = jobs.Time(now.Add(leaseTime)).Uint(taken.id)
			return errors.Join(tx.Delete(key), tx.Put(taken.key, task))
		}
		return nil
	})
	return taken, err
}

// finish records a result, unless the job has been taken over. Insert would fail
// if a job were ever finished twice.
func finish(ctx context.Context, db *kv.DB, l *lease, result []byte) error {
	return db.Update(ctx, func(tx *kv.Tx) error {
		if _, err := tx.GetForUpdate(l.key); errors.Is(err, kv.ErrNotFound) {
			return nil
		}
		return errors.Join(tx.Delete(l.key), tx.Insert(results.Uint(l.id), result))
	})
}

// consume works until the queue is empty.
func consume(ctx context.Context, db *kv.DB) error {
	for {
		l, err := take(ctx, db)
		if err != nil {
			return err
		}
		if l != nil {
			if err := finish(ctx, db, l, append(l.task, " is done"...)); err != nil {
				return err
			}
			continue
		}
		if left, err := count(ctx, db, jobs); err != nil || left == 0 {
			return err
		}
		time.Sleep(leaseTime / 10)
	}
}

func count(ctx context.Context, db *kv.DB, prefix tuple.Key) (n int, err error) {
	err = db.View(ctx, func(s *kv.Snapshot) error {
		for range s.Scan(prefix.Range(), kv.KeysOnly) {
			n++
		}
		return nil
	})
	return n, err
}

func run(ctx context.Context, dir string) error {
	db, err := kv.Open(dir, nil)
	if err != nil {
		return err
	}
	defer db.Close()

	for i := range jobCount {
		if err := enqueue(ctx, db, fmt.Sprint("task ", i)); err != nil {
			return err
		}
	}
	for died := 0; died < deaths; {
		l, err := take(ctx, db)
		if err != nil {
			return err
		}
		if l != nil {
			died++
		}
	}
	fmt.Printf("%d jobs queued, %d of them leased to consumers that died\n", jobCount, deaths)

	group, groupCtx := errgroup.WithContext(ctx)
	for range consumers {
		group.Go(func() error { return consume(groupCtx, db) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	done, err := count(ctx, db, results)
	fmt.Printf("%d consumers finished %d jobs, each once\n", consumers, done)
	return err
}

func main() {
	dir, err := os.MkdirTemp("", "queue")
	if err == nil {
		err = errors.Join(run(context.Background(), dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}
