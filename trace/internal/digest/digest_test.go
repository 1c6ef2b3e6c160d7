package digest_test

import (
	"bytes"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/internal/digest"
)

// A job begins at a time, takes exclusive locks on prefixes, and then holds them.
type job struct {
	label       string
	begin, hold time.Duration
	prefixes    []string
}

// tally runs jobs on a real lock manager, and digests what happened from one
// time to another.
func tally(t *testing.T, from, to time.Duration, jobs ...job) *digest.Tally {
	t.Helper()
	var buf bytes.Buffer
	synctest.Test(t, func(t *testing.T) {
		var tr trace.Tracer
		m := rangelock.New(rangelock.Options{Tracer: &tr})
		var wg sync.WaitGroup
		for _, j := range jobs {
			wg.Go(func() {
				time.Sleep(j.begin)
				o := m.NewOwner()
				o.Begin(j.label)
				defer o.Release()
				for _, prefix := range j.prefixes {
					assert.NoError(t, o.Lock(t.Context(), keys.Prefix([]byte(prefix)), rangelock.Exclusive))
				}
				time.Sleep(j.hold)
			})
		}
		time.Sleep(from)
		require.NoError(t, tr.Start(&buf, trace.Options{Lossless: true}))
		time.Sleep(to - from)
		require.NoError(t, tr.Stop())
		wg.Wait()
	})
	var tally digest.Tally
	require.NoError(t, digest.Read(&buf, &tally))
	return &tally
}

// causes returns the cause of each label's longest wait.
func causes(t *digest.Tally) map[string]string {
	causes := map[string]string{}
	for _, row := range t.Labels(100, digest.ByWait) {
		if row.Waits != 0 {
			causes[row.Label] = row.Longest.Cause.Label
		}
	}
	return causes
}

func TestBlameFallsOnTheSlowOneInAConvoy(t *testing.T) {
	got := tally(t, 0, 1000,
		job{"first", 1, 5, []string{"a"}},
		job{"slow", 2, 100, []string{"a"}},
		job{"third", 3, 1, []string{"a"}},
		job{"fourth", 4, 1, []string{"a"}},
	)
	assert.Equal(t, map[string]string{"slow": "first", "third": "slow", "fourth": "slow"}, causes(got))
	assert.EqualValues(t, 4+103+103, got.Waited)
	assert.Equal(t, "slow", got.Culprits(1)[0].Label)
	assert.Empty(t, got.Stuck)
}

var chain = []job{
	{"root", 1, 100, []string{"a"}},
	{"middle", 2, 1, []string{"b", "a1"}},
	{"outer", 3, 1, []string{"c", "b"}},
	{"last", 4, 1, []string{"c"}},
}

func TestBlamePassesDownAChain(t *testing.T) {
	for name, c := range map[string]struct {
		from, to time.Duration
		stuck    int
	}{
		"whole":            {0, 1000, 0},
		"started late":     {50, 1000, 0},
		"stopped early":    {0, 50, 3},
		"only its listing": {40, 50, 3},
	} {
		got := tally(t, c.from, c.to, chain...)
		assert.Equal(t, map[string]string{"middle": "root", "outer": "root", "last": "root"}, causes(got), name)
		assert.Equal(t, `["a", "b")`, got.Culprits(1)[0].Range.String(), name)
		assert.Len(t, got.Stuck, c.stuck, name)
		assert.EqualValues(t, 4, got.Transactions, name)
	}
}

func TestNeighbouringRangesAreShownAsOne(t *testing.T) {
	got := tally(t, 0, 1000,
		job{"scan", 1, 100, []string{"c", "d", "x", "b"}},
		job{"writer", 2, 1, []string{"c1"}},
	)
	assert.Equal(t, `["b", "e")`, got.Culprits(1)[0].Range.String())
}
