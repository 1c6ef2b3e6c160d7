// Package isolationtest tests package kv from many goroutines at once, through
// its public API, with the trace checker on. It has no code but its tests.
//
// The scripts in testdata fix an interleaving and say what each step must do.
// The random histories are checked for strict serializability; to run them for
// longer, or from a seed that a failure has printed:
//
//	go test ./internal/isolationtest -run Histor -soak 2m -seed 7
package isolationtest
