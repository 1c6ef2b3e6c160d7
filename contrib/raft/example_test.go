package kvraft_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/hashicorp/raft"

	kvraft "github.com/boltwork/boltwork/contrib/raft"
	"github.com/boltwork/boltwork/kv"
)

// A cluster of one gives out names, each once. The directory example has three
// nodes on TCP.
func Example() {
	dir, err := os.MkdirTemp("", "kvraft")
	check(err)
	defer os.RemoveAll(dir)

	claim := func(tx *kv.Tx, entry *raft.Log) ([]byte, error) {
		return nil, tx.Insert(append([]byte("name/"), entry.Data...), nil)
	}
	conf := raft.DefaultConfig()
	conf.LocalID, conf.LogOutput = "first", io.Discard
	address, transport := raft.NewInmemTransport("")
	node, err := kvraft.Start(kvraft.Config{Dir: dir, Raft: conf, Transport: transport, Apply: claim})
	check(err)
	defer node.Close()
	servers := []raft.Server{{ID: conf.LocalID, Address: address}}
	check(node.Raft().BootstrapCluster(raft.Configuration{Servers: servers}).Error())
	<-node.Raft().LeaderCh()

	ctx := context.Background()
	for _, name := range []string{"oak", "elm", "oak"} {
		if _, err := node.Propose(ctx, []byte(name)); errors.Is(err, kv.ErrExists) {
			fmt.Println(name, "is taken")
		} else {
			check(err)
		}
	}
	check(node.View(ctx, func(s *kv.Snapshot) error {
		for key := range s.Scan(kvraft.Data()) {
			fmt.Printf("%s\n", key)
		}
		return nil
	}))
	// Output:
	// oak is taken
	// name/elm
	// name/oak
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
