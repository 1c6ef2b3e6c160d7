package kv_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/boltwork/boltwork/kv"
)

func ExampleSalvage() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "salvage")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	damaged := filepath.Join(dir, "damaged")
	db, err := kv.Open(damaged, nil)
	if err != nil {
		log.Panic(err)
	}
	err = errors.Join(db.Put(ctx, []byte("greeting"), []byte("hello")), db.Close(), os.Remove(filepath.Join(damaged, "MANIFEST")))
	if err != nil {
		log.Panic(err)
	}

	_, err = kv.Open(damaged, nil)
	fmt.Println("corrupt:", errors.Is(err, kv.ErrCorrupt))
	report, err := kv.Salvage(ctx, damaged, filepath.Join(dir, "copy"))
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("records: %d, ranges lost: %d, manifest: %s\n", report.Records, len(report.Lost), report.Manifest)
	// Output:
	// corrupt: true
	// records: 1, ranges lost: 0, manifest: it is missing
}
