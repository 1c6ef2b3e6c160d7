package kv_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/boltwork/boltwork/kv"
)

func Example() {
	dir, err := os.MkdirTemp("", "boltwork")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	db, err := kv.Open(dir, nil)
	if err != nil {
		panic(err)
	}
	defer db.Close()
	ctx := context.Background()

	err = db.Update(ctx, func(tx *kv.Tx) error {
		if err := tx.Put([]byte("fruit/pear"), []byte("green")); err != nil {
			return err
		}
		return tx.Put([]byte("fruit/cherry"), []byte("red"))
	})
	if err != nil {
		panic(err)
	}

	err = db.View(ctx, func(s *kv.Snapshot) error {
		for key, value := range s.Scan(kv.Prefix([]byte("fruit/"))) {
			fmt.Printf("%s is %s\n", key, value)
		}
		return nil // View returns the scan's error, if it had one
	})
	if err != nil {
		panic(err)
	}
	// Output:
	// fruit/cherry is red
	// fruit/pear is green
}

// exampleStore opens a temporary store that holds keys, each with an empty value.
func exampleStore(keys ...string) (ctx context.Context, db *kv.DB, remove func()) {
	dir, err := os.MkdirTemp("", "boltwork")
	orPanic(err)
	db, err = kv.Open(dir, nil)
	orPanic(err)
	ctx = context.Background()
	for _, key := range keys {
		orPanic(db.Put(ctx, []byte(key), nil))
	}
	return ctx, db, func() { orPanic(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

func orPanic(err error) {
	if err != nil {
		panic(err)
	}
}

// Many goroutines read and then write one key, and no update is lost.
func ExampleDB_Update() {
	ctx, db, remove := exampleStore()
	defer remove()

	key := []byte("visits")
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			orPanic(db.Update(ctx, func(tx *kv.Tx) error {
				old, err := tx.Get(key)
				if err != nil && !errors.Is(err, kv.ErrNotFound) {
					return err
				}
				n, _ := strconv.Atoi(string(old))
				return tx.Put(key, []byte(strconv.Itoa(n+1)))
			}))
		})
	}
	wg.Wait()

	visits, err := db.Get(ctx, key)
	fmt.Println(string(visits), err)
	// Output: 20 <nil>
}

func ExampleDB_Begin() {
	ctx, db, remove := exampleStore("log/1", "log/2", "log/3")
	defer remove()

	tx, err := db.Begin(ctx, kv.Label("trim the log"))
	orPanic(err)
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	orPanic(tx.DeleteRange(kv.Between([]byte("log/"), []byte("log/3"))))
	orPanic(tx.Commit())

	_, err = db.Get(ctx, []byte("log/2"))
	fmt.Println(err)
	// Output: key not found
}

func ExampleDB_Snapshot() {
	ctx, db, remove := exampleStore("a", "b")
	defer remove()

	s, err := db.Snapshot()
	orPanic(err)
	defer s.Close()
	orPanic(db.Delete(ctx, []byte("a")))

	for key := range s.Scan(kv.All(), kv.KeysOnly) {
		fmt.Printf("%s\n", key)
	}
	orPanic(s.Err())
	// Output:
	// a
	// b
}

// A scan locks the gaps that it crosses, so nobody else can book the morning
// between the scan and the Put.
func ExampleTx_Scan() {
	ctx, db, remove := exampleStore()
	defer remove()

	bookMorning := func(at string) error {
		return db.Update(ctx, func(tx *kv.Tx) error {
			for key := range tx.Scan(kv.Between([]byte("room/08:00"), []byte("room/12:00")), kv.Limit(1)) {
				return fmt.Errorf("%s is booked", key)
			}
			return tx.Put([]byte("room/"+at), nil)
		})
	}
	fmt.Println(bookMorning("09:00"))
	fmt.Println(bookMorning("10:30"))
	// Output:
	// <nil>
	// room/09:00 is booked
}

func ExampleTx_Insert() {
	ctx, db, remove := exampleStore("user/root")
	defer remove()

	err := db.Update(ctx, func(tx *kv.Tx) error { return tx.Insert([]byte("user/root"), nil) })
	fmt.Println(errors.Is(err, kv.ErrExists))
	// Output: true
}

func ExampleCursor() {
	ctx, db, remove := exampleStore("price/09:00", "price/09:30", "price/10:00")
	defer remove()

	orPanic(db.View(ctx, func(s *kv.Snapshot) error {
		c := s.Cursor(kv.Prefix([]byte("price/")))
		after, _ := c.Seek([]byte("price/09:45"))
		before, _ := c.Prev()
		fmt.Printf("between %s and %s\n", before, after)
		return nil
	}))
	// Output: between price/09:30 and price/10:00
}

