package stripe

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	berrors "go.etcd.io/bbolt/errors"

	"github.com/boltwork/boltwork/keys"
)

// errTooMuch says that a shard is better rewritten than updated in place.
var errTooMuch = errors.New("too many changes to make in place")

// An updater works out which blocks of a shard a job replaces. It repacks each
// run of adjacent blocks between the same bounds, so the others stay as they are.
type updater struct {
	*walker
	sieve  sieve
	label  label
	packer packer

	inRun    bool
	runStart int    // the first of packer.blocks that is this run's
	at       int    // the next old record in the block
	passed   []byte // where the last run ended
	finished bool   // that was the end of the shard

	edits  []edit
	remove [][]byte
	sealed int   // the first of packer.blocks that is in no edit
	cost   int64 // roughly the bytes that bbolt will write
	billed int64 // those of them in edits
	budget int64
}

// editSize bounds the pages of one transaction, which costs two syncs.
const editSize = 8 << 20

// update does j in place, or returns errTooMuch.
func (w *work) update(j *job) error {
	old := j.old[0]
	walker, err := old.walker()
	if err != nil {
		return err
	}
	// A page written in place costs some four times as much as one in sequence.
	u := &updater{walker: walker, sieve: sieve{w.cleared(j.bounds), w.Now}, label: old.label, budget: max(old.size()/4, 16*pageSize)}
	u.label.Expiring = slices.Clone(u.label.Expiring)
	u.label.Applied, u.label.Patched = w.Mark.Seq, true
	// Blocks may grow by half, so that one more record does not split them.
	u.packer = packer{seed: old.seed, target: headTarget * 3 / 2, summary: &u.label.summary}

	err = old.guard(func() error {
		if err := w.Changes.Each(j.bounds, u.change); err != nil {
			return err
		}
		return u.reach(nil)
	})
	if err != nil {
		return err
	}
	if u.sealEdit(); len(u.edits) > 0 {
		u.edits[len(u.edits)-1].label.Through = w.Mark.Seq
	}
	if err := w.commitEdits(old, u.edits); err != nil {
		return err
	}
	next, err := old.newShard()
	if err == nil {
		j.result = []*shard{next}
	}
	return err
}

func (w *work) commitEdits(old *shard, edits []edit) error {
	var paths [][]byte
	for _, e := range edits {
		paths = append(paths, e.remove...)
		for _, block := range e.put {
			paths = append(paths, block.name)
		}
	}
	slices.SortFunc(paths, bytes.Compare)
	if err := old.checkFile(); err != nil {
		return err
	}
	if err := old.checkPages(reach{paths: paths, branches: old.unvouched}); err != nil {
		return err
	}
	old.unvouched = false
	w.traceWrite(old.id, old.bounds)
	w.patched.Store(true)
	old.writing.Lock()
	defer old.writing.Unlock()
	for _, e := range edits {
		err := w.store.fs.Bolt(old.path, true, func() error {
			return old.guard(func() error { return w.store.write(old.begin, e) })
		})
		if errors.Is(err, berrors.ErrMaxSizeReached) {
			return errTooMuch
		} else if err != nil {
			return fmt.Errorf("write %s: %w", old.path, err)
		}
	}
	return nil
}

func (u *updater) change(c *Change) error {
	if err := u.reach(c); err != nil {
		return err
	}
	if !c.Delete && !c.expired(u.sieve.now) {
		u.packer.add(&c.Record)
		u.cost += c.weight()
		if len(c.Value) >= hugeSize {
			u.budget += int64(len(c.Value)) * 2 / 3 // its pages are written in sequence either way
		}
	}
	return nil
}

// reach repacks the blocks that are cleared before c, and c's own block as far
// as c, whose old record it drops. With a nil c it finishes the shard.
func (u *updater) reach(c *Change) error {
	for u.cost <= u.budget {
		var err error
		if !u.inRun {
			key, ok := u.nextDirty(c)
			if !ok {
				return nil
			}
			err = u.beginRun(key)
		} else if err = u.copyOld(c); err == nil {
			if c != nil && keys.Below(c.Key, u.end()) {
				return nil
			}
			err = u.leaveBlock()
		}
		if err != nil {
			return u.shard.damaged(err)
		}
	}
	return errTooMuch
}

// nextDirty returns a key in the next block that has to change, up to c's.
func (u *updater) nextDirty(c *Change) ([]byte, bool) {
	u.sieve.passTo(u.passed)
	if len(u.sieve.cleared) > 0 && !u.finished {
		key := u.sieve.cleared[0].Intersect(keys.Range{Start: u.passed}).Start
		if c == nil || bytes.Compare(key, c.Key) < 0 {
			return key, true
		}
	}
	if c == nil {
		return nil, false
	}
	return c.Key, true
}

func (u *updater) beginRun(key []byte) error {
	if err := u.seek(key); err != nil {
		return err
	}
	if len(u.passed) == 0 || !bytes.Equal(u.start, u.passed) {
		u.cost += pageSize
	}
	u.inRun, u.runStart = true, len(u.packer.blocks)
	u.packer.start = append(u.packer.start[:0], u.start...)
	u.enterBlock()
	return nil
}

func (u *updater) enterBlock() {
	u.at = 0
	u.label.Digest -= uint64(u.checksum)
	u.cost += int64(len(u.head) + len(u.large))
}

// copyOld is as in a rewrite, within one block.
func (u *updater) copyOld(c *Change) error {
	var r Record
	for ; u.at < u.count; u.at++ {
		if err := u.read(u.at, &r, false); err != nil {
			return err
		}
		order := -1
		if c != nil {
			if order = bytes.Compare(r.Key, c.Key); order > 0 {
				break
			}
		}
		if u.label.count(&r, -1); order == 0 && len(r.Value) >= hugeSize {
			u.cost -= int64(len(r.Value)) // the change has paid for this leaf
		}
		if order < 0 && u.sieve.keeps(&r) {
			if err := u.read(u.at, &r, true); err != nil {
				return err
			}
			u.packer.add(&r)
		}
	}
	return nil
}

// leaveBlock ends the run or, if next to nothing is left of it, goes on into the
// following block.
func (u *updater) leaveBlock() error {
	p, end := &u.packer, u.end()
	if end != nil && len(p.blocks) == u.runStart && len(p.records)+len(p.large) < headTarget/4 {
		u.remove = append(u.remove, bytes.Clone(u.name))
		if _, err := u.next(); err != nil {
			return err
		}
		u.enterBlock()
		return nil
	}
	p.finish(end)
	u.inRun, u.passed, u.finished = false, end, end == nil
	if u.cost-u.billed >= editSize {
		u.sealEdit()
	}
	return nil
}

// sealEdit makes one transaction of the runs since the last.
func (u *updater) sealEdit() {
	if u.sealed == len(u.packer.blocks) {
		return
	}
	l := u.label
	l.Expiring = slices.Clone(l.Expiring)
	e := edit{remove: u.remove, put: u.packer.blocks[u.sealed:], fill: 0.6, label: &l}
	if u.finished && u.runStart == u.sealed {
		e.fill = 1 // the shard only grew at its end
	}
	u.edits, u.remove, u.sealed, u.billed = append(u.edits, e), nil, len(u.packer.blocks), u.cost
}
