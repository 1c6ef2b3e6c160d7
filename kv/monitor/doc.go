// Package monitor shows a running store over HTTP: a page of its figures, shards
// and locks, the same as JSON, metrics for Prometheus, and a trace to download.
//
// The application mounts the [Handler] on a server of its own. The handler opens
// no port, changes no data and never shows a value. It does show keys and
// transaction labels, and it authenticates nobody, so put it where only operators
// can reach it.
package monitor
