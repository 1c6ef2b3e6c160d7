package wal_test

import (
	"fmt"
	"log"
	"os"

	"github.com/boltwork/boltwork/wal"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "wal")
	check(err)
	defer os.RemoveAll(dir)
	show := func(seq uint64, record []byte) error {
		fmt.Printf("%d: %s\n", seq, record)
		return nil
	}

	// A Closed position starts a new log. Give each log a random ID.
	l, err := wal.Open(dir, wal.Position{ID: wal.ID{42}, Segment: 1, Closed: true}, wal.Options{}, show)
	check(err)
	var last uint64
	for _, record := range []string{"one", "two", "three"} {
		last, err = l.Append([]byte(record))
		check(err)
	}
	check(l.Wait(last))
	fmt.Println("syncs:", l.Stats().Groups)

	// The first record's effect is now safe elsewhere, and so is this position.
	rest := l.After(1)
	check(l.Trim(rest))
	_, err = l.Close()
	check(err)

	_, err = wal.Replay(dir, rest, show)
	check(err)
	// Output:
	// syncs: 1
	// 2: two
	// 3: three
}
