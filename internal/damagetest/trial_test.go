package damagetest

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

var (
	trials    = flag.Int("trials", 2, "trials of each kind of damage, before Open and again while open")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first trial")
)

// A trial is a copy of a fixture, to be damaged once and then used.
type trial struct {
	*testing.T
	*fixture
	foreign image
	rng     *rand.Rand
	dir     string

	victims []string
	mayLose int // of the newest commits, unnoticed

	db    *kv.DB
	want  model
	added []edit // committed since the fixture
	found bool   // some call has reported damage
}

func runTrials(t *testing.T, run func(*trial, harm)) {
	closed, crashed, foreign := stores(t)
	for i, h := range harms {
		for seed := *firstSeed; seed < *firstSeed+uint64(*trials); seed++ {
			t.Run(fmt.Sprintf("%v/seed=%d", h, seed), func(t *testing.T) {
				t.Parallel()
				tr := &trial{T: t, fixture: crashed, foreign: foreign.image, rng: rand.New(rand.NewPCG(seed, uint64(i)))}
				if h.file != log && seed%2 == 0 {
					tr.fixture = closed
				}
				tr.dir, tr.want = tr.image.write(t), tr.contents()
				run(tr, h)
			})
		}
	}
}

func TestDamageBeforeOpen(t *testing.T) {
	runTrials(t, func(tr *trial, h harm) {
		h.do(tr, pick(tr, tr.image.named(h.file)))
		tr.salvage()
		if tr.open() {
			require.False(tr, h.noticed, "Open succeeded")
			tr.use()
		}
	})
}

func TestDamageWhileOpen(t *testing.T) {
	skipOnWindows(t)
	runTrials(t, func(tr *trial, h harm) {
		require.True(tr, tr.open())
		if tr.rng.IntN(2) == 0 {
			tr.scans() // so that whatever is checked only once has been
		}
		h.do(tr, pick(tr, tr.image.named(h.file)))
		tr.mayLose = 0 // the log has been read
		tr.use()
	})
}

// open opens the store, and returns false if that is rightly refused.
func (tr *trial) open() bool {
	before := capture(tr, tr.dir)
	db, err := kv.Open(tr.dir, options())
	if err != nil {
		require.NotEmpty(tr, tr.victims, "%v", err)
		_ = tr.requireCorrupt(err)
		before.requireUnchanged(tr, tr.dir)
		return false
	}
	tr.Cleanup(func() { _ = db.Close() })
	if tr.db = db; tr.mayLose > 0 {
		last := tr.lastCommit(db)
		tr.want = tr.without(func(seq uint64) bool { return seq > last })
		tr.want.apply(tr.added)
	}
	return true
}

// lastCommit returns the last of the fixture's commits that db must have.
func (tr *trial) lastCommit(db *kv.DB) uint64 {
	if len(tr.log) == 0 {
		return 0
	}
	newest := tr.log[len(tr.log)-1].seq
	value, _ := db.Get(tr.Context(), []byte(lastCommit))
	last, _ := strconv.ParseUint(string(value), 10, 64)
	if last+uint64(tr.mayLose) < newest {
		return newest
	}
	return last
}

func (tr *trial) requireCorrupt(err error) *kv.CorruptError {
	tr.Helper()
	var bad *kv.CorruptError
	require.ErrorAs(tr, err, &bad)
	require.ErrorIs(tr, err, kv.ErrCorrupt)
	require.ErrorContains(tr, err, tr.dir)
	require.ErrorContains(tr, err, "salvage")
	tr.found = true
	return bad
}

// sound reports whether err is nil. Otherwise it must name a damaged shard that
// holds some of r, and that shard's keys.
func (tr *trial) sound(r kv.Range, err error) bool {
	tr.Helper()
	if err == nil {
		return true
	}
	bad := tr.requireCorrupt(err)
	name := filepath.Base(bad.Path)
	require.Contains(tr, tr.victims, name, "%v", err)
	if i := slices.IndexFunc(tr.shards, func(s kv.ShardStats) bool { return filepath.Base(s.Path) == name }); i >= 0 {
		require.True(tr, bad.Range.Equal(tr.shards[i].Range) && bad.Range.Overlaps(r), "reading %v: %v", r, err)
	}
	return false
}

// use does everything to the store. The order varies, since whatever first finds
// the damage keeps the rest away from it.
func (tr *trial) use() {
	steps := []func(){tr.gets, tr.scans, tr.update, tr.compact, tr.backup}
	tr.rng.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	for _, step := range steps {
		step()
	}
	if tr.found {
		require.ErrorIs(tr, tr.db.Put(tr.Context(), key(0), nil), kv.ErrCorrupt, "writes go on")
		require.ErrorIs(tr, tr.db.Check(tr.Context()), kv.ErrCorrupt)
	}
	tr.gets()
	if tr.sound(kv.All(), tr.db.Close()) && !tr.found {
		// It has been rewritten and checked, so nothing may be wrong.
		tr.victims, tr.mayLose = nil, 0
		require.True(tr, tr.open())
		tr.scans()
		return
	}
	tr.salvage()
}

