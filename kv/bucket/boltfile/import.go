package boltfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// ImportOptions adjust an [Import].
type ImportOptions struct {
	// Alongside allows a store that already has buckets, so long as none at the
	// top level has the name of one in the file.
	Alongside bool
	// Progress is called on the caller's goroutine as the file is read, about
	// once a mebibyte and at its end. The shards are built after that.
	Progress func(Counts)
}

// Import copies every bucket of the bbolt file at path into db, as one commit
// made by [kv.DB.Load]. Plain keys in db stay as they are. opts may be nil.
//
// It fails, and changes nothing, with
//
//   - [kv.ErrExists] if db has buckets (see [ImportOptions]);
//   - [kv.ErrLocked] if a program has the file open for writing;
//   - [ErrNotBolt] or [ErrDamaged]. bbolt keeps no checksums of its data, so
//     damage that leaves it well formed, as in a value, passes unseen;
//   - [kv.ErrTooLarge] for a key or a value beyond the store's limits.
func Import(ctx context.Context, db *kv.DB, path string, opts *ImportOptions) (Counts, error) {
	if opts == nil {
		opts = new(ImportOptions)
	}
	im := importer{meter: meter{hook: opts.Progress}}
	err := withSource(path, func(src *source) error {
		// The first look saves reading the file in vain; the one under the lock counts.
		check := func(r kv.Reader) error { return checkVacant(r, src, opts.Alongside) }
		if err := db.View(ctx, func(s *kv.Snapshot) error { return check(s) }); err != nil {
			return err
		}
		im.walker = src.walker()
		return db.LoadIf(ctx, im.records, func(tx *kv.Tx) error { return check(tx) })
	})
	if err != nil {
		return Counts{}, fmt.Errorf("import %s: %w", path, err)
	}
	return im.Counts, nil
}

type occupiedError struct {
	name []byte
	why  string
}

func (e occupiedError) Error() string {
	return fmt.Sprintf("the store already has bucket %s, %s", keys.Quote(e.name), e.why)
}
func (occupiedError) Unwrap() error { return kv.ErrExists }

func checkVacant(store kv.Reader, src *source, alongside bool) error {
	var root layout.Prefix
	if !alongside {
		for key := range store.Scan(root.Entries(kv.All()), kv.Limit(1)) {
			return occupiedError{key[root.Overhead():], "and the file's would be mixed with its buckets"}
		}
		return store.Err()
	}
	return src.walker().walk(&tree{root: src.root}, func(it item) error {
		if root.Overhead()+len(it.key) > kv.MaxKeySize {
			return nil // the import will say so
		}
		switch _, err := store.Get(root.AppendEntry(nil, it.key)); {
		case err == nil:
			return occupiedError{bytes.Clone(it.key), "and so has the file"}
		case !errors.Is(err, kv.ErrNotFound):
			return err
		}
		return nil
	})
}

// An importer turns a source into the store's records.
type importer struct {
	*walker
	meter
	yield func(kv.Record, error) bool
	path  [][]byte // of the bucket in hand
	key   []byte   // room for a stored key
}

var errStopped = errors.New("the load has stopped")

func (im *importer) records(yield func(kv.Record, error) bool) {
	im.yield = yield
	switch _, err := im.contents(layout.Prefix{}, &tree{root: im.root}); {
	case err == nil:
		im.tell()
	case !errors.Is(err, errStopped):
		yield(kv.Record{}, err)
	}
}

// emit yields the record at im.key.
func (im *importer) emit(value []byte) error {
	if !im.yield(kv.Record{Key: im.key, Value: value}, nil) {
		return errStopped
	}
	return nil
}

// contents yields all that is in t, and returns the kind of bucket that it is.
func (im *importer) contents(p layout.Prefix, t *tree) (layout.Kind, error) {
	kind := layout.Flat
	err := im.walk(t, func(it item) error {
		switch {
		case it.nested != nil:
			kind = layout.Nesting
			return im.bucket(p.Child(it.key), it.nested)
		case p.IsRoot():
			return damaged("key %s is in no bucket", keys.Quote(it.key))
		}
		return im.value(p, it)
	})
	return kind, err
}

func (im *importer) bucket(p layout.Prefix, t *tree) error {
	if im.path = append(im.path, p.Name()); p.Overhead() >= kv.MaxKeySize {
		return fmt.Errorf("%w: the path of bucket %s leaves no room in a key of %d bytes", kv.ErrTooLarge, quotePath(im.path), kv.MaxKeySize)
	}
	im.addBucket(p.Name())
	kind, err := im.contents(p, t)
	if err != nil {
		return err
	}
	im.path = im.path[:len(im.path)-1]
	if t.sequence != 0 {
		im.key = p.AppendSequence(im.key[:0])
		if err := im.emit(layout.EncodeSequence(t.sequence)); err != nil {
			return err
		}
	}
	im.key = p.AppendHeader(im.key[:0])
	return im.emit(layout.Header(kind))
}

func (im *importer) value(p layout.Prefix, it item) error {
	value := layout.Encode(it.value)
	if im.key = p.AppendEntry(im.key[:0], it.key); len(im.key) > kv.MaxKeySize || len(value) > kv.MaxValueSize {
		return fmt.Errorf("%w: key %s in bucket %s has %d bytes and its value %d; the limits there are %d and %d", kv.ErrTooLarge,
			keys.Quote(it.key), quotePath(im.path), len(it.key), len(value), kv.MaxKeySize-p.Overhead(), kv.MaxValueSize)
	}
	im.addKey(it.key, it.value)
	return im.emit(value)
}

// quotePath names a bucket in a message.
func quotePath(path [][]byte) string {
	const most = 8
	var names []string
	if len(path) > most {
		names, path = append(names, "..."), path[len(path)-most:]
	}
	for _, name := range path {
		names = append(names, keys.Quote(name))
	}
	return strings.Join(names, "/")
}
