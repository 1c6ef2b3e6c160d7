// Package damagetest holds the tests that damage a store's files, before Open and
// while it is open. Every answer after that must be right or be ErrCorrupt, and
// salvage must list whatever it cannot vouch for.
//
// A failure names its seed. For a longer run, or to repeat one:
//
//	go test ./internal/damagetest -trials 1000 -seed 7
package damagetest
