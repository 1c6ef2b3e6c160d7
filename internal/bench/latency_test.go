package bench

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/bench/workload"
)

func TestPercentilesWeighEveryStepAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		samplers := []sampler{{nanos: make([]float32, 0, 512)}, {nanos: make([]float32, 0, 512)}}
		run := func(s *sampler, steps int, latency func(i int) time.Duration) {
			i := 0
			units, err := s.loop(func() (int, error) {
				if i++; i > steps {
					return 0, workload.ErrFinished
				}
				time.Sleep(latency(i))
				return 1, nil
			}, new(stopFlag))
			require.NoError(t, err)
			require.EqualValues(t, steps, units)
		}
		// The slow client fills as much of its buffer as the quick one, with 5% of the steps.
		run(&samplers[0], 9500, func(i int) time.Duration { return time.Duration(i) })
		run(&samplers[1], 500, func(int) time.Duration { return time.Second })
		p50, p99, p999 := percentiles(samplers)
		assert.InEpsilon(t, 5000, p50, 0.02)
		assert.InEpsilon(t, 1e9, p99, 1e-6)
		assert.InEpsilon(t, 1e9, p999, 1e-6)
	})
}
