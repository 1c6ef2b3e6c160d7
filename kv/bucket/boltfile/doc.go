// Package boltfile moves buckets between a store and a bbolt file. Both ways keep
// nested buckets, empty buckets and sequences, never change their source, work in
// bounded memory on files of any size, and are all or nothing.
//
// In the store, the data is read and written with package bucket.
package boltfile
