package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/stripe"
)

// withStore runs use on the store in dir, and closes it.
func withStore(dir string, opts *kv.Options, use func(*kv.DB) error) error {
	db, err := kv.Open(dir, opts)
	if errors.Is(err, kv.ErrLocked) {
		return fmt.Errorf("%w; stop the program that has it open, or work on a backup", err)
	} else if err != nil {
		return err
	}
	err = use(db)
	if closeErr := db.Close(); !errors.Is(err, closeErr) {
		return errors.Join(err, closeErr)
	}
	return err
}

// readStore runs read on the store in dir, which is not changed.
func readStore(dir string, read func(*kv.DB) error) error {
	return withStore(dir, &kv.Options{ReadOnly: true}, read)
}

// viewStore is readStore for those that need only a snapshot.
func viewStore(cmd *cobra.Command, dir string, view func(*kv.Snapshot) error) error {
	return readStore(dir, func(db *kv.DB) error { return db.View(cmd.Context(), view) })
}

// changeStore runs change on a store that must already be in dir.
func changeStore(dir string, change func(*kv.DB) error) error {
	if !hasManifest(dir) {
		// A read-only open says what is there instead, and creates nothing.
		if err := readStore(dir, func(*kv.DB) error { return nil }); err != nil {
			return err
		}
	}
	return withStore(dir, nil, change)
}

// fillStore runs fill on the store in dir, and makes one if there is none. If
// fill fails, a store that was made for it is removed.
func fillStore(cmd *cobra.Command, dir string, fill func(*kv.DB) error) error {
	return makingDir(dir, func() error {
		fresh, failed := !hasManifest(dir), false
		err := withStore(dir, nil, func(db *kv.DB) error {
			stats := db.Stats() // another process may have come and gone since the look above
			fresh = fresh && stats.Seq == 0 && len(stats.Shards) == 1 && stats.Shards[0].Records == 0
			err := fill(db)
			failed = err != nil && !errors.Is(err, kv.ErrCommitUnknown)
			return err
		})
		if fresh && failed {
			return errors.Join(err, removeStore(dir))
		} else if fresh {
			tell(cmd, "created a store in %s", dir)
		}
		return err
	})
}

func hasManifest(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, stripe.ManifestName))
	return err == nil
}

// removeStore removes a closed store, unless somebody has opened it since.
func removeStore(dir string) error {
	lock, err := vfs.Lock(dir, false)
	if err != nil {
		return nil
	}
	_ = stripe.Remove(dir) // on Windows the lock is a file, which this cannot remove yet
	if err := lock.Close(); err != nil || hasManifest(dir) {
		return fmt.Errorf("an empty store is left in %s", dir)
	}
	_ = os.Remove(filepath.Join(dir, vfs.LockName))
	return nil
}

// makingDir runs work, which may create dir and its parents. If work fails, those
// that it created and left empty are removed.
func makingDir(dir string, work func() error) error {
	var missing []string
	for dir = filepath.Clean(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, os.ErrNotExist) {
			break
		}
		missing = append(missing, dir)
	}
	err := work()
	if err != nil {
		for _, dir := range missing {
			_ = os.Remove(dir) // it fails if anything is there
		}
	}
	return err
}
