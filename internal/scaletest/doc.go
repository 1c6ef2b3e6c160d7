// Package scaletest checks that a store looks after its own disk and memory, and
// benchmarks what must not slow down as it grows. It has only tests.
package scaletest
