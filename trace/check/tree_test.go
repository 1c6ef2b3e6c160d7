package check

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTreeAgreesWithAList(t *testing.T) {
	spans := rapid.Custom(func(t *rapid.T) span {
		lo := rapid.ByteRange(0, 30).Draw(t, "lo")
		if width := rapid.ByteRange(0, 9).Draw(t, "width"); width > 0 {
			return span{[]byte{lo}, []byte{lo + width}}
		}
		return span{lo: []byte{lo}}
	})
	rapid.Check(t, func(t *rapid.T) {
		var index tree[uint64]
		var list []*node[uint64]
		for id := range uint64(60) {
			if i := rapid.IntRange(0, 3*len(list)).Draw(t, "victim"); i < len(list) {
				index.remove(list[i])
				list = slices.Delete(list, i, i+1)
			}
			n := new(node[uint64])
			index.insert(n, spans.Draw(t, "span"), id)
			list = append(list, n)

			if rapid.Bool().Draw(t, "leave pending") {
				continue
			}
			query := spans.Draw(t, "query")
			var want []uint64
			for _, n := range list {
				if n.overlaps(query) {
					want = append(want, n.value)
				}
			}
			require.Equal(t, want, slices.Sorted(index.overlapping(query)))
		}
	})
}
