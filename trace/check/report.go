package check

import (
	"fmt"
	"strings"

	"github.com/boltwork/boltwork/trace"
)

// A Verdict is the outcome of a check.
type Verdict uint8

// The verdicts.
const (
	Inconclusive Verdict = iota // the trace is not whole, and what there is breaks no rule
	Violated                    // an event breaks a rule
	OK                          // the trace is whole and keeps every rule
)

func (v Verdict) String() string {
	switch v {
	case OK:
		return "ok"
	case Violated:
		return "violated"
	default:
		return "inconclusive"
	}
}

// A Rule is one of the properties that a trace must have.
type Rule uint8

// The rules, numbered from 1.
const (
	LifeCycle   Rule = iota + 1 // each sublock's states chain from NL back to NL and end in put
	StateChange                 // a state changes under l with no granted holder, and promotes before l clears
	HolderMode                  // no holder exceeds its sublock's state, and no held sublock is put
	Exclusion                   // two owners never hold overlapping, incompatible locks
	TwoPhase                    // holders tile their top lock, precede the first release and end with their transaction
	Coverage                    // every read, scan and write is covered by its transaction's locks
	Freshness                   // a cache hit returns the newest committed version
	RealWaits                   // every wait has a real blocker, and every deadlock a real cycle
	Durability                  // no commit is acknowledged, shown or written to a shard before its sync
	Wholeness                   // a trace with lost events or a cut end proves nothing
)

var ruleTitles = map[Rule]string{
	LifeCycle:   "a sublock goes from NL back to NL and is put",
	StateChange: "a state changes under l, with no granted holder",
	HolderMode:  "a sublock's state covers its holders",
	Exclusion:   "overlapping locks of two owners are compatible",
	TwoPhase:    "holders tile their top lock and live within two phases",
	Coverage:    "all I/O runs under the right lock",
	Freshness:   "a cache hit returns the newest version",
	RealWaits:   "waits and deadlocks are real",
	Durability:  "the log sync comes first",
	Wholeness:   "only a whole trace proves anything",
}

func (r Rule) String() string { return fmt.Sprintf("rule %d (%s)", uint8(r), ruleTitles[r]) }

// A Report is the result of a check. The check ends at the first violation or
// gap, since what follows cannot be judged.
type Report struct {
	Verdict Verdict

	// Rule and Reason say why the verdict is not OK.
	Rule   Rule
	Reason string

	// History is the events that led to a violation, which is the last of them.
	History []trace.Event

	// What was checked.
	Events, Transactions, Grants, Accesses, Waits, Deadlocks uint64
}

// String formats the report for people, with no final newline.
func (r Report) String() string {
	if r.Verdict == OK {
		return fmt.Sprintf("ok: %d events, %d transactions, %d grants, %d reads and writes, %d waits, %d deadlocks",
			r.Events, r.Transactions, r.Grants, r.Accesses, r.Waits, r.Deadlocks)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s\n%s", r.Verdict, r.Rule, r.Reason)
	for i := range r.History {
		mark := "  "
		if i == len(r.History)-1 {
			mark = "> "
		}
		fmt.Fprintf(&b, "\n%s%s", mark, &r.History[i])
	}
	return b.String()
}
