package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/spin"
)

// ErrClosed is returned by a [Log] after Close.
var ErrClosed = errors.New("log is closed")

// A Log appends records and makes them durable in groups. Its methods may be
// called from any goroutine.
//
// Invariants:
//  1. At most one group is being written; the next collects meanwhile.
//  2. A group is written by the first goroutine that waits for it, its leader.
//     A goroutine kept for the purpose would cost two more hand-offs a group.
//  3. A leader first lets the members of the group before wake. Those that append
//     again at once then share its sync, where otherwise a crowd would split into
//     two halves that take turns. But if waking takes more than half as long as the
//     sync did, the processors are the limit, and it goes ahead so that they do not
//     idle through the next. It waits for no timer and no user code, and a lone
//     writer waits for nobody.
//  4. After a failed write or sync nothing more is written.
type Log struct {
	opts  Options
	files files

	_         cpu.CacheLinePad
	published atomic.Uint64 // the last record whose Wait returns nil
	synced    atomic.Uint64 // the last durable record; published, unless NoSync
	segment   *segment      // the leader's

	_      cpu.CacheLinePad
	mu     spin.Mutex // guards the fields below; never held across I/O
	last   uint64
	open   *group // collecting
	latest *group // the one before: being written, or done; nil at first
	failed error  // never cleared
	spare  []byte
	stats  Stats
}

// A group is the records that share one frame and one sync.
type group struct {
	first uint64
	frame []byte // room for a header, then the records
	led   bool
	work  work
	done  chan struct{} // closed once err is set
	err   error

	// waiting counts the leader, and those who wait for it and have yet to wake.
	waiting   atomic.Int32
	patience  time.Time     // when the next leader has waited long enough for them
	dispersed chan struct{} // closed when it may go on
	disperse  sync.Once
}

// leave ends the caller's part in g, which is done.
func (g *group) leave() error {
	// The last few are worth waiting for in any case. A large crowd would be
	// overtaken, again and again, by those whom the next sync wakes.
	const few, crowd = 4, 128
	if n := g.waiting.Add(-1); n == 0 || n > few && n <= crowd && n%few == 0 && time.Until(g.patience) < 0 {
		g.disperse.Do(func() { close(g.dispersed) })
	}
	return g.err
}

// work is what a group's leader is asked to do besides writing it.
type work uint8

const (
	mustSync work = 1 << iota
	mustShrink
	mustRotate
)

func newGroup(first uint64, buffer []byte) *group {
	buffer = append(buffer[:0], zeros[:frameHeaderSize]...)
	return &group{first: first, frame: buffer, done: make(chan struct{}), dispersed: make(chan struct{})}
}

// Append buffers a copy of record and returns its sequence number, which is one
// more than the last. Nothing is written until somebody waits, so it is for the
// caller to bound what it appends before that, to under 4 GiB.
func (l *Log) Append(record []byte) (uint64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed != nil {
		return 0, l.failed
	}
	g := l.open
	if need := len(record) + binary.MaxVarintLen64; need > cap(g.frame)-len(g.frame) {
		g.frame = slices.Grow(g.frame, max(need, len(g.frame))) // append would copy a large group many times
	}
	g.frame = append(binary.AppendUvarint(g.frame, uint64(len(record))), record...)
	l.last++
	return l.last, nil
}

// Published returns the last record for which Wait returns nil at once.
func (l *Log) Published() uint64 { return l.published.Load() }

// Wait returns once the record seq, and all before it, are durable. After an
// error they may or may not be.
func (l *Log) Wait(seq uint64) error {
	if l.published.Load() >= seq {
		return nil
	}
	l.mu.Lock()
	switch {
	case l.published.Load() >= seq:
		l.mu.Unlock()
		return nil
	case seq < l.open.first && l.failed == nil:
		// It is not published, so its leader has yet to take mu and leave.
		return l.followAndUnlock(l.latest)
	}
	return l.joinAndUnlock(0)
}

// Sync makes every record appended so far durable, even with NoSync.
func (l *Log) Sync() error {
	l.mu.Lock()
	if l.synced.Load() == l.last {
		l.mu.Unlock()
		return nil
	}
	return l.joinAndUnlock(mustSync)
}

// Shrink moves on to a small segment if the current one is large, and has Trim
// keep no spare files until the log is busy again.
func (l *Log) Shrink() error {
	l.mu.Lock()
	return l.joinAndUnlock(mustShrink)
}

