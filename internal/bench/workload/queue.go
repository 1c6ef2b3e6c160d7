package workload

import (
	"time"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

const queueBacklog = 1000

// A queue starts with a dataset's records as its backlog. Each step adds a
// job and then takes one, so the queue keeps its length at any speed, and
// always holds a job that no other client has claimed.
type queue struct {
	data    *Dataset
	start   time.Time
	waiting tallies // jobs added less jobs taken
}

func planQueue(p Params) Job {
	q := &queue{data: newDataset(p), start: time.Now(), waiting: make(tallies, p.Clients)}
	for i := range p.Keys {
		q.waiting[0].add(q.data.position(i), 1)
	}
	return Job{Unit: "job", Preload: q.data, Writers: p.Clients, Step: q.step, Audit: q.audit}
}

func (q *queue) step(c *Client) Step {
	take, stamp := q.taker(c), uint64(0)
	return func() (int, error) {
		// Jobs sort by the microsecond in which they were added, after the backlog.
		stamp = max(stamp+1, uint64(time.Since(q.start).Microseconds()))
		pos := 1<<63 | stamp<<clientBits | uint64(c.id)
		c.begin()
		if err := c.db.Put(c.key(q.data, pos), c.value(q.data, pos, 0)); err != nil {
			return 0, err
		}
		q.waiting[c.id].add(pos, 1)
		return 1, take()
	}
}

func (q *queue) taker(c *Client) func() error {
	var (
		pos   uint64
		found int
	)
	visit := func(key, value []byte) (err error) {
		found++
		pos, err = q.data.checkRecord(key, value)
		return err
	}
	commit := c.transaction(func(tx engine.Tx) error {
		found = 0
		if err := tx.Scan(keys.All(), engine.ScanOptions{Limit: 1, Claim: true}, visit); err != nil {
			return err
		}
		if found != 1 {
			return wrongf("a scan for one job returned %d", found)
		}
		c.pause()
		return tx.Delete(c.key(q.data, pos))
	})
	return func() error {
		c.guard(0)
		err := commit()
		q.waiting[c.id].add(pos, -1)
		return err
	}
}

// audit notices a job that was lost, or taken twice, by what is left.
func (q *queue) audit(r engine.Reader) error {
	var left tally
	err := q.data.walk(r, func(pos uint64, _ uint32) error {
		left.add(pos, 1)
		return nil
	})
	if err != nil {
		return err
	}
	return q.waiting.expect("the jobs left", left)
}