func (tr *trial) gets() {
	for n := range keyCount {
		got, err := tr.db.Get(tr.Context(), key(n))
		want, present := tr.want[string(key(n))]
		if missing := errors.Is(err, kv.ErrNotFound); (missing || err == nil) && (missing == present || !bytes.Equal(got, want.Value)) {
			tr.Fatalf("key %d has the value %.20q, not %.20q", n, got, want.Value)
		} else if !missing && (!tr.found || n%16 == 0) {
			tr.sound(kv.Key(key(n)), err)
		}
	}
}

// scans reads each shard up to its bounds, short ranges and the whole, both ways.
func (tr *trial) scans() {
	ranges := []kv.Range{kv.All()}
	for _, s := range tr.shards {
		n := tr.rng.IntN(keyCount)
		ranges = append(ranges, s.Range, kv.Between(key(n), key(n+20)))
	}
	all := tr.want.sorted()
	for _, i := range tr.rng.Perm(2 * len(ranges)) {
		r, opts := ranges[i/2], []kv.ScanOption{kv.NoCopy}
		want := slices.DeleteFunc(slices.Clone(all), func(rec kv.Record) bool { return !r.Contains(rec.Key) })
		if i%2 == 1 {
			opts = append(opts, kv.Reverse)
			slices.Reverse(want)
		}
		err := tr.db.View(tr.Context(), func(s *kv.Snapshot) error {
			for got := range s.Records(r, opts...) {
				if len(want) == 0 || !same(got, want[0]) {
					tr.Fatalf("scan of %v yields a wrong record at %v", r, kv.Key(got.Key))
				}
				want = want[1:]
			}
			return nil
		})
		if tr.sound(r, err) {
			require.Zero(tr, len(want), "scan of %v is short", r)
		}
	}
}

// update commits a few changes, which Check writes in place before it reads.
func (tr *trial) update() {
	edits := scattered(tr.rng, 40)
	if tr.sound(kv.All(), commit(tr, tr.db, edits)) {
		tr.want.apply(edits)
		tr.added = append(tr.added, edits...)
	}
	err := tr.db.Check(tr.Context())
	if !tr.sound(kv.All(), err) && tr.victims[0] == manifest {
		tr.found = false // its checkpoint has written another
	}
}

func (tr *trial) compact() { tr.sound(kv.All(), tr.db.Compact(tr.Context())) }

func (tr *trial) backup() {
	var stream bytes.Buffer
	whole := tr.sound(kv.All(), tr.db.Backup(tr.Context(), &stream))
	if !whole {
		require.ErrorIs(tr, kv.Restore(tr.Context(), tr.TempDir(), &stream), kv.ErrCorrupt)
		return
	}
	require.True(tr, slices.EqualFunc(tr.want.sorted(), backedUp(tr, &stream), same), "the backup is wrong")
}

// salvage requires a copy that is right wherever its report does not say otherwise,
// and a report that blames only what was harmed.
func (tr *trial) salvage() {
	before, to := capture(tr, tr.dir), tr.TempDir()
	report, err := kv.Salvage(tr.Context(), tr.dir, to)
	require.NoError(tr, err)
	before.requireUnchanged(tr, tr.dir)
	tr.Logf("salvaged: %+v", report)

	db := open(tr, to, &kv.Options{ReadOnly: true})
	last := tr.lastCommit(db)
	want := tr.without(func(seq uint64) bool {
		return seq > last || slices.ContainsFunc(report.LostCommits, func(l kv.LostCommits) bool {
			return l.First <= seq && (l.Last == 0 || seq <= l.Last)
		})
	})
	want.apply(tr.added)
	if filepath.Ext(tr.victims[0]) != log {
		want = tr.want
	}
	got := contents(tr, db)
	require.EqualValues(tr, len(got), report.Records)
	requireAccounted(tr, want, got, report)

	for _, lost := range report.Lost {
		require.True(tr, slices.ContainsFunc(tr.shards, func(s kv.ShardStats) bool {
			return s.Range.Covers(lost.Range) && slices.Contains(tr.victims, filepath.Base(s.Path))
		}), "%v", lost)
	}
	if filepath.Ext(tr.victims[0]) == shard {
		require.Empty(tr, report.LostCommits)
		require.Empty(tr, report.Manifest)
		require.GreaterOrEqual(tr, db.Sequences()["orders"], tr.ids)
	}
}

func requireAccounted(t testing.TB, want, got model, report kv.SalvageReport) {
	t.Helper()
	listed := func(key []byte, doubtful bool) bool {
		return slices.ContainsFunc(report.Lost, func(l kv.LostRange) bool { return l.Range.Contains(key) && (l.Doubtful || !doubtful) })
	}
	for name, r := range got {
		if !same(r, want[name]) && !listed(r.Key, true) {
			t.Fatalf("salvage passes off a wrong record at %v", kv.Key(r.Key))
		}
	}
	for name, r := range want {
		if _, ok := got[name]; !ok && !listed(r.Key, false) {
			t.Fatalf("salvage drops %v and does not say so", kv.Key(r.Key))
		}
	}
}

func contents(t testing.TB, db *kv.DB) model {
	t.Helper()
	m := make(model)
	require.NoError(t, db.View(t.Context(), func(s *kv.Snapshot) error {
		for r := range s.Records(kv.All()) {
			m[string(r.Key)] = r
		}
		return nil
	}))
	return m
}
