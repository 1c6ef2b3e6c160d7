package kv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/boltwork/boltwork/internal/archive"
	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/stripe"
)

// Backup writes the whole store to w, from one snapshot, while writes go on.
// The stream is checksummed, and keeps expiry times and sequences. If w is a file,
// it is for the caller to sync it.
func (db *DB) Backup(ctx context.Context, w io.Writer) error {
	return db.View(ctx, func(s *Snapshot) error { return s.Backup(w) })
}

// Backup is [DB.Backup] of the records that s sees, which leaves out the expired.
// Sequences are read as they stand now.
func (s *Snapshot) Backup(w io.Writer) error {
	if err := s.checkDigests(); err != nil {
		return err
	}
	out := archive.NewWriter(w)
	sequences := s.db.Sequences()
	for _, name := range slices.Sorted(maps.Keys(sequences)) {
		if err := out.Add(&batch.Op{Kind: batch.Reserve, Key: []byte(name), Number: int64(sequences[name])}); err != nil {
			return err
		}
	}
	for r := range s.Records(All(), NoCopy) {
		if err := out.Add(&batch.Op{Kind: batch.Put, Key: r.Key, Value: r.Value, Number: toExpiry(r.Expires)}); err != nil {
			return err
		}
	}
	if err := s.Err(); err != nil {
		return err
	}
	return out.Finish()
}

// checkDigests keeps a page that the disk has rolled back out of a backup. A scan
// that seeks past deleted keys would not notice it.
func (s *Snapshot) checkDigests() error {
	if err := s.hold(); err != nil {
		return err
	}
	defer s.pin.release()
	return s.spoil(s.pin.layout.CheckDigests(s.ctx))
}

// Restore makes a store in dir from a stream that Backup wrote. It is all or
// nothing: a stream that is cut or damaged fails with [ErrCorrupt], and leaves dir
// as it was. dir must be missing, empty, or a store with no keys; a store with keys
// fails with [ErrExists]. A crash or a failing disk leaves the whole backup or no
// keys, so Restore may be run again.
func Restore(ctx context.Context, dir string, r io.Reader) error {
	if ctx == nil {
		return errNilContext
	}
	in, err := archive.NewReader(r)
	if errors.Is(err, archive.ErrVersion) {
		return fmt.Errorf("%w: %w", ErrFormat, err)
	} else if err != nil {
		return err
	}
	return fillNew(dir, func(db *DB) error {
		return db.Load(ctx, func(yield func(Record, error) bool) {
			if err := db.restore(ctx, in, yield); err != nil {
				yield(Record{}, err)
			}
		})
	})
}

// restore yields a stream's records and, once all of it has verified, advances
// its sequences.
func (db *DB) restore(ctx context.Context, in *archive.Reader, yield func(Record, error) bool) error {
	var op batch.Op
	sequences := make(map[string]uint64)
	for {
		ops, err := in.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped one is the reader's failure
			break
		} else if err != nil {
			return err
		}
		for ops.Next(&op) {
			if op.Kind == batch.Reserve {
				sequences[string(op.Key)] = uint64(op.Number)
			} else if !yield(Record{op.Key, op.Value, fromExpiry(op.Number)}, nil) {
				return nil
			}
		}
	}
	for name, floor := range sequences {
		if err := db.AdvanceID(ctx, name, floor); err != nil {
			return err
		}
	}
	return nil
}

// fillNew runs fill on a store in dir that has no keys, and closes it. If fill
// fails, a store that was made for it is removed, unless the disk has failed.
func fillNew(dir string, fill func(*DB) error) error {
	_, noDir := os.Stat(dir)
	_, noStore := os.Stat(filepath.Join(dir, stripe.ManifestName))
	if noStore == nil {
		// Read-only, so that a store that is refused is not touched.
		if db, err := Open(dir, &Options{ReadOnly: true}); err == nil {
			if err := errors.Join(db.requireEmpty(), db.Close()); err != nil {
				return err
			}
		}
	}
	db, err := Open(dir, nil)
	if err != nil {
		return err
	}
	if err := db.requireEmpty(); err != nil {
		return errors.Join(err, db.Close())
	}
	err = fill(db)
	// A store that could not be closed has a log, and may have committed after all.
	if closeErr := db.Close(); err == nil || closeErr != nil || noStore == nil {
		return errors.Join(err, closeErr)
	}
	return errors.Join(err, removeNew(db.dir, noDir != nil))
}

// removeNew removes a store that has never had a key.
func removeNew(dir string, dirToo bool) error {
	// A power cut must not bring back the log that Close removed, once the
	// manifest has forgotten it.
	fs := vfs.For(dir)
	err := fs.SyncDir(dir)
	if err == nil {
		err = stripe.Remove(dir)
	}
	if dirToo {
		_ = fs.Remove(dir) // it fails only if there is something in it
	}
	return err
}

func (db *DB) requireEmpty() error {
	return db.View(context.Background(), func(s *Snapshot) error {
		for range s.Scan(All(), KeysOnly, Limit(1)) {
			return fmt.Errorf("%s already holds data: %w", db.dir, ErrExists)
		}
		return nil
	})
}
