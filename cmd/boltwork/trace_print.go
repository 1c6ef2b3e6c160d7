package main

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/trace"
)

func tracePrintCommand() *cobra.Command {
	var filter eventFilter
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "print FILE",
		Short: "Print a trace, a line an event",
		Long: `Print a trace, a line an event: its number, its time in seconds, its kind and
its fields. An event is printed if it passes every filter that is given.`,
		Example: `  boltwork trace print app.trace --tx 4711
  boltwork trace print app.trace --prefix account/ --kind wait,deadlock`,
		Args:    cobra.ExactArgs(1),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return filter.parse(cmd) },
		RunE: action(func(cmd *cobra.Command, args []string) error {
			format := (*trace.Event).AppendLine
			if asJSON {
				format = (*trace.Event).AppendJSON
			}
			return withTrace(cmd, args[0], func(r io.Reader) error {
				return buffered(cmd.OutOrStdout(), func(out *bufio.Writer) error { return printEvents(out, r, &filter, format) })
			})
		}),
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON Lines")
	flags.Int64SliceVar(&filter.owners, "tx", nil, "only events of these transaction `ids`, or that name them as blockers")
	flags.Lookup("tx").DefValue = "" // or the help shows "[]"
	flags.StringSlice("kind", nil, "only events of these `kinds`")
	flags.String("key", "", "only events whose range or sublock holds this `key`")
	flags.String("prefix", "", "only those that touch a `key` with this prefix")
	flags.String("start", "", "only those that touch this `key` or a later one")
	flags.String("end", "", "only those that touch a key before this `key`")
	flags.Bool("hex", false, "the keys in these flags are in hexadecimal")
	return cmd
}

func printEvents(out *bufio.Writer, r io.Reader, filter *eventFilter, format func(*trace.Event, []byte) []byte) error {
	for e, err := range trace.Read(r) {
		if err != nil {
			return err
		}
		if filter.admits(e) {
			if _, err := out.Write(append(format(e, out.AvailableBuffer()), '\n')); err != nil {
				return err
			}
		}
	}
	return nil
}

// An eventFilter chooses events. It must see them all, in order, since most
// name their sublock only by its id.
type eventFilter struct {
	owners []int64
	kinds  []trace.Kind
	keys   keys.Range
	locks  map[uint64]bool // the live sublocks that overlap keys; nil admits any range
}

func (f *eventFilter) parse(cmd *cobra.Command) error {
	names, _ := cmd.Flags().GetStringSlice("kind")
	for _, name := range names {
		kind, err := trace.ParseKind(name)
		if err != nil {
			return err
		}
		f.kinds = append(f.kinds, kind)
	}
	inHex, _ := cmd.Flags().GetBool("hex")
	bounds := append([]boundFlag{{name: "key", toRange: keys.Single}}, boundFlags...)
	r, given, err := withinFlags(cmd, bounds, func(name, arg string) ([]byte, error) { return decodeArgument(name, []byte(arg), inHex) })
	if err != nil || !given {
		return err
	}
	if f.keys, f.locks = r, map[uint64]bool{}; r.Empty() {
		return errors.New("no key is within all of --key, --prefix, --start and --end")
	}
	return nil
}

func (f *eventFilter) admits(e *trace.Event) bool {
	return (f.locks == nil || f.touches(e)) &&
		(f.kinds == nil || slices.Contains(f.kinds, e.Kind)) &&
		(f.owners == nil || slices.ContainsFunc(f.owners, func(id int64) bool {
			owner := uint64(id)
			return e.Owner == owner || e.Kind == trace.Wait && e.Other == owner || slices.Contains(e.Cycle, owner)
		}))
}

// touches reports whether e's range, or its sublock's, overlaps f.keys.
func (f *eventFilter) touches(e *trace.Event) bool {
	touches := f.locks[e.Lock]
	if e.HasRange() {
		r := keys.Between(e.Start, e.End)
		if e.Flags&trace.Single != 0 {
			r = keys.Single(e.Start)
		}
		touches = r.Overlaps(f.keys)
	}
	if e.Kind == trace.Put {
		delete(f.locks, e.Lock)
	} else if touches && e.Lock != 0 {
		f.locks[e.Lock] = true
	}
	return touches
}
