package main

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

const (
	quietStart = 400 * time.Millisecond // work shorter than this shows nothing
	frameTime  = 100 * time.Millisecond
)

// A meter counts the bytes of some long work. As a writer, it counts what it is given.
type meter struct {
	done   atomic.Int64
	total  atomic.Int64 // 0 if it is not known
	hidden atomic.Bool  // the work's own input or output is on the screen
}

func (m *meter) Write(p []byte) (int, error) {
	m.done.Add(int64(len(p)))
	return len(p), nil
}

// withMeter runs work. If standard error is a terminal it shows work's meter there,
// and clears it at the end.
func withMeter(cmd *cobra.Command, doing string, work func(*meter) error) error {
	m := new(meter)
	if isTerminal(cmd.ErrOrStderr()) {
		ctx, stop := context.WithCancel(cmd.Context())
		var drawing sync.WaitGroup
		drawing.Go(func() { m.draw(ctx, cmd.ErrOrStderr(), doing) })
		defer drawing.Wait()
		defer stop()
	}
	return work(m)
}

// draw shows a bar while there is a total to reach, and a spinner otherwise. Only
// the terminal can fail the bar's calls, and the work does not depend on it.
func (m *meter) draw(ctx context.Context, w io.Writer, doing string) {
	var bar *progressbar.ProgressBar
	var shown phase
	for wait := quietStart; ; wait = frameTime {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
		done, now := m.phase(doing)
		if bar != nil && (now != shown || ctx.Err() != nil) {
			_ = bar.Clear()
			bar = nil
		}
		if ctx.Err() != nil || m.hidden.Load() {
			return
		}
		if bar == nil {
			bar, shown = now.newBar(w), now
		}
		_ = bar.Set64(done)
		bar.Describe(now.doing) // which draws it even if it has not moved
	}
}

// A phase is a stretch of work that one bar can show.
type phase struct {
	doing   string
	total   int64 // -1 for a spinner
	counted bool
}

func (m *meter) phase(doing string) (done int64, p phase) {
	done, total := m.done.Load(), m.total.Load()
	switch {
	case total == 0:
		return done, phase{doing, -1, done > 0}
	case done < total:
		return done, phase{doing, total, true}
	}
	return 0, phase{doing: doing + ": finishing", total: -1}
}

func (p phase) newBar(w io.Writer) *progressbar.ProgressBar {
	return progressbar.NewOptions64(p.total, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(p.doing),
		progressbar.OptionSetWidth(24), progressbar.OptionShowBytes(p.counted), progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetSpinnerChangeInterval(0))
}
