// Package enginetest checks that an engine keeps the contract of package engine.
package enginetest

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench"
	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/workload"
	"github.com/boltwork/boltwork/keys"
)

// Plan is a run of every workload that takes moments.
func Plan(t *testing.T, engines ...engine.Engine) *bench.Plan {
	corpus, err := workload.ReadCorpus(t.Context(), fstest.MapFS{
		"a.txt":       {Data: []byte("The quick fox, the slow fox.")},
		"b.txt":       {Data: []byte("A quiet theory of foxes")},
		"sub/c.txt":   {Data: []byte("the end")},
		"sub/d.txt":   {Data: []byte("x y z")},
		"sub/nothing": {},
	})
	require.NoError(t, err)
	return &bench.Plan{
		Workloads: workload.All, Engines: engines, Clients: []int{4}, Rounds: 1, Duration: 10 * time.Millisecond, Dir: t.TempDir(),
		Params: workload.Params{
			Keys: 200, KeySize: 20, KeyPrefix: 5, ValueSize: 24, Skew: workload.Default,
			ScanLength: 10, Batch: 30, WriteRate: 5000, Seed: 1, Corpus: corpus,
		},
	}
}

// Run tries the engine's calls, and then every workload. It accepts a wrong
// answer only in the workloads named.
func Run(t *testing.T, e engine.Engine, mayBeWrong ...string) {
	t.Run("calls", func(t *testing.T) { testCalls(t, e) })
	t.Run("workloads", func(t *testing.T) {
		cases, err := bench.Run(t.Context(), Plan(t, e))
		require.NoError(t, err)
		require.Len(t, cases, len(workload.All))
		for _, c := range cases {
			r := c.Results[0]
			assert.Empty(t, r.Failed, c.Title())
			if r.Wrong != "" {
				assert.Contains(t, mayBeWrong, c.Workload, r.Wrong)
			} else {
				assert.Positive(t, r.Median.Throughput, c.Title())
			}
		}
	})
}

func testCalls(t *testing.T, e engine.Engine) {
	store, err := e.Open(engine.Config{Dir: t.TempDir(), Writers: 1})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	c := store.Client()
	for _, key := range []string{"b", "d", "f", "x"} {
		require.NoError(t, c.Put([]byte(key), []byte{}))
	}
	require.NoError(t, c.Update(nil, func(tx engine.Tx) error { return tx.Delete([]byte("x")) }))
	refused := errors.New("refused")
	err = c.Update(nil, func(tx engine.Tx) error { return errors.Join(tx.Put([]byte("y"), []byte("1")), refused) })
	require.ErrorIs(t, err, refused)

	testReads(t, c)
	require.NoError(t, c.Update(nil, func(tx engine.Tx) error {
		testReads(t, tx)
		return nil
	}))
}

func testReads(t *testing.T, r engine.Reader) {
	value, err := r.Get([]byte("b"))
	require.NoError(t, err, "an empty value is not a missing one")
	assert.Empty(t, value)
	_, err = r.Get([]byte("x"))
	require.ErrorIs(t, err, engine.ErrNotFound)

	between := func(start, end string) keys.Range { return keys.Between([]byte(start), []byte(end)) }
	for _, tc := range []struct {
		r    keys.Range
		opts engine.ScanOptions
		want string
	}{
		{keys.All(), engine.ScanOptions{}, "bdf"},
		{keys.All(), engine.ScanOptions{Reverse: true}, "fdb"},
		{keys.All(), engine.ScanOptions{Limit: 2, NoCopy: true}, "bd"},
		{keys.All(), engine.ScanOptions{Limit: 2, Reverse: true}, "fd"},
		{between("b", "f"), engine.ScanOptions{}, "bd"},
		{between("b", "f"), engine.ScanOptions{Reverse: true}, "db"},
		{between("c", "z"), engine.ScanOptions{Reverse: true}, "fd"},
		{between("a", "b"), engine.ScanOptions{Reverse: true}, ""},
		{between("g", "z"), engine.ScanOptions{}, ""},
	} {
		var got strings.Builder
		require.NoError(t, r.Scan(tc.r, tc.opts, func(key, _ []byte) error {
			_, err := got.Write(key)
			return err
		}))
		assert.Equal(t, tc.want, got.String(), "%v %+v", tc.r, tc.opts)
	}
	stop := errors.New("stop")
	require.ErrorIs(t, r.Scan(keys.All(), engine.ScanOptions{}, func(_, _ []byte) error { return stop }), stop)
}
