package stripe

import (
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/keys"
)

// A job turns adjacent shards into their successors.
type job struct {
	first   int // the index of old[0]
	old     []*shard
	bounds  keys.Range
	weight  int64 // the most that the successors will hold
	changed bool
	rewrite bool // it cannot be done in place

	done   int64
	result []*shard
}

// cost is the job's share of a batch's progress.
func (j *job) cost() int64 { return j.weight + 1 }

// discard undoes a job whose batch has failed.
func (j *job) discard() {
	for _, sh := range j.result {
		sh.obsolete.Store(sh.file != j.old[0].file)
		sh.release()
	}
}

// shardSize returns the live bytes at which a shard splits. By default it grows
// as the square root of the store, which keeps both a rewrite short and the
// files few: 32 MiB up to a store of 256 MiB, and 2 GiB at 1 TiB.
func (s *Store) shardSize(incoming int64) int64 {
	if s.opts.ShardSize > 0 {
		return s.opts.ShardSize
	}
	total := incoming + s.layout.LiveBytes()
	return max(32<<20, int64(math.Sqrt(float64(total)*(4<<20))))
}

// A plan is what a batch is to do.
type plan struct {
	jobs  []*job
	limit int64 // on a shard's live bytes
	more  bool  // some upkeep has been put off
}

// survey returns the job that b makes of shard i, were it alone, and the live bytes
// that b puts there.
func (s *Store) survey(b *Batch, i int) (j *job, incoming int64, err error) {
	sh := s.layout.shards[i]
	j = &job{first: i, old: s.layout.shards[i : i+1], bounds: sh.bounds, rewrite: s.wasteful(sh, b)}
	if !b.clears(sh) {
		j.weight = sh.label.Live
	}
	if b.Changes != nil {
		j.changed, incoming, err = b.Changes.Measure(sh.bounds)
		j.changed = j.changed || sh.label.Records > 0 && len(b.Changes.Cleared(sh.bounds)) > 0
		j.rewrite = j.rewrite || j.changed && (b.Atomic || j.weight == 0)
		j.weight += incoming
	}
	return j, incoming, err
}

func (s *Store) plan(b *Batch) (plan, error) {
	all := make([]*job, len(s.layout.shards))
	var incoming atomic.Int64
	var group errgroup.Group
	group.SetLimit(max(b.Workers, 1))
	for i := range all {
		group.Go(func() error {
			j, weight, err := s.survey(b, i)
			all[i] = j
			incoming.Add(weight)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return plan{}, err
	}

	p := plan{limit: s.shardSize(incoming.Load())}
	upkeep := 4 * max(p.limit, 1<<20) // so that it never holds up a checkpoint for long
	for len(all) > 0 {
		j := all[0]
		j.rewrite = j.rewrite || j.weight > p.limit && (j.changed || j.old[0].label.Records > 1)
		for all = all[1:]; len(all) > 0 && j.weight+all[0].weight <= p.limit/2; all = all[1:] {
			j.absorb(all[0])
		}
		switch {
		case j.changed:
			p.jobs = append(p.jobs, j)
		case j.rewrite && upkeep > 0 && !b.Atomic:
			p.jobs = append(p.jobs, j)
			upkeep -= j.weight
		case j.rewrite:
			p.more = true
		}
	}
	return p, nil
}

// absorb merges the next job, a small one, into j.
func (j *job) absorb(next *job) {
	j.old = j.old[:len(j.old)+1]
	j.bounds.End = next.bounds.End
	j.weight += next.weight
	j.changed = j.changed || next.changed
	j.rewrite = true
}

// wasteful reports whether sh is to be rewritten for the space that this frees.
func (s *Store) wasteful(sh *shard, b *Batch) bool {
	expired := sh.label.expired(b.Now)
	if !sh.label.Patched && expired == 0 {
		return false // a new file would be the same
	}
	slack := max(8*pageSize, (512<<10)/int64(len(s.layout.shards)))
	return sh.id < b.CompactBelow || sh.size() > (sh.label.Live-expired)*9/4+slack
}

// clears reports whether all of sh's old records go.
func (b *Batch) clears(sh *shard) bool {
	cleared := b.cleared(sh.bounds)
	return len(cleared) == 1 && cleared[0].Covers(sh.bounds)
}

func (b *Batch) cleared(r keys.Range) []keys.Range {
	if b.Changes == nil {
		return nil
	}
	return b.Changes.Cleared(r)
}

// A sieve picks the old records that survive, which it is shown in order.
type sieve struct {
	cleared []keys.Range
	now     int64
}

func (s *sieve) keeps(r *Record) bool {
	s.passTo(r.Key)
	return !r.expired(s.now) && (len(s.cleared) == 0 || !s.cleared[0].Contains(r.Key))
}

// passTo forgets the cleared ranges that lie below key.
func (s *sieve) passTo(key []byte) {
	for len(s.cleared) > 0 && !keys.Below(key, s.cleared[0].End) {
		s.cleared = s.cleared[1:]
	}
}
