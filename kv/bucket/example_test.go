package bucket_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
)

func temporaryStore() (db *kv.DB, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	if err == nil {
		db, err = kv.Open(dir, nil)
	}
	if err != nil {
		log.Fatal(err)
	}
	return db, func() {
		_ = db.Close()
		_ = os.RemoveAll(dir)
	}
}

func Example() {
	ctx := context.Background()
	db, remove := temporaryStore()
	defer remove()

	err := bucket.Update(ctx, db, func(tx *bucket.Tx) error {
		users, err := tx.CreateBucketIfNotExists([]byte("users"))
		if err != nil {
			return err
		}
		if _, err := users.CreateBucket([]byte("retired")); err != nil {
			return err
		}
		id, err := users.NextSequence()
		if err != nil {
			return err
		}
		return users.Put(fmt.Append(nil, id), []byte("ann"))
	})
	fmt.Println(err)

	err = bucket.View(ctx, db, func(tx *bucket.Tx) error {
		return tx.Bucket([]byte("users")).ForEach(func(key, value []byte) error {
			fmt.Printf("%s: %q, bucket: %v\n", key, value, value == nil)
			return nil
		})
	})
	fmt.Println(err)
	// Output:
	// <nil>
	// 1: "ann", bucket: false
	// retired: "", bucket: true
	// <nil>
}

func ExampleLocation() {
	ctx := context.Background()
	db, remove := temporaryStore()
	defer remove()

	settings := bucket.Path("settings")
	watcher, err := db.Watch(ctx, settings.Keys())
	if err != nil {
		fmt.Println(err)
		return
	}
	defer watcher.Close()

	// With its locks declared, the function runs exactly once.
	err = bucket.Update(ctx, db, func(tx *bucket.Tx) error {
		if _, err := tx.CreateBucket([]byte("settings")); err != nil {
			return err
		}
		return tx.At(settings).Put([]byte("theme"), []byte("dark"))
	}, bucket.Declare(kv.Exclusive, settings)...)
	fmt.Println(err)

	commit, _ := watcher.Next()
	for _, change := range commit.Changes {
		key, value := settings.Entry(change.Record)
		fmt.Printf("%s = %s\n", key, value)
	}
	// Output:
	// <nil>
	// theme = dark
}