func ExampleDeclare() {
	ctx, db, remove := exampleStore()
	defer remove()

	err := db.Update(ctx, func(tx *kv.Tx) error {
		fmt.Println("this is printed exactly once")
		return tx.Put([]byte("stock/7"), nil)
	}, kv.Declare(kv.Exclusive, kv.Prefix([]byte("order/"))))
	fmt.Println(err)
	// Output:
	// this is printed exactly once
	// access outside the declared ranges: EX on "stock/7"
}

// Consumers that skip locked keys each get a job of their own.
func Example_queue() {
	ctx, db, remove := exampleStore("job/1", "job/2", "job/3")
	defer remove()

	for consumer := range 2 {
		tx, err := db.Begin(ctx)
		orPanic(err)
		defer func() { _ = tx.Rollback() }()
		for job := range tx.Scan(kv.Prefix([]byte("job/")), kv.ForUpdate, kv.SkipLocked, kv.Limit(1)) {
			fmt.Printf("consumer %d has %s\n", consumer, job)
		}
		orPanic(tx.Err())
	}
	// Output:
	// consumer 0 has job/1
	// consumer 1 has job/2
}

func ExampleDB_Locks() {
	ctx, db, remove := exampleStore()
	defer remove()

	orPanic(db.Update(ctx, func(tx *kv.Tx) error {
		err := tx.Lock(kv.Between([]byte("a"), []byte("m")), kv.Exclusive)
		for _, lock := range db.Locks() {
			fmt.Println(lock.Holders[0].Label, "holds", lock.State, "on", lock.Range)
		}
		return err
	}, kv.Label("reindex")))
	// Output: reindex holds EX on ["a", "m")
}

func ExampleDB_NextID() {
	ctx, db, remove := exampleStore()
	defer remove()

	for range 2 {
		fmt.Println(db.NextID(ctx, "orders"))
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}

func ExampleTTL() {
	ctx, db, remove := exampleStore()
	defer remove()

	orPanic(db.Put(ctx, []byte("login/new"), nil, kv.TTL(time.Hour)))
	orPanic(db.Put(ctx, []byte("login/old"), nil, kv.ExpiresAt(time.Now().Add(-time.Hour))))
	orPanic(db.View(ctx, func(s *kv.Snapshot) error {
		for r := range s.Records(kv.Prefix([]byte("login/"))) {
			fmt.Printf("%s expires in %v\n", r.Key, time.Until(r.Expires).Round(time.Hour))
		}
		return nil
	}))
	// Output: login/new expires in 1h0m0s
}

func ExampleDB_SnapshotAndWatch() {
	ctx, db, remove := exampleStore("flag/old")
	defer remove()

	flags := kv.Prefix([]byte("flag/"))
	s, w, err := db.SnapshotAndWatch(ctx, flags)
	orPanic(err)
	defer w.Close()
	orPanic(db.Put(ctx, []byte("flag/new"), nil))

	for key := range s.Scan(flags) {
		fmt.Printf("has %s\n", key)
	}
	orPanic(errors.Join(s.Err(), s.Close()))
	commit, err := w.Next()
	orPanic(err)
	for _, change := range commit.Changes {
		if change.Kind == kv.KeyPut {
			fmt.Printf("gets %s\n", change.Key)
		}
	}
	// Output:
	// has flag/old
	// gets flag/new
}

func ExampleDB_Load() {
	ctx, db, remove := exampleStore()
	defer remove()

	orPanic(db.Load(ctx, func(yield func(kv.Record, error) bool) {
		for i := 1000; i > 0; i-- {
			if !yield(kv.Record{Key: fmt.Appendf(nil, "square/%d", i), Value: fmt.Append(nil, i*i)}, nil) {
				return
			}
		}
	}))
	value, err := db.Get(ctx, []byte("square/12"))
	fmt.Println(string(value), err)
	// Output: 144 <nil>
}

func ExampleDB_Backup() {
	ctx, db, remove := exampleStore("precious")
	defer remove()
	parent, err := os.MkdirTemp("", "boltwork")
	orPanic(err)
	defer os.RemoveAll(parent)

	var backup bytes.Buffer
	orPanic(db.Backup(ctx, &backup))
	dir := filepath.Join(parent, "restored")
	orPanic(kv.Restore(ctx, dir, &backup))

	restored, err := kv.Open(dir, nil)
	orPanic(err)
	defer restored.Close()
	_, err = restored.Get(ctx, []byte("precious"))
	fmt.Println(err)
	// Output: <nil>
}
