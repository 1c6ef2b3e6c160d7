// Bookings lets many guests race for the same rooms, and never books one twice.
//
// A booking scans for stays that overlap its own and, if there are none, writes.
// The scan locks the gap that it found empty, so no other booking can slip in.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/boltwork/boltwork/keys/tuple"
	"github.com/boltwork/boltwork/kv"
)

const rooms, guests, nights int64 = 3, 50, 4

var errTaken = errors.New("the room is taken")

// A stay runs from the night first up to, but not including, the night end. Its
// key is ("stay", room, first, end), and its value names the guest.
type stay struct{ room, first, end int64 }

var stays = tuple.New().Text("stay")

func book(ctx context.Context, db *kv.DB, want stay, guest string) error {
	return db.Update(ctx, func(tx *kv.Tx) error {
		// Stays never overlap, so only the last to begin before this one ends can be in its way.
		room := stays.Int(want.room)
		for key := range tx.Scan(kv.Between(room, room.Int(want.end)), kv.Reverse, kv.Limit(1), kv.ForUpdate) {
			var end int64
			if err := tuple.Unpack(key, nil, nil, nil, &end); err != nil {
				return err
			}
			if end > want.first {
				return errTaken
			}
		}
		return tx.Put(room.Int(want.first).Int(want.end), []byte(guest))
	})
}

func run(ctx context.Context, dir string) error {
	db, err := kv.Open(dir, nil)
	if err != nil {
		return err
	}
	defer db.Close()

	// Every guest asks for every room, for nights that overlap all the others'.
	var (
		requests        errgroup.Group
		booked, refused atomic.Int64
	)
	for guest := range guests {
		for room := range rooms {
			requests.Go(func() error {
				first := guest % nights
				switch err := book(ctx, db, stay{room, first, first + nights}, fmt.Sprint("guest ", guest)); {
				case err == nil:
					booked.Add(1)
				case errors.Is(err, errTaken):
					refused.Add(1)
				default:
					return err
				}
				return nil
			})
		}
	}
	if err := requests.Wait(); err != nil {
		return err
	}
	fmt.Printf("%d requests booked, %d refused\n", booked.Load(), refused.Load())

	return db.View(ctx, func(s *kv.Snapshot) error {
		for room := range rooms {
			count := 0
			for range s.Scan(stays.Int(room).Range()) {
				count++
			}
			fmt.Printf("room %d has %d stay\n", room, count)
		}
		return nil
	})
}

func main() {
	dir, err := os.MkdirTemp("", "bookings")
	if err == nil {
		err = errors.Join(run(context.Background(), dir), os.RemoveAll(dir))
	}
	if err != nil {
		log.Fatal(err)
	}
}
