package workload

import (
	"github.com/boltwork/boltwork/internal/bench/engine"
)

// planTransfer treats each record's number as a balance, which starts at zero
// and may go below it. The audit wants every account to hold exactly what the
// acknowledged transfers left there, which is more than a right total.
func planTransfer(p Params) Job {
	d, accounts, moved := newDataset(p), newChooser(p.Keys, p.Skew), make(tallies, p.Clients)
	step := func(c *Client) Step {
		var t transfer
		commit := c.transaction(func(tx engine.Tx) error { return t.apply(c, tx, d) })
		return func() (int, error) {
			from, to := accounts.index(&c.random), accounts.index(&c.random)
			for to == from {
				to = c.random.below(p.Keys)
			}
			t = transfer{d.position(from), d.position(to), int32(1 + c.random.below(100))}
			c.guard(t.from, t.to)
			if err := commit(); err != nil {
				return 0, err
			}
			moved[c.id].add(t.from, -t.amount)
			moved[c.id].add(t.to, t.amount)
			return 1, nil
		}
	}
	audit := func(r engine.Reader) error {
		var balances tally
		err := d.audit(r, func(i int, balance uint32) error {
			balances.add(d.position(i), int32(balance))
			return nil
		}, nil)
		if err != nil {
			return err
		}
		if balances.count != 0 {
			return wrongf("the accounts' total has changed by %d", balances.count)
		}
		return moved.expect("the balances", balances)
	}
	return Job{Preload: d, Writers: p.Clients, Step: step, Audit: audit}
}

type transfer struct {
	from, to uint64
	amount   int32
}

func (t transfer) apply(c *Client, tx engine.Tx, d *Dataset) error {
	from, err := c.read(tx, d, t.from, c.thorough())
	if err != nil {
		return err
	}
	to, err := c.read(tx, d, t.to, false)
	if err != nil {
		return err
	}
	c.pause()
	if err := c.write(tx, d, t.from, from-uint32(t.amount)); err != nil {
		return err
	}
	return c.write(tx, d, t.to, to+uint32(t.amount))
}
