package rangelock

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/boltwork/boltwork/keys"
)

// The ways in which a request fails, besides its context's error and
// [keys.ErrReversed]. A failed request leaves the owner's locks as they were.
var (
	// ErrDeadlock means that the owner was chosen to break a cycle, and must
	// call [Owner.Release] to let the others go on. See [DeadlockError].
	ErrDeadlock = errors.New("deadlock")

	// ErrLockTimeout means that one wait outlasted [Options.Timeout]. See [TimeoutError].
	ErrLockTimeout = errors.New("lock wait timed out")

	// ErrWouldBlock means that a request with NoWait met a holder or an earlier waiter.
	ErrWouldBlock = errors.New("lock is not free")

	// ErrClosed means that the manager was closed.
	ErrClosed = errors.New("already closed")

	// ErrMode means that a request's mode was neither Shared nor Exclusive.
	ErrMode = errors.New("lock mode must be Shared or Exclusive")
)

// A HolderInfo describes what one owner holds or awaits on one sublock.
type HolderInfo struct {
	Owner   uint64 // see [Owner.ID]
	Label   string
	Range   Range
	Mode    Mode
	Waiting bool
}

// String returns a phrase such as `owner 7 "import" holds EX on "k"`.
func (h HolderInfo) String() string {
	label, verb := "", "holds"
	if h.Label != "" {
		label = " " + keys.Quote([]byte(h.Label))
	}
	if h.Waiting {
		verb = "waits for"
	}
	return fmt.Sprintf("owner %d%s %s %s on %s", h.Owner, label, verb, h.Mode, h.Range)
}

// A Conflict is a waiting request and something that stands in its way.
type Conflict struct{ Waiter, Blocker HolderInfo }

// String describes both sides.
func (c Conflict) String() string { return c.Waiter.String() + " while " + c.Blocker.String() }

// A DeadlockError is the detail of [ErrDeadlock].
type DeadlockError struct {
	// Cycle starts with the victim's request. Each conflict's blocker is the
	// next one's waiter, and the last one's is the victim.
	Cycle []Conflict
}

func (e *DeadlockError) Error() string {
	steps := make([]string, len(e.Cycle))
	for i, c := range e.Cycle {
		steps[i] = c.String()
	}
	return ErrDeadlock.Error() + ": " + strings.Join(steps, "; ")
}

// Unwrap returns [ErrDeadlock].
func (e *DeadlockError) Unwrap() error { return ErrDeadlock }

// A TimeoutError is the detail of [ErrLockTimeout].
type TimeoutError struct {
	Waiter  HolderInfo
	Blocker HolderInfo // a granted holder or, if none conflicts, an earlier waiter
	Timeout time.Duration
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("%v after %v: %v", ErrLockTimeout, e.Timeout, Conflict{e.Waiter, e.Blocker})
}

// Unwrap returns [ErrLockTimeout].
func (e *TimeoutError) Unwrap() error { return ErrLockTimeout }
