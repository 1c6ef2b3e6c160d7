package top

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/boltwork/boltwork/trace/internal/digest"
)

// An Order says what ranges and labels are ranked by.
type Order string

// The orders.
const (
	ByWait      Order = "wait"
	ByDemotes   Order = "demotes"
	ByDeadlocks Order = "deadlocks"
)

var orders = map[Order]func(a, b *digest.Row) int{
	ByWait:      digest.ByWait,
	ByDemotes:   func(a, b *digest.Row) int { return cmp.Compare(b.RemoteDemotes, a.RemoteDemotes) },
	ByDeadlocks: func(a, b *digest.Row) int { return cmp.Compare(b.Deadlocks, a.Deadlocks) },
}

// Options configure [Write].
type Options struct {
	Rows int   // in each table; zero means 10
	By   Order // zero means ByWait
}

// Validate reports whether the options make sense.
func (o Options) Validate() error {
	if orders[cmp.Or(o.By, ByWait)] == nil {
		return fmt.Errorf("cannot rank by %q: choose %s, %s or %s", o.By, ByWait, ByDemotes, ByDeadlocks)
	}
	if o.Rows < 0 {
		return fmt.Errorf("cannot show %d rows", o.Rows)
	}
	return nil
}

// Write reads the trace in r and writes its report to w, as text that is safe
// to show on a terminal. A trace that is cut short, or has lost events, is
// reported with a warning.
func Write(w io.Writer, r io.Reader, opts Options) error {
	if err := opts.Validate(); err != nil {
		return err
	}
	var t digest.Tally
	if err := digest.Read(r, &t); err != nil {
		return err
	}
	rows, order := cmp.Or(opts.Rows, 10), orders[cmp.Or(opts.By, ByWait)]
	var p printer
	p.totals(&t.Totals)
	p.stuck(t.Stuck, rows)
	p.culprits(t.Culprits(rows))
	p.ranges(t.Ranges(rows, order))
	p.labels(t.Labels(rows, order))
	_, err := p.WriteTo(w)
	return err
}

type printer struct{ bytes.Buffer }

func (p *printer) totals(t *digest.Totals) {
	for _, warning := range t.Warnings() {
		fmt.Fprintln(p, warning)
	}
	fmt.Fprintf(p, "%s, %d events, %d transactions, %d commits in %d syncs\n",
		short(t.To-t.From), t.Events, t.Transactions, t.Commits, t.Syncs)
	fmt.Fprintf(p, "%d waits for %s in all, %d remote demotes, %d deadlocks\n",
		t.Waits, short(t.Waited), t.RemoteDemotes, t.Deadlocks)
	fmt.Fprintf(p, "cache hit rate: %s of %d locks, %s of %d key reads\n",
		percent(t.CachedGrants, t.Grants), t.Grants, percent(t.CachedReads, t.Reads), t.Reads)
}

func (p *printer) stuck(waits []digest.Wait, rows int) {
	slices.SortStableFunc(waits, func(a, b digest.Wait) int { return cmp.Compare(a.From, b.From) })
	title := fmt.Sprintf("Still waiting at the end (%d)", len(waits))
	table(p, title, "WAITED\tTRANSACTION\tWANTS\tBECAUSE OF\tHOLDING", waits[:min(rows, len(waits))], func(w digest.Wait) string {
		return fmt.Sprintf("%s\t%s\t%s %s\t%s\t%s", short(w.Duration()), w.Name(), w.Mode, w.Range, w.Cause.Name(), w.Cause.Range)
	})
}

func (p *printer) culprits(rows []*digest.Row) {
	table(p, "Transactions at fault", "CAUSED\tWAITS\tTRANSACTION\tHOLDING", rows, func(r *digest.Row) string {
		return fmt.Sprintf("%s\t%d\t%s\t%s", short(r.Waited), r.Waits, r.Name(), r.Range)
	})
}

func (p *printer) ranges(rows []*digest.Row) {
	table(p, "Ranges", "WAITED\tWAITS\tLONGEST\tDEMOTES\tDEADLOCKS\tRANGE", rows, func(r *digest.Row) string {
		return fmt.Sprintf("%s\t%d\t%s\t%d\t%d\t%s",
			short(r.Waited), r.Waits, short(r.Longest.Duration()), r.RemoteDemotes, r.Deadlocks, r.Range)
	})
}

func (p *printer) labels(rows []*digest.Row) {
	table(p, "Labels", "CAUSED\tWAITED\tWAITS\tDEMOTES\tDEADLOCKS\tTRANSACTIONS\tLABEL", rows, func(r *digest.Row) string {
		return fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%d\t%s",
			short(r.Caused), short(r.Waited), r.Waits, r.RemoteDemotes, r.Deadlocks, r.Transactions, digest.QuoteLabel(r.Label))
	})
}

// table prints rows under a title, unless there are none.
func table[T any](p *printer, title, header string, rows []T, cells func(T) string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(p, "\n%s\n", title)
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, header) // a Buffer takes every write
	for _, row := range rows {
		_, _ = fmt.Fprintln(w, cells(row))
	}
	_ = w.Flush()
}

// short rounds d to three digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func percent(part, whole uint64) string {
	if whole == 0 {
		return "none"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}
