package kvraft

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/kv"
)

func openLog(t *testing.T, dir string) *LogStore {
	t.Helper()
	s, err := OpenLogStore(dir, nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The steps are Raft's: append, drop a prefix, drop a suffix, skip to a snapshot.
func TestLogMatchesASlice(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
	s, next := openLog(t, dir), uint64(1)
	require.NoError(t, s.SetUint64([]byte("term"), 7))
	var model []*raft.Log
	for step := range 300 {
		switch n, cut := len(model), random.IntN(len(model)+1); {
		case step%50 == 49:
			require.NoError(t, s.Close())
			s = openLog(t, dir)
		case step%20 == 19:
			next += 100
		case random.IntN(6) == 0 && cut > 0:
			require.NoError(t, s.DeleteRange(model[0].Index, model[cut-1].Index))
			model = model[cut:]
		case random.IntN(6) == 0 && cut < n:
			require.NoError(t, s.DeleteRange(model[cut].Index, model[n-1].Index))
			model, next = model[:cut], model[cut].Index
		default:
			for range random.IntN(5) {
				model = append(model, &raft.Log{Index: next, Term: uint64(step), Data: []byte{byte(step)}})
				next++
			}
			require.NoError(t, s.StoreLogs(model[n:]))
		}
		var first, last uint64
		var got raft.Log
		for _, want := range model {
			require.NoError(t, s.GetLog(want.Index, &got))
			require.Equal(t, *want, got)
			first, last = model[0].Index, want.Index
		}
		require.Equal(t, first, must(s.FirstIndex()))
		require.Equal(t, last, must(s.LastIndex()))
		require.Same(t, raft.ErrLogNotFound, s.GetLog(first-1, &got))
		require.Same(t, raft.ErrLogNotFound, s.GetLog(last+1, &got))
	}
	require.Equal(t, uint64(7), must(s.GetUint64([]byte("term"))))
}

func TestLogKeepsEveryField(t *testing.T) {
	s := openLog(t, t.TempDir())
	want := raft.Log{
		Index: math.MaxUint64, Term: math.MaxUint64 - 1, Type: raft.LogConfiguration,
		Data: []byte("data"), Extensions: []byte("more"), AppendedAt: time.Date(2400, 1, 2, 3, 4, 5, 6, time.UTC),
	}
	require.NoError(t, s.StoreLog(&want))
	require.NoError(t, s.DeleteRange(math.MaxUint64, 1))
	var got raft.Log
	require.NoError(t, s.GetLog(want.Index, &got))
	require.Equal(t, want, got)

	require.NoError(t, s.Set(nil, []byte("vote")))
	require.NoError(t, s.DeleteRange(0, math.MaxUint64))
	require.Zero(t, must(s.LastIndex()))
	require.Equal(t, "vote", string(must(s.Get(nil))))
}

func TestLogRefusals(t *testing.T) {
	_, err := OpenLogStore(t.TempDir(), &kv.Options{NoSync: true})
	require.ErrorIs(t, err, kv.ErrInvalid)

	s := openLog(t, t.TempDir())
	require.ErrorIs(t, s.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2, Data: make([]byte, MaxEntrySize+1)}}), kv.ErrTooLarge)
	require.Zero(t, must(s.LastIndex()))

	require.Nil(t, must(s.Get([]byte("k"))))
	require.Zero(t, must(s.GetUint64([]byte("k"))))
	require.NoError(t, s.Set([]byte("k"), nil))
	_, err = s.GetUint64([]byte("k"))
	require.ErrorIs(t, err, kv.ErrCorrupt)

	// Raft must not take a failure for a vote that was never cast.
	require.NoError(t, s.Close())
	_, err = s.GetUint64([]byte("other"))
	require.ErrorIs(t, err, kv.ErrClosed)
	_, err = s.LastIndex()
	require.ErrorIs(t, err, kv.ErrClosed)
}

func FuzzEntry(f *testing.F) {
	whole := appendEntry(nil, &raft.Log{Term: 1, Data: []byte("data"), Extensions: []byte("more")})
	for n := range len(whole) + 1 {
		f.Add(whole[:n])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if e, err := decodeEntry(1, b); err == nil {
			require.Equal(t, b, appendEntry(nil, &e))
		}
	})
}
