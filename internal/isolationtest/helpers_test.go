package isolationtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/kv"
	"github.com/boltwork/boltwork/trace/check/checktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDisk = errors.New("the disk has failed")

// A disk lets a test hold up or fail the syncs of the log. It never really
// syncs, but lets other goroutines run as a sync would.
type disk struct {
	vfs.OS

	mu   sync.Mutex
	gate chan struct{} // nil unless syncs are held
	err  error
}

func (d *disk) hold() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gate = make(chan struct{})
}

// release has the syncs that are held, and all later ones, return err.
func (d *disk) release(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gate != nil {
		close(d.gate)
	}
	d.gate, d.err = nil, err
}

func (d *disk) syncLog() error {
	d.mu.Lock()
	gate := d.gate
	d.mu.Unlock()
	if gate != nil {
		<-gate
	}
	for range rand.N(4) {
		runtime.Gosched()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

func (d *disk) SyncDir(string) error { return nil }

func (d *disk) Open(path string, flag int) (vfs.File, error) {
	f, err := d.OS.Open(path, flag)
	if err != nil {
		return nil, err
	}
	return diskFile{f, d, filepath.Ext(path) == ".log"}, nil
}

type diskFile struct {
	vfs.File
	disk  *disk
	isLog bool
}

func (f diskFile) Sync() error {
	if f.isLog {
		return f.disk.syncLog()
	}
	return nil
}

// A store is a DB on a disk of its own.
type store struct {
	*kv.DB
	dir  string
	disk *disk
}

// tiny has a store checkpoint and split after a few kilobytes.
func tiny() kv.Options { return kv.Options{MemoryBudget: 128 << 10, ShardSize: 4 << 10} }

// open makes a store whose trace is checked, and closes it when the test ends.
func open(t *testing.T, opts kv.Options) *store {
	t.Helper()
	opts.Tracer = checktest.Start(t)
	return openUntraced(t, opts)
}

// openUntraced is for tests of races that the tracer's own mutex could hide.
func openUntraced(t *testing.T, opts kv.Options) *store {
	t.Helper()
	s := &store{dir: t.TempDir(), disk: new(disk)}
	t.Cleanup(vfs.Substitute(s.dir, s.disk))
	s.open(t, opts)
	return s
}

func (s *store) open(t *testing.T, opts kv.Options) {
	t.Helper()
	db, err := kv.Open(s.dir, &opts)
	require.NoError(t, err)
	s.DB = db
	t.Cleanup(func() {
		s.disk.release(nil)
		_ = db.Close()
	})
}

func (s *store) reopen(t *testing.T) {
	t.Helper()
	require.NoError(t, s.Close())
	s.open(t, tiny())
}

// contents returns every key and its value, without the padding.
func (s *store) contents(t *testing.T) (all map[string]string) {
	t.Helper()
	require.NoError(t, s.View(t.Context(), func(snap *kv.Snapshot) error {
		all = collect(snap, kv.All())
		return nil
	}))
	return all
}

func collect(r kv.Reader, keys kv.Range) map[string]string {
	all := make(map[string]string)
	for k, v := range r.Scan(keys) {
		all[string(k)] = unpad(v)
	}
	return all
}

// together runs n clients, and fails the test at the first error from any.
func together(t *testing.T, n int, client func(ctx context.Context, i int) error) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	for i := range n {
		group.Go(func() error { return client(ctx, i) })
	}
	require.NoError(t, group.Wait())
}

// meanwhile repeats step, at least once, until stop is called.
func meanwhile(t *testing.T, step func() error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group errgroup.Group
	group.Go(func() (err error) {
		for err = step(); err == nil && ctx.Err() == nil; err = step() {
			runtime.Gosched()
		}
		return err
	})
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, group.Wait())
	})
	t.Cleanup(stop)
	return stop
}

// repeat runs step n times, or until it fails.
func repeat(n int, step func(i int) error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = step(i)
	}
	return err
}

func numbered(prefix string, n int) []byte { return fmt.Appendf(nil, "%s%06d", prefix, n) }

// Values are padded with spaces, to fill shards.
func pad(text string, spaces int) []byte { return []byte(text + strings.Repeat(" ", spaces)) }

func unpad(value []byte) string {
	text, _, _ := strings.Cut(string(value), " ")
	return text
}

// number returns the number in a value, or 0 if there is none.
func number(value []byte) int {
	n, _ := strconv.Atoi(unpad(value))
	return n
}

// add adds to the number at key by a Get and a Put. Their errors stick.
func add(tx *kv.Tx, key []byte, n, spaces int) {
	old, _ := tx.Get(key)
	runtime.Gosched()
	_ = tx.Put(key, pad(strconv.Itoa(number(old)+n), spaces))
}

// fill puts n keys, each with its number as its value.
func (s *store) fill(t *testing.T, n, spaces int) {
	t.Helper()
	require.NoError(t, s.Update(t.Context(), func(tx *kv.Tx) error {
		return repeat(n, func(i int) error { return tx.Put(numbered("k", i), pad(strconv.Itoa(i), spaces)) })
	}))
}
