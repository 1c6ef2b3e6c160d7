package crashtest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/boltwork/boltwork/kv"
)

var background = context.Background()

const sequenceName = "ids"

// Promises are what a store has told its users so far.
type promises struct {
	Durable progress // these commits survive anything
	Shown   progress // these survive a kill; with NoSync, no more than that
	Logged  progress // no later commit has succeeded or got ErrCommitUnknown
	ID      uint64   // NextID has returned this
}

func (p *promises) add(q promises) {
	for s := range streams {
		p.Durable[s] = max(p.Durable[s], q.Durable[s])
		p.Shown[s] = max(p.Shown[s], q.Shown[s], q.Durable[s])
		p.Logged[s] = max(p.Logged[s], q.Logged[s], p.Shown[s])
	}
	p.ID = max(p.ID, q.ID)
}

// afterPowerCut returns those that a power cut does not excuse.
func (p promises) afterPowerCut() promises {
	p.Shown = p.Durable
	return p
}

// A session is one run of a program: it opens the store, checks that earlier
// promises were kept, makes commits and closes it.
type session struct {
	Commits uint64 // in each stream
	Clients int    // for each stream
	NoSync  bool
	Check   bool // run Check after Open
}

// options make a store checkpoint, split, and rotate and recycle its log, every
// few commits.
func (s session) options() *kv.Options {
	return &kv.Options{MemoryBudget: 32 << 10, ShardSize: 6 << 10, NoSync: s.NoSync}
}

// errBroken marks a broken promise, as opposed to a call that failed.
var errBroken = errors.New("broken promise")

// run passes each promise that the store makes to note, from many goroutines.
func (s session) run(dir string, earlier promises, note func(promises)) error {
	db, err := kv.Open(dir, s.options())
	if err != nil {
		return err
	}
	return errors.Join(s.use(db, earlier, note), db.Close())
}

func (s session) use(db *kv.DB, earlier promises, note func(promises)) error {
	at, err := new(oracle).check(db, earlier.Shown)
	if err != nil {
		return fmt.Errorf("%w: %w", errBroken, err)
	}
	note(promises{Durable: at}) // what recovery shows, it has made durable
	w := &workload{session: s, db: db, note: note, from: at, lastID: earlier.ID}
	if err := w.drawIDs(); err != nil {
		return err
	}
	if s.Check {
		if err := db.Check(background); err != nil {
			return err
		}
	}
	return w.run()
}

type workload struct {
	session
	db      *kv.DB
	note    func(promises)
	from    progress
	lastID  uint64 // of earlier sessions
	loading sync.Mutex
}

func (w *workload) run() error {
	ctx, cancel := context.WithCancel(background)
	defer cancel()
	watcher, err := w.db.Watch(ctx, kv.Key(stream(1).counter()))
	if err != nil {
		return err
	}
	var watching, clients sync.WaitGroup
	watching.Go(func() {
		for c := range watcher.Commits() {
			w.shown(1, number(c.Changes[0].Value))
		}
	})
	errs := make([]error, streams*w.Clients)
	for i := range errs {
		clients.Go(func() {
			for more := true; more && errs[i] == nil; {
				more, errs[i] = w.step(stream(i % streams))
			}
		})
	}
	clients.Wait()
	cancel()
	watching.Wait()
	return errors.Join(errs...)
}

// shown notes that the store has let somebody see a commit.
func (w *workload) shown(s stream, n uint64) {
	var p promises
	if p.Shown[s] = n; !w.NoSync {
		p.Durable[s] = n
	}
	w.note(p)
}

// ended notes the outcome of an attempt at a commit.
func (w *workload) ended(s stream, n uint64, err error) {
	if err == nil {
		w.shown(s, n)
	} else if errors.Is(err, kv.ErrCommitUnknown) {
		var p promises
		p.Logged[s] = n
		w.note(p)
	}
}

// step makes a stream's next commit, unless it has had enough.
func (w *workload) step(s stream) (more bool, err error) {
	var n uint64
	var wrote bool
	err = w.db.Update(background, func(tx *kv.Tx) error {
		value, _ := tx.GetForUpdate(s.counter()) // an error that matters sticks
		n = number(value)
		if wrote = n-w.from[s] < w.Commits && !s.isLoad(n+1); !wrote {
			return nil
		}
		n++
		for _, write := range s.writes(n) {
			if err := write.apply(tx); err != nil {
				return err
			}
		}
		return nil
	})
	// A transaction that only read the counter has shown that commit, too.
	switch w.ended(s, n, err); {
	case err != nil:
		return false, err
	case wrote:
		return true, w.chores(s, n)
	case n-w.from[s] < w.Commits:
		return true, w.load(s, n+1)
	}
	return false, nil
}

// load makes commit n, unless another client has. No transaction gets past it.
func (w *workload) load(s stream, n uint64) error {
	w.loading.Lock()
	defer w.loading.Unlock()
	if value, err := w.db.Get(background, s.counter()); err != nil || number(value) >= n {
		return err
	}
	err := w.db.Load(background, func(yield func(kv.Record, error) bool) {
		for _, write := range s.writes(n) {
			if !yield(kv.Record{Key: []byte(write.key), Value: []byte(write.value), Expires: write.expires()}, nil) {
				return
			}
		}
	})
	if w.ended(s, n, err); err == nil {
		w.durable(s, n) // even with NoSync
	}
	return err
}

func (w *workload) durable(s stream, n uint64) {
	var p promises
	p.Durable[s] = n
	w.note(p)
}

// chores are what a client does after commit n, besides.
func (w *workload) chores(s stream, n uint64) error {
	switch {
	case s == 1 && n%31 == 0:
		return w.db.Compact(background)
	case n%5 == 0:
		err := w.db.Sync()
		if err == nil {
			w.durable(s, n)
		} else if errors.Is(err, kv.ErrCommitUnknown) {
			w.ended(s, n, err)
		}
		return err
	case n%3 == 0:
		return w.drawIDs()
	}
	other := (s + 1) % streams
	value, err := w.db.Get(background, other.counter())
	if errors.Is(err, kv.ErrNotFound) {
		return nil
	}
	w.shown(other, number(value))
	return err
}

// drawIDs draws enough ids that a new block is soon needed.
func (w *workload) drawIDs() error {
	var id uint64
	for range 20 {
		var err error
		if id, err = w.db.NextID(background, sequenceName); err != nil {
			return err
		}
		if id <= w.lastID {
			return fmt.Errorf("%w: NextID returned %d, and had got to %d before", errBroken, id, w.lastID)
		}
	}
	w.note(promises{ID: id})
	return nil
}
