package boltfile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// ErrLossy says that the store has something that bbolt has no place for.
var ErrLossy = errors.New("a bbolt file cannot hold")

// ExportOptions adjust an [Export].
type ExportOptions struct {
	// PlainBucket names the top-level bucket that gets the store's plain keys,
	// since bbolt keeps no key outside a bucket. The default is "kv". It is
	// created only if there are such keys.
	PlainBucket string
	// AllowLoss leaves out what [Loss] lists, instead of failing with [ErrLossy].
	AllowLoss bool
	// Progress is called on the caller's goroutine, about once a mebibyte and at
	// the end.
	Progress func(Counts)
}

// A Report says what an export wrote.
type Report struct {
	Counts
	PlainKeys   int64  // those of Keys that were in no bucket
	PlainBucket string // where they went, if there were any
	Lost        Loss
}

// A Loss is what an export left out.
type Loss struct {
	Expiries  int64 // keys that were written without their expiry time
	Sequences int   // of [kv.DB.NextID]; those of buckets are kept
	EmptyKey  bool  // the plain key of no bytes, with its value
}

// String lists the loss in words.
func (l Loss) String() string {
	var parts []string
	if l.Expiries > 0 {
		parts = append(parts, fmt.Sprintf("expiry times (%d)", l.Expiries))
	}
	if l.Sequences > 0 {
		parts = append(parts, fmt.Sprintf("NextID sequences (%d)", l.Sequences))
	}
	if l.EmptyKey {
		parts = append(parts, "the empty key")
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

// Export writes one snapshot of db to a new bbolt file at path, while writes go
// on. opts may be nil. The file is durable when Export returns, and is never seen
// half written: it is built beside path, as NAME.partial-NUMBER, which only a
// crash leaves behind.
//
// It fails, and leaves no file, with
//
//   - [io/fs.ErrExist] if something is at path;
//   - [ErrLossy], naming all that would be lost (see [ExportOptions]);
//   - [bucket.ErrBucketExists] if the store has both plain keys and a bucket
//     with the name that is meant for them.
func Export(ctx context.Context, db *kv.DB, path string, opts *ExportOptions) (Report, error) {
	if opts == nil {
		opts = new(ExportOptions)
	}
	ex := exporter{meter: meter{hook: opts.Progress}, plainBucket: cmp.Or(opts.PlainBucket, "kv"), allowLoss: opts.AllowLoss}
	err := createFile(path, func(out *output) error {
		ex.out = out
		return db.View(ctx, func(s *kv.Snapshot) error {
			ex.report.Lost.Sequences = len(db.Sequences())
			return ex.copy(s)
		})
	})
	if err != nil {
		return Report{}, fmt.Errorf("export to %s: %w", path, err)
	}
	ex.report.Counts = ex.Counts
	return ex.report, nil
}

// An exporter turns the store's records into bbolt's.
type exporter struct {
	meter
	out         *output
	plainBucket string
	allowLoss   bool
	report      Report

	// Where out is: in the bucket for plain keys, in the one whose entries' stored
	// keys begin with entries, or neither.
	inPlain bool
	entries []byte
}

func (ex *exporter) refused() bool { return !ex.allowLoss && ex.report.Lost != Loss{} }

func (ex *exporter) copy(s *kv.Snapshot) error {
	for r := range s.Records(kv.All()) {
		if !r.Expires.IsZero() {
			ex.report.Lost.Expiries++
		}
		var err error
		switch {
		case len(r.Key) == 0:
			ex.report.Lost.EmptyKey = true
		case ex.refused(): // read on, to name the whole loss
		case bytes.HasPrefix(r.Key, []byte(layout.Reserved)):
			err = ex.bucketRecord(r)
		default:
			err = ex.plainRecord(s, r)
		}
		if err != nil {
			return err
		}
	}
	if err := s.Err(); err != nil {
		return err
	}
	if ex.refused() {
		return fmt.Errorf("%w %v", ErrLossy, ex.report.Lost)
	}
	ex.tell()
	return nil
}

func (ex *exporter) plainRecord(s *kv.Snapshot, r kv.Record) error {
	if !ex.inPlain {
		if err := ex.enterPlainBucket(s); err != nil {
			return err
		}
	}
	ex.report.PlainKeys++
	ex.addKey(r.Key, r.Value)
	return ex.out.put(r.Key, r.Value)
}

func (ex *exporter) enterPlainBucket(s *kv.Snapshot) error {
	name := []byte(ex.plainBucket)
	if ex.inPlain, ex.entries = true, nil; ex.report.PlainKeys == 0 {
		if bucket.Read(s).Bucket(name) != nil {
			return fmt.Errorf("the plain keys need a bucket of their own, and %s will not do: %w", keys.Quote(name), bucket.ErrBucketExists)
		}
		if len(name) > bbolt.MaxKeySize {
			return fmt.Errorf("the name of the bucket for plain keys is %w", kv.ErrTooLarge)
		}
		ex.report.PlainBucket = ex.plainBucket
		ex.addBucket(name)
		ex.out.enter(nil)
		if err := ex.out.createBucket(name); err != nil {
			return err
		}
	}
	ex.out.enter([][]byte{name})
	return nil
}

// bucketRecord counts on a bucket's header coming before its contents.
func (ex *exporter) bucketRecord(r kv.Record) error {
	if ex.entries == nil || len(r.Key) == len(ex.entries) || !bytes.HasPrefix(r.Key, ex.entries) {
		k, ok := layout.Parse(r.Key)
		if !ok || !ex.out.enter(k.Path) || len(k.Path) > 0 && string(k.Path[0]) == ex.report.PlainBucket {
			return stray(r.Key)
		}
		if ex.inPlain, ex.entries = false, nil; k.Entry == nil {
			return ex.sequence(r)
		}
		ex.entries = r.Key[:k.Overhead]
	}
	key := r.Key[len(ex.entries):]
	switch value, kind := layout.Decode(r.Value); {
	case kind.IsBucket():
		ex.addBucket(key)
		return ex.out.createBucket(key)
	case len(ex.out.path) == 0:
		return stray(r.Key)
	default:
		ex.addKey(key, value)
		return ex.out.put(key, value)
	}
}

func (ex *exporter) sequence(r kv.Record) error {
	n, ok := layout.DecodeSequence(r.Value)
	if !ok {
		return stray(r.Key)
	}
	return ex.out.setSequence(n)
}

func stray(key []byte) error {
	return fmt.Errorf("%w: key %s is in the range that buckets reserve, but belongs to no bucket", kv.ErrInvalid, keys.Quote(key))
}
