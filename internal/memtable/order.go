package memtable

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/ordered"
)

// An orderIndex sorts a table's keys. The writer only appends each new key to
// a list. A scan, or Sort, moves the list into a tree, and a scan reads a
// clone of the tree together with the few keys listed since. So the commit
// path never touches the tree, and a clone is paid for by many commits.
type orderIndex struct {
	count    atomic.Int64 // keys listed
	tail     *keyPage     // the writer's
	nextSort int64        // the writer's: the count at which to look at sorted again

	_      cpu.CacheLinePad
	arena  *arena
	view   atomic.Pointer[orderView] // nil when too stale to use
	sorted atomic.Int64              // tree.count, for those without mu

	mu   sync.Mutex // guards the fields below
	tree orderView
	lot  []ordered.Item
}

// An orderView is a tree of the first count keys, and the way to the rest.
type orderView struct {
	ordered.Tree[ordered.Item]
	count int64
	page  *keyPage // holds key number count
}

const (
	pageKeys = 64
	// A scan sifts this many unsorted keys before it would rather sort them.
	maxUnsorted = 48
	// Unless scans do it, keys are sorted in lots of this size.
	sortLot = 16 << 10
)

type keyPage struct {
	items [pageKeys]ordered.Item
	next  *keyPage // set before the last item is counted
}

func (o *orderIndex) init(a *arena) {
	o.arena, o.tail = a, new(keyPage)
	o.tree = orderView{Tree: ordered.NewTree(16, o.less), page: o.tail}
}

func (o *orderIndex) compare(x, y ordered.Item) int {
	if c := x.Compare(y); c != 0 {
		return c
	}
	return bytes.Compare(o.key(x), o.key(y))
}

func (o *orderIndex) less(x, y ordered.Item) bool {
	if less, sure := x.Less(y); sure {
		return less
	}
	return o.compare(x, y) < 0
}

func (o *orderIndex) key(it ordered.Item) []byte {
	if it.Ref < probeCount {
		return *probes[it.Ref].key.Load()
	}
	return o.arena.key(ref(it.Ref))
}

// The tree is searched by item, and an item has no pointer. So a search for a
// key that has no node lends the key to a probe, whose index no node has as
// its ref.
const probeCount = 256

var probes [probeCount]struct {
	key atomic.Pointer[[]byte]
	_   cpu.CacheLinePad
}

// lend returns an item for *key that is good until takeBack.
func lend(key *[]byte) ordered.Item {
	for {
		if i := rand.Uint32N(probeCount); probes[i].key.CompareAndSwap(nil, key) {
			return ordered.NewItem(*key, i)
		}
		runtime.Gosched()
	}
}

func takeBack(probe ordered.Item) { probes[probe.Ref].key.Store(nil) }

func (o *orderIndex) add(key []byte, at ref) {
	i := o.count.Load() % pageKeys
	o.tail.items[i] = ordered.NewItem(key, uint32(at))
	if i == pageKeys-1 {
		o.tail.next = new(keyPage)
		o.tail = o.tail.next
	}
	o.count.Add(1)
}

// unsorted visits the keys from v.count up to count, and returns the page that
// holds the next.
func (v *orderView) unsorted(count int64, visit func(ordered.Item)) *keyPage {
	page := v.page
	for n := v.count; n < count; n++ {
		visit(page.items[n%pageKeys])
		if n%pageKeys == pageKeys-1 {
			page = page.next
		}
	}
	return page
}

// sortLocked puts the listed keys in the tree. In order, so that each finds the
// path of the one before still in the processor's cache.
func (o *orderIndex) sortLocked() {
	for count := o.count.Load(); o.tree.count < count; {
		upTo := min(count, o.tree.count+4*sortLot)
		o.lot = slices.Grow(o.lot[:0], int(upTo-o.tree.count))
		o.tree.page = o.tree.unsorted(upTo, func(it ordered.Item) { o.lot = append(o.lot, it) })
		slices.SortFunc(o.lot, o.compare)
		for _, it := range o.lot {
			o.tree.Put(it)
		}
		o.tree.count = upTo
		o.sorted.Store(upTo)
	}
	if cap(o.lot) > 4*maxUnsorted {
		o.lot = nil
	}
}

// NeedsSort reports whether the writer should have Sort called, on another
// goroutine. It says so once for each lot of keys that no scan has sorted.
func (t *Table) NeedsSort() bool {
	o := &t.order
	count := o.count.Load()
	if count < o.nextSort {
		return false
	}
	sorted := o.sorted.Load()
	if o.nextSort = sorted + sortLot; count < o.nextSort {
		return false
	}
	o.nextSort = count + sortLot
	return true
}

// Sort brings the ordered index up to date, so that no scan has much to do.
func (t *Table) Sort() {
	o := &t.order
	o.mu.Lock()
	defer o.mu.Unlock()
	o.view.Store(nil)
	o.sortLocked()
}

// current returns a view that lacks few of the first count keys. Rather than wait
// for another scan to sort them, it makes do with one that lacks some more.
func (o *orderIndex) current(count int64) *orderView {
	lacks := func(v *orderView, most int64) bool { return v != nil && count-v.count <= most }
	v := o.view.Load()
	switch {
	case lacks(v, maxUnsorted):
		return v
	case !lacks(v, 16*maxUnsorted):
		o.mu.Lock()
	case !o.mu.TryLock():
		return v
	}
	defer o.mu.Unlock()
	if v := o.view.Load(); lacks(v, maxUnsorted) {
		return v
	}
	o.sortLocked()
	v = new(o.tree)
	v.Tree = v.Clone()
	o.view.Store(v)
	return v
}
