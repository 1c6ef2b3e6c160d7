package stripe

import (
	"bytes"
	"cmp"
	"slices"
)

// A rewriter streams a job's old records and its changes into new files.
type rewriter struct {
	*work
	job   *job
	sieve sieve

	old    Cursor
	hasOld bool
	unread []*shard // the old shards that the cursor has yet to enter

	out      *builder
	target   int64 // live bytes for a file
	consumed int64 // of the job's weight
}

func (w *work) rewrite(j *job) (err error) {
	r := &rewriter{work: w, job: j, sieve: sieve{w.cleared(j.bounds), w.Now}, target: w.limit}
	if j.weight > w.limit {
		// Equal pieces, each with room to grow.
		r.target = j.weight / (j.weight*3/2/w.limit + 1)
	}
	r.unread = slices.DeleteFunc(slices.Clone(j.old), w.clears)
	r.old.Open(w.store.layout, false, true)
	defer r.old.Close()
	if err := r.begin(j.bounds.Start); err != nil {
		return err
	}
	// Whatever happened, damage to the old records comes first.
	if err = cmp.Or(r.old.Guard(func() { err = r.merge() }), err); err != nil {
		r.out.abandon()
		return err
	}
	return r.end(j.bounds.End)
}

func (r *rewriter) merge() error {
	r.nextOld()
	if r.Changes != nil {
		first := true
		err := r.Changes.Each(r.job.bounds, func(c *Change) error {
			if first {
				first = false
				r.noteAppend(c.Key)
			}
			if err := r.copyOld(c); err != nil || c.Delete {
				return err
			}
			return r.put(&c.Record, !c.expired(r.Now))
		})
		if err != nil {
			return err
		}
	}
	return r.copyOld(nil)
}

// noteAppend fills the files nearly full if the first change lies past the old
// records. Keys that ascend will not come back to them.
func (r *rewriter) noteAppend(key []byte) {
	var c Cursor
	c.Open(r.store.layout, false, false)
	defer c.Close()
	rest := r.job.bounds
	rest.Start = key
	var behind bool
	if c.Guard(func() { behind = c.Seek(rest) }) == nil && !behind && r.hasOld {
		r.target = max(r.target, r.limit/10*9)
	}
}

func (r *rewriter) nextOld() {
	r.hasOld = r.hasOld && r.old.Next()
	for ; !r.hasOld && len(r.unread) > 0; r.unread = r.unread[1:] {
		r.hasOld = r.old.Seek(r.unread[0].bounds)
	}
}

// copyOld copies the old records that come before c, and drops the one that c
// replaces. With a nil c it copies the rest.
func (r *rewriter) copyOld(c *Change) error {
	for ; r.hasOld; r.nextOld() {
		order := -1
		if c != nil {
			if order = bytes.Compare(r.old.Key, c.Key); order > 0 {
				break
			}
		}
		if err := r.put(&r.old.Record, order < 0 && r.sieve.keeps(&r.old.Record)); err != nil {
			return err
		}
	}
	return r.old.err
}

// put accounts for rec, and writes it if keep is set.
func (r *rewriter) put(rec *Record, keep bool) error {
	weight := rec.weight()
	left := r.job.weight - r.consumed
	if r.consumed += weight; !keep {
		return nil
	}
	if held := r.out.label.Live; held > 0 && (held+weight > r.limit || held >= r.target && left >= r.target/4) {
		bound := bytes.Clone(separator(r.out.packer.lastKey, rec.Key))
		if err := r.end(bound); err != nil {
			return err
		}
		if err := r.begin(bound); err != nil {
			return err
		}
	}
	if r.out.packer.add(rec); !r.flushDue() {
		return nil
	}
	if err := r.out.flush(false); err != nil {
		return err
	}
	return r.advance(r.job, r.consumed)
}

// flushDue reports whether to hand the finished blocks to bbolt. Each transaction
// writes the last few blocks of the one before again, so large blocks wait for
// company, as far as memory allows.
func (r *rewriter) flushDue() bool {
	const company = 32
	packed := int64(r.out.packer.packed)
	return packed >= min(max(r.limit/8, flushSize/8), flushSize) &&
		(len(r.out.packer.blocks) >= company || 2*packed*int64(max(r.Workers, 1)) >= r.Memory)
}

func (r *rewriter) begin(start []byte) error {
	r.traceWrite(r.job.old[0].id, r.job.bounds)
	out, err := r.store.newBuilder(start, min(r.target, r.job.weight-r.consumed), r.Mark.Seq, r.Now)
	if err != nil {
		return err
	}
	if r.out != nil {
		out.packer.memory = r.out.packer.memory
	}
	r.out = out
	for _, old := range r.job.old { // after a crash, one may be ahead of the manifest
		out.label.Applied = max(out.label.Applied, old.label.Applied)
	}
	return nil
}

func (r *rewriter) end(end []byte) error {
	sh, err := r.out.finish(end)
	if err == nil {
		r.job.result = append(r.job.result, sh)
	}
	return err
}
