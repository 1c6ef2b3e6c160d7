package bench_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/boltwork/boltwork/internal/bench"
	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/internal/bench/engine/enginetest"
	"github.com/boltwork/boltwork/internal/bench/workload"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func right(name string, role engine.Role) engine.Engine {
	return enginetest.Faulty(name, role, enginetest.Faults{})
}

func plan(t *testing.T, name string, engines ...engine.Engine) *bench.Plan {
	p := enginetest.Plan(t, engines...)
	p.Workloads = slices.DeleteFunc(slices.Clone(p.Workloads), func(w workload.Workload) bool { return w.Name != name })
	return p
}

func TestEveryWorkloadRuns(t *testing.T) { enginetest.Run(t, right("memory", engine.Subject)) }

func TestRoundsInterleaveAndBadEnginesDropOut(t *testing.T) {
	forgetful := enginetest.Faulty("forgetful", engine.TxPeer, enginetest.Faults{
		Commit: func([]enginetest.Record) []enginetest.Record { return nil },
	})
	broken := engine.Engine{Name: "broken", Role: engine.TxPeer, Open: func(engine.Config) (engine.Store, error) {
		return nil, errors.New("no disk")
	}}
	p := plan(t, "put", right("subject", engine.Subject), forgetful, broken)
	p.Clients, p.Rounds, p.Warmup = []int{1}, 2, time.Millisecond
	var turns []string
	p.Announce = func(turn string) { turns = append(turns, turn[len("put, 1 client, "):]) }

	cases, err := bench.Run(t.Context(), p)
	require.NoError(t, err)
	assert.Equal(t, []string{"subject", "forgetful", "broken", "bare sync", "forgetful", "broken", "bare sync", "subject"}, turns)
	assert.Len(t, turns, p.Turns())
	c := cases[0]
	assert.Len(t, c.Results[0].Rounds, 2)
	assert.Positive(t, c.Results[0].Median.Disk)
	assert.Contains(t, c.Results[1].Wrong, "is at version")
	assert.Contains(t, c.Results[2].Failed, "no disk")
	assert.Nil(t, c.VersusBest)
	assert.Equal(t, "bare sync", c.VersusLimit.Engine)
}

// A twiceStore runs each transaction twice, and is slow to close.
type twiceStore struct{ engine.Store }

const slowClose = 30 * time.Millisecond

func (s twiceStore) Client() engine.Client { return twiceClient{s.Store.Client()} }

func (s twiceStore) Close() error {
	time.Sleep(slowClose)
	return s.Store.Close()
}

type twiceClient struct{ engine.Client }

func (c twiceClient) Update(guards []uint64, fn func(engine.Tx) error) error {
	_ = c.Client.Update(guards, func(tx engine.Tx) error { return errors.Join(fn(tx), errors.New("abort")) })
	return c.Client.Update(guards, fn)
}

func TestRetriesAndCloseAreCounted(t *testing.T) {
	inner := right("twice", engine.Subject)
	e := inner
	e.Open = func(cfg engine.Config) (engine.Store, error) {
		s, err := inner.Open(cfg)
		return twiceStore{s}, err
	}
	p := plan(t, "transfer", e)
	p.Workloads, p.Warmup = append(p.Workloads, plan(t, "fill").Workloads...), time.Millisecond
	cases, err := bench.Run(t.Context(), p)
	require.NoError(t, err)
	assert.InDelta(t, 1, cases[0].Results[0].Median.Retries, 1e-9)
	fill := cases[1].Results[0].Median
	assert.InDelta(t, p.Params.Keys, fill.Units, 0)
	assert.GreaterOrEqual(t, fill.Seconds, slowClose.Seconds())
}

func TestAWrongModeIsNotHiddenByARightOne(t *testing.T) {
	e := engine.Engine{Name: "modal", Role: engine.TxPeer, Modes: []string{"right", "wrong", "also right"}}
	e.Open = func(cfg engine.Config) (engine.Store, error) {
		var faults enginetest.Faults
		if cfg.Mode == "wrong" {
			faults.Commit = func(w []enginetest.Record) []enginetest.Record { return w[1:] }
		}
		return enginetest.Faulty(e.Name, e.Role, faults).Open(cfg)
	}
	cases, err := bench.Run(t.Context(), plan(t, "fill", e))
	require.NoError(t, err)
	require.Len(t, cases[0].Results, 1)
	assert.Equal(t, "wrong", cases[0].Results[0].Mode)
}

func TestCancelKeepsFinishedCasesAndCleansUp(t *testing.T) {
	p := plan(t, "fill", right("memory", engine.Subject))
	p.Workloads, p.Duration = append(p.Workloads, plan(t, "get").Workloads...), time.Hour
	require.NoError(t, os.WriteFile(filepath.Join(p.Dir, "mine"), nil, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p.Announce = func(turn string) {
		if turn == "get, 4 clients, memory" {
			time.AfterFunc(20*time.Millisecond, cancel)
		}
	}
	cases, err := bench.Run(ctx, p)
	require.ErrorIs(t, err, context.Canceled)
	assert.Len(t, cases, 1)
	left, err := os.ReadDir(p.Dir)
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, "mine", left[0].Name())
}

func TestProbesWriteAFileForEachTurnAndOverwriteNone(t *testing.T) {
	p, dir := plan(t, "get", right("first", engine.Subject), right("second", engine.TxPeer)), t.TempDir()
	p.Probes = bench.Probes{Memory: filepath.Join(dir, "mem"), Mutex: filepath.Join(dir, "mutex")}
	p.Rounds = 2
	_, err := bench.Run(t.Context(), p)
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(dir, "m*"))
	require.NoError(t, err)
	assert.Equal(t, []string{p.Probes.Memory, p.Probes.Memory + ".2", p.Probes.Mutex, p.Probes.Mutex + ".2"}, files)

	_, err = bench.Run(t.Context(), p)
	assert.ErrorIs(t, err, os.ErrExist)
}
