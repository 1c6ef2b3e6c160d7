// Package view draws a trace as one HTML page that uses no network: a timeline
// of transactions with who blocked whom, a heat map of waiting over keys and
// time, and the deadlocks, checkpoints and splits.
//
// Keys and labels reach the page only as JSON data and are shown only as text.
// Its content security policy admits no script but its own.
package view
