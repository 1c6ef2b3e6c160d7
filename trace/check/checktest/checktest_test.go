package checktest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check/checktest"
)

// A witness is a test that notes its failure instead of failing.
type witness struct {
	testing.TB
	cleanup func()
	failure string
}

func (w *witness) Helper()                           {}
func (w *witness) Cleanup(fn func())                 { w.cleanup = fn }
func (w *witness) Errorf(format string, args ...any) { w.failure = fmt.Sprintf(format, args...) }

func ExampleStart() {
	t := &witness{} // in a test, its *testing.T
	tracer := checktest.Start(t)
	tracer.Emit(trace.Event{Kind: trace.Snapshot, Seq: 1}) // a store would take it in its Options
	t.cleanup()
	fmt.Println(t.failure)
	// Output:
	// trace check: violated: rule 9 (the log sync comes first)
	// seq 1 is shown to a snapshot, but the log is synced only to seq 0
	// > 1 0.000000000 snapshot seq=1
}

func TestALongTraceEndsWhateverItsVerdict(t *testing.T) {
	for seq, fails := range []bool{false, true} {
		w := &witness{TB: t}
		tracer := checktest.Start(w)
		key := make([]byte, 1<<10)
		tracer.Emit(trace.Event{Kind: trace.Snapshot, Seq: uint64(seq)})
		for range 2 * trace.DefaultBufferSize / len(key) {
			tracer.Emit(trace.Event{Kind: trace.Split, Start: key})
		}
		w.cleanup()
		assert.Equal(t, fails, w.failure != "", w.failure)
	}
}
