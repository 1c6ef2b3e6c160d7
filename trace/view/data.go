package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/boltwork/boltwork/trace/internal/digest"
)

// tableRows is the length of each of the page's tables.
const tableRows = 6

// data is what the page's script reads. The long lists are flat rows of
// numbers, in which text and ranges are indexes; model.js names the columns.
type data struct {
	From     time.Duration `json:"from"`
	To       time.Duration `json:"to"`
	Totals   digest.Totals `json:"totals"`
	Warnings []string      `json:"warnings"`

	Texts  []string `json:"texts"`
	Ranges []string `json:"ranges"` // in key order
	Reach  []int    `json:"reach"`  // for each range, the last one that starts within it

	Txs       []int64         `json:"txs"`
	Waits     []int64         `json:"waits"`
	Deadlocks [][]int64       `json:"deadlocks"`
	Syncs     []time.Duration `json:"syncs"`
	Marks     []mark          `json:"marks"`

	TopCulprits []row `json:"topCulprits"`
	TopRanges   []row `json:"topRanges"`
	TopLabels   []row `json:"topLabels"`

	texts  map[string]int64
	labels map[string]int64 // the same indexes, before quoting
	ranges map[digest.Range]int64
}

// A row of a table leads to the transaction Show.
type row struct {
	Name    string        `json:"name"`
	Holding string        `json:"holding,omitempty"`
	Waits   uint64        `json:"waits"`
	Waited  time.Duration `json:"waited"`
	Caused  time.Duration `json:"caused"`
	Show    uint64        `json:"show"`
}

func newData(c *collector, t *digest.Tally) *data {
	c.txs.trim()
	c.waits.trim()
	d := &data{
		From: max(c.from, t.From), To: min(c.to, t.To), Totals: t.Totals,
		Warnings: append(t.Warnings(), c.warnings()...), Syncs: c.syncs, Marks: c.marks,
		texts: map[string]int64{}, labels: map[string]int64{},
	}
	if d.From > t.From || d.To < t.To {
		d.Warnings = append(d.Warnings, fmt.Sprintf("Only %s to %s is drawn; totals and tables cover the whole trace.", d.From, d.To))
	}
	d.addRanges(c)
	d.addTxs(c.txs.items)
	for i := range c.waits.items {
		w := &c.waits.items[i]
		d.Waits = append(d.Waits, int64(w.From), int64(w.Duration()), d.text(w.Mode.String()), d.text(string(w.Outcome)))
		d.Waits = d.appendParties(d.Waits, w.Party, w.Blocker, w.Cause)
	}
	for _, dl := range c.deadlocks {
		d.Deadlocks = append(d.Deadlocks, d.appendParties([]int64{int64(dl.Time), int64(dl.Victim)}, dl.Cycle...))
	}
	d.addTables(t)
	return d
}

func (c *collector) warnings() []string {
	var warnings []string
	thinned := func(what string, kept, seen int, floor time.Duration) {
		if kept < seen {
			warnings = append(warnings, fmt.Sprintf("Of %d %s, the %d longest are drawn (%s or more). Choose a shorter time with --from and --to to see them all.",
				seen, what, kept, floor))
		}
	}
	thinned("transactions", len(c.txs.items), c.txs.seen, c.txs.floor)
	thinned("waits", len(c.waits.items), c.waits.seen, c.waits.floor)
	if c.omitted != 0 {
		warnings = append(warnings, fmt.Sprintf("The last %d syncs, checkpoints and deadlocks are not drawn.", c.omitted))
	}
	return warnings
}

func (d *data) text(s string) int64 {
	i, ok := d.texts[s]
	if !ok {
		i = int64(len(d.Texts))
		d.texts[s], d.Texts = i, append(d.Texts, s)
	}
	return i
}

func (d *data) label(s string) int64 {
	i, ok := d.labels[s]
	if !ok {
		i = d.text(digest.QuoteLabel(s))
		d.labels[s] = i
	}
	return i
}

func (d *data) addRanges(c *collector) {
	d.ranges = map[digest.Range]int64{}
	for i := range c.waits.items {
		w := &c.waits.items[i]
		d.ranges[w.Range], d.ranges[w.Blocker.Range], d.ranges[w.Cause.Range] = 0, 0, 0
	}
	for _, dl := range c.deadlocks {
		for _, p := range dl.Cycle {
			d.ranges[p.Range] = 0
		}
	}
	sorted := slices.SortedFunc(maps.Keys(d.ranges), digest.Compare)
	for i, r := range sorted {
		after := sort.Search(len(sorted), func(j int) bool { return j > i && !r.EndsAfter(sorted[j].Start) })
		d.ranges[r], d.Ranges, d.Reach = int64(i), append(d.Ranges, r.String()), append(d.Reach, after-1)
	}
}

func (d *data) addTxs(txs []digest.Tx) {
	slices.SortFunc(txs, func(a, b digest.Tx) int { return cmp.Or(cmp.Compare(a.Begin, b.Begin), cmp.Compare(a.Owner, b.Owner)) })
	var last time.Duration
	for _, tx := range txs {
		d.Txs = append(d.Txs, int64(tx.Owner), d.label(tx.Label), int64(tx.Begin-last), int64(tx.Released-tx.Begin),
			int64(tx.End-tx.Released), d.text(string(tx.Outcome)), int64(tx.Seq), int64(tx.Locks))
		last = tx.Begin
	}
}

func (d *data) appendParties(numbers []int64, parties ...digest.Party) []int64 {
	for _, p := range parties {
		numbers = append(numbers, int64(p.Owner), d.label(p.Label), d.ranges[p.Range])
	}
	return numbers
}

func (d *data) addTables(t *digest.Tally) {
	culprits := t.Culprits(tableRows)
	for _, r := range culprits {
		d.TopCulprits = append(d.TopCulprits, row{Name: r.Name(), Holding: r.Range.String(), Waits: r.Waits, Caused: r.Waited, Show: r.Owner})
	}
	for _, r := range t.Ranges(tableRows, digest.ByWait) {
		if r.Waits != 0 {
			d.TopRanges = append(d.TopRanges, row{Name: r.Range.String(), Waits: r.Waits, Waited: r.Waited, Show: r.Longest.Owner})
		}
	}
	for _, r := range t.Labels(tableRows, digest.ByWait) {
		show := r.Longest.Owner
		if i := slices.IndexFunc(culprits, func(c *digest.Row) bool { return c.Label == r.Label }); i >= 0 && r.Caused > r.Waited {
			show = culprits[i].Owner
		}
		d.TopLabels = append(d.TopLabels, row{Name: digest.QuoteLabel(r.Label), Waits: r.Waits, Waited: r.Waited, Caused: r.Caused, Show: show})
	}
}
