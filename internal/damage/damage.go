// Package damage holds the errors that the log and the shards share, so that
// one errors.Is or errors.As serves for both.
package damage

import (
	"errors"
	"fmt"

	"github.com/boltwork/boltwork/keys"
)

// ErrCorrupt is the category of every [Error].
var ErrCorrupt = errors.New("store is corrupt")

// An Error reports damage to synced data, or a file that is missing, stale or
// from another store. A torn tail of the log is not one.
type Error struct {
	Path   string
	Offset int64       // the first bad byte, or 0 if that is not known
	Range  *keys.Range // the keys that the file holds, if it is a shard
	Reason string
	Stream bool // it is a backup, not a file of a store
}

func (e *Error) Error() string {
	where := e.Path
	if e.Offset > 0 {
		where += fmt.Sprintf(" at offset %d", e.Offset)
	}
	if e.Range != nil {
		where += ", keys " + e.Range.String()
	}
	if e.Stream {
		return fmt.Sprintf("corrupt %s: %s", where, e.Reason)
	}
	return fmt.Sprintf("%v: %s: %s (`boltwork salvage` copies what is still readable)", ErrCorrupt, where, e.Reason)
}

// Unwrap returns [ErrCorrupt].
func (e *Error) Unwrap() error { return ErrCorrupt }
