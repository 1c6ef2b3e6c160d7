// Package fault puts a slow, failing or crashing disk under a store.
package fault
