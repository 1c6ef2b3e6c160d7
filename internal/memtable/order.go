package memtable

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/ordered"
)

// An orderIndex sorts a table's keys. The writer only appends each new key to
// a list. Whoever has time moves the list into a tree, and a scan reads a
// clone of the tree together with the few keys listed since. So the commit
// path never touches the tree, and a clone is paid for by many commits.
type orderIndex struct {
	count atomic.Int64 // keys listed
	tail  *keyPage     // the writer's

	_      cpu.CacheLinePad
	arena  *arena
	view   atomic.Pointer[orderView] // nil when too stale to use
	sorted atomic.Int64              // tree.count, for those without mu

	mu   sync.Mutex // guards tree
	tree orderView
}

// An orderView is a tree of the first count keys, and the way to the rest.
type orderView struct {
	ordered.Tree[ordered.Item]
	count int64
	page  *keyPage // holds key number count
}

const (
	pageKeys = 64
	// A scan sifts at most this many unsorted keys.
	maxUnsorted = 48
	// Writers sort keys in lots of this size.
	sortLot = 256
)

type keyPage struct {
	items [pageKeys]ordered.Item
	next  *keyPage // set before the last item is counted
}

func (o *orderIndex) init(a *arena) {
	o.arena, o.tail = a, new(keyPage)
	o.tree = orderView{Tree: ordered.NewTree(16, o.less), page: o.tail}
}

func (o *orderIndex) less(x, y ordered.Item) bool {
	if c := x.Compare(y); c != 0 {
		return c < 0
	}
	return bytes.Compare(o.key(x), o.key(y)) < 0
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

func (o *orderIndex) sortLocked() {
	count := o.count.Load()
	o.tree.page = o.tree.unsorted(count, o.tree.Put)
	o.tree.count = count
	o.sorted.Store(count)
}

// Sort keeps the ordered index near to date, so that no scan has much to do.
// Writers call it after Apply, when they hold nothing that others want.
func (t *Table) Sort() {
	o := &t.order
	if o.count.Load()-o.sorted.Load() >= sortLot && o.mu.TryLock() {
		o.view.Store(nil)
		o.sortLocked()
		o.mu.Unlock()
	}
}

// current returns a view that lacks at most maxUnsorted of the first count keys.
func (o *orderIndex) current(count int64) *orderView {
	usable := func(v *orderView) bool { return v != nil && count-v.count <= maxUnsorted }
	if v := o.view.Load(); usable(v) {
		return v
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if v := o.view.Load(); usable(v) {
		return v
	}
	o.sortLocked()
	v := o.tree
	v.Tree = v.Clone()
	o.view.Store(&v)
	return &v
}
