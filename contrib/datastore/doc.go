// Package kvds keeps a go-datastore (github.com/ipfs/go-datastore) in a Boltwork
// store, with batches, transactions, expiry, checking and garbage collection.
//
// A datastore key is stored as its own bytes and a value as it is, so the
// boltwork command can read, check and back up the directory.
//
// # Queries
//
// A query reads one moment of the store. Its prefix and its key filters narrow
// the scan, and an order by key is the scan's own direction. Results are read as
// they are asked for, except that any other order holds all matches in memory to
// sort them. Close results that are not read to their end.
//
// # Transactions
//
// A read-only transaction is a snapshot: it never waits and never conflicts.
//
// A read-write one is strictly serializable. It locks what it reads and writes,
// the gaps in a query too, so it waits where an optimistic store would fail at
// Commit. While it is open, do not write its keys through the [Datastore] from
// the same goroutine: that wait ends only with [kv.ErrLockTimeout]. If a call
// fails with [kv.ErrDeadlock], discard the transaction and start again. Its
// queries are read in full before Query returns.
package kvds
