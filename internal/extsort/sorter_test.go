package extsort

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/batch"
	"github.com/boltwork/boltwork/keys"
)

func TestSortsManyRunsAndKeepsTheLastOfAKey(t *testing.T) {
	const seed = 1
	t.Logf("seed %d", seed)
	rng, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
	key := func() []byte { return fmt.Appendf(nil, "%s%d", strings.Repeat("p", 25*rng.IntN(2)), rng.IntN(8000)) }
	s, err := New(dir, "*", 1<<20)
	require.NoError(t, err)
	want := map[string]string{"": "least"}
	require.NoError(t, s.Add(&batch.Op{Kind: batch.Put, Value: []byte("least")}))
	for i := range 30000 {
		k, v := key(), fmt.Sprintf("%060d", i)
		if i%5000 == 0 {
			v = strings.Repeat(v, 3000)
		}
		want[string(k)] = v
		require.NoError(t, s.Add(&batch.Op{Kind: batch.Put, Key: k, Value: []byte(v)}))
	}
	span, err := s.Finish()
	require.NoError(t, err)
	require.Greater(t, len(s.runs), 5)
	sorted := slices.Sorted(maps.Keys(want))
	require.True(t, span.Equal(keys.Between(nil, keys.Next([]byte(sorted[len(sorted)-1])))))

	for i := range 12 {
		r := keys.All()
		if i > 0 {
			r = keys.Prefix(key()).Intersect(keys.Range{Start: []byte("1")})
		}
		if i > 6 {
			r.End = nil
		}
		var got []string
		require.NoError(t, s.Each(r, func(op *batch.Op) error {
			got = append(got, string(op.Key))
			require.True(t, want[string(op.Key)] == string(op.Value))
			return nil
		}))
		require.True(t, slices.Equal(got, slices.DeleteFunc(slices.Clone(sorted), func(k string) bool { return !r.Contains([]byte(k)) })), "%s", r)
		totals, err := s.Measure(r)
		require.NoError(t, err)
		require.GreaterOrEqual(t, totals.Records, int64(len(got)))
		require.Equal(t, len(got) == 0, totals.Records == 0)
	}

	_, err = s.file.WriteAt([]byte("?"), 100)
	require.NoError(t, err)
	require.ErrorContains(t, s.Each(keys.All(), func(*batch.Op) error { return nil }), "reads back wrong")
	s.Close()
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}
