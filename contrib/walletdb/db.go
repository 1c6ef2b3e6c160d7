package walletdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/btcsuite/btcwallet/walletdb"

	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
)

// Driver returns a driver of the type "boltwork", for walletdb.RegisterDriver.
// Its Create and Open take one argument, the store's directory.
func Driver() walletdb.Driver {
	return walletdb.Driver{
		DbType: "boltwork",
		Create: func(args ...any) (walletdb.DB, error) { return open(args, true) },
		Open:   func(args ...any) (walletdb.DB, error) { return open(args, false) },
	}
}

func open(args []any, create bool) (walletdb.DB, error) {
	var dir string
	if len(args) == 1 {
		dir, _ = args[0].(string)
	}
	if dir == "" {
		return nil, errors.New("the boltwork driver takes one argument, a directory")
	}
	if _, err := os.Stat(dir); !create && errors.Is(err, os.ErrNotExist) {
		return nil, walletdb.ErrDbDoesNotExist
	}
	store, err := kv.Open(dir, nil)
	if err != nil {
		return nil, rename(err)
	}
	return db{store}, nil
}

// walletdb's users compare errors with ==.
var names = [][2]error{
	{bucket.ErrBucketNotFound, walletdb.ErrBucketNotFound},
	{bucket.ErrBucketExists, walletdb.ErrBucketExists},
	{bucket.ErrBucketNameRequired, walletdb.ErrBucketNameRequired},
	{bucket.ErrKeyRequired, walletdb.ErrKeyRequired},
	{bucket.ErrKeyTooLarge, walletdb.ErrKeyTooLarge},
	{bucket.ErrValueTooLarge, walletdb.ErrValueTooLarge},
	{bucket.ErrIncompatibleValue, walletdb.ErrIncompatibleValue},
	{bucket.ErrTxNotWritable, walletdb.ErrTxNotWritable},
	{bucket.ErrTxClosed, walletdb.ErrTxClosed},
	{kv.ErrClosed, walletdb.ErrDbNotOpen},
	{kv.ErrLocked, walletdb.ErrDbAlreadyOpen},
}

func rename(err error) error {
	for _, pair := range names {
		if errors.Is(err, pair[0]) {
			return pair[1]
		}
	}
	return err
}

type db struct{ *kv.DB }

var (
	_ walletdb.BatchDB = db{}

	alone = bucket.Declare(kv.Exclusive, bucket.Path())
)

func (d db) BeginReadTx() (walletdb.ReadTx, error) {
	s, err := d.Snapshot()
	if err != nil {
		return nil, rename(err)
	}
	return tx{bucket.Read(s)}, nil
}

func (d db) BeginReadWriteTx() (walletdb.ReadWriteTx, error) {
	t, err := bucket.Begin(context.Background(), d.DB, alone...)
	if err != nil {
		return nil, rename(err)
	}
	return tx{t}, nil
}

func (d db) View(fn func(walletdb.ReadTx) error, reset func()) error {
	return rename(bucket.View(context.Background(), d.DB, func(t *bucket.Tx) error {
		reset()
		return fn(tx{t})
	}))
}

func (d db) Update(fn func(walletdb.ReadWriteTx) error, reset func()) error {
	return rename(bucket.Update(context.Background(), d.DB, func(t *bucket.Tx) error {
		reset()
		return fn(tx{t})
	}, alone...))
}

// Batch is the exception to the single writer: its function may run again.
func (d db) Batch(fn func(walletdb.ReadWriteTx) error) error {
	return rename(bucket.Update(context.Background(), d.DB, func(t *bucket.Tx) error { return fn(tx{t}) }))
}

// Copy writes a stream for kv.Restore.
func (d db) Copy(w io.Writer) error { return rename(d.Backup(context.Background(), w)) }

func (d db) PrintStats() string { return fmt.Sprintf("%+v", d.Stats()) }
