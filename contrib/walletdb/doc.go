// Package walletdb puts package bucket behind btcwallet's walletdb interface,
// which was modelled on bbolt. Its purpose is its test, in which btcwallet's own
// suite judges how well buckets follow bbolt's habits. So the adapter only passes
// calls on and renames errors.
//
// walletdb's users count on bbolt's single writer: they keep caches in step with
// it, and do not expect a transaction to fail on a deadlock. Each writer here
// therefore declares every bucket, and runs alone and exactly once.
package walletdb
