package trace_test

import (
	"bytes"
	"io"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
	"github.com/boltwork/boltwork/trace/top"
	"github.com/boltwork/boltwork/trace/view"
)

// FuzzTools gives check, top and view events that are well formed but make no
// sense together. Each three bytes are one edit to a real trace.
func FuzzTools(f *testing.F) {
	data, err := os.ReadFile("testdata/sample.jsonl")
	require.NoError(f, err)
	sample := mustRead(f, data)
	f.Add([]byte{0, 20, 30, 1, 40, 9, 2, 33, 1, 3, 50, 2, 4, 12, 1, 5, 44, 255})
	f.Fuzz(func(t *testing.T, edits []byte) {
		events := slices.Clone(sample[:len(sample)-1])
		for ; len(edits) >= 3; edits = edits[3:] {
			e, arg := &events[int(edits[1])%len(events)], edits[2]
			switch other := &events[int(arg)%len(events)]; edits[0] % 6 {
			case 0:
				*e, *other = *other, *e
			case 1:
				*e = *other
			case 2:
				e.Owner = 1 + uint64(arg%6)
			case 3:
				e.Lock = 1 + uint64(arg%5)
			case 4:
				e.Mode = trace.Mode(arg % 3)
			default:
				e.Flags ^= trace.Flags(arg)
			}
		}
		events = append(events, sample[len(sample)-1])
		for i := range events {
			events[i].N = uint64(i)
		}
		edited := asJSON(events)
		_, err := check.Trace(bytes.NewReader(edited))
		require.NoError(t, err)
		require.NoError(t, top.Write(io.Discard, bytes.NewReader(edited), top.Options{}))
		require.NoError(t, view.Write(io.Discard, bytes.NewReader(edited), view.Options{Limit: 3}))
	})
}
