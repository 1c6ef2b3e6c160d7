package workload

import (
	"errors"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
)

// thoroughEvery is how often a measured read has every byte checked, and not
// only its size, header and order. It is odd, so that it does not fall in step
// with the sampling of latencies.
const thoroughEvery = 31

// A Client is one goroutine's state.
type Client struct {
	// Retries counts the times that the engine ran a transaction again.
	Retries int

	id     int
	db     engine.Client
	random random
	think  time.Duration
	reads  uint
	arena  []byte // holds the keys and values of the current operation
	guards []uint64
	_      cpu.CacheLinePad
}

// NewClient returns client number id of p.Clients.
func NewClient(id int, db engine.Client, p Params) *Client {
	// The buffers are whole cache lines, so that no two clients share one.
	return &Client{
		id: id, db: db, think: p.Think,
		random: random(scramble(p.Seed<<clientBits + uint64(id) + 1)),
		arena:  make([]byte, 0, 512),
		guards: make([]uint64, 0, 16),
	}
}

// begin starts an operation, which ends the life of the last one's bytes.
func (c *Client) begin() { c.arena = c.arena[:0] }

func (c *Client) key(d *Dataset, pos uint64) []byte {
	start := len(c.arena)
	c.arena = d.appendKey(c.arena, pos)
	return c.arena[start:]
}

func (c *Client) value(d *Dataset, pos uint64, number uint32) []byte {
	start := len(c.arena)
	c.arena = d.appendValue(c.arena, pos, number)
	return c.arena[start:]
}

func (c *Client) thorough() bool {
	c.reads++
	return c.reads%thoroughEvery == 0
}

// read gets and checks a record that must exist, and returns its number.
func (c *Client) read(r engine.Reader, d *Dataset, pos uint64, thorough bool) (uint32, error) {
	value, err := r.Get(c.key(d, pos))
	if err != nil {
		if errors.Is(err, engine.ErrNotFound) {
			return 0, wrongf("key %s is missing", d.name(pos))
		}
		return 0, err
	}
	return numberOf(value), d.checkValue(pos, value, thorough)
}

func (c *Client) write(tx engine.Tx, d *Dataset, pos uint64, number uint32) error {
	return tx.Put(c.key(d, pos), c.value(d, pos, number))
}

// pause stands for the application's work between reading and writing.
func (c *Client) pause() {
	if c.think > 0 {
		time.Sleep(c.think)
	}
}

// guard names what the next transaction may conflict over.
func (c *Client) guard(guards ...uint64) { c.guards = append(c.guards[:0], guards...) }

// transaction returns a function that commits body and counts its retries.
// Binding it once keeps closures out of the steps.
func (c *Client) transaction(body func(engine.Tx) error) (commit func() error) {
	attempt := func(tx engine.Tx) error {
		c.Retries++
		c.begin()
		return body(tx)
	}
	return func() error {
		c.Retries--
		err := c.db.Update(c.guards, attempt)
		c.guard()
		return err
	}
}
