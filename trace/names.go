package trace

import (
	"fmt"
	"slices"
	"strings"
)

// traits say how the events of a kind are recorded and shown.
type traits uint8

const (
	timed    traits = 1 << iota // reads the clock
	ranged                      // always has a range
	hasMode                     // Mode means something even when it is NL
	hasOwner                    // always has an Owner
	hasLock                     // always has a Lock
)

var kinds = [256]struct {
	name string
	traits
}{
	Begin:           {"begin", timed | hasOwner},
	Request:         {"request", ranged | hasMode | hasOwner},
	Acquire:         {"acquire", hasOwner},
	LockTime:        {"lock_time", timed | hasOwner},
	Release:         {"release", timed | hasOwner},
	Create:          {"create", ranged | hasLock},
	Queue:           {"queue", hasMode | hasOwner | hasLock},
	Wait:            {"wait", timed | ranged | hasMode | hasOwner | hasLock},
	DemoteRq:        {"demote_rq", hasMode | hasLock},
	StateChange:     {"state_change", hasMode | hasLock},
	Promote:         {"promote", hasMode | hasOwner | hasLock},
	Convert:         {"convert", hasMode | hasOwner | hasLock},
	Dequeue:         {"dequeue", hasMode | hasOwner | hasLock},
	Put:             {"put", hasLock},
	Deadlock:        {"deadlock", timed | hasOwner},
	IOBegin:         {"io_begin", hasOwner},
	IOEnd:           {"io_end", ranged | hasMode | hasOwner},
	Fill:            {"fill", ranged | hasOwner},
	Hit:             {"hit", ranged | hasOwner},
	Commit:          {"commit", timed},
	Abort:           {"abort", timed},
	Snapshot:        {"snapshot", 0},
	Open:            {"open", timed},
	Sync:            {"sync", timed},
	CheckpointBegin: {"checkpoint_begin", timed},
	CheckpointEnd:   {"checkpoint_end", timed},
	ShardWrite:      {"shard_write", timed | ranged},
	Split:           {"split", timed | ranged},
	Merge:           {"merge", timed | ranged},
	Start:           {"start", 0},
	ListLock:        {"list_lock", ranged | hasMode | hasLock},
	ListHolder:      {"list_holder", hasMode | hasOwner | hasLock},
	Lost:            {"lost", timed},
	Stop:            {"stop", timed},
	End:             {"end", 0},
}

var (
	modeNames = []string{"NL", "SH", "EX"}
	flagNames = []string{
		"single", "l", "D", "first", "remote", "undo", "waiting",
		"victim", "timeout", "canceled", "nosync", "partial", "stored",
	}
)

// String returns the kind's name in a printed trace, such as "state_change".
func (k Kind) String() string {
	if name := kinds[k].name; name != "" {
		return name
	}
	return fmt.Sprintf("kind(%d)", uint8(k))
}

// ParseKind returns the kind that has the given name, in any letter case.
func ParseKind(name string) (Kind, error) {
	for k := range End + 1 {
		if name != "" && strings.EqualFold(kinds[k].name, name) {
			return k, nil
		}
	}
	var known []string
	for k := range End + 1 {
		if kinds[k].name != "" {
			known = append(known, kinds[k].name)
		}
	}
	return 0, fmt.Errorf("unknown kind of event %.40q (the kinds are %s)", name, strings.Join(known, ", "))
}

// String returns "NL", "SH" or "EX".
func (m Mode) String() string {
	if m > EX {
		return fmt.Sprintf("mode(%d)", uint8(m))
	}
	return modeNames[m]
}

// String returns the names of the flags, separated by commas.
func (f Flags) String() string { return strings.Join(f.names(), ",") }

func (f Flags) names() []string {
	var names []string
	for i, name := range flagNames {
		if f&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// indexFold finds name in names, ignoring letter case.
func indexFold(names []string, name string) int {
	return slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}

// HasRange reports whether Start and End mean anything in e.
func (e *Event) HasRange() bool {
	return kinds[e.Kind].traits&ranged != 0 || e.Kind == DemoteRq && e.Flags&Remote != 0
}
