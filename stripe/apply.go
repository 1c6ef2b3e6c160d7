package stripe

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

// A Change puts a record, or removes the one with its key.
type Change struct {
	Record
	Delete bool
}

// Changes is a fixed, sorted set of changes. Its methods are called from
// several goroutines at once.
type Changes interface {
	// Cleared returns the parts of r whose old records go, ascending and disjoint.
	Cleared(r keys.Range) []keys.Range
	// Measure returns whether any change lies in r, and the live bytes of
	// the records put there; that may be an overestimate.
	Measure(r keys.Range) (changed bool, weight int64, err error)
	// Each visits the changes in r in ascending order, one for a key, until
	// visit fails. They take effect after Cleared.
	Each(r keys.Range, visit func(*Change) error) error
}

// A Batch is one call's work for [Store.Apply].
type Batch struct {
	Changes Changes // may be nil
	// Mark goes into the manifest. The changes are the commits up to its Seq,
	// which must be durable elsewhere unless the batch is Atomic.
	Mark Mark
	// Atomic has all the changes take effect at the manifest switch, by
	// updating no file in place.
	Atomic bool
	// Now, in Unix nanoseconds, is the time by which expired records may go.
	Now int64
	// CompactBelow has shards with a lesser ID rewritten if that frees any space.
	CompactBelow uint64
	// Workers is how many shards may be written at once.
	Workers int
	// Memory is how many bytes they may use in all to write large values faster.
	Memory int64
	// Progress, if set, is told the share of the work done, now and then and
	// from several goroutines.
	Progress func(done float64)
}

// A Report counts what [Store.Apply] did.
type Report struct {
	Updated   int // shards updated in place
	Rewritten int // shards replaced
	Splits    int
	Merges    int
	More      bool // upkeep remains, for another call
}

// NextID returns an ID greater than that of any shard so far.
func (s *Store) NextID() uint64 { return s.nextShard.Load() }

// NeedsUpkeep reports whether Apply would do anything with no changes.
func (s *Store) NeedsUpkeep(now int64) bool {
	p, _ := s.plan(&Batch{Now: now}) // only Changes can fail it
	return len(p.jobs) > 0
}

// Apply writes b's changes, does a bounded amount of upkeep, and switches the
// manifest. After an error the current Layout is as it was; if Options.OnFailure
// has not been called, Apply may be tried again.
func (s *Store) Apply(ctx context.Context, b Batch) (Report, error) {
	if err := s.writable(); err != nil {
		return Report{}, err
	}
	p, err := s.plan(&b)
	if err != nil {
		return Report{}, err
	}
	jobs := p.jobs
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(b.Workers, 1))
	w := &work{Batch: &b, ctx: ctx, store: s, limit: p.limit}
	for _, j := range jobs {
		w.total += j.cost()
	}
	for _, j := range jobs {
		group.Go(func() error { return w.run(j) })
	}
	if err := group.Wait(); err != nil {
		if w.patched.Load() {
			s.fail(err) // a file is ahead of the current Layout
		}
		for _, j := range jobs {
			j.discard()
		}
		return Report{}, err
	}

	var shards []*shard
	next := 0
	for _, j := range jobs {
		for ; next < j.first; next++ {
			shards = append(shards, s.layout.shards[next].retain())
		}
		shards, next = append(shards, j.result...), next+len(j.old)
	}
	for _, sh := range s.layout.shards[next:] {
		shards = append(shards, sh.retain())
	}
	if err := s.commit(shards, b.Mark); err != nil {
		return Report{}, err
	}
	return s.report(jobs, p.more), nil
}

func (s *Store) report(jobs []*job, more bool) Report {
	r := Report{More: more}
	for _, j := range jobs {
		if j.result[0].file == j.old[0].file {
			r.Updated++
			continue
		}
		r.Rewritten += len(j.old)
		e := trace.Event{Start: j.bounds.Start, End: j.bounds.End}
		if len(j.old) > 1 {
			r.Merges++
			e.Kind, e.Other = trace.Merge, uint64(len(j.old))
			s.opts.Tracer.Emit(e)
		}
		if len(j.result) > 1 {
			r.Splits++
			e.Kind, e.Other = trace.Split, uint64(len(j.result))
			s.opts.Tracer.Emit(e)
		}
	}
	return r
}

// work is one call of Apply in progress.
type work struct {
	*Batch
	ctx     context.Context
	store   *Store
	limit   int64 // on a shard's live bytes
	patched atomic.Bool

	mu          sync.Mutex // guards done
	done, total int64
}

func (w *work) run(j *job) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	err := errTooMuch
	if !j.rewrite {
		err = w.update(j)
	}
	if errors.Is(err, errTooMuch) {
		err = w.rewrite(j)
	}
	if err != nil {
		return err
	}
	return w.advance(j, j.cost())
}

// advance notes that j has got as far as done of its cost.
func (w *work) advance(j *job, done int64) error {
	done = min(done, j.cost())
	w.mu.Lock()
	w.done += done - j.done
	share := float64(w.done) / float64(w.total)
	w.mu.Unlock()
	if j.done = done; w.Progress != nil {
		w.Progress(share)
	}
	return w.ctx.Err()
}

// traceWrite precedes the first write to a file.
func (w *work) traceWrite(id uint64, r keys.Range) {
	if !w.Atomic {
		w.store.opts.Tracer.Emit(trace.Event{Kind: trace.ShardWrite, Other: id, Seq: w.Mark.Seq, Start: r.Start, End: r.End})
	}
}
