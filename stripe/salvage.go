package stripe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/internal/ordered"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/keys"
)

// Remains is a store that may be damaged in any way, opened to be read without
// bbolt. It writes nothing, and keeps writers out until Close.
type Remains struct {
	// ManifestErr says why the manifest is of no use, if it is not. Mark is then
	// zero, and ID is unknown until Survey.
	ManifestErr error
	ID          StoreID
	Mark        Mark

	store    Store
	disputed bool // the files do not agree on ID
}

// OpenRemains locks dir and reads its manifest.
func OpenRemains(dir string) (*Remains, error) {
	r := &Remains{store: Store{dir: dir, opts: Options{ReadOnly: true}}}
	s := &r.store
	err := s.recognize()
	if err != nil && !errors.Is(err, damage.ErrCorrupt) {
		return nil, err
	}
	if s.lock, err = vfs.Lock(dir, true); err != nil {
		return nil, err
	}
	m, err := s.readManifest()
	switch {
	case err == nil:
		s.manifest, r.ID, r.Mark = m, m.Store, m.Mark
	case errors.Is(err, ErrFormat), errors.Is(err, ErrNotStore), errors.Is(err, os.ErrPermission):
		return nil, errors.Join(err, r.Close())
	case errors.Is(err, os.ErrNotExist):
		r.distrust("it is missing")
	case errors.Is(err, damage.ErrCorrupt):
		r.ManifestErr = err
	default:
		r.distrust(err.Error())
	}
	return r, nil
}

// Close unlocks the directory.
func (r *Remains) Close() error { return r.store.lock.Close() }

// distrust sets the manifest aside, all but its sequences, which only ever rise.
func (r *Remains) distrust(reason string) {
	r.ManifestErr = r.store.damagedManifest(reason)
	r.store.manifest, r.Mark = manifest{}, Mark{Sequences: r.Mark.Sequences}
}

// A Piece is a range of keys, and the best source that there is for it.
type Piece struct {
	Range   keys.Range
	Through uint64 // every commit up to this one is in it
	Applied uint64 // no later one is
	// Behind says that the source is older than the manifest requires. The
	// commits after Through would bring it up to date.
	Behind bool

	source *wreck // nil if there is none
	doubt  string // why its records may be out of date, or why there is no source
}

// A Loss is a range of keys that cannot be vouched for.
type Loss struct {
	Range keys.Range
	// Doubtful says that records were found, which may be out of date or
	// incomplete. Otherwise there were none to be read.
	Doubtful bool
	Reason   string
}

// Survey decides which file is to answer for each key, going by the files'
// labels and not their names. others are the identities in the store's other
// files. The pieces are ascending, and cover every key.
func (r *Remains) Survey(ctx context.Context, others []StoreID) ([]Piece, error) {
	wrecks, err := r.examineAll(ctx)
	if err != nil {
		return nil, err
	}
	r.identify(wrecks, others)
	wrecks = slices.DeleteFunc(wrecks, func(w *wreck) bool { return w.labelled && w.label.Store != r.ID })
	if r.ManifestErr == nil && r.manifestIsStale(wrecks) {
		r.distrust("it is older than the shards")
	}

	c := newChart()
	m := &r.store.manifest
	for i, e := range m.Shards {
		if w := best(wrecks, e.ID); w != nil {
			w.adopt(r.ID, e, m.bounds(i))
			p := w.piece()
			if p.Behind = !w.reaches(e); !p.Behind {
				p.Through = max(p.Through, m.Seq)
			}
			c.claim(p)
		}
	}
	// A file supersedes those before it, where they overlap.
	for _, w := range wrecks {
		p := w.piece()
		switch {
		case !w.labelled:
			continue
		case r.disputed:
			p.doubt = "the files do not agree on which store this is"
		case r.ManifestErr == nil || !c.isFree(p.Range):
			p.doubt = "their own file is missing, so they are from " + w.name + ", which may be older"
		case w.unsure:
			p.doubt = w.name + ": a meta page is damaged, and nothing says whether its last changes are lost"
		}
		c.claim(p)
	}
	for i, e := range m.Shards {
		c.claim(Piece{Range: m.bounds(i), Through: m.Seq, doubt: shardName(e.ID) + " is missing, or holds something else"})
	}
	c.claim(Piece{Through: m.Seq, doubt: "no shard with a readable label holds these keys"})
	return c.pieces(), nil
}

