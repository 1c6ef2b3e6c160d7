package kv_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

// open opens a store that is closed when the test ends.
func open(t testing.TB, dir string, opts *kv.Options) *kv.DB {
	t.Helper()
	db, err := kv.Open(dir, opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func numbered(prefix string, n int) []byte { return fmt.Appendf(nil, "%s%08d", prefix, n) }

// scanned returns what a scan yields, as "key=value".
func scanned(r kv.Reader, rng kv.Range, opts ...kv.ScanOption) []string {
	var out []string
	for k, v := range r.Scan(rng, opts...) {
		out = append(out, string(k)+"="+string(v))
	}
	return out
}

// contents returns all of a store, as scanned does.
func contents(t testing.TB, db *kv.DB) (out []string) {
	t.Helper()
	require.NoError(t, db.View(t.Context(), func(s *kv.Snapshot) error {
		out = scanned(s, kv.All())
		return nil
	}))
	return out
}
