package bucket

import (
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/kv/bucket/internal/layout"
)

// A Location is where a bucket is, or would be, among the store's keys. It
// belongs to no transaction, and any goroutine may use it.
type Location struct{ prefix layout.Prefix }

// Path returns the location of a bucket, given its name and before that the
// names of the buckets around it. With no names it is the root, which holds the
// top-level buckets and no values.
func Path(names ...string) Location {
	var l Location
	for _, name := range names {
		l.prefix = l.prefix.Child([]byte(name))
	}
	return l
}

// Key returns the store's key for one of the bucket's keys, to lock or to watch.
// Write only through a [Bucket].
func (l Location) Key(key []byte) []byte { return l.prefix.AppendEntry(nil, key) }

// Keys returns the range of the store's keys for all of the bucket's keys. The
// names of nested buckets are among them, but not those buckets' contents.
func (l Location) Keys() kv.Range { return l.prefix.Entries(kv.All()) }

// Entry turns a record of [Location.Keys], such as a watch reports, into the
// bucket's key and value. The value of a nested bucket is nil. Both are nil for
// a record from elsewhere.
func (l Location) Entry(r kv.Record) (key, value []byte) {
	if !l.Keys().Contains(r.Key) {
		return nil, nil
	}
	value, _ = layout.Decode(r.Value)
	return r.Key[l.prefix.Overhead():], value
}

// Declare returns the options that lock whole buckets, with all that is nested
// in them, before a transaction starts. The function given to [Update] then runs
// exactly once; see [kv.Declare]. Declaring the root, Path(), makes a writer run
// alone, as in bbolt.
func Declare(mode kv.Mode, buckets ...Location) []kv.TxOption {
	var own, around []kv.Range
	for _, l := range buckets {
		own = append(own, l.prefix.Tree())
		if !l.prefix.IsRoot() {
			own = append(own, kv.Key(l.prefix.AppendHeader(nil)))
		}
		for p := l.prefix.Parent(); !p.IsRoot(); p = p.Parent() {
			around = append(around, kv.Key(p.AppendHeader(nil)))
		}
	}
	return []kv.TxOption{kv.Declare(mode, own...), kv.Declare(kv.Shared, around...)}
}
