package damagetest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func salvaged(t *testing.T, dir string) (kv.SalvageReport, *kv.DB) {
	t.Helper()
	to := t.TempDir()
	report, err := kv.Salvage(t.Context(), dir, to)
	require.NoError(t, err)
	db := open(t, to, nil)
	require.NoError(t, db.Check(t.Context()))
	return report, db
}

func requireHolds(t *testing.T, want model, db *kv.DB) {
	t.Helper()
	requireAccounted(t, want, contents(t, db), kv.SalvageReport{})
}

func TestSalvageOfASoundStore(t *testing.T) {
	closed, crashed, _ := stores(t)
	for _, f := range []*fixture{closed, crashed} {
		report, db := salvaged(t, f.image.write(t))
		require.True(t, report.Complete(), "%+v", report)
		requireHolds(t, f.contents(), db)
		id, err := db.NextID(t.Context(), "orders")
		require.NoError(t, err)
		require.Greater(t, id, f.ids)
	}
}

// Damage to what only leads to the blocks loses nothing.
func TestSalvageFindsEveryBlockThatSurvives(t *testing.T) {
	_, crashed, _ := stores(t)
	zero := func(kinds ...string) func(*trial, string) {
		return func(tr *trial, name string) {
			for _, kind := range kinds {
				for _, id := range tr.pages(name)[kind] {
					tr.overwrite(name, id*pageSize, make([]byte, pageSize))
				}
			}
		}
	}
	for name, do := range map[string]func(*trial, string){
		"both meta pages": zero("meta"), "the freelist": zero("freelist"), "every branch": zero("branch"), "the root": zero("root"),
		"a leaf's header": flipIn("leaf", pageHeader), "swapped": swap,
	} {
		t.Run(name, func(t *testing.T) {
			tr := newTrial(t, crashed)
			do(tr, filepath.Base(tr.shards[1].Path))
			report, db := salvaged(t, tr.dir)
			require.True(t, report.Complete(), "%+v", report)
			requireHolds(t, tr.want, db)
		})
	}
}

func TestSalvageLosesOnlyTheDamagedBlockOrValue(t *testing.T) {
	closed, _, _ := stores(t)
	for most, sizes := range map[int][2]int{1: {2000, 8000}, 12: {100, 500}} {
		tr := newTrial(t, closed)
		all := tr.want.sorted()
		r := all[slices.IndexFunc(all, func(r kv.Record) bool { return len(r.Value) > sizes[0] && len(r.Value) < sizes[1] })]
		for _, name := range tr.image.named(shard) { // freed pages may have it too
			require.NoError(t, os.WriteFile(tr.path(name), bytes.ReplaceAll(tr.image[name], r.Value, make([]byte, len(r.Value))), 0o600))
		}
		report, db := salvaged(t, tr.dir)
		require.Len(t, report.Lost, 1)
		require.False(t, report.Lost[0].Doubtful)
		require.True(t, report.Lost[0].Range.Contains(r.Key))
		require.GreaterOrEqual(t, int(report.Records), len(all)-most)
		requireAccounted(t, tr.want, contents(t, db), report)
	}
}

func TestSalvageGoesOnPastDamageToTheLog(t *testing.T) {
	_, crashed, _ := stores(t)
	tr := newTrial(t, crashed)
	name, lost := tr.image.named(log)[0], tr.log[1].seq
	tr.overwrite(name, bytes.Index(tr.image[name], fmt.Append(nil, lastCommit, lost)), []byte("?"))
	report, db := salvaged(t, tr.dir)
	require.Len(t, report.LostCommits, 1)
	require.Regexp(t, fmt.Sprintf("^commits %d to %d are lost: %s: it is damaged at offset", lost, lost, name), report.LostCommits[0].String())
	requireHolds(t, tr.without(func(seq uint64) bool { return seq == lost }), db)

	entries, err := readLog(tr.dir)
	require.ErrorIs(t, err, kv.ErrCorrupt)
	require.Equal(t, lost-1, entries[len(entries)-1].Seq)
}

