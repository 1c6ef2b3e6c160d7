package boltfile_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
)

// Plain keys go out to a bbolt file, and come back in the bucket that held them there.
func Example() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	db := must(kv.Open(filepath.Join(dir, "store"), nil))
	defer db.Close()
	fmt.Println(db.Put(ctx, []byte("greeting"), []byte("hello")))

	file := filepath.Join(dir, "bolt.db")
	report, err := boltfile.Export(ctx, db, file, nil)
	fmt.Println(report.PlainKeys, report.PlainBucket, err)

	counts, err := boltfile.Import(ctx, db, file, nil)
	fmt.Printf("%+v %v\n", counts, err)
	_ = bucket.View(ctx, db, func(tx *bucket.Tx) error {
		fmt.Printf("%s\n", tx.Bucket([]byte("kv")).Get([]byte("greeting")))
		return nil
	})

	_, err = boltfile.Import(ctx, db, file, nil)
	fmt.Println(errors.Is(err, kv.ErrExists))
	// Output:
	// <nil>
	// 1 kv <nil>
	// {Buckets:1 Keys:1 Bytes:15} <nil>
	// hello
	// true
}
