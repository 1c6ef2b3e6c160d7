package wal

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/boltwork/boltwork/internal/fault"
	"github.com/boltwork/boltwork/internal/vfs"
)

var origin = Position{ID: ID{7}, Segment: 1, Closed: true}

// payload is record seq of every log in these tests.
func payload(seq uint64) []byte { return bytes.Repeat(fmt.Appendf(nil, "%04d.", seq), 40) }

// inOrder is a Visitor that requires the payloads after from, in order.
func inOrder(from uint64) Visitor {
	return func(seq uint64, record []byte) error {
		if from++; seq != from || !bytes.Equal(record, payload(seq)) {
			panic(fmt.Sprintf("replay gave record %d, %.10q, where %d was due", seq, record, from))
		}
		return nil
	}
}

// A rig is a log on a simulated disk.
type rig struct {
	*Log
	t    testing.TB
	disk *fault.Disk
	dir  string
	seq  uint64
}

func newRig(t testing.TB, opts Options) *rig {
	return openRig(t, fault.NewDisk(t.TempDir()), origin, opts)
}

func openRig(t testing.TB, disk *fault.Disk, from Position, opts Options) *rig {
	t.Cleanup(vfs.Substitute(disk.Root(), disk))
	l, err := Open(disk.Root(), from, opts, inOrder(from.Seq))
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = l.Close() })
	return &rig{Log: l, t: t, disk: disk, dir: disk.Root(), seq: l.Published()}
}

// add writes n records, each a group of its own.
func (r *rig) add(n int) {
	for range n {
		r.seq++
		seq, err := r.Append(payload(r.seq))
		require.NoError(r.t, err)
		require.Equal(r.t, r.seq, seq)
		require.NoError(r.t, r.Wait(seq))
	}
}

func (r *rig) crash(steps int, c fault.Crash) *fault.Disk {
	disk, err := r.disk.Crash(steps, c, rand.New(rand.NewPCG(1, uint64(steps))), r.t.TempDir())
	require.NoError(r.t, err)
	return disk
}

// survivors returns the last record that would outlast a crash now.
func (r *rig) survivors(c fault.Crash, from Position) uint64 {
	last, err := Replay(r.crash(r.disk.Steps(), c).Root(), from, inOrder(from.Seq))
	require.NoError(r.t, err)
	return last
}

func (r *rig) segmentNumbers() []uint64 {
	numbers, err := listSegments(r.dir)
	require.NoError(r.t, err)
	return numbers
}

func (r *rig) count(op fault.Op) *int {
	n := new(int)
	r.disk.SetHook(func(c fault.Call) error {
		if c.Op == op {
			*n++
		}
		return nil
	})
	return n
}

func TestLoneWriterPaysOneSync(t *testing.T) {
	r := newRig(t, Options{})
	syncs := r.count(fault.Sync)
	r.add(10)
	require.NoError(t, r.Wait(3))
	require.NoError(t, r.Sync())
	assert.Equal(t, 10, *syncs)
	assert.EqualValues(t, 10, r.survivors(fault.LoseAll, origin))
}

// gatedFS has each sync wait for its result.
type gatedFS struct {
	vfs.OS
	results chan error
}

type gatedFile struct {
	vfs.File
	results chan error
}

func (g gatedFS) Open(path string, flag int) (vfs.File, error) {
	f, err := g.OS.Open(path, flag)
	if flag != 0 { // it is being created
		return f, err
	}
	return gatedFile{f, g.results}, err
}

func (f gatedFile) Sync() error { return <-f.results }

// queueUp has one writer wait in a sync and five more behind it, and ends that
// sync with first. It returns the log, and each writer's result once it has one.
func queueUp(t *testing.T, first error) (l *Log, results chan error, done chan error) {
	dir := t.TempDir()
	results, done = make(chan error), make(chan error, 6)
	t.Cleanup(vfs.Substitute(dir, gatedFS{results: results}))
	l, err := Open(dir, origin, Options{}, nil)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = l.Close() })
	for seq := range uint64(cap(done)) {
		_, err := l.Append(payload(seq + 1))
		require.NoError(t, err)
		go func() { done <- l.Wait(seq + 1) }()
		synctest.Wait()
	}
	require.Empty(t, done)
	require.Zero(t, l.Published())
	results <- first
	synctest.Wait()
	return l, results, done
}

func TestWaitersShareASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, results, done := queueUp(t, nil)
		require.Len(t, done, 1)
		require.EqualValues(t, 1, l.Published())
		results <- nil
		for range cap(done) {
			require.NoError(t, <-done)
		}
		s := l.Stats()
		assert.Equal(t, Stats{Groups: 2, Records: 6, LargestGroup: 5, BytesWritten: s.BytesWritten}, s)
	})
}

func TestFailedSyncFailsTheNextGroupToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, done := queueUp(t, syscall.EIO)
		for range cap(done) {
			require.ErrorIs(t, <-done, syscall.EIO)
		}
		assert.Zero(t, l.Published())
	})
}

func TestManyWritersAndRotation(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10})
	var order sync.Mutex
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for i := range 40 {
				order.Lock()
				r.seq++
				seq, err := r.Append(payload(r.seq))
				order.Unlock()
				assert.NoError(t, err)
				if w == 0 && i%10 == 0 {
					assert.NoError(t, r.Rotate())
				}
				assert.NoError(t, r.Wait(seq))
				assert.GreaterOrEqual(t, r.Published(), seq)
			}
		})
	}
	writers.Wait()
	assert.EqualValues(t, 8*40, r.survivors(fault.LoseAll, origin))
}

func TestNothingIsWrittenAfterAFailure(t *testing.T) {
	for _, op := range []fault.Op{fault.Write, fault.Sync} {
		r := newRig(t, Options{})
		r.add(2)
		r.disk.SetHook(func(c fault.Call) error {
			if c.Op == op {
				return syscall.ENOSPC
			}
			return nil
		})
		seq, err := r.Append(payload(3))
		require.NoError(t, err)
		require.ErrorIs(t, r.Wait(seq), syscall.ENOSPC)

		r.disk.SetHook(nil)
		steps := r.disk.Steps()
		_, appendErr := r.Append(nil)
		later := []error{appendErr, r.Wait(seq), r.Sync(), r.Rotate()}
		_, closeErr := r.Close()
		for _, err := range append(later, closeErr) {
			assert.ErrorIs(t, err, syscall.ENOSPC, op)
		}
		assert.NoError(t, r.Wait(2))
		assert.Equal(t, steps, r.disk.Steps(), op)

		// What Open replays from the page cache, it makes durable.
		r = openRig(t, r.disk, origin, Options{})
		assert.Equal(t, op == fault.Sync, r.seq == 3)
		assert.Equal(t, r.seq, r.survivors(fault.LoseAll, origin), op)
	}
}

func TestNoSync(t *testing.T) {
	r := newRig(t, Options{NoSync: true})
	syncs := r.count(fault.Sync)
	r.add(5)
	assert.Zero(t, *syncs)
	assert.EqualValues(t, 5, r.survivors(fault.Kill, origin))
	assert.Zero(t, r.survivors(fault.LoseAll, origin))
	assert.Zero(t, r.survivors(fault.KeepNewest, origin), "a later frame is no proof of damage")

	require.NoError(t, r.Sync())
	r.add(2)
	assert.EqualValues(t, 5, r.survivors(fault.LoseAll, origin))
	_, err := r.Close()
	require.NoError(t, err)
	assert.EqualValues(t, 7, r.survivors(fault.LoseAll, origin))
}

func TestPowerCutAtEveryStep(t *testing.T) {
	for _, noSync := range []bool{false, true} {
		r := newRig(t, Options{SegmentSize: 4 << 10, NoSync: noSync})
		from := origin
		for range 75 {
			before, durable := r.disk.Steps(), r.synced.Load()
			r.add(1)
			for steps := before; steps <= r.disk.Steps(); steps++ {
				dir := r.crash(steps, fault.PowerCuts[steps%len(fault.PowerCuts)]).Root()
				last, err := Replay(dir, from, inOrder(from.Seq))
				require.NoError(t, err, "step %d", steps)
				require.GreaterOrEqual(t, last, durable, "step %d", steps)
			}
			from = r.After(r.synced.Load())
			require.NoError(t, r.Trim(from))
		}
	}
}

