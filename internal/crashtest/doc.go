// Package crashtest holds the tests that kill a store, cut its power and make its
// disk fail. docs/durability.md says what each shows, and how to run longer ones.
package crashtest
