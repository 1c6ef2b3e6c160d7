package stripe

import (
	"bytes"
	"context"
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/boltwork/boltwork/keys"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "30") // a default: the command line is read later
	m.Run()
}

var (
	anyKey = rapid.Custom(func(t *rapid.T) []byte {
		prefix := rapid.SampledFrom([]string{"", "", "k", "l", strings.Repeat("long", 700)}).Draw(t, "prefix")
		return append([]byte(prefix), rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 'a', 0xfe, 0xff}), 0, 4).Draw(t, "rest")...)
	})
	anyRange = rapid.Custom(func(t *rapid.T) keys.Range {
		r := keys.Between(anyKey.Draw(t, "start"), anyKey.Draw(t, "end"))
		if r.Empty() {
			r.End = nil
		}
		return r
	})
	anyChange = rapid.Custom(func(t *rapid.T) Change {
		size := rapid.SampledFrom([]int{0, 1, 90, 400, maxInlineValue, maxInlineValue + 1, 9000, hugeSize}).Draw(t, "size")
		return Change{
			Record: Record{anyKey.Draw(t, "key"), bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size), rapid.SampledFrom([]int64{0, 0, 1 << 60}).Draw(t, "expiry")},
			Delete: rapid.IntRange(0, 4).Draw(t, "delete") == 0,
		}
	})
)

type contents map[string]Record

func (m contents) apply(l list) {
	for _, r := range l.cleared {
		maps.DeleteFunc(m, func(_ string, rec Record) bool { return r.Contains(rec.Key) })
	}
	for _, c := range l.changes {
		if m[string(c.Key)] = c.Record; c.Delete {
			delete(m, string(c.Key))
		}
	}
}

func (m contents) in(r keys.Range) (all []Record) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if r.Contains(m[key].Key) {
			all = append(all, m[key])
		}
	}
	return all
}

func sameRecord(a, b Record) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Expiry == b.Expiry
}

// scan returns in ascending order the records that a cursor reaches.
func scan(l *Layout, r keys.Range, reverse bool) (all []Record, err error) {
	var c Cursor
	c.Open(l, reverse, true)
	defer c.Close()
	err = c.Guard(func() {
		for ok := c.Seek(r); ok; ok = c.Next() {
			all = append(all, Record{bytes.Clone(c.Key), bytes.Clone(c.Value), c.Expiry})
		}
	})
	if reverse {
		slices.Reverse(all)
	}
	return all, err
}

func requireAgrees(t *rapid.T, l *Layout, want contents) {
	for _, r := range []keys.Range{keys.All(), anyRange.Draw(t, "range")} {
		for _, reverse := range []bool{false, true} {
			got, err := scan(l, r, reverse)
			require.NoError(t, err)
			require.True(t, slices.EqualFunc(want.in(r), got, sameRecord), "scan of %v, reverse %v", r, reverse)
		}
	}
	key := anyKey.Draw(t, "key")
	value, expiry, err := l.Get(key)
	require.NoError(t, err)
	rec, present := want[string(key)]
	require.True(t, present == (value != nil) && sameRecord(rec, Record{rec.Key, value, expiry}))
	for i, s := range l.Shards() {
		require.NoError(t, l.CheckShard(context.Background(), i))
		require.EqualValues(t, len(want.in(s.Range)), s.Records)
	}
}

func drawBatch(t *rapid.T, s *Store) (Batch, list) {
	most := rapid.SampledFrom([]int{0, 3, 3, 80}).Draw(t, "most")
	l := list{changes: rapid.SliceOfNDistinct(anyChange, most/2, most, func(c Change) string { return string(c.Key) }).Draw(t, "changes")}
	slices.SortFunc(l.changes, func(a, b Change) int { return bytes.Compare(a.Key, b.Key) })
	if rapid.IntRange(0, 3).Draw(t, "clear") == 3 {
		l.cleared = []keys.Range{anyRange.Draw(t, "cleared")}
	}
	b := nextBatch(s, l)
	b.Workers, b.Atomic = 2, rapid.IntRange(0, 7).Draw(t, "atomic") == 7
	if rapid.IntRange(0, 7).Draw(t, "compact") == 7 {
		b.CompactBelow = s.NextID()
	}
	return b, l
}

// Through updates, splits, merges and reopening, each layout stays as a sorted map
// was when it was made, and salvage reads the same.
func TestAgainstASortedMap(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		dir, opts := t.TempDir(), Options{ShardSize: rapid.SampledFrom([]int64{48 << 10, 1 << 20}).Draw(rt, "shard size")}
		defer os.RemoveAll(dir)
		s, want := openStore(t, dir, opts), make(contents)
		for range 4 {
			old, before := s.Layout(), maps.Clone(want)
			b, l := drawBatch(rt, s)
			_, err := s.Apply(context.Background(), b)
			require.NoError(rt, err)
			want.apply(l)
			requireAgrees(rt, old, before)
			if old.Release(); rapid.IntRange(0, 3).Draw(rt, "reopen") == 3 {
				require.NoError(rt, s.Close())
				s = openStore(t, dir, opts)
			}
		}
		requireAgrees(rt, s.layout, want)
		files, err := os.ReadDir(dir)
		require.NoError(rt, err)
		files = slices.DeleteFunc(files, func(e os.DirEntry) bool { return !strings.HasSuffix(e.Name(), shardSuffix) })
		require.Len(rt, files, len(s.layout.shards))
		require.NoError(rt, s.Close())

		got, losses := salvage(t, dir)
		require.Empty(rt, losses)
		require.True(rt, maps.EqualFunc(want, got, sameRecord))
	})
}

func salvage(t testing.TB, dir string) (got contents, losses []Loss) {
	r, err := OpenRemains(dir)
	require.NoError(t, err)
	defer r.Close()
	pieces, err := r.Survey(context.Background(), nil)
	require.NoError(t, err)
	got = make(contents)
	for _, p := range pieces {
		lost, err := r.Read(context.Background(), p, func(r *Record) error {
			got[string(r.Key)] = *r
			return nil
		})
		require.NoError(t, err)
		losses = append(losses, lost...)
	}
	return got, losses
}
