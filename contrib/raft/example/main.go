// Example runs a replicated store of three nodes on 127.0.0.1, each in its own
// process, until it is interrupted. Their data is temporary.
//
//	go run ./example
//
// node.go is what a program of your own would hold; cluster.go starts the
// processes and talks to them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	id := flag.String("node", "", "run only the node with this `id`, until standard input ends")
	dir := flag.String("dir", "", "that node's `directory`")
	found := flag.Bool("found", false, "make that node the first of a new cluster")
	flag.Parse()
	if flag.NArg() > 0 || (*id == "") != (*dir == "") || *found && *id == "" {
		fmt.Fprintln(os.Stderr, "Give no arguments, or both -node and -dir.")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *id != "" {
		err = runNode(ctx, *id, *dir, *found)
	} else {
		err = runCluster(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

func runCluster(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "boltwork-raft")
	if err != nil {
		return err
	}
	c := &cluster{dir: dir, stderr: os.Stderr}
	defer func() { err = errors.Join(err, c.stop(), os.RemoveAll(dir)) }()
	if err := c.form(ctx); err != nil {
		return err
	}
	leader, err := c.untilLeaderAccepts(ctx, "/barrier")
	if err != nil {
		return err
	}
	members := c.members()
	for _, m := range members {
		fmt.Printf("%s  %s  process %d\n", m.id, m.URL, m.cmd.Process.Pid)
	}
	fmt.Printf("\n%s leads. Append to a key there, and read it anywhere:\n", leader.id)
	fmt.Printf("  curl -d hello %s/keys/greeting\n", leader.URL)
	fmt.Printf("  curl %s/keys\n", members[len(members)-1].URL)
	fmt.Println("Kill its process, and another takes over. Ctrl-C ends them all.")
	<-ctx.Done()
	return nil
}
