package keys_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

// universe is every key of up to n bytes from a small, awkward alphabet, in order.
func universe(n int) [][]byte {
	all := [][]byte{{}}
	for i := 0; len(all[i]) < n; i++ {
		for _, b := range []byte{0, 1, 0xff} {
			all = append(all, append(bytes.Clone(all[i]), b))
		}
	}
	slices.SortFunc(all, bytes.Compare)
	return all
}

func ranges() (all []keys.Range) {
	bounds := universe(2)
	for i, start := range bounds {
		all = append(all, keys.Range{Start: start})
		for _, end := range bounds[i:] {
			all = append(all, keys.Between(start, end))
		}
	}
	return all
}

var probes = universe(3)

func members(r keys.Range) (in []string) {
	for _, k := range probes {
		if r.Contains(k) {
			in = append(in, string(k))
		}
	}
	return in
}

func TestPrefixHoldsExactlyItsKeys(t *testing.T) {
	for _, p := range probes {
		for _, k := range probes {
			require.Equal(t, bytes.HasPrefix(k, p), keys.Prefix(p).Contains(k), "%q %q", p, k)
			require.Equal(t, bytes.Equal(k, p), keys.Single(p).Contains(k), "%q %q", p, k)
			n := keys.CommonPrefix(bytes.Repeat(p, 9), bytes.Repeat(k, 9))
			a, b := bytes.Repeat(p, 9), bytes.Repeat(k, 9)
			require.True(t, bytes.Equal(a[:n], b[:n]) && (n == len(a) || n == len(b) || a[n] != b[n]))
		}
	}
}

func TestRangesAgreeWithTheirMembers(t *testing.T) {
	for _, a := range ranges() {
		inA := members(a)
		require.NoError(t, a.Validate())
		require.Equal(t, len(inA) == 0, a.Empty())
		require.Equal(t, len(inA) == 1, a.IsSingle(), "%s", a)
		require.True(t, a.Equal(a.Clone()))
		for _, b := range ranges() {
			inB := members(b)
			both := slices.DeleteFunc(slices.Clone(inB), func(k string) bool { return !a.Contains([]byte(k)) })
			require.True(t, slices.Equal(both, members(a.Intersect(b))), "%s %s", a, b)
			require.Equal(t, len(both) > 0, a.Overlaps(b))
			if !b.Empty() {
				require.Equal(t, len(both) == len(inB), a.Covers(b), "%s %s", a, b)
			}
		}
	}
	require.ErrorIs(t, keys.Between([]byte("b"), []byte("a")).Validate(), keys.ErrReversed)
}

func TestCutTilesARange(t *testing.T) {
	bounds := keys.Bounds{{0}, {1, 0}, {0xff}}
	for _, r := range ranges() {
		var tiled []string
		for i, piece := range bounds.Cut(r) {
			require.True(t, bounds.Stripe(i).Covers(piece))
			require.Equal(t, i, bounds.Find(piece.Start))
			tiled = append(tiled, members(piece)...)
		}
		require.Equal(t, members(r), tiled)
	}
}

func TestQuoteIsShortAndInert(t *testing.T) {
	require.Equal(t, `"\x1b[2J\n\xff"`, keys.Quote([]byte("\x1b[2J\n\xff")))
	require.Less(t, len(keys.Quote(bytes.Repeat([]byte("k"), 1<<14))), 120)
}

func ExampleBounds_Cut() {
	bounds := keys.Bounds{[]byte("g"), []byte("p")}
	for stripe, piece := range bounds.Cut(keys.Between([]byte("c"), []byte("k"))) {
		fmt.Println(stripe, piece)
	}
	// Output:
	// 0 ["c", "g")
	// 1 ["g", "k")
}

func ExamplePrefix() {
	fmt.Println(keys.Prefix([]byte("user/")))
	fmt.Println(keys.Prefix([]byte("\xff")))
	// Output:
	// ["user/", "user0")
	// ["\xff", end)
}
