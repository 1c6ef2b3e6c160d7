// Package checktest makes a test fail unless its own trace proves that it
// locked correctly.
package checktest

import (
	"io"
	"testing"

	"github.com/boltwork/boltwork/trace"
	"github.com/boltwork/boltwork/trace/check"
)

// Start returns a Tracer, for one store or lock manager at a time, whose events
// are checked as they happen. The trace ends in a cleanup of tb, which fails
// the test unless the verdict is ok.
func Start(tb testing.TB) *trace.Tracer {
	tb.Helper()
	r, w := io.Pipe()
	tracer := new(trace.Tracer)
	if err := tracer.Start(w, trace.Options{Lossless: true}); err != nil {
		tb.Fatal(err)
	}
	reports := make(chan check.Report)
	go func() {
		report, _ := check.Trace(r) // an error is also in the report
		_ = r.Close()               // the recorder discards what follows a finding
		reports <- report
	}()
	tb.Cleanup(func() {
		_ = w.CloseWithError(tracer.Stop())
		if report := <-reports; report.Verdict != check.OK {
			tb.Errorf("trace check: %s", report)
		}
	})
	return tracer
}
