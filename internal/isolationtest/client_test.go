package isolationtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"time"

	"github.com/boltwork/boltwork/kv"
)

// A client makes random calls, and notes what they did and saw.
type client struct {
	*world
	*rand.Rand
	history []*event
}

var errChangedMind = errors.New("changed my mind")

func keyOf(i int32) []byte { return fmt.Appendf(nil, "k%02d", i) }

func (s *step) keys() kv.Range { return kv.Between(keyOf(s.lo), keyOf(s.hi)) }

func (s *step) note(key, value []byte) {
	i, _ := strconv.Atoi(string(key[1:]))
	s.seen = append(s.seen, pair{int32(i), int32(number(value))})
}

func (c *client) oneIn(n int) bool { return c.IntN(n) == 0 }

func (c *client) point() step {
	key := c.Int32N(c.keys)
	return step{lo: key, hi: key + 1}
}

func (c *client) span() step {
	a, b := c.Int32N(c.keys+1), c.Int32N(c.keys+1)
	return step{lo: min(a, b), hi: max(a, b)}
}

// fresh makes s a put, and returns its value.
func (c *client) fresh(s *step) []byte {
	s.write, s.value = true, c.values.Add(1)
	return pad(fmt.Sprint(s.value), c.IntN(c.spaces+1))
}

// call makes one call. One that fails must have had no effect, so it is left out.
func (c *client) call(ctx context.Context) error {
	e := &event{called: c.clock.Add(1)}
	var err error
	switch n := c.IntN(100); {
	case n < 10:
		e.what, err = "db.Get", c.dbGet(ctx, e)
	case n < 30:
		e.what, err = "snapshot", c.view(e)
	case n < 31:
		e.what, err = "load", c.load(ctx, e)
	default:
		e.what, err = "update", c.update(ctx, e)
	}
	switch {
	case err == nil:
		if e.done == 0 {
			e.done = c.clock.Add(1)
		}
		c.history = append(c.history, e)
	case errors.Is(err, context.Canceled):
		c.canceled.Add(1)
	case !errors.Is(err, kv.ErrWouldBlock):
		return err
	}
	return nil
}

func (c *client) dbGet(ctx context.Context, e *event) error {
	defer c.betweenLoads()()
	return c.get(e, func(key []byte) ([]byte, error) { return c.Get(ctx, key) })
}

func (c *client) get(e *event, get func([]byte) ([]byte, error)) error {
	s := c.point()
	value, err := get(keyOf(s.lo))
	if err == nil {
		s.note(keyOf(s.lo), value)
	} else if !errors.Is(err, kv.ErrNotFound) {
		return err
	}
	e.steps = append(e.steps, s)
	return nil
}

// view keeps a snapshot for a while. Its instant lies in the call that took it.
func (c *client) view(e *event) error {
	unlock := c.betweenLoads()
	snap, err := c.Snapshot()
	unlock()
	if err != nil {
		return err
	}
	defer snap.Close()
	e.done = c.clock.Add(1)
	return repeat(1+c.IntN(4), func(int) error {
		if runtime.Gosched(); c.oneIn(3) {
			return c.get(e, snap.Get)
		}
		return c.scan(e, snap)
	})
}

type reader interface {
	kv.Reader
	Cursor(kv.Range, ...kv.ScanOption) *kv.Cursor
}

// scan reads a range in either direction, to its end, to a Limit, until it
// breaks off, or with a cursor.
func (c *client) scan(e *event, r reader, opts ...kv.ScanOption) error {
	s := c.span()
	if s.reverse = c.oneIn(2); c.oneIn(2) {
		s.limit = 1 + c.IntN(6)
	}
	more := func(key, value []byte) bool {
		s.note(key, value)
		return len(s.seen) != s.limit
	}
	if c.oneIn(4) {
		cursor := r.Cursor(s.keys(), opts...)
		move := map[bool]func() ([]byte, []byte){false: cursor.Next, true: cursor.Prev}[s.reverse]
		for k, v := move(); k != nil && more(k, v); {
			k, v = move()
		}
	} else {
		if s.reverse {
			opts = append(opts, kv.Reverse)
		}
		if s.limit > 0 && c.oneIn(2) {
			opts = append(opts, kv.Limit(s.limit))
		}
		r.Scan(s.keys(), opts...)(more)
	}
	e.steps = append(e.steps, s)
	return r.Err()
}

func (c *client) load(ctx context.Context, e *event) error {
	c.loading.Lock()
	defer c.loading.Unlock()
	e.commits = true
	return c.Load(ctx, func(yield func(kv.Record, error) bool) {
		for range 1 + c.Int32N(c.keys/2) {
			s := c.point()
			value := c.fresh(&s)
			if e.steps = append(e.steps, s); !yield(kv.Record{Key: keyOf(s.lo), Value: value}, nil) {
				return
			}
		}
		c.loads = append(c.loads, e)
	})
}

// update runs a transaction that may only read, roll back, or be cancelled.
func (c *client) update(ctx context.Context, e *event) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if c.oneIn(8) {
		defer time.AfterFunc(time.Duration(c.IntN(500))*time.Microsecond, cancel).Stop()
	}
	var opts []kv.TxOption
	switch c.IntN(20) {
	case 0:
		opts = append(opts, kv.NoWait)
	case 1:
		opts = append(opts, kv.Declare(kv.Exclusive, kv.Prefix([]byte("k")), kv.Key(e.receipt())))
	}
	readOnly, rollBack := c.oneIn(5), c.oneIn(10)
	e.commits = !readOnly && !rollBack
	err := c.Update(ctx, func(tx *kv.Tx) error {
		e.steps = nil
		err := repeat(1+c.IntN(5), func(int) error {
			if runtime.Gosched(); readOnly || c.oneIn(2) {
				return c.read(e, tx)
			}
			return c.write(e, tx)
		})
		switch {
		case err != nil || readOnly:
			return err
		case rollBack:
			return errChangedMind
		}
		return tx.Delete(e.receipt())
	}, opts...)
	if err == errChangedMind { //nolint:errorlint // joined with another, it is a failure
		return nil
	}
	return err
}

// receipt is a key of e's own. Deleting it shows a watcher where e committed.
func (e *event) receipt() []byte { return fmt.Appendf(nil, "receipt%d", e.called) }

func (c *client) read(e *event, tx *kv.Tx) error {
	switch c.IntN(8) {
	case 0:
		return c.get(e, tx.GetForUpdate)
	case 1:
		return c.scan(e, tx, kv.ForUpdate)
	case 2, 3, 4:
		return c.scan(e, tx)
	case 5:
		return c.get(e, tx.GetShared)
	}
	return c.get(e, tx.Get)
}

func (c *client) write(e *event, tx *kv.Tx) (err error) {
	s := c.point()
	switch n := c.IntN(40); {
	case n < 1:
		s = c.span()
		err = tx.DeleteRange(s.keys())
	case n < 3: // leaves a run of deleted keys
		s = c.span()
		err = repeat(int(s.hi-s.lo), func(i int) error { return tx.Delete(keyOf(s.lo + int32(i))) })
	case n < 8:
		err = tx.Delete(keyOf(s.lo))
	default:
		value := c.fresh(&s)
		err = tx.Put(keyOf(s.lo), value)
		copy(value, "????????") // the store has its own copy
	}
	s.write = true
	e.steps = append(e.steps, s)
	return err
}
