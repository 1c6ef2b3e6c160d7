package stripe

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
)

// A list is a set of changes in a slice.
type list struct {
	cleared []keys.Range
	changes []Change // ascending
}

func (l list) Cleared(r keys.Range) (parts []keys.Range) {
	for _, c := range l.cleared {
		if c.Overlaps(r) {
			parts = append(parts, c.Intersect(r))
		}
	}
	return parts
}

func (l list) Measure(r keys.Range) (changed bool, weight int64, err error) {
	err = l.Each(r, func(c *Change) error {
		changed, weight = true, weight+c.weight()
		return nil
	})
	return changed, weight, err
}

func (l list) Each(r keys.Range, visit func(*Change) error) error {
	for i := range l.changes {
		if r.Contains(l.changes[i].Key) {
			if err := visit(&l.changes[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func numbered(n int) []byte { return fmt.Appendf(nil, "key%08d", n) }

// puts sets every step'th key from first up to end to 100 bytes of fill.
func puts(first, end, step int, fill byte) (l list) {
	value := bytes.Repeat([]byte{fill}, 100)
	for n := first; n < end; n += step {
		l.changes = append(l.changes, Change{Record: Record{Key: numbered(n), Value: value}})
	}
	return l
}

func openStore(t testing.TB, dir string, opts Options) *Store {
	t.Helper()
	s, err := Open(dir, opts)
	require.NoError(t, err)
	return s
}

// filled returns a store of n records, which is closed when the test ends.
func filled(t testing.TB, n int, opts Options) *Store {
	t.Helper()
	s := openStore(t, t.TempDir(), opts)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	apply(t, s, puts(0, n, 1, 'a'))
	return s
}

func nextBatch(s *Store, l list) Batch {
	return Batch{Changes: l, Mark: Mark{Seq: s.Mark().Seq + 1}}
}

func apply(t testing.TB, s *Store, l list) Report {
	t.Helper()
	report, err := s.Apply(context.Background(), nextBatch(s, l))
	require.NoError(t, err)
	return report
}
