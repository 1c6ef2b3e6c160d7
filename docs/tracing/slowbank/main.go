// Command slowbank is the slow program of docs/tracing.md. Tellers move money
// while an auditor sums a branch and mails the result. It writes bank.trace.
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/trace"
)

const (
	branches = 8
	accounts = 50 // in a branch
	tellers  = 12
	runFor   = time.Second
)

var fixed = flag.Bool("fixed", false, "audit a snapshot, which takes no locks")

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	dir, err := os.MkdirTemp("", "slowbank")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := kv.Open(dir, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	file, err := os.Create("bank.trace")
	if err != nil {
		return err
	}
	if err := db.Tracer().Start(file, trace.Options{Lossless: true}); err != nil {
		return errors.Join(err, file.Close())
	}
	return errors.Join(work(db), db.Tracer().Stop(), file.Close())
}

func work(db *kv.DB) error {
	group, ctx := errgroup.WithContext(context.Background())
	end := time.Now().Add(runFor)
	repeat := func(job func(context.Context, *kv.DB) error) {
		group.Go(func() (err error) {
			for err == nil && time.Now().Before(end) {
				err = job(ctx, db)
			}
			return err
		})
	}
	for range tellers {
		repeat(transfer)
	}
	repeat(audit)
	return group.Wait()
}

func transfer(ctx context.Context, db *kv.DB) error {
	account := func() []byte { return fmt.Appendf(nil, "branch/%d/%02d", rand.IntN(branches), rand.IntN(accounts)) }
	from, to := account(), account()
	return db.Update(ctx, func(tx *kv.Tx) error { return errors.Join(add(tx, from, -1), add(tx, to, 1)) }, kv.Label("transfer"))
}

func add(tx *kv.Tx, account []byte, amount int64) error {
	value, err := tx.Get(account)
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	balance, _ := binary.Varint(value)
	return tx.Put(account, binary.AppendVarint(nil, balance+amount))
}

func audit(ctx context.Context, db *kv.DB) error {
	time.Sleep(60 * time.Millisecond)
	branch := kv.Prefix(fmt.Appendf(nil, "branch/%d/", rand.IntN(branches)))
	sumAndMail := func(r kv.Reader) error {
		var sum int64
		for _, value := range r.Scan(branch) {
			balance, _ := binary.Varint(value)
			sum += balance
		}
		mail(sum)
		return r.Err()
	}
	if *fixed {
		return db.View(ctx, func(s *kv.Snapshot) error { return sumAndMail(s) })
	}
	return db.Update(ctx, func(tx *kv.Tx) error { return sumAndMail(tx) }, kv.Label("audit"))
}

// mail stands for a call to a slow service.
func mail(int64) { time.Sleep(80 * time.Millisecond) }
