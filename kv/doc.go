// Package kv is Boltwork: an embedded, ordered key-value store in which many
// writers at once get strictly serializable, durable transactions.
//
// [Open] a directory. Write with [DB.Update], which runs a function in a [Tx];
// read with [DB.View], which runs one on a [Snapshot]. [DB.Get], [DB.Put] and
// [DB.Delete] do one key.
//
// # What it promises
//
//   - Transactions are strictly serializable, phantoms included: a scan locks
//     the gaps that it crosses.
//   - A commit is durable when it returns, and atomic across shards. No snapshot
//     sees it before it is durable, and every later snapshot does.
//   - A transaction waits only for one that holds, or has asked earlier for, an
//     overlapping lock in an incompatible mode; for the log's sync; and for
//     memory. Snapshots never wait, and nobody waits for them.
//   - Update runs its function again only to break a deadlock.
//   - Errors stick. After a failed lock, read, scan or write, later calls fail
//     and nothing commits, even if the function returns nil. [ErrNotFound] and
//     [ErrExists] are answers, and do not stick.
//   - An error from a context means that nothing was committed.
//   - Arguments are copied, and results are the caller's to keep and change.
//   - Any bytes are a key, the empty key too. An empty value is not a missing one.
//   - Every read is checksummed, and damage is reported as [ErrCorrupt]. A page
//     whose write the disk has dropped is found only by a whole scan or [DB.Check].
//
// # How a commit travels
//
// A transaction locks ranges in package rangelock and buffers its writes. At
// commit they go into the memtable and the buffer of the log, package wal; the
// locks are released; and one sync serves all who commit at that moment. In the
// background a checkpoint moves the memtable into the bbolt files of package
// stripe, and trims the log.
package kv
