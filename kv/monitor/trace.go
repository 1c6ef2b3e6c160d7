package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/boltwork/boltwork/trace"
)

const (
	maxTraceSeconds = 300
	// A client has this long to take a trace, once it is recorded.
	downloadTime = time.Minute
)

func (h handler) serveTrace(w http.ResponseWriter, r *http.Request) {
	seconds, err := strconv.ParseFloat(cmp.Or(r.URL.Query().Get("seconds"), "5"), 64)
	if inRange := seconds > 0 && seconds <= maxTraceSeconds; err != nil || !inRange {
		http.Error(w, fmt.Sprintf("seconds must be a number above 0 and at most %d", maxTraceSeconds), http.StatusBadRequest)
		return
	}
	length := time.Duration(seconds * float64(time.Second))
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", time.Now().UTC().Format(`attachment; filename="boltwork-20060102-150405.trace"`))
	if r.Method == http.MethodHead {
		return
	}
	// This replaces the server's WriteTimeout, which a long trace would outlast. Not
	// every ResponseWriter has deadlines.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(length + downloadTime))

	if err = record(r.Context(), w, h.db.Tracer(), length); errors.Is(err, trace.ErrStarted) {
		err = h.db.Tracer().Dump(w)
	}
	if errors.Is(err, trace.ErrNoRing) {
		w.Header().Del("Content-Disposition")
		http.Error(w, "another trace is being recorded; try again when it has ended", http.StatusConflict)
	}
}

// record traces to w for a time, or until ctx ends or w fails. The store never
// waits for w: events that w is too slow for are dropped, and the trace says so.
//
// The tracer writes from its own goroutine. The pipe keeps that away from w, which
// must not be used once the request is over.
func record(ctx context.Context, w io.Writer, tracer *trace.Tracer, length time.Duration) error {
	pipe, sink := io.Pipe()
	if err := tracer.Start(sink, trace.Options{}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, length)
	stopped := make(chan error)
	context.AfterFunc(ctx, func() { stopped <- cmp.Or(tracer.Stop(), sink.Close()) })
	_, err := io.Copy(w, pipe)
	_ = pipe.Close() // it never fails
	cancel()
	return cmp.Or(err, <-stopped)
}
