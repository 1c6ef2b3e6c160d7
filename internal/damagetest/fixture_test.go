package damagetest

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// An image is the files of a directory.
type image map[string][]byte

func capture(t testing.TB, dir string) image {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	im := make(image)
	for _, e := range entries {
		if !e.IsDir() && e.Name() != "LOCK" {
			im[e.Name()], err = os.ReadFile(filepath.Join(dir, e.Name()))
			require.NoError(t, err)
		}
	}
	return im
}

// write returns a new directory that holds im.
func (im image) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range im {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func (im image) named(suffix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(im)), func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

func (im image) requireUnchanged(t testing.TB, dir string) {
	t.Helper()
	require.True(t, maps.EqualFunc(im, capture(t, dir), bytes.Equal), "the directory was changed")
}

// A model is what a store should hold.
type model map[string]kv.Record

// An edit is a put, a delete if it has no value, or a range delete.
type edit struct {
	kv.Record
	clear *kv.Range
}

func (m model) apply(edits []edit) {
	for _, e := range edits {
		switch {
		case e.clear != nil:
			maps.DeleteFunc(m, func(_ string, r kv.Record) bool { return e.clear.Contains(r.Key) })
		case e.Value == nil:
			delete(m, string(e.Key))
		default:
			m[string(e.Key)] = e.Record
		}
	}
}

func (m model) sorted() []kv.Record {
	return slices.SortedFunc(maps.Values(m), func(a, b kv.Record) int { return bytes.Compare(a.Key, b.Key) })
}

func same(a, b kv.Record) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Expires.Equal(b.Expires)
}

func commit(t testing.TB, db *kv.DB, edits []edit) error {
	return db.Update(t.Context(), func(tx *kv.Tx) error {
		for _, e := range edits { // an error sticks
			switch {
			case e.clear != nil:
				_ = tx.DeleteRange(*e.clear)
			case e.Value == nil:
				_ = tx.Delete(e.Key)
			default:
				_ = tx.Put(e.Key, e.Value, kv.ExpiresAt(e.Expires))
			}
		}
		return nil
	})
}

const keyCount = 420

// The last keys are long and alike, so their shard's tree has three levels.
func key(n int) []byte {
	if n >= keyCount-60 {
		return fmt.Appendf(nil, "%s%04d", strings.Repeat("z", 1800), n)
	}
	return fmt.Appendf(nil, "key%04d", n)
}

// randomPut has a value that is usually small, and sometimes spans pages.
func randomPut(rng *rand.Rand, n int) edit {
	size := rng.IntN(500)
	if n >= keyCount-60 {
		size = 1200
	} else if n%50 == 7 {
		size = 2000 + rng.IntN(12000)
	}
	e := edit{Record: kv.Record{Key: key(n), Value: bytes.Repeat(fmt.Appendf(nil, "%08x", rng.Uint32()), size)[:size]}}
	if n%9 == 0 {
		e.Expires = time.Date(2200, 1, 1, 0, 0, rng.IntN(1000), 0, time.UTC)
	}
	return e
}

// scattered returns a few edits in each shard: few enough to be made in place.
func scattered(rng *rand.Rand, apart int) (edits []edit) {
	for n := rng.IntN(apart); n < keyCount; n += apart {
		e := randomPut(rng, n)
		switch rng.IntN(6) {
		case 0:
			e.Value = nil
		case 1:
			e.clear = new(kv.Between(key(n), key(n+3)))
		}
		edits = append(edits, e)
	}
	return edits
}

func options() *kv.Options { return &kv.Options{ShardSize: 200 << 10, MemoryBudget: 512 << 10} }

// Each commit in a fixture's log puts its own number under this key.
const lastCommit = "last commit"

// A fixture is a store of several shards, which have been updated in place.
type fixture struct {
	image  image
	older  []image // what its directory held before, oldest first
	shards []kv.ShardStats
	base   model // what the shards hold
	log    []logged
	tail   int    // how many of those are in the last segment
	ids    uint64 // the last id that the sequence "orders" gave out
}

type logged struct {
	seq   uint64
	edits []edit
}

// without returns the contents with only some of the log's commits.
func (f *fixture) without(lost func(seq uint64) bool) model {
	m := maps.Clone(f.base)
	for _, c := range f.log {
		if !lost(c.seq) {
			m.apply(c.edits)
		}
	}
	return m
}

func (f *fixture) contents() model { return f.without(func(uint64) bool { return false }) }

var fixtures struct {
	sync.Once
	closed, crashed, foreign *fixture
}

// stores returns a store that was closed, the same one after it has gone on and
// crashed, and another with files of the same names.
func stores(t *testing.T) (closed, crashed, foreign *fixture) {
	fixtures.Do(func() {
		// The clock stands still, so no checkpoint comes unasked.
		synctest.Test(t, func(t *testing.T) {
			fixtures.closed = build(t, 1)
			fixtures.crashed = crash(t, *fixtures.closed)
			fixtures.foreign = crash(t, *build(t, 2))
		})
	})
	require.NotNil(t, fixtures.foreign)
	return fixtures.closed, fixtures.crashed, fixtures.foreign
}

func open(t testing.TB, dir string, opts *kv.Options) *kv.DB {
	t.Helper()
	db, err := kv.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func build(t *testing.T, seed uint64) *fixture {
	rng, dir, f := rand.New(rand.NewPCG(seed, 0)), t.TempDir(), &fixture{base: make(model)}
	for round := range 5 {
		db := open(t, dir, options())
		edits := scattered(rng, 45)
		if round == 1 { // the first round leaves a manifest from before the split
			edits = nil
			for n := range keyCount {
				edits = append(edits, randomPut(rng, n))
			}
		}
		require.NoError(t, commit(t, db, edits))
		f.base.apply(edits)
		var err error
		f.ids, err = db.NextID(t.Context(), "orders")
		require.NoError(t, err)
		require.NoError(t, db.Check(t.Context()))
		f.shards = db.Stats().Shards
		require.NoError(t, db.Close())
		if f.image != nil {
			f.older = append(f.older, f.image)
		}
		f.image = capture(t, dir)
	}
	require.GreaterOrEqual(t, len(f.shards), 3)
	require.Equal(t, f.image.named(".shard"), f.older[len(f.older)-1].named(".shard"), "the last round is in place")
	return f
}

// crash leaves a log of three segments.
func crash(t *testing.T, f fixture) *fixture {
	rng := rand.New(rand.NewPCG(3, 0))
	f.older = slices.Clone(f.older)
	for range 3 {
		dir := f.image.write(t)
		db := open(t, dir, options())
		var err error
		f.ids, err = db.NextID(t.Context(), "orders")
		require.NoError(t, err)
		const commits = 4
		for i := range commits {
			seq := db.Stats().Seq + 1
			edits := append(scattered(rng, 120), edit{Record: kv.Record{Key: []byte(lastCommit), Value: strconv.AppendUint(nil, seq, 10)}})
			require.NoError(t, commit(t, db, edits))
			if f.log = append(f.log, logged{seq, edits}); i == 1 {
				f.older = append(f.older, capture(t, dir))
			}
		}
		f.image, f.tail = capture(t, dir), commits+1
		require.Zero(t, db.Stats().Checkpoints)
	}
	require.Len(t, f.image.named(".log"), 3)
	return &f
}
