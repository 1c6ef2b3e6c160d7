package trace

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/boltwork/boltwork/internal/spin"
)

// Errors of a [Tracer] that is asked for something in the wrong state.
var (
	ErrStarted  = errors.New("trace: already recording")
	ErrNoRing   = errors.New("trace: not recording to a ring")
	errNoTracer = errors.New("trace: nil Tracer")
)

// DefaultBufferSize is the memory that a recording uses unless told otherwise.
const DefaultBufferSize = 16 << 20

// Options configure [Tracer.Start]. The zero value never slows the store to
// the writer's pace.
type Options struct {
	// Lossless makes the store wait when the buffer is full. Otherwise events
	// are dropped and counted, and the trace cannot be proved correct.
	Lossless bool

	// BufferSize is how many bytes of events may wait for the writer.
	// Zero means DefaultBufferSize.
	BufferSize int
}

// A Lister lets a trace begin and end with the live locks. It takes the mutex
// of every lock table, calls frozen exactly once, and then releases them. The
// sequence gives a [ListLock] for each sublock, followed by a [ListHolder] for
// each of its holders. Recording starts or stops inside frozen, so no change to
// a sublock falls between the listing and the events.
type Lister func(frozen func(listing iter.Seq[Event]))

// A Tracer is the switch through which one store, or one lock manager, is
// traced. The zero value is off and ready to use; a nil Tracer is always off.
// Its methods may be called from any goroutine.
//
// Lock order: control, the lister's mutexes, mu.
type Tracer struct {
	on atomic.Bool // rec != nil
	_  [63]byte    // keeps the readers of on off the cache line of mu

	mu    spin.Mutex // orders all events; guards the fields below
	rec   *recording
	store Event // the Open event that describes the store now, if there is one

	control sync.Mutex // serializes starting and stopping; guards lister
	lister  Lister
}

// On reports whether events are being recorded. Test it before building one.
func (t *Tracer) On() bool { return t != nil && t.on.Load() }

// Emit records e, after every event whose Emit has returned. It copies what it
// needs, does not allocate, and does nothing if tracing is off.
func (t *Tracer) Emit(e Event) {
	if t.On() {
		t.emit(&e)
	}
}

func (t *Tracer) emit(e *Event) {
	t.mu.Lock()
	if t.rec != nil {
		t.rec.record(e)
	}
	t.mu.Unlock()
}

// Opened emits [Open]. A store calls it, whether or not tracing is on, before
// its first transaction and before recovery writes to a shard; a trace that
// starts later learns the store's state from it.
func (t *Tracer) Opened(durable uint64, noSync bool) {
	if t == nil {
		return
	}
	e := Event{Kind: Open, Seq: durable}
	if noSync {
		e.Flags = NoSync
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store = e
	if t.rec != nil {
		t.rec.record(&e)
	}
}

// Synced emits [Sync]. The log calls it, whether or not tracing is on, after
// each sync and before anyone can learn of that sync.
func (t *Tracer) Synced(seq uint64) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.store.Kind, t.store.Seq = Open, max(t.store.Seq, seq)
	if t.rec != nil {
		t.rec.record(&Event{Kind: Sync, Seq: seq})
	}
}

// SetLister registers the lock manager's lister, replacing any other. The
// manager calls it before its first lock, holding none of its own mutexes.
func (t *Tracer) SetLister(l Lister) {
	if t == nil {
		return
	}
	t.control.Lock()
	defer t.control.Unlock()
	t.lister = l
}

// Start records to w until [Tracer.Stop]. A goroutine does the writing, within
// a second of each event. If w fails, the rest of the trace is discarded and
// Stop returns the error; the store never notices.
func (t *Tracer) Start(w io.Writer, opts Options) error {
	if w == nil {
		return errors.New("trace: nil writer")
	}
	return t.start(w, opts)
}

// StartRing keeps the last size bytes of events in memory, for [Tracer.Dump],
// until [Tracer.Stop]. A size of zero means DefaultBufferSize.
func (t *Tracer) StartRing(size int) error { return t.start(nil, Options{BufferSize: size}) }

func (t *Tracer) start(w io.Writer, opts Options) error {
	if t == nil {
		return errNoTracer
	}
	if opts.BufferSize < 0 {
		return errors.New("trace: negative buffer size")
	}
	opts.BufferSize = cmp.Or(opts.BufferSize, DefaultBufferSize)
	t.control.Lock()
	defer t.control.Unlock()
	if t.On() {
		return ErrStarted
	}
	t.freeze(func(listing iter.Seq[Event]) {
		t.rec = newRecording(&t.mu.Mutex, w, opts)
		t.rec.open(t.store, listing)
		t.on.Store(true)
	})
	return nil
}

// Stop ends the trace and returns once the writer has taken all of it, with the
// writer's first error. It does not close the writer. Stopping a Tracer that is
// off does nothing.
func (t *Tracer) Stop() error {
	if t == nil {
		return nil
	}
	t.control.Lock()
	if !t.On() {
		t.control.Unlock()
		return nil
	}
	var rec *recording
	t.freeze(func(listing iter.Seq[Event]) {
		t.on.Store(false)
		rec, t.rec = t.rec, nil
		rec.close(listing)
	})
	t.control.Unlock()
	return rec.wait()
}

// Dump writes the contents of the ring to w as a trace that ends with the live
// locks. Recording goes on, and the store does not wait for w.
func (t *Tracer) Dump(w io.Writer) error {
	if t == nil {
		return ErrNoRing
	}
	var dump *recording
	t.control.Lock()
	t.freeze(func(listing iter.Seq[Event]) {
		if t.rec != nil && t.rec.isRing() {
			dump = t.rec.copyRing()
			dump.close(listing)
		}
	})
	t.control.Unlock()
	if dump == nil {
		return ErrNoRing
	}
	return writeFrames(w, fileHeader(), dump.full)
}

// freeze calls fn while no lock can change and no event can be emitted.
func (t *Tracer) freeze(fn func(listing iter.Seq[Event])) {
	frozen := func(listing iter.Seq[Event]) {
		t.mu.Lock()
		defer t.mu.Unlock()
		fn(listing)
	}
	if t.lister == nil {
		frozen(func(func(Event) bool) {})
		return
	}
	t.lister(frozen)
}
