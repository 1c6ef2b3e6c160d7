package bench

import (
	"runtime"
	"runtime/metrics"
	"time"
)

// usage is what the process has used so far.
type usage struct {
	time               time.Time
	allocs, allocBytes uint64
	cpu                time.Duration
	written            int64 // bytes
}

func readUsage() usage {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	u := usage{time: time.Now(), allocs: stats.Mallocs, allocBytes: stats.TotalAlloc}
	u.cpu, u.written = systemUsage()
	return u
}

func readMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// A memoryWatch finds how far memory rises above where it began.
type memoryWatch struct {
	quit, done    chan struct{}
	private, heap int64 // the greatest rises; read once done is closed
}

func watchMemory() *memoryWatch {
	const liveHeap = "/gc/heap/live:bytes"
	w := &memoryWatch{quit: make(chan struct{}), done: make(chan struct{})}
	private, heap := privateMemory(), readMetric(liveHeap)
	go func() {
		defer close(w.done)
		tick := time.NewTicker(50 * time.Millisecond)
		defer tick.Stop()
		for last := false; !last; {
			select {
			case <-w.quit:
				last = true
			case <-tick.C:
			}
			w.private = max(w.private, privateMemory()-private)
			w.heap = max(w.heap, readMetric(liveHeap)-heap)
		}
	}()
	return w
}

func (w *memoryWatch) stop() (private, liveHeap float64) {
	close(w.quit)
	<-w.done
	return float64(w.private), float64(w.heap)
}
