// Package status is the JSON form of ranges and shards, as boltwork info and
// package monitor give it.
package status

import (
	"encoding/hex"

	"github.com/boltwork/boltwork/kv"
)

// A Range is a range of keys, once for people and once exactly.
type Range struct {
	Text     string  `json:"text"` // escaped, and shortened if it is long
	StartHex string  `json:"start_hex"`
	EndHex   *string `json:"end_hex"` // nil for no bound
}

// RangeOf describes r.
func RangeOf(r kv.Range) Range {
	out := Range{Text: r.String(), StartHex: hex.EncodeToString(r.Start)}
	if r.End != nil {
		out.EndHex = new(hex.EncodeToString(r.End))
	}
	return out
}

// Sizes are those of a shard, or the sums of several.
type Sizes struct {
	Records   int64 `json:"records"`
	LiveBytes int64 `json:"live_bytes"`
	FileBytes int64 `json:"file_bytes"`
}

// A Shard is one shard's bounds and sizes.
type Shard struct {
	ID    uint64 `json:"id"`
	Range Range  `json:"range"`
	Sizes
}

// Shards describes each shard, and all of them together.
func Shards(shards []kv.ShardStats) (each []Shard, total Sizes) {
	each = make([]Shard, len(shards))
	for i, s := range shards {
		each[i] = Shard{s.ID, RangeOf(s.Range), Sizes{s.Records, s.LiveBytes, s.FileBytes}}
		total.Records += s.Records
		total.LiveBytes += s.LiveBytes
		total.FileBytes += s.FileBytes
	}
	return each, total
}
