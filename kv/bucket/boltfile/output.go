package boltfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/internal/vfs"
)

// bbolt keeps a transaction's writes in memory, so one is committed when they
// weigh this much. Keys and buckets weigh more than their bytes.
const (
	txWeight     = 8 << 20
	keyWeight    = 96
	bucketWeight = 1024
)

// An output is a bbolt file being written, in as many transactions as it takes.
// The keys and values that it is given must stay as they are.
type output struct {
	file   *os.File
	db     *bbolt.DB
	tx     *bbolt.Tx
	weight int

	path   [][]byte
	bucket *bbolt.Bucket // at path
}

// createFile makes a new bbolt file that holds what fill writes, or no file.
func createFile(path string, fill func(*output) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dir := filepath.Dir(path)
	partial, err := os.CreateTemp(dir, filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(write(partial, fill), partial.Close()); err != nil {
		return err
	}
	if err := moveToNew(partial.Name(), path); err != nil {
		return err
	}
	if err := (vfs.OS{}).SyncDir(dir); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func write(file *os.File, fill func(*output) error) (err error) {
	out := output{file: file}
	if out.db, err = bbolt.Open(file.Name(), vfs.FileMode, &bbolt.Options{NoSync: true, NoGrowSync: true}); err != nil {
		return err
	}
	defer func() {
		if out.tx != nil {
			_ = out.tx.Rollback() // it may have ended
		}
		err = errors.Join(err, out.db.Close())
	}()
	if out.tx, err = out.db.Begin(true); err != nil {
		return err
	}
	if err := fill(&out); err != nil {
		return err
	}
	if err := out.tx.Commit(); err != nil {
		return err
	}
	return out.db.Sync()
}

// moveToNew renames a file, unless something has come to be at its new name.
func moveToNew(from, to string) error {
	switch err := os.Link(from, to); {
	case err == nil:
		_ = os.Remove(from) // the export is whole either way
		return nil
	case errors.Is(err, fs.ErrExist):
		return fs.ErrExist
	}
	// This file system has no links. An empty file claims the name instead.
	claim, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, vfs.FileMode)
	if err != nil {
		return err
	}
	if err := errors.Join(claim.Close(), vfs.OS{}.Rename(from, to)); err != nil {
		return errors.Join(err, os.Remove(to))
	}
	return nil
}

// enter goes to the bucket at path, and reports whether there is one.
func (o *output) enter(path [][]byte) bool {
	o.path, o.bucket = path, o.tx.Cursor().Bucket()
	for _, name := range path {
		if o.bucket = o.bucket.Bucket(name); o.bucket == nil {
			return false
		}
	}
	o.weight += bucketWeight
	o.bucket.FillPercent = 1 // keys come in order
	return true
}

func (o *output) put(key, value []byte) error {
	if err := o.bucket.Put(key, value); err != nil {
		return err
	}
	return o.grow(keyWeight + len(key) + len(value))
}

func (o *output) createBucket(name []byte) error {
	if _, err := o.bucket.CreateBucket(name); err != nil {
		return err
	}
	return o.grow(bucketWeight + len(name))
}

func (o *output) setSequence(n uint64) error {
	if err := o.bucket.SetSequence(n); err != nil {
		return err
	}
	return o.grow(bucketWeight)
}

func (o *output) grow(weight int) (err error) {
	if o.weight += weight; o.weight < txWeight {
		return nil
	}
	if err := o.tx.Commit(); err != nil {
		return err
	}
	vfs.WriteBehind(o.file)
	if o.tx, err = o.db.Begin(true); err != nil {
		return err
	}
	o.weight = 0
	o.enter(o.path)
	return nil
}
