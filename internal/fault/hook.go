package fault

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"
)

// A Hook is shown each call before a [Disk] makes it, one at a time, and returns
// the error with which it is to fail, or nil. It must not call the Disk.
type Hook func(Call) error

// ErrPretend is what a [Hook] returns to have a sync report success and do nothing.
var ErrPretend = errors.New("pretend to sync")

// An Op is a kind of call.
type Op string

// The calls that a [Hook] sees.
const (
	Open          Op = "open"
	Write         Op = "write"
	Truncate      Op = "truncate"
	Sync          Op = "sync"
	Rename        Op = "rename"
	Remove        Op = "remove"
	Mkdir         Op = "mkdir"
	SyncDir       Op = "sync directory"
	BoltWrite     Op = "write pages"
	BoltSyncPages Op = "sync pages"
	BoltSyncMeta  Op = "sync meta page"
)

// IsSync reports whether op is one of the syncs.
func (op Op) IsSync() bool {
	return op == Sync || op == SyncDir || op == BoltSyncPages || op == BoltSyncMeta
}

// A Call is what is about to be done to a [Disk].
type Call struct {
	Op   Op
	Name string // relative to the Disk's root
	Step int    // the Disk's steps before it

	stack [16]uintptr
	depth int
}

func newCall(op Op, name string, step int) Call {
	c := Call{Op: op, Name: name, Step: step}
	c.depth = runtime.Callers(3, c.stack[:])
	return c
}

// Site names the call's place in the code, by its nearest few callers outside
// this package.
func (c Call) Site(callers int) string {
	site := []string{string(c.Op)}
	frames := runtime.CallersFrames(c.stack[:c.depth])
	for more := true; more && len(site) <= callers; {
		var f runtime.Frame
		f, more = frames.Next()
		if name := path.Base(f.Function); !strings.HasPrefix(name, "fault.") {
			site = append(site, fmt.Sprintf("%s:%d", name, f.Line))
		}
	}
	return strings.Join(site, " < ")
}
