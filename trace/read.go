package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
)

// Errors of [Read]. Each comes wrapped with the place and the cause.
var (
	ErrNotTrace = errors.New("not a Boltwork trace")
	ErrVersion  = errors.New("unsupported trace format")
	ErrDamaged  = errors.New("damaged trace")
	ErrCut      = errors.New("the trace is cut short")
)

// A decoder reads one form of a trace.
type decoder interface {
	// next overwrites e with the next event, or returns io.EOF.
	next(e *Event) error

	// place describes where the last event was read.
	place() string
}

// Read yields the events of a trace, in the binary form that a [Tracer] writes
// or the JSON Lines form of [Event.AppendJSON]. Each event and its slices are
// valid for one step of the loop; [Event.Clone] keeps one. A range of one key
// always has the flag [Single].
//
// An error ends the sequence. A trace that lacks its [End] yields what it has
// and then [ErrCut].
func Read(r io.Reader) iter.Seq2[*Event, error] {
	return func(yield func(*Event, error) bool) {
		d, err := newDecoder(bufio.NewReaderSize(r, frameBytes))
		if err == nil {
			err = readAll(d, yield)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

func newDecoder(r *bufio.Reader) (decoder, error) {
	head, err := r.Peek(len(magic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(head) == 0:
		return nil, fmt.Errorf("%w: it is empty", ErrNotTrace)
	case bytes.HasPrefix([]byte(magic), head):
		return newBinaryDecoder(r)
	}
	return newJSONDecoder(r), nil
}

func readAll(d decoder, yield func(*Event, error) bool) error {
	var e Event
	for ended := false; ; ended = e.Kind == End {
		err := d.next(&e)
		switch {
		case errors.Is(err, io.EOF) && ended:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%w: no end event after %s", ErrCut, d.place())
		case ended && (err == nil || errors.Is(err, ErrCut)):
			return fmt.Errorf("%w: %s: data follows the end event", ErrDamaged, d.place())
		case err != nil:
			return err
		}
		if err := e.normalize(); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrDamaged, d.place(), err)
		}
		if !yield(&e, nil) {
			return nil
		}
	}
}

// normalize rejects an event that no emitter makes, and gives each range one
// spelling.
func (e *Event) normalize() error {
	traits := kinds[e.Kind].traits
	switch {
	case kinds[e.Kind].name == "":
		return fmt.Errorf("unknown kind of event %d", e.Kind)
	case e.Mode > EX || e.From > EX:
		return errors.New("unknown mode")
	case e.Flags>>len(flagNames) != 0:
		return errors.New("unknown flag")
	case e.Time < 0 || e.Waited < 0:
		return errors.New("negative time")
	case traits&hasOwner != 0 && e.Owner == 0:
		return fmt.Errorf("%s has no owner", e.Kind)
	case traits&hasLock != 0 && e.Lock == 0:
		return fmt.Errorf("%s has no lock", e.Kind)
	}
	n := len(e.Start)
	switch {
	case !e.HasRange():
		e.Start, e.End, e.Flags = nil, nil, e.Flags&^Single
	case e.Flags&Single != 0, len(e.End) == n+1 && e.End[n] == 0 && bytes.HasPrefix(e.End, e.Start):
		e.End, e.Flags = nil, e.Flags|Single
	}
	return nil
}

// Clone returns a copy of e that shares no memory with it.
func (e *Event) Clone() Event {
	c := *e
	c.Start, c.End, c.Cycle = bytes.Clone(e.Start), bytes.Clone(e.End), slices.Clone(e.Cycle)
	return c
}
