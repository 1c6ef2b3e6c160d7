package rangelock

import (
	"strconv"

	"github.com/boltwork/boltwork/keys"
)

// A Range is a half-open range of keys; a nil End has no bound.
type Range = keys.Range

// A Mode is the strength of a lock, or the state of a sublock.
type Mode uint8

// The modes, weakest first.
const (
	Null      Mode = iota // NL: the state of a sublock that grants nothing; it cannot be requested
	Shared                // SH: excludes Exclusive
	Exclusive             // EX: excludes Shared and Exclusive
)

// String returns "NL", "SH" or "EX".
func (m Mode) String() string {
	if m > Exclusive {
		return "Mode(" + strconv.Itoa(int(m)) + ")"
	}
	return [...]string{"NL", "SH", "EX"}[m]
}

// MarshalText returns the mode's name, so that a dump of the locks reads well as JSON.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

func (m Mode) valid() bool { return m == Shared || m == Exclusive }

// tolerates returns the strongest mode that is compatible with m.
func (m Mode) tolerates() Mode { return Exclusive - m }

func (m Mode) conflicts(other Mode) bool { return other > m.tolerates() }

// A Request says how [Owner.Acquire] and [Owner.AcquireKey] lock.
type Request struct {
	Mode Mode

	// Adaptive marks a plain read. Shared may then be strengthened to Exclusive
	// where readers have been going on to write, or where an earlier attempt of
	// this transaction did. No other request is ever strengthened, nor is one
	// with NoWait.
	Adaptive bool

	// NoWait makes the request fail with [ErrWouldBlock] instead of waiting.
	NoWait bool

	// Points is a hint for the cache. A sublock survives one more sweep for each
	// point. If Points is negative, the request gives no reason to keep the
	// sublock at all: one that it had to create ends with its holders.
	Points int
}
