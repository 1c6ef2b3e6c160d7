// Ledger moves a bbolt application's accounts into a store, and then transfers
// money from many goroutines while an auditor checks snapshots.
//
// The bucket "accounts" maps a name to a balance. The bucket "by-balance" is an
// index of it, with the key (balance, name). Each transfer changes both.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"

	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/keys/tuple"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/boltfile"
)

const accountCount, opening, tellers, transfersEach = 20, 100, 8, 100

var accounts, byBalance = []byte("accounts"), []byte("by-balance")

func name(n int) []byte { return fmt.Append(nil, "account-", n) }

func indexKey(balance int64, name []byte) []byte { return tuple.New().Int(balance).Bytes(name) }

// writeOldFile stands for the application as it was.
func writeOldFile(path string) error {
	old, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	defer old.Close()
	return old.Update(func(tx *bbolt.Tx) error {
		balances, err1 := tx.CreateBucket(accounts)
		index, err2 := tx.CreateBucket(byBalance)
		err := errors.Join(err1, err2)
		for n := 0; n < accountCount && err == nil; n++ {
			err = errors.Join(balances.Put(name(n), tuple.New().Int(opening)), index.Put(indexKey(opening, name(n)), nil))
		}
		return err
	})
}

// add changes a balance and its index entry.
func add(tx *bucket.Tx, name []byte, amount int64) error {
	balances, index := tx.Bucket(accounts), tx.Bucket(byBalance)
	var balance int64
	if err := tuple.Unpack(balances.Get(name), &balance); err != nil {
		return err
	}
	return errors.Join(
		balances.Put(name, tuple.New().Int(balance+amount)),
		index.Delete(indexKey(balance, name)),
		index.Put(indexKey(balance+amount, name), nil))
}

// transfer locks in no fixed order. If two deadlock, Update runs one again.
func transfer(ctx context.Context, db *kv.DB, from, to []byte, amount int64) error {
	return bucket.Update(ctx, db, func(tx *bucket.Tx) error {
		return errors.Join(add(tx, from, -amount), add(tx, to, amount))
	})
}

// audit takes no lock, so it holds up no transfer.
func audit(tx *bucket.Tx) error {
	var entries, total int64
	balances := tx.Bucket(accounts)
	for key := range tx.Bucket(byBalance).Scan(kv.All()) {
		var indexed, balance int64
		var name []byte
		if err := tuple.Unpack(key, &indexed, &name); err != nil {
			return err
		}
		if err := tuple.Unpack(balances.Get(name), &balance); err != nil || balance != indexed {
			return fmt.Errorf("the index is wrong about %q", name)
		}
		entries, total = entries+1, total+balance
	}
	if entries != accountCount || total != accountCount*opening {
		return fmt.Errorf("%d accounts hold %d", entries, total)
	}
	return nil
}

func run(ctx context.Context, dir string) error {
	file := filepath.Join(dir, "ledger.db")
	if err := writeOldFile(file); err != nil {
		return err
	}
	db, err := kv.Open(filepath.Join(dir, "store"), nil)
	if err != nil {
		return err
	}
	defer db.Close()
	imported, err := boltfile.Import(ctx, db, file, nil)
	if err != nil {
		return err
	}
	fmt.Printf("imported %d keys in %d buckets\n", imported.Keys, imported.Buckets)

	var transfers atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range tellers {
		group.Go(func() error {
			for range transfersEach {
				if err := transfer(ctx, db, name(rand.N(accountCount)), name(rand.N(accountCount)), 1+rand.Int64N(30)); err != nil {
					return err
				}
				transfers.Add(1)
			}
			return nil
		})
	}
	group.Go(func() (err error) {
		for last := false; !last && err == nil; {
			last = transfers.Load() == tellers*transfersEach
			err = bucket.View(ctx, db, audit)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("made %d transfers\n", transfers.Load())
	fmt.Printf("every audit found a total of %d and a true index\n", accountCount*opening)
	return nil
}

func main() {
	dir, err := os.MkdirTemp("", "ledger")
	if err == nil {
		err = errors.Join(run(context.Background(), dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}
