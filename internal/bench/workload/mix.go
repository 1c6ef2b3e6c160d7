package workload

import (
	"github.com/boltwork/boltwork/internal/bench/engine"
)

// A mix gives the percentage of each simple operation on a preloaded dataset.
// Updates and modifications do not go together: both use the record's number.
type mix struct {
	read, latest, scan, update, modify, insert int

	maxScan         int // if set, a scan's length is uniform from 1 to this
	noCopy, reverse bool
	writing         bool // a Writer runs beside the clients
}

type mixJob struct {
	mix
	p        Params
	data     *Dataset
	chooser  chooser
	versions ledger   // nil if nothing is overwritten or values have no room for a version
	modified tallies  // increments acknowledged
	inserted tallies  // records acknowledged
	inserts  counters // the same counts, for clients that read the latest
}

func (m mix) plan(p Params) Job {
	j := &mixJob{
		mix: m, p: p, data: newDataset(p), chooser: newChooser(p.Keys, p.Skew),
		modified: make(tallies, p.Clients), inserted: make(tallies, p.Clients), inserts: make(counters, p.Clients),
	}
	if (m.update > 0 || m.writing) && j.data.numbered() {
		j.versions = make(ledger, p.Keys)
	}
	job := Job{Preload: j.data, Step: j.step, ReuseValues: m.noCopy}
	switch {
	case m.writing:
		job.Writers, job.Writer, job.Audit = 1, &Writer{j}, j.audit
	case m.update+m.modify+m.insert > 0:
		job.Writers, job.Audit = p.Clients, j.audit
	}
	return job
}

func (j *mixJob) step(c *Client) Step {
	var byPercent [100]func(*Client) error
	shares := byPercent[:0]
	for _, op := range []struct {
		percent int
		run     func(*Client) error
	}{
		{j.read, j.readOne}, {j.latest, j.readLatest}, {j.scan, j.scanner()},
		{j.update, j.updateOne}, {j.modify, j.modifier(c)}, {j.insert, j.insertOne},
	} {
		for range op.percent {
			shares = append(shares, op.run)
		}
	}
	return func() (int, error) {
		c.begin()
		return 1, byPercent[c.random.below(100)](c)
	}
}

func (j *mixJob) readOne(c *Client) error {
	i, thorough := j.chooser.index(&c.random), c.thorough()
	// The ledger is a cache miss, so only thorough reads consult it.
	if !thorough || j.versions == nil {
		_, err := c.read(c.db, j.data, j.data.position(i), thorough)
		return err
	}
	oldest := j.versions.oldest(i)
	version, err := c.read(c.db, j.data, j.data.position(i), true)
	if err != nil {
		return err
	}
	return j.versions.check(j.data, i, oldest, version)
}

// readLatest ranks records by age, taking the clients' inserts in turn, and
// then the preloaded ones.
func (j *mixJob) readLatest(c *Client) error {
	rank := j.chooser.rank(&c.random)
	client, age := rank%j.p.Clients, int64(rank/j.p.Clients)
	var pos uint64
	if n := j.inserts[client].Load(); age < n {
		pos = j.insertPosition(client, n-1-age)
	} else {
		pos = j.data.position(j.chooser.order.index(rank - int(n)*j.p.Clients))
	}
	_, err := c.read(c.db, j.data, pos, c.thorough())
	return err
}

func (j *mixJob) insertPosition(client int, n int64) uint64 {
	return j.data.gap(uint64(n)<<clientBits | uint64(client))
}

func (j *mixJob) insertOne(c *Client) error {
	pos := j.insertPosition(c.id, j.inserts[c.id].Load())
	if err := c.db.Put(c.key(j.data, pos), c.value(j.data, pos, 0)); err != nil {
		return err
	}
	j.inserted[c.id].add(pos, 1)
	j.inserts[c.id].Add(1)
	return nil
}

// An overwrite is a write in flight.
type overwrite struct {
	index   int
	version uint32
	alone   bool
}

func (j *mixJob) beginOverwrite(i int) overwrite {
	w := overwrite{index: i}
	if j.versions != nil {
		w.version, w.alone = j.versions.begin(i)
	}
	return w
}

func (j *mixJob) endOverwrite(w overwrite) {
	if j.versions != nil {
		j.versions.end(w.index, w.version, w.alone)
	}
}

func (j *mixJob) updateOne(c *Client) error {
	w := j.beginOverwrite(j.chooser.index(&c.random))
	pos := j.data.position(w.index)
	if err := c.db.Put(c.key(j.data, pos), c.value(j.data, pos, w.version)); err != nil {
		return err
	}
	j.endOverwrite(w)
	return nil
}

func (j *mixJob) modifier(c *Client) func(*Client) error {
	var pos uint64
	commit := c.transaction(func(tx engine.Tx) error {
		number, err := c.read(tx, j.data, pos, false)
		if err != nil {
			return err
		}
		c.pause()
		return c.write(tx, j.data, pos, number+1)
	})
	return func(c *Client) error {
		pos = j.data.position(j.chooser.index(&c.random))
		c.guard(pos)
		if err := commit(); err != nil {
			return err
		}
		j.modified[c.id].add(pos, 1)
		return nil
	}
}

func (j *mixJob) audit(r engine.Reader) error {
	var modified, inserted tally
	err := j.data.audit(r, func(i int, number uint32) error {
		if j.versions != nil {
			return j.versions.check(j.data, i, j.versions.oldest(i), number)
		}
		modified.add(j.data.position(i), int32(number))
		return nil
	}, func(pos uint64) error {
		inserted.add(pos, 1)
		return nil
	})
	if err != nil {
		return err
	}
	if err := j.modified.expect("the increments", modified); err != nil {
		return err
	}
	return j.inserted.expect("the inserted records", inserted)
}
