package trace_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/boltwork/boltwork/rangelock"
	"github.com/boltwork/boltwork/trace"
)

// The life of one sublock, from a lock manager on its own.
func Example() {
	var tracer trace.Tracer
	var file bytes.Buffer
	if err := tracer.Start(&file, trace.Options{Lossless: true}); err != nil {
		log.Fatal(err)
	}
	locks := rangelock.New(rangelock.Options{Tracer: &tracer})
	owner := locks.NewOwner()
	if err := owner.LockKey(context.Background(), []byte("k"), rangelock.Exclusive); err != nil {
		log.Fatal(err)
	}
	owner.Release()
	locks.Close()
	if err := tracer.Stop(); err != nil {
		log.Fatal(err)
	}

	for e, err := range trace.Read(&file) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Kind == trace.StateChange {
			fmt.Println(e.From, "to", e.Mode)
		}
	}
	// Output:
	// NL to EX
	// EX to NL
}

// A ring runs for the life of a program, and is dumped when something is wrong.
func ExampleTracer_Dump() {
	var tracer trace.Tracer
	if err := tracer.StartRing(4 << 20); err != nil {
		log.Fatal(err)
	}
	owner := rangelock.New(rangelock.Options{Tracer: &tracer}).NewOwner()
	owner.Begin("import")
	if err := owner.LockKey(context.Background(), []byte("k"), rangelock.Exclusive); err != nil {
		log.Fatal(err)
	}

	var file bytes.Buffer
	if err := tracer.Dump(&file); err != nil {
		log.Fatal(err)
	}
	for e, err := range trace.Read(&file) {
		if err != nil {
			log.Fatal(err)
		}
		if e.Kind == trace.ListHolder {
			fmt.Println(e.Label, "still holds", e.Mode)
		}
	}
	// Output: import still holds EX
}
