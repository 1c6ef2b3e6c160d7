// Package bucket gives a store bbolt's nested buckets, with their sequences and
// cursors, and with bbolt's method names and errors. Package boltfile moves them
// to and from a bbolt file.
//
// A bucket is a key prefix, so everything that package kv promises holds here.
// The keys that begin with "\xffbkt" belong to this package; all others remain
// free for plain use, in the same transactions (see [Tx.KV]).
//
// # Who waits
//
// Writers of different keys do not wait for one another, in one bucket or in
// many. A transaction holds a Shared lock on the existence of each bucket that it
// opens, so these do wait for a bucket's open writers:
//
//   - deleting or moving the bucket;
//   - creating the first bucket inside it.
//
// A sequence is one key. Transactions that call [Bucket.NextSequence] on the same
// bucket take turns, which is what keeps it free of gaps.
//
// # Errors
//
// As in bbolt, Get, Bucket, Sequence and a cursor's moves return no error. Here
// they can fail, on a deadlock for instance. They then return nil or 0 and spoil
// the transaction: nothing commits, and [Update] or [View] returns the cause, or
// tries again. A nil *Bucket is safe to use: it is empty, and refuses writes with
// [ErrBucketNotFound].
//
// The errors declared here are answers. They do not spoil a transaction, and are
// never wrapped, so == works on them.
package bucket
