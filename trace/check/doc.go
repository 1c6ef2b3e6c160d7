// Package check verifies, from a trace alone, that a run locked correctly.
//
// It replays the events against its own model of the locks, which shares no
// code with the lock manager, and holds them to the ten rules listed under
// [Rule]. It streams: its memory follows the locks and transactions alive and
// the writes that await their sync, not the length of the trace.
package check
