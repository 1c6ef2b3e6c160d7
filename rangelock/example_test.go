package rangelock_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/boltwork/boltwork/rangelock"
)

// span names the bytes of a file from one offset up to another. Big-endian
// numbers sort as keys do.
func span(from, to uint64) rangelock.Range {
	return rangelock.Range{
		Start: binary.BigEndian.AppendUint64(nil, from),
		End:   binary.BigEndian.AppendUint64(nil, to),
	}
}

// Locking byte ranges of a file.
func Example() {
	locks := rangelock.New(rangelock.Options{})
	writer, reader := locks.NewOwner(), locks.NewOwner()

	if err := writer.Lock(context.Background(), span(0, 4096), rangelock.Exclusive); err != nil {
		log.Fatal(err)
	}
	fmt.Println("read the next block:", reader.TryLock(span(4096, 8192), rangelock.Shared))
	fmt.Println("read across both:", reader.TryLock(span(4000, 5000), rangelock.Shared))
	writer.Release()
	fmt.Println("once it is written:", reader.TryLock(span(4000, 5000), rangelock.Shared))
	reader.Release()
	// Output:
	// read the next block: true
	// read across both: false
	// once it is written: true
}

// Owners may lock in any order. If that deadlocks, the younger one is told why,
// and releases so that the older can finish.
func ExampleDeadlockError() {
	ctx, locks := context.Background(), rangelock.New(rangelock.Options{})
	older, younger := locks.NewOwner(), locks.NewOwner()
	older.Begin("move")
	younger.Begin("copy")
	if err := errors.Join(
		older.LockKey(ctx, []byte("/src"), rangelock.Exclusive),
		younger.LockKey(ctx, []byte("/dst"), rangelock.Exclusive),
	); err != nil {
		log.Fatal(err)
	}

	var wg sync.WaitGroup
	wg.Go(func() {
		defer older.Release()
		fmt.Println("move:", older.LockKey(ctx, []byte("/dst"), rangelock.Exclusive))
	})
	err := younger.LockKey(ctx, []byte("/src"), rangelock.Shared)
	if deadlock, ok := errors.AsType[*rangelock.DeadlockError](err); ok {
		for _, c := range deadlock.Cycle {
			fmt.Println(c.Waiter.Label, "waits for", c.Blocker.Label, "at", c.Blocker.Range)
		}
	}
	younger.Release()
	wg.Wait()
	// Output:
	// copy waits for move at "/src"
	// move waits for copy at "/dst"
	// move: <nil>
}

// A key's lock can carry its value, until someone locks a range over it to write.
func ExampleSlot() {
	ctx, owner := context.Background(), rangelock.New(rangelock.Options{}).NewOwner()
	get := func() {
		defer owner.Release()
		slot, err := owner.AcquireKey(ctx, []byte("motd"), rangelock.Request{Mode: rangelock.Shared})
		if err != nil {
			log.Fatal(err)
		}
		if v, ok := slot.Load(); ok {
			fmt.Printf("cached: %s\n", v.Data)
			return
		}
		fmt.Println("reading from storage")
		slot.Fill(rangelock.Value{Data: []byte("hello"), Found: true})
	}

	get()
	get()
	if err := owner.Lock(ctx, rangelock.Range{Start: []byte("m")}, rangelock.Exclusive); err != nil {
		log.Fatal(err)
	}
	owner.Release()
	get()
	// Output:
	// reading from storage
	// cached: hello
	// reading from storage
}
