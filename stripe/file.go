package stripe

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"go.etcd.io/bbolt"

	"github.com/boltwork/boltwork/internal/damage"
	"github.com/boltwork/boltwork/internal/vfs"
	"github.com/boltwork/boltwork/keys"
)

// A file is an open shard file. It closes with the last of its shards.
type file struct {
	store   *Store
	id      uint64
	path    string
	bounds  keys.Range
	os      *os.File // bbolt's, which closes it
	db      *bbolt.DB
	mapping []byte // bbolt's, of which only a part may lie in the file
	// unvouched says that the manifest has no checksum of the freelist that
	// bbolt read, so the first write compares that with the tree.
	unvouched bool

	refs     atomic.Int32
	obsolete atomic.Bool // the manifest no longer names it
	damage   atomic.Pointer[damage.Error]
	wedged   atomic.Bool // bbolt has panicked with its mutexes held
	writing  sync.Mutex  // held while bbolt commits, so that a check reads no half-written page
}

// mappingFor returns the fixed size at which a file of this size is mapped:
// a size that bbolt does not round, with room to grow by half or more.
func mappingFor(size int64) int64 {
	const least, step = 1 << 20, 1 << 30
	want := max(size+size/2, least)
	if want > step {
		return (want + step - 1) / step * step
	}
	return 1 << bits.Len64(uint64(want-1))
}

// growStep is how far past its last page bbolt extends a file.
const growStep = 4 * pageSize

// boltOptions has bbolt use f. Its page pool keeps a closed bbolt.DB alive for two
// collections, so the options must refer to nothing large.
func boltOptions(f *os.File) *bbolt.Options {
	return &bbolt.Options{
		PageSize:     pageSize,
		FreelistType: bbolt.FreelistMapType,
		NoStatistics: true,
		Timeout:      time.Second, // for a file lock that the directory's makes needless
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return f, nil },
	}
}

// openShard opens the file that e names, and checks that it is that file and is
// no older than e says. A file that has just been built has no Txid yet.
func (s *Store) openShard(e shardEntry, bounds keys.Range) (*shard, error) {
	f := &file{store: s, id: e.ID, path: s.path(shardName(e.ID)), bounds: bounds}
	flag := os.O_RDWR
	if s.opts.ReadOnly {
		flag = os.O_RDONLY
	}
	var err error
	if f.os, err = os.OpenFile(f.path, flag, 0); errors.Is(err, os.ErrNotExist) {
		return nil, f.damaged(errors.New("shard file is missing"))
	} else if err != nil {
		return nil, err
	}
	f.refs.Store(1)
	defer f.release()
	if err := f.open(e); err != nil {
		return nil, err
	}
	sh, err := f.newShard()
	if err != nil {
		return nil, err
	}
	switch l := &sh.label; {
	case l.Store != s.manifest.Store:
		err = errors.New("shard belongs to another store")
	case l.Shard != e.ID || !l.Range.Equal(bounds):
		err = fmt.Errorf("file holds shard %d, with keys %s", l.Shard, l.Range)
	case l.Applied < e.Applied:
		err = fmt.Errorf("shard is stale: it ends at commit %d, not %d", l.Applied, e.Applied)
	default:
		return sh, nil
	}
	sh.release()
	return nil, f.damaged(err)
}

// open checks what bbolt reads when it opens a file, and then lets it.
func (f *file) open(e shardEntry) error {
	p, err := f.inspect()
	if err == nil && e.Txid != 0 && p.txid > e.Txid && !f.store.opts.ReadOnly {
		// A checkpoint was cut short, and the page cache may show a commit that
		// the disk does not have.
		if err := vfs.SyncFile(f.store.fs, f.path); err != nil {
			return err
		}
		vfs.DropCache(f.os)
		p, err = f.inspect()
	}
	switch {
	case err != nil:
		return err
	case p.txid < e.Txid:
		return f.damaged(errors.New("shard is stale, or its newest meta page is damaged"))
	case p.txid == e.Txid && p.freelistSum != e.Freelist:
		return f.damaged(errors.New("shard is not the file that the manifest names, or its freelist is damaged"))
	}
	mapping := mappingFor(int64(p.count) * pageSize)
	if mapping > math.MaxInt {
		return fmt.Errorf("map %s: %d bytes do not fit this platform's address space", f.path, mapping)
	}
	opts := boltOptions(f.os)
	opts.ReadOnly, opts.InitialMmapSize, opts.MaxSize = f.store.opts.ReadOnly, int(mapping), int(mapping)
	err = f.guard(func() (err error) {
		f.db, err = bbolt.Open(f.path, vfs.FileMode, opts)
		return err
	})
	if errors.Is(err, syscall.ENOMEM) {
		return fmt.Errorf("map %s: out of address space for shards: %w", f.path, err)
	} else if err != nil {
		return fmt.Errorf("open %s: %w", f.path, err)
	}
	f.db.AllocSize, f.unvouched = growStep, e.Txid != 0 && p.txid > e.Txid
	f.mapping = unsafe.Slice(*(**byte)(unsafe.Pointer(&f.db.Info().Data)), mapping)
	return nil
}

// inspect checks the file's meta pages and its freelist.
func (f *file) inspect() (state, error) {
	info, err := f.os.Stat()
	if err != nil {
		return state{}, err
	}
	s, err := readState(f.os, info.Size())
	if err != nil {
		return s, f.damaged(err)
	}
	return s, nil
}

// begin runs under a guard. If the meta pages are destroyed just as bbolt reads
// them, it can never be called again, even to close the file.
func (f *file) begin(writable bool) (*bbolt.Tx, error) {
	returned := false
	defer func() { f.wedged.CompareAndSwap(false, !returned) }()
	tx, err := f.db.Begin(writable)
	returned = true
	return tx, err
}

func (f *file) release() {
	if f.refs.Add(-1) > 0 {
		return
	}
	// Whatever counts has been synced, and the next Open removes what is left.
	if f.db != nil && !f.wedged.Load() {
		_ = f.db.Close()
	} else {
		_ = f.os.Close()
	}
	if f.obsolete.Load() {
		_ = f.store.fs.Remove(f.path)
	}
}

func (f *file) describe(cause error) *damage.Error {
	return &damage.Error{Path: f.path, Range: new(f.bounds.Clone()), Reason: cause.Error()}
}

// damaged records that the file is damaged, which fails all later use of it.
func (f *file) damaged(cause error) error {
	if f.damage.CompareAndSwap(nil, f.describe(cause)) {
		f.store.fail(f.damage.Load())
	}
	return f.damage.Load()
}

// guard runs fn, which reads f's mapping. bbolt panics on a bad page, and a
// page that is cut off or unreadable faults; either is damage.
func (f *file) guard(fn func() error) (err error) {
	defer catch(debug.SetPanicOnFault(true), &f, &err)
	return fn()
}

// catch, deferred, turns a panic into damage to *f and restores the setting
// of SetPanicOnFault. With no file to blame it lets the panic go on.
func catch(panicOnFault bool, f **file, err *error) {
	debug.SetPanicOnFault(panicOnFault)
	if *f == nil {
		return
	}
	if cause := recover(); cause != nil {
		*err = (*f).damaged(fmt.Errorf("unreadable page: %.200q", fmt.Sprint(cause)))
	}
}
