package damagetest

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func newTrial(t *testing.T, f *fixture) *trial {
	return &trial{T: t, fixture: f, rng: rand.New(rand.NewPCG(*firstSeed, 0)), dir: f.image.write(t), want: f.contents()}
}

func skipOnWindows(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file be cut or removed")
	}
}

// lostWrite returns a store of one shard in which the disk has dropped a write:
// the page with key 100 is sound, but has an earlier value.
func lostWrite(t *testing.T) image {
	dir, value := t.TempDir(), func(round int) []byte { return fmt.Appendf(nil, "v%03d%0100d", round, 0) }
	var history []image
	for round := range 12 {
		db := open(t, dir, nil)
		edits := []edit{{Record: kv.Record{Key: key(100), Value: value(round)}}}
		for n := 0; round == 0 && n < 300; n++ {
			edits = append(edits, edit{Record: kv.Record{Key: key(n), Value: value(0)}})
		}
		require.NoError(t, commit(t, db, edits))
		require.NoError(t, db.Close())
		im := capture(t, dir)
		name := im.named(shard)[0]
		at := bytes.Index(im[name], value(round)) / pageSize * pageSize
		for old, before := range history {
			if data := before[name]; old > 0 && len(data) >= at+pageSize && bytes.Contains(data[at:][:pageSize], value(old)) {
				copy(im[name][at:], data[at:][:pageSize])
				return im
			}
		}
		history = append(history, im)
	}
	require.FailNow(t, "the key never came back to a page that it had been in")
	return nil
}

// Only the digest tells a page that is sound but out of date.
func TestLostWrite(t *testing.T) {
	im := lostWrite(t)
	scan := func(opts ...kv.ScanOption) func(*kv.DB) error {
		return func(db *kv.DB) error {
			return db.View(t.Context(), func(s *kv.Snapshot) error {
				_ = slices.Collect(s.Records(kv.All(), opts...))
				return nil
			})
		}
	}
	after := func(e edit, then func(*kv.DB) error) func(*kv.DB) error {
		return func(db *kv.DB) error {
			require.NoError(t, commit(t, db, []edit{e}))
			return then(db)
		}
	}
	check := func(db *kv.DB) error { return db.Check(t.Context()) }
	backup := func(db *kv.DB) error { return db.Backup(t.Context(), io.Discard) }
	for name, use := range map[string]func(*kv.DB) error{
		"scan":                        scan(),
		"reverse scan of keys":        scan(kv.Reverse, kv.KeysOnly),
		"check":                       check,
		"check after an update there": after(edit{Record: kv.Record{Key: key(101), Value: []byte("x")}}, check),
		"compact":                     func(db *kv.DB) error { return db.Compact(t.Context()) },
		"backup":                      backup,
		"backup past deleted keys":    after(edit{clear: new(kv.Between(key(200), key(250)))}, backup),
	} {
		t.Run(name, func(t *testing.T) { require.ErrorIs(t, use(open(t, im.write(t), nil)), kv.ErrCorrupt) })
	}
	report, err := kv.Salvage(t.Context(), im.write(t), t.TempDir())
	require.NoError(t, err)
	require.Len(t, report.Lost, 1)
	require.True(t, report.Lost[0].Doubtful && report.Lost[0].Range.Contains(key(100)))
}

func TestDamageUnderAPausedScan(t *testing.T) {
	dir := t.TempDir()
	db, edits := open(t, dir, nil), []edit{}
	for n := range 40 { // one block, and more than a scan reads at first
		edits = append(edits, edit{Record: kv.Record{Key: key(n), Value: fmt.Appendf(nil, "value%02d", n)}})
	}
	require.NoError(t, commit(t, db, edits))
	require.NoError(t, db.Compact(t.Context()))
	tr := &trial{T: t, dir: dir}
	name := capture(t, dir).named(shard)[0]
	err := db.View(t.Context(), func(s *kv.Snapshot) error {
		n := 0
		for _, value := range s.Scan(kv.All()) {
			require.Equal(t, edits[n].Value, value)
			if n++; n == 1 {
				tr.overwrite(name, bytes.Index(tr.read(name), []byte("value30")), []byte("V"))
			}
		}
		return nil
	})
	require.ErrorIs(t, err, kv.ErrCorrupt)
}

func TestCheckListsEveryDamagedShard(t *testing.T) {
	closed, _, _ := stores(t)
	tr := newTrial(t, closed)
	require.True(t, tr.open())
	names := tr.image.named(shard)[:2]
	for _, name := range names {
		zeroIn("branch")(tr, name)
	}
	err := tr.db.Check(t.Context())
	for _, name := range names {
		require.ErrorContains(t, err, name)
	}
	require.Len(t, err.(interface{ Unwrap() []error }).Unwrap(), len(names))
	tr.scans()
}

