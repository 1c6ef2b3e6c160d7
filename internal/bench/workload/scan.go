package workload

import (
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

// A scanCheck follows one scan: it must meet every preloaded record on its way,
// in order, and between them only records that may have been inserted.
type scanCheck struct {
	data     *Dataset
	stride   int  // 1, or -1 in reverse
	inserts  bool // never with reverse
	thorough bool
	next     int    // the preloaded record that is due
	least    uint64 // the least position that an inserted record may have
	seen     int
	_        cpu.CacheLinePad
}

func (j *mixJob) scanner() func(*Client) error {
	s := &scanCheck{data: j.data, stride: 1, inserts: j.insert > 0}
	if j.reverse {
		s.stride = -1
	}
	visit := s.visit
	return func(c *Client) error {
		opts := engine.ScanOptions{Limit: j.p.ScanLength, Reverse: j.reverse, NoCopy: j.noCopy}
		if j.maxScan > 0 {
			opts.Limit = 1 + c.random.below(j.maxScan)
		}
		s.next, s.seen, s.thorough = j.chooser.index(&c.random), 0, c.thorough()
		s.least = j.data.position(s.next)
		var r keys.Range
		if j.reverse {
			r.End = c.key(j.data, s.least+1)
		} else {
			r.Start = c.key(j.data, s.least)
		}
		if err := c.db.Scan(r, opts, visit); err != nil {
			return err
		}
		if s.seen > opts.Limit || s.seen < opts.Limit && s.next >= 0 && s.next < j.data.Keys {
			return wrongf("a scan for %d records returned %d", opts.Limit, s.seen)
		}
		return nil
	}
}

func (s *scanCheck) visit(key, value []byte) error {
	d := s.data
	s.seen++
	due := d.position(s.next)
	if !s.thorough && len(key) == d.KeySize && d.positionOf(key) == due && d.glance(due, value) {
		s.next, s.least = s.next+s.stride, due+1
		return nil
	}
	pos, err := d.checkRecord(key, value)
	switch {
	case err != nil:
		return err
	case pos == due:
		s.next += s.stride
	case !s.inserts || pos%2 == 0 || pos < s.least || pos > due:
		return wrongf("a scan returned key %s where %s was due", d.name(pos), d.name(due))
	}
	s.least = pos + 1
	return nil
}
