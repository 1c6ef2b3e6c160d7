// Package trace records what a store or a lock manager does, and reads the
// record back.
//
// Give a [Tracer] to the store or the manager. [Tracer.Start] then records to
// a file, at any time and as often as wanted; [Tracer.StartRing] keeps only the
// last moments in memory, for [Tracer.Dump]. A trace holds keys and transaction
// labels, and never values.
//
// All events pass through one mutex, and those that describe a shared structure
// are emitted inside its critical section. The order of a trace is therefore an
// order in which things really happened, which is what lets package check prove
// that each read and write ran under the right lock. Packages top and view find
// the contention in a trace.
package trace
