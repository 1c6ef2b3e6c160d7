package stripe

import (
	"cmp"
	"context"
	"runtime/debug"

	"github.com/boltwork/boltwork/keys"
)

// A Layout is the shards as they stood at one moment. Any number of goroutines
// may read it, until Release.
type Layout struct {
	bounds keys.Bounds
	shards []*shard
}

// newLayout takes over one reference to each shard.
func newLayout(shards []*shard) *Layout {
	l := &Layout{shards: shards}
	for _, s := range shards[1:] {
		l.bounds = append(l.bounds, s.bounds.Start)
	}
	return l
}

// retain returns l, which then needs one more Release.
func (l *Layout) retain() *Layout {
	for _, s := range l.shards {
		s.retain()
	}
	return l
}

// Release lets go of l. It closes the files that no other Layout uses, and
// removes those that the manifest no longer names.
func (l *Layout) Release() { releaseAll(l.shards) }

func releaseAll(shards []*shard) {
	for _, s := range shards {
		s.release()
	}
}

// Bounds returns the keys at which one shard ends and the next begins. The
// caller must not change them.
func (l *Layout) Bounds() keys.Bounds { return l.bounds }

// LiveBytes returns the keys and values of all the shards, and 32 bytes a record.
func (l *Layout) LiveBytes() (total int64) {
	for _, s := range l.shards {
		total += s.label.Live
	}
	return total
}

// Get returns a copy of key's value, which is nil only if there is no record,
// and its expiry.
func (l *Layout) Get(key []byte) (value []byte, expiry int64, err error) {
	return l.Append([]byte{}, key)
}

// Append is Get, with the value appended to dst, which must not be nil.
func (l *Layout) Append(dst, key []byte) (value []byte, expiry int64, err error) {
	s := l.shards[l.bounds.Find(key)]
	defer catch(debug.SetPanicOnFault(true), &s.file, &err)
	w, err := s.walker()
	if err != nil {
		return nil, 0, err
	}
	if value, expiry, err = w.get(dst, key); err != nil {
		return nil, 0, s.damaged(err)
	}
	w.done()
	return value, expiry, nil
}

// A Shard describes one shard.
type Shard struct {
	ID        uint64
	Path      string
	Range     keys.Range
	Records   int64
	LiveBytes int64  // keys, values and 32 bytes a record
	FileBytes int64  // what the file uses, free pages included
	Applied   uint64 // no later commit is in it
}

// Shards describes the shards, in key order.
func (l *Layout) Shards() []Shard {
	out := make([]Shard, len(l.shards))
	for i, s := range l.shards {
		out[i] = Shard{s.id, s.path, s.bounds.Clone(), s.label.Records, s.label.Live, s.size(), s.label.Applied}
	}
	return out
}

// CheckShard reads all of shard i: its pages, blocks, values and digest.
func (l *Layout) CheckShard(ctx context.Context, i int) error {
	s := l.shards[i]
	if err := s.checkFile(); err != nil {
		return err
	}
	if err := l.walk(ctx, s, true); err != nil {
		return err
	}
	return s.checkPages(reach{leaves: true})
}

// CheckDigests finds blocks that are sound but out of date, which a scan does not
// if it seeks past any part of their shard.
func (l *Layout) CheckDigests(ctx context.Context) error {
	for _, s := range l.shards {
		if !s.label.Patched {
			continue // it has never had another version of any block
		}
		if err := l.walk(ctx, s, false); err != nil {
			return err
		}
	}
	return nil
}

func (l *Layout) walk(ctx context.Context, s *shard, values bool) error {
	var c Cursor
	c.Open(l, false, values)
	defer c.Close()
	err := c.Guard(func() {
		for ok := c.Seek(s.bounds); ok && ctx.Err() == nil; {
			ok = c.Next()
		}
	})
	return cmp.Or(err, ctx.Err())
}