// examineAll returns the shard files, newest first.
func (r *Remains) examineAll(ctx context.Context) ([]*wreck, error) {
	entries, err := os.ReadDir(r.store.dir)
	if err != nil {
		return nil, err
	}
	var wrecks []*wreck
	for _, e := range entries {
		if id, ok := parseShardName(e.Name()); ok && !e.IsDir() {
			w := &wreck{name: e.Name(), label: label{Shard: id}}
			if err := r.withFile(w, func(f io.ReaderAt, size int64) error { return w.examine(ctx, f, size) }); err != nil {
				return nil, err
			}
			wrecks = append(wrecks, w)
		}
	}
	slices.SortStableFunc(wrecks, func(a, b *wreck) int {
		return cmp.Or(cmp.Compare(b.label.Shard, a.label.Shard), cmp.Compare(b.label.Applied, a.label.Applied))
	})
	return wrecks, nil
}

func (r *Remains) withFile(w *wreck, use func(f io.ReaderAt, size int64) error) error {
	f, err := os.Open(r.store.path(w.name))
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return use(f, info.Size())
}

// identify settles ID: the manifest's if any file bears it out, and otherwise
// the one that most files have.
func (r *Remains) identify(wrecks []*wreck, others []StoreID) {
	ids := slices.Clone(others)
	for _, w := range wrecks {
		if w.labelled {
			ids = append(ids, w.label.Store)
		}
	}
	votes := make(map[StoreID]int)
	if r.ManifestErr == nil {
		if len(ids) == 0 || slices.Contains(ids, r.ID) {
			return
		}
		votes[r.ID]++
		r.Mark.Sequences = nil
		r.distrust("it belongs to another store than the other files")
	}
	for _, id := range ids {
		if votes[id]++; votes[id] >= votes[r.ID] {
			r.ID = id
		}
	}
	for id, n := range votes {
		r.disputed = r.disputed || id != r.ID && n == votes[r.ID]
	}
}

// manifestIsStale reports whether a file that the manifest names has given way
// to one that it knows nothing of.
func (r *Remains) manifestIsStale(wrecks []*wreck) bool {
	m := &r.store.manifest
	for _, w := range wrecks {
		if !w.labelled || w.label.Shard < m.NextShard {
			continue
		}
		for i, e := range m.Shards {
			if m.bounds(i).Overlaps(w.label.Range) && best(wrecks, e.ID) == nil {
				return true
			}
		}
		if len(m.Shards) == 0 && w.label.Applied > 0 {
			return true
		}
	}
	return false
}

// best returns the file that holds the newest state of a shard, or nil.
func best(wrecks []*wreck, id uint64) *wreck {
	i, found := slices.BinarySearchFunc(wrecks, id, func(w *wreck, id uint64) int { return cmp.Compare(id, w.label.Shard) })
	if !found {
		return nil
	}
	return wrecks[i]
}

// Read visits the records of p that verify, in no set order, until visit fails.
// A record is good until visit returns.
func (r *Remains) Read(ctx context.Context, p Piece, visit func(*Record) error) (losses []Loss, err error) {
	if p.source == nil {
		return []Loss{{Range: p.Range, Reason: p.doubt}}, nil
	}
	g := &gleaner{wreck: p.source, ctx: ctx, want: p.Range, visit: visit}
	if err := r.withFile(p.source, g.glean); err != nil {
		return nil, err
	}
	if doubt := g.doubt(); doubt != "" && p.doubt == "" {
		p.doubt = fmt.Sprintf("%s: %s", g.name, doubt)
	}
	if p.doubt != "" {
		losses = append(losses, Loss{p.Range, true, p.doubt})
	}
	return append(losses, g.losses()...), nil
}

// A chart gives each key to the first piece that claims it.
type chart struct {
	free    *ordered.Spans[struct{}]
	claimed []Piece
}

func newChart() *chart { return &chart{free: allKeys()} }

func allKeys() *ordered.Spans[struct{}] {
	all := ordered.NewSpans[struct{}]()
	all.Set(keys.All(), struct{}{})
	return all
}

func covers(s *ordered.Spans[struct{}], r keys.Range) bool {
	span := s.Find(r.Start)
	return span != nil && span.Covers(r)
}

func (c *chart) isFree(r keys.Range) bool { return covers(c.free, r) }

func (c *chart) claim(p Piece) {
	r := p.Range
	for _, span := range c.free.Overlapping(r) {
		p.Range = span.Intersect(r)
		c.claimed = append(c.claimed, p)
	}
	c.free.Clear(r)
}

func (c *chart) pieces() []Piece {
	slices.SortFunc(c.claimed, func(a, b Piece) int { return slices.Compare(a.Range.Start, b.Range.Start) })
	return c.claimed
}
