package boltwork_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench"
	"github.com/boltwork/boltwork/internal/bench/engine/boltwork"
	"github.com/boltwork/boltwork/internal/bench/engine/enginetest"
	"github.com/boltwork/boltwork/trace/check"
)

func TestEngine(t *testing.T) { enginetest.Run(t, boltwork.Engine) }

func TestTraceIsCompleteAndLabelled(t *testing.T) {
	p := enginetest.Plan(t, boltwork.Engine)
	p.Workloads, p.Probes.Trace = p.Workloads[1:2], filepath.Join(t.TempDir(), "trace")
	cases, err := bench.Run(t.Context(), p)
	require.NoError(t, err)
	file, err := os.ReadFile(p.Probes.Trace)
	require.NoError(t, err)
	assert.Contains(t, string(file), "transfer")
	report, err := check.Trace(bytes.NewReader(file))
	require.NoError(t, err)
	assert.Equal(t, check.OK, report.Verdict, report)
	assert.GreaterOrEqual(t, float64(report.Transactions), cases[0].Results[0].Median.Units)
}

func TestTuningReachesTheStore(t *testing.T) {
	p := enginetest.Plan(t, boltwork.Engine)
	p.Workloads, p.Params.Keys, p.Params.ValueSize = p.Workloads[:1], 1000, 4<<10
	p.Tuning.SyncDelay, p.Tuning.ShardSize = 5*time.Millisecond, 1<<20
	cases, err := bench.Run(t.Context(), p)
	require.NoError(t, err)
	result := cases[0].Results[0]
	require.True(t, result.Valid(), "%+v", result)
	assert.GreaterOrEqual(t, result.Median.P50, float64(p.Tuning.SyncDelay))
	assert.Greater(t, result.Median.Shards, 1.0)
}
