package kv

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/trace"
)

// ErrWatchLost ends a watch that can no longer report every change: it fell too
// far behind, or [DB.Load] changed its range. Start again with [DB.SnapshotAndWatch].
var ErrWatchLost = errors.New("watch has lost changes")

var errWatcherClosed = closedError("watcher is closed")

// A Commit is what one transaction changed in a watched range.
type Commit struct {
	Seq     uint64
	Changes []Change // in the order that they were made
}

// A Change is one write.
type Change struct {
	Kind   ChangeKind
	Record       // what was put; of a deleted key, only the Key
	Range  Range // what was deleted of the watched range
}

// A ChangeKind says what a [Change] did.
type ChangeKind uint8

// The kinds of change. Expiry is not one: a put says when its value will expire.
const (
	KeyPut       = ChangeKind(batch.Put)
	KeyDeleted   = ChangeKind(batch.Delete)
	RangeDeleted = ChangeKind(batch.DeleteRange)
)

// A WatchOption adjusts a watch.
type WatchOption struct{ buffer int }

// WatchBuffer sets how many bytes of unread commits a watcher may hold. The
// default is 16 MiB. One commit is held whatever its size.
func WatchBuffer(bytes int) WatchOption { return WatchOption{buffer: bytes} }

// A Watcher delivers the commits that change a range: whole, in order, and once
// they are durable. Writers never wait for it. One goroutine at a time may read
// it; any may close it.
type Watcher struct {
	db     *DB
	ctx    context.Context
	bounds Range
	limit  int
	ready  chan struct{} // there may be something to read
	detach func() bool   // from ctx
	err    error         // the reader's: what Next has returned

	mu      sync.Mutex // guards the fields below; taken after DB.mu
	backlog []pendingCommit
	size    int
	ended   error // follows the backlog
}

type pendingCommit struct {
	seq    uint64
	writes []byte
}

func (p pendingCommit) size() int { return cap(p.writes) + 32 }

// Watch reports the commits to r that come after it returns; every earlier one
// is by then visible to reads. The watch lasts until it is closed, ctx ends, or
// the store closes or stops writing.
func (db *DB) Watch(ctx context.Context, r Range, opts ...WatchOption) (*Watcher, error) {
	s, w, err := db.SnapshotAndWatch(ctx, r, opts...)
	if err != nil {
		return nil, err
	}
	return w, s.Close()
}

// SnapshotAndWatch returns a snapshot, and a watch on r that begins with the
// first commit that the snapshot lacks. The caller closes both.
func (db *DB) SnapshotAndWatch(ctx context.Context, r Range, opts ...WatchOption) (*Snapshot, *Watcher, error) {
	if err := checkRange(r); err != nil {
		return nil, nil, err
	}
	w := &Watcher{db: db, ctx: ctx, bounds: r.Clone(), limit: 16 << 20, ready: make(chan struct{}, 1)}
	for _, o := range opts {
		if w.limit = o.buffer; w.limit <= 0 {
			return nil, nil, fmt.Errorf("%w: WatchBuffer(%d) is not positive", ErrInvalid, w.limit)
		}
	}
	s, err := db.snapshot(ctx, func(l *lane) (*pin, moment, error) {
		db.mu.Lock()
		defer db.mu.Unlock()
		if db.closed.Load() {
			return nil, moment{}, ErrClosed
		}
		if err := db.stopped(); err != nil {
			return nil, moment{}, err
		}
		db.watchers = append(db.watchers, w)
		w.detach = context.AfterFunc(ctx, func() { w.abandon(ctx.Err()) })
		return db.pinAt(l, allSubmitted)
	})
	if err != nil {
		return nil, nil, err
	}
	if err := db.awaitOthers(s.seq); err != nil {
		return nil, nil, errors.Join(err, s.Close(), w.Close())
	}
	db.tracer.Emit(trace.Event{Kind: trace.Snapshot, Seq: s.seq})
	return s, w, nil
}

// notifyLocked gives each watcher its part of a commit, and drops those that end.
func (db *DB) notifyLocked(seq uint64, writes []byte) {
	db.watchers = slices.DeleteFunc(db.watchers, func(w *Watcher) bool { return !w.offer(seq, writes) })
}

func (db *DB) endWatchersLocked(why error) {
	for _, w := range db.watchers {
		w.end(why)
	}
	db.watchers = nil
}

// offer queues what a commit did to w's range, and returns false if w ends instead.
func (w *Watcher) offer(seq uint64, writes batch.Reader) bool {
	p := pendingCommit{seq: seq}
	var op batch.Op
	for writes.Next(&op) {
		if !op.Touches(w.bounds) {
			continue
		}
		if op.Kind == batch.Loaded {
			w.end(fmt.Errorf("%w: a bulk load changed its range", ErrWatchLost))
			return false
		}
		p.writes = batch.Append(p.writes, &op)
	}
	if p.writes == nil {
		return true
	}
	w.mu.Lock()
	fits := len(w.backlog) == 0 || w.size+p.size() <= w.limit
	if fits {
		w.backlog, w.size = append(w.backlog, p), w.size+p.size()
	}
	w.mu.Unlock()
	if !fits {
		w.end(fmt.Errorf("%w: it fell more than %d bytes behind", ErrWatchLost, w.limit))
	}
	w.signal()
	return fits
}

func (w *Watcher) signal() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

// end has why follow the backlog. It is called under DB.mu.
func (w *Watcher) end(why error) {
	w.detach()
	w.mu.Lock()
	if w.ended == nil {
		w.ended = why
	}
	w.mu.Unlock()
	w.signal()
}

// abandon ends the watch at once, backlog and all.
func (w *Watcher) abandon(why error) {
	db := w.db
	db.mu.Lock()
	defer db.mu.Unlock()
	db.watchers = slices.DeleteFunc(db.watchers, func(other *Watcher) bool { return other == w })
	w.mu.Lock()
	w.backlog, w.size = nil, 0
	w.mu.Unlock()
	w.end(why)
}

// Close ends the watch. It may be called again.
func (w *Watcher) Close() error {
	w.abandon(errWatcherClosed)
	return nil
}

// Next waits for the next commit. Once it has returned an error it returns no more.
func (w *Watcher) Next() (Commit, error) {
	for w.err == nil {
		if w.err = w.ctx.Err(); w.err != nil {
			break
		}
		p, ended := w.take()
		switch {
		case p.writes != nil:
			if w.err = w.db.awaitOthers(p.seq); w.err == nil {
				return w.decode(p), nil
			}
		case ended != nil:
			w.err = ended
		default:
			<-w.ready
		}
	}
	return Commit{}, w.err
}

func (w *Watcher) take() (p pendingCommit, ended error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.backlog) > 0 {
		p, w.backlog[0] = w.backlog[0], pendingCommit{}
		w.backlog, w.size = w.backlog[1:], w.size-p.size()
	}
	return p, w.ended
}

func (w *Watcher) decode(p pendingCommit) Commit {
	c := logEntryOf(p.seq, p.writes).Commit
	for i := range c.Changes {
		if change := &c.Changes[i]; change.Kind == RangeDeleted {
			change.Range = change.Range.Intersect(w.bounds).Clone()
		}
	}
	return c
}

// Commits yields each commit until the watch ends; Err then says why.
func (w *Watcher) Commits() iter.Seq[Commit] {
	return func(yield func(Commit) bool) {
		for {
			if c, err := w.Next(); err != nil || !yield(c) {
				return
			}
		}
	}
}

// Err returns the error that Next or Commits has met, if any.
func (w *Watcher) Err() error { return w.err }