func TestSegmentsGrowAndShrink(t *testing.T) {
	r := newRig(t, Options{})
	require.NoError(t, r.Shrink())
	assert.Equal(t, []uint64{1}, r.segmentNumbers(), "a small segment stays")
	for range 2 {
		seq, err := r.Append(make([]byte, minSegmentSize*3/5))
		require.NoError(t, err)
		require.NoError(t, r.Wait(seq))
	}
	assert.EqualValues(t, 3*minSegmentSize, r.DiskSize())
	require.NoError(t, r.Shrink())
	require.NoError(t, r.Trim(r.After(2)))
	assert.Equal(t, []uint64{3}, r.segmentNumbers())
	assert.EqualValues(t, minSegmentSize, r.DiskSize())
}

func TestRecordsOfAnySize(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 1})
	want := [][]byte{{}, bytes.Repeat([]byte("large"), 20_000), {}, {0}}
	for _, record := range want {
		seq, err := r.Append(record)
		require.NoError(t, err)
		require.NoError(t, r.Wait(seq))
	}
	var got [][]byte
	_, err := Replay(r.dir, origin, func(_ uint64, record []byte) error {
		got = append(got, bytes.Clone(record))
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestTrimKeepsWhatIsNeeded(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10})
	r.add(60)
	require.NoError(t, r.Rotate())
	for seq := range r.seq + 1 {
		rest := r.After(seq)
		require.NoError(t, r.Trim(rest))
		require.Equal(t, rest.Segment, r.segmentNumbers()[0])
		last, err := Replay(r.dir, rest, inOrder(seq))
		require.NoError(t, err)
		require.Equal(t, r.seq, last)
	}
	assert.Len(t, r.segmentNumbers(), 1)
}

func TestTrimForgivesAFileThatIsGone(t *testing.T) {
	r := newRig(t, Options{})
	r.add(1)
	require.NoError(t, r.Rotate())
	require.NoError(t, os.Remove(r.path(1)))
	assert.NoError(t, r.Trim(r.After(1)))
}

func TestRecycledSegmentHidesItsOldFrames(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10})
	r.add(200)
	rest := r.After(r.seq)
	require.NoError(t, r.Trim(rest))
	require.Len(t, r.segmentNumbers(), 1+maxSpares)

	for r.segment.number == rest.Segment {
		r.add(1)
	}
	assert.Len(t, r.segmentNumbers(), 1+maxSpares)
	data, err := os.ReadFile(filepath.Join(r.dir, segmentName(r.segment.number)))
	require.NoError(t, err)
	require.NotZero(t, data[r.segment.offset+frameHeaderSize+2], "an old frame lies just where the next is due")
	assert.Equal(t, r.seq, r.survivors(fault.LoseAll, rest))
}

func TestCloseThenTrimLeavesNoFile(t *testing.T) {
	r := newRig(t, Options{SegmentSize: 4 << 10})
	r.add(50)
	_, err := r.Append(payload(51))
	require.NoError(t, err)
	end, err := r.Close()
	require.NoError(t, err)
	assert.EqualValues(t, 51, end.Seq)
	require.NoError(t, r.Wait(51))
	_, err = r.Append(nil)
	assert.ErrorIs(t, err, ErrClosed)
	_, err = r.Close()
	assert.ErrorIs(t, err, ErrClosed)
	require.NoError(t, r.Trim(end))
	assert.Empty(t, r.segmentNumbers())

	r = openRig(t, r.disk, end, Options{})
	r.add(1)
	assert.EqualValues(t, 52, r.survivors(fault.LoseAll, end))
}

func TestVerifyComesBeforeAnyChange(t *testing.T) {
	r := newRig(t, Options{})
	r.add(3)
	steps := r.disk.Steps()
	_, err := Open(r.dir, origin, Options{Verify: func(last uint64) error { return fmt.Errorf("only %d", last) }}, inOrder(0))
	assert.EqualError(t, err, "only 3")
	assert.Equal(t, steps, r.disk.Steps())
}
