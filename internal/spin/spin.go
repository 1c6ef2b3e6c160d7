// Package spin waits briefly without giving up the processor.
//
// A sync.Mutex never spins while other goroutines are runnable, so with many
// clients a contended Lock parks at once. A transaction that parks with range
// locks held starts a convoy, and parking costs more than the critical sections
// that it waits for.
package spin

import (
	"runtime"
	"sync"
)

// Poll reports whether done becomes true within about ten microseconds, which
// is enough for a short transaction on another processor to finish.
func Poll(done func() bool) bool {
	for i := range 256 {
		if done() {
			return true
		}
		if i == 16 && runtime.GOMAXPROCS(0) == 1 {
			break
		}
		for range 100 { // a pause that touches no memory
		}
	}
	return false
}

// A Mutex is a sync.Mutex that polls before it parks.
type Mutex struct{ sync.Mutex }

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.TryLock() && !Poll(m.TryLock) {
		m.Mutex.Lock()
	}
}
