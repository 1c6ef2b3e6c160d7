package stripe_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/boltwork/boltwork/keys"
	"github.com/boltwork/boltwork/stripe"
)

// records is a set of changes that only puts. It is in key order.
type records []stripe.Record

func (records) Cleared(keys.Range) []keys.Range { return nil }

func (rs records) Measure(r keys.Range) (changed bool, weight int64, err error) {
	err = rs.Each(r, func(c *stripe.Change) error {
		weight += int64(len(c.Key)+len(c.Value)) + stripe.RecordOverhead
		return nil
	})
	return weight > 0, weight, err
}

func (rs records) Each(r keys.Range, visit func(*stripe.Change) error) error {
	for _, rec := range rs {
		if r.Contains(rec.Key) {
			if err := visit(&stripe.Change{Record: rec}); err != nil {
				return err
			}
		}
	}
	return nil
}

// A shard splits when it grows too large, and an earlier Layout does not change.
func Example() {
	dir, err := os.MkdirTemp("", "stripe")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := stripe.Open(dir, stripe.Options{ShardSize: 3000})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	before := store.Layout()
	defer before.Release()

	var fruit records
	for _, name := range []string{"apple", "cherry", "lemon", "plum"} {
		fruit = append(fruit, stripe.Record{Key: []byte(name), Value: make([]byte, 900)})
	}
	if _, err := store.Apply(context.Background(), stripe.Batch{Changes: fruit, Mark: stripe.Mark{Seq: 1}}); err != nil {
		log.Panic(err)
	}
	after := store.Layout()
	defer after.Release()

	for _, shard := range after.Shards() {
		fmt.Println(shard.Range, "holds", shard.Records)
	}
	for _, layout := range []*stripe.Layout{before, after} {
		value, _, err := layout.Get([]byte("lemon"))
		fmt.Println(len(value), err)
	}
	// Output:
	// ["", "l") holds 2
	// ["l", end) holds 2
	// 0 <nil>
	// 900 <nil>
}
