package trace

import (
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"sync"
	"time"
)

// flushInterval bounds how long an event waits in a frame that is not full, so
// that the trace of a stuck program reaches its file.
const flushInterval = time.Second

// A recording is one trace in the making: encoded frames on their way to a
// writer or, in a ring, to being overwritten. The Tracer's mu guards it, and is
// never held across a write.
//
// Listings are exempt from the limit on buffered bytes. They are made with the
// lock tables frozen, when neither waiting nor dropping would do.
type recording struct {
	cur  frame
	n    uint64        // events encoded
	now  time.Duration // the last reading of the clock
	lost uint64        // events dropped and not yet reported
	over bool          // buffered is past the limit; never set in a ring

	began    time.Time
	opts     Options
	full     [][]byte // closed frames, oldest first
	spare    [][]byte // memory for new frames
	buffered int      // bytes in full and with the writer
	wrapped  bool     // the ring has dropped a frame
	closed   bool

	room *sync.Cond    // signals that over is clear, or closed set
	wake chan struct{} // rouses the writer; nil in a ring
	done chan error    // the writer's result
}

// newRecording starts a recording to w, or to a ring if w is nil.
func newRecording(mu *sync.Mutex, w io.Writer, opts Options) *recording {
	r := &recording{cur: newFrame(nil, 0), began: time.Now(), opts: opts, room: sync.NewCond(mu)}
	if w != nil {
		r.wake, r.done = make(chan struct{}, 1), make(chan error, 1)
		go func() { r.done <- r.drain(mu, w) }()
	}
	return r
}

func (r *recording) isRing() bool { return r.wake == nil }

func (r *recording) startEvent(flags Flags) *Event {
	return &Event{Kind: Start, Flags: flags, Other: uint64(r.began.UnixNano())}
}

func (r *recording) open(store Event, listing iter.Seq[Event]) {
	r.add(r.startEvent(0))
	if store.Kind == Open {
		r.add(&store)
	}
	r.list(listing)
}

func (r *recording) close(listing iter.Seq[Event]) {
	r.reportLost()
	r.add(&Event{Kind: Stop})
	r.list(listing)
	r.reportLost()
	r.add(&Event{Kind: End})
	r.rotate()
	r.closed = true
	r.room.Broadcast()
}

func (r *recording) list(listing iter.Seq[Event]) {
	for e := range listing {
		r.add(&e)
	}
}

// wait returns the writer's result, after close. It is called without mu.
func (r *recording) wait() error {
	if r.isRing() {
		return nil
	}
	return <-r.done
}

// record adds e if the buffer has room, or can be waited for.
func (r *recording) record(e *Event) {
	if (r.over || r.lost != 0) && !r.admit() {
		return
	}
	r.add(e)
}

func (r *recording) admit() bool {
	for r.over && r.opts.Lossless && !r.closed {
		r.room.Wait()
	}
	if r.over || r.closed {
		r.lost++
		return false
	}
	r.reportLost()
	return true
}

func (r *recording) reportLost() {
	if r.lost != 0 {
		r.add(&Event{Kind: Lost, Other: r.lost})
		r.lost = 0
	}
}

func (r *recording) add(e *Event) {
	if tooLarge(e) {
		r.lost++
		return
	}
	if kinds[e.Kind].traits&timed != 0 {
		r.now = time.Since(r.began)
	}
	r.cur.add(e, r.now)
	r.n++
	if len(r.cur.buf) >= frameBytes {
		r.rotate()
	}
}

// rotate closes the current frame and starts another.
func (r *recording) rotate() {
	if !r.cur.empty() {
		r.full = append(r.full, r.cur.buf)
		r.buffered += len(r.cur.buf)
		r.cur = newFrame(r.frameMemory(), r.n)
	}
	if !r.isRing() {
		r.over = r.buffered > r.opts.BufferSize
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
}

func (r *recording) frameMemory() []byte {
	var buf []byte
	for r.isRing() && r.buffered > r.opts.BufferSize && len(r.full) > 1 {
		buf, r.full = r.full[0], r.full[1:]
		r.buffered -= len(buf)
		r.wrapped = true
	}
	if last := len(r.spare) - 1; last >= 0 {
		buf, r.spare = r.spare[last], r.spare[:last]
	}
	return slices.Grow(buf[:0], frameBytes+frameBytes/64)
}

// copyRing returns a recording with the ring's contents that drops nothing.
func (r *recording) copyRing() *recording {
	c := &recording{
		cur: frame{buf: slices.Clone(r.cur.buf), last: r.cur.last},
		n:   r.n, now: r.now, lost: r.lost, began: r.began, room: r.room,
		opts: Options{BufferSize: math.MaxInt},
	}
	if r.wrapped {
		start := newFrame(nil, 0)
		start.add(r.startEvent(Partial), 0)
		c.full = append(c.full, start.buf)
	}
	for _, buf := range r.full {
		c.full = append(c.full, slices.Clone(buf))
	}
	return c
}

// drain is the writer's goroutine. After an error it goes on taking frames, so
// that a lossless recording does not stall.
func (r *recording) drain(mu *sync.Mutex, w io.Writer) error {
	tick := time.NewTicker(flushInterval)
	defer tick.Stop()
	err := writeFrames(w, fileHeader(), nil)
	for {
		select {
		case <-r.wake:
		case <-tick.C:
			mu.Lock()
			r.rotate()
			mu.Unlock()
		}
		mu.Lock()
		frames, closed := r.full, r.closed
		r.full = nil
		mu.Unlock()
		if err == nil {
			err = writeFrames(w, nil, frames)
		}
		if closed {
			return err
		}
		mu.Lock()
		r.recycle(frames)
		mu.Unlock()
	}
}

func (r *recording) recycle(frames [][]byte) {
	for _, buf := range frames {
		r.buffered -= len(buf)
		if len(r.spare)*frameBytes < r.opts.BufferSize && cap(buf) <= 2*frameBytes {
			r.spare = append(r.spare, buf)
		}
	}
	r.over = r.buffered > r.opts.BufferSize
	r.room.Broadcast()
}

func writeFrames(w io.Writer, header []byte, frames [][]byte) error {
	var err error
	if header != nil {
		_, err = w.Write(header)
	}
	for i := 0; err == nil && i < len(frames); i++ {
		_, err = w.Write(seal(frames[i]))
	}
	if err != nil {
		return fmt.Errorf("trace: writing: %w", err)
	}
	return nil
}