// A snapshot keeps a replaced file on the disk, and the log keeps a write that a
// load has replaced. With no manifest, neither may come back unannounced.
func TestSalvageKnowsWhatIsSuperseded(t *testing.T) {
	var im image
	var newest string
	want := make(model)
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		db := open(t, dir, options())
		require.NoError(t, db.Put(t.Context(), []byte("deleted"), []byte("old")))
		require.NoError(t, db.Compact(t.Context()))
		s, err := db.Snapshot()
		require.NoError(t, err)
		defer s.Close()
		require.NoError(t, db.Delete(t.Context(), []byte("deleted")))
		require.NoError(t, db.Put(t.Context(), key(1), []byte("before the load")))
		require.NoError(t, db.Load(t.Context(), func(yield func(kv.Record, error) bool) {
			for n := range 300 {
				want[string(key(n))] = kv.Record{Key: key(n), Value: make([]byte, 1000)}
				yield(want[string(key(n))], nil)
			}
		}))
		im, newest = capture(t, dir), filepath.Base(db.Stats().Shards[0].Path)
		require.Greater(t, len(im.named(shard)), len(db.Stats().Shards))
	})
	entries, err := readLog(im.write(t))
	require.NoError(t, err)
	require.True(t, entries[len(entries)-1].Loaded.Contains(key(299)))

	for _, gone := range [][]string{nil, {manifest}, {newest}, {manifest, newest}} {
		rest := maps.Clone(im)
		maps.DeleteFunc(rest, func(name string, _ []byte) bool { return slices.Contains(gone, name) })
		report, db := salvaged(t, rest.write(t))
		requireAccounted(t, want, contents(t, db), report)
		require.Equal(t, slices.Contains(gone, newest), len(report.Lost) > 0, "%v: %+v", gone, report)
		require.Equal(t, slices.Contains(gone, manifest), report.Manifest == "it is missing")
	}
}

func TestSalvageAfterManyHarms(t *testing.T) {
	closed, _, _ := stores(t)
	inPlace := slices.DeleteFunc(slices.Clone(harms), func(h harm) bool { return h.file != shard || h.noticed || h.name == "rolled back" })
	for seed := *firstSeed; seed < *firstSeed+uint64(8**trials); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			tr := newTrial(t, closed)
			tr.rng = rand.New(rand.NewPCG(seed, 0))
			name := pick(tr, tr.image.named(shard))
			for range 2 + tr.rng.IntN(4) {
				pick(tr, inPlace).do(tr, name)
			}
			if seed%2 == 0 {
				remove(tr, manifest)
			}
			report, db := salvaged(t, tr.dir)
			t.Logf("%+v", report)
			requireAccounted(t, tr.want, contents(t, db), report)
		})
	}
}

func TestSalvageRefusesABadDestination(t *testing.T) {
	closed, crashed, _ := stores(t)
	from, full := closed.image.write(t), crashed.image.write(t)
	_, err := kv.Salvage(t.Context(), from, full)
	require.ErrorIs(t, err, kv.ErrExists)
	crashed.image.requireUnchanged(t, full)

	inside := []string{from, filepath.Join(from, "a", "b"), ""}
	if link := filepath.Join(t.TempDir(), "link"); os.Symlink(from, link) == nil {
		inside = append(inside, link, filepath.Join(link, "a"))
	}
	for _, to := range inside {
		_, err := kv.Salvage(t.Context(), from, to)
		require.ErrorIs(t, err, kv.ErrInvalid)
	}
	require.NoDirExists(t, filepath.Join(from, "a"))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	to := filepath.Join(t.TempDir(), "new")
	_, err = kv.Salvage(ctx, from, to)
	require.ErrorIs(t, err, context.Canceled)
	require.NoDirExists(t, to)
	closed.image.requireUnchanged(t, from)
}

func readLog(dir string) (entries []kv.LogEntry, err error) {
	for e, err := range kv.ReadLog(dir) {
		if err != nil {
			return entries, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func TestReadLog(t *testing.T) {
	closed, crashed, _ := stores(t)
	entries, err := readLog(closed.image.write(t))
	require.NoError(t, err)
	require.Empty(t, entries)

	im := maps.Clone(crashed.image)
	delete(im, im.named(shard)[0])
	dir := im.write(t)
	for _, err := range kv.ReadLog(dir) {
		require.NoError(t, err)
		break
	}
	entries, err = readLog(dir)
	require.NoError(t, err)
	im.requireUnchanged(t, dir)
	got, ids := maps.Clone(crashed.base), uint64(0)
	for i, e := range entries {
		require.Equal(t, entries[0].Seq+uint64(i), e.Seq)
		ids = max(ids, e.Reserved["orders"])
		for _, c := range e.Changes {
			change := edit{Record: c.Record}
			if c.Kind == kv.RangeDeleted {
				change.clear = &c.Range
			}
			got.apply([]edit{change})
		}
	}
	require.True(t, maps.EqualFunc(crashed.contents(), got, same))
	require.GreaterOrEqual(t, ids, crashed.ids)
}