// Rotate is Shrink, and moves on from a small segment too. So no record appended
// later shares a file with one that was durable before.
func (l *Log) Rotate() error {
	l.mu.Lock()
	return l.joinAndUnlock(mustRotate)
}

// joinAndUnlock waits for the open group, and leads it if nobody does.
func (l *Log) joinAndUnlock(w work) error {
	if err := l.failed; err != nil {
		l.mu.Unlock()
		return err
	}
	g, before := l.open, l.latest
	if g.work |= w; g.led {
		return l.followAndUnlock(g)
	}
	g.led = true
	g.waiting.Add(1)
	l.mu.Unlock()
	if before != nil {
		<-before.dispersed
	}
	return l.lead(g)
}

func (l *Log) followAndUnlock(g *group) error {
	g.waiting.Add(1)
	l.mu.Unlock()
	<-g.done
	return g.leave()
}

// lead closes g to new records, writes it and wakes its members.
func (l *Log) lead(g *group) error {
	l.mu.Lock()
	last, err := l.last, l.failed
	l.latest, l.open, l.spare = g, newGroup(last+1, l.spare), nil
	l.mu.Unlock()

	began := time.Now()
	syncs := !l.opts.NoSync || g.work&mustSync != 0
	if err == nil {
		err = l.write(g, syncs)
	}
	if err == nil {
		if syncs {
			l.opts.Tracer.Synced(last)
			l.synced.Store(last)
		}
		l.published.Store(last)
	}

	l.mu.Lock()
	if int64(cap(g.frame)) <= l.files.fullSize/2 { // one large group leaves little behind
		l.spare = g.frame
	}
	if err != nil {
		l.failed = err
	} else if last >= g.first {
		l.stats.add(last+1-g.first, len(g.frame))
	}
	l.mu.Unlock()
	g.frame, g.err, g.patience = nil, err, began.Add(time.Since(began)*3/2)
	close(g.done)
	return g.leave()
}

func (l *Log) write(g *group, syncs bool) error {
	s, size := l.segment, int64(0)
	if g.work&mustRotate != 0 || g.work&mustShrink != 0 && s.size > minSegmentSize {
		size = minSegmentSize
	} else if s.offset > headerSize && s.offset+int64(len(g.frame))+frameHeaderSize > s.size {
		size = min(2*s.size, maxSegmentSize)
	}
	var err error
	if size != 0 {
		if s, err = l.files.rotate(s, g.first, size); err != nil {
			return fmt.Errorf("start a log segment: %w", err)
		}
		l.segment = s
	}
	if len(g.frame) > frameHeaderSize {
		err = s.write(g.frame, g.first)
	}
	if err == nil && syncs {
		err = s.sync()
	}
	return err
}

// After returns the position from which replay yields the records after seq,
// which must be durable.
func (l *Log) After(seq uint64) Position {
	return Position{ID: l.files.id, Segment: l.files.holding(seq), Seq: seq}
}

// Trim frees the segments before p. Record p durably first.
func (l *Log) Trim(p Position) error { return l.files.trim(p.Segment) }

// Close makes every record durable and closes the log. It returns the position
// after its end: once the caller has recorded that, Trim removes every file.
func (l *Log) Close() (Position, error) {
	l.mu.Lock()
	err := l.joinAndUnlock(mustSync)

	l.mu.Lock()
	closed, latest := errors.Is(l.failed, ErrClosed), l.latest
	l.failed = ErrClosed
	l.mu.Unlock()
	if closed {
		return Position{}, ErrClosed
	}
	if latest != nil {
		<-latest.done
	}
	l.files.mu.Lock()
	l.files.resting = true
	l.files.mu.Unlock()
	end := Position{ID: l.files.id, Segment: l.segment.number + 1, Seq: l.synced.Load(), Closed: true}
	return end, errors.Join(err, l.segment.file.Close())
}

// Stats counts what a [Log] has done since it was opened.
type Stats struct {
	Groups       uint64 // frames written, each with one sync
	Records      uint64
	LargestGroup uint64 // in records
	BytesWritten int64
}

func (s *Stats) add(records uint64, bytes int) {
	s.Groups++
	s.Records += records
	s.LargestGroup = max(s.LargestGroup, records)
	s.BytesWritten += int64(bytes)
}

// Stats returns the log's counters.
func (l *Log) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stats
}

// DiskSize returns the bytes in the log's files.
func (l *Log) DiskSize() int64 { return l.files.size() }
