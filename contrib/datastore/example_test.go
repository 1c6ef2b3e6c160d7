package kvds_test

import (
	"context"
	"fmt"
	"log"
	"os"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	kvds "github.com/boltwork/boltwork/contrib/datastore"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "kvds")
	check(err)
	defer os.RemoveAll(dir)
	store, err := kvds.Open(dir, nil)
	check(err)
	defer store.Close()

	txn, err := store.NewTransaction(ctx, false)
	check(err)
	defer txn.Discard(ctx)
	check(txn.Put(ctx, ds.NewKey("/pins/a"), []byte("direct")))
	check(txn.Put(ctx, ds.NewKey("/pins/b"), []byte("recursive")))
	check(txn.Commit(ctx))

	q := query.Query{Prefix: "/pins", Orders: []query.Order{query.OrderByKeyDescending{}}}
	for entry, err := range ds.QueryIter(ctx, store, q) {
		check(err)
		fmt.Printf("%s %s\n", entry.Key, entry.Value)
	}
	// Output:
	// /pins/b recursive
	// /pins/a direct
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