func TestCheckReadsTheLogWhenItCannotCheckpoint(t *testing.T) {
	_, crashed, _ := stores(t)
	for _, name := range crashed.image.named(log) {
		tr := newTrial(t, crashed)
		db := open(t, tr.dir, &kv.Options{ReadOnly: true})
		require.NoError(t, db.Check(t.Context()))
		tr.flip(name, used(tr.read(name))-1, 1)
		require.ErrorIs(t, db.Check(t.Context()), kv.ErrCorrupt)
	}
}

func TestRemovedShardCanStillBeBackedUp(t *testing.T) {
	skipOnWindows(t)
	closed, _, _ := stores(t)
	tr := newTrial(t, closed)
	require.True(t, tr.open())
	remove(tr, tr.image.named(shard)[0])
	require.ErrorContains(t, tr.db.Check(t.Context()), "removed or replaced")
	require.ErrorIs(t, tr.db.Put(t.Context(), key(0), nil), kv.ErrCorrupt)
	var stream bytes.Buffer
	require.NoError(t, tr.db.Backup(t.Context(), &stream))
	require.True(t, slices.EqualFunc(tr.want.sorted(), backedUp(t, &stream), same))
}

// A file that is cut faults in whichever goroutine is reading or writing it.
func TestShardCutDuringCheckpoints(t *testing.T) {
	skipOnWindows(t)
	closed, _, _ := stores(t)
	for seed := *firstSeed; seed < *firstSeed+uint64(3**trials); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			tr := newTrial(t, closed)
			tr.rng = rand.New(rand.NewPCG(seed, 0))
			require.True(t, tr.open())
			victim, size, spins := pick(tr, tr.shards).Path, int64(tr.rng.IntN(3)*pageSize), tr.rng.IntN(2000)
			var cutter sync.WaitGroup
			cutter.Go(func() {
				for range spins {
					_, _ = tr.db.Get(t.Context(), key(0))
				}
				_ = os.Truncate(tr.path(filepath.Base(victim)), size) // unless it has been rewritten
			})
			for range 3 {
				if edits := scattered(tr.rng, 40); commit(t, tr.db, edits) == nil {
					tr.want.apply(edits)
				}
				if err := tr.db.Check(t.Context()); err != nil {
					require.ErrorIs(t, err, kv.ErrCorrupt)
				}
			}
			cutter.Wait()
			tr.victims = []string{filepath.Base(victim)}
			tr.gets()
			_ = tr.db.Close() // it must return
		})
	}
}

func TestNoReadReturnsADamagedLargeValue(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	value := func(n int) []byte { return bytes.Repeat(fmt.Appendf(nil, "<%d>", n), 30_000) }
	db := open(t, dir, nil)
	for n := range 3 {
		require.NoError(t, db.Put(ctx, key(n), value(n)))
	}
	require.NoError(t, db.Close())
	im := capture(t, dir)
	for _, data := range im {
		if at := bytes.Index(data, value(1)); at >= 0 {
			data[at+len(value(1))-1] ^= 1
		}
	}

	scan := func(r kv.Reader, opts ...kv.ScanOption) error {
		for k := range r.Scan(kv.All(), opts...) {
			require.NotEqual(t, key(1), k)
		}
		return r.Err()
	}
	view := func(opts ...kv.ScanOption) func(*kv.DB) error {
		return func(db *kv.DB) error { return db.View(ctx, func(s *kv.Snapshot) error { return scan(s, opts...) }) }
	}
	for name, read := range map[string]func(*kv.DB) error{
		"Get":         func(db *kv.DB) error { _, err := db.Get(ctx, key(1)); return err },
		"AppendValue": func(db *kv.DB) error { _, err := db.AppendValue(ctx, []byte("kept"), key(1)); return err },
		"Scan":        view(),
		"NoCopy":      view(kv.NoCopy, kv.Reverse),
		"Update":      func(db *kv.DB) error { return db.Update(ctx, func(tx *kv.Tx) error { return scan(tx) }) },
		"Backup":      func(db *kv.DB) error { return db.Backup(ctx, io.Discard) },
	} {
		db := open(t, im.write(t), nil)
		require.ErrorIs(t, read(db), kv.ErrCorrupt, name)
		_ = db.Close() // it reports the damage again
	}

	report, err := kv.Salvage(ctx, im.write(t), t.TempDir())
	require.NoError(t, err)
	require.EqualValues(t, 2, report.Records)
	require.Len(t, report.Lost, 1)
	require.Equal(t, kv.Key(key(1)), report.Lost[0].Range)
}
