package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	kvraft "github.com/boltwork/boltwork/contrib/raft"
	"github.com/boltwork/boltwork/kv"
)

const (
	anyLocalPort = "127.0.0.1:0"
	patience     = 5 * time.Second
	maxBody      = 1 << 20
	// Few entries outlive a snapshot, so that a new node is soon sent one.
	trailingLogs = 32
)

// A command appends text to a key's value. Applying one twice would show.
type command struct{ Key, Text string }

func apply(tx *kv.Tx, entry *raft.Log) ([]byte, error) {
	var c command
	if err := json.Unmarshal(entry.Data, &c); err != nil {
		return nil, err
	}
	value, err := tx.Get([]byte(c.Key))
	if err != nil && !errors.Is(err, kv.ErrNotFound) {
		return nil, err
	}
	value = append(value, c.Text...)
	return value, tx.Put([]byte(c.Key), value)
}

// addresses is what a node prints once it listens.
type addresses struct {
	URL  string
	Raft raft.ServerAddress
}

func runNode(ctx context.Context, id, dir string, found bool) (err error) {
	conf := raft.DefaultConfig()
	conf.LocalID, conf.TrailingLogs = raft.ServerID(id), trailingLogs
	conf.HeartbeatTimeout, conf.ElectionTimeout = 500*time.Millisecond, 500*time.Millisecond
	conf.Logger = hclog.New(&hclog.LoggerOptions{Name: id, Level: hclog.Error})
	transport, err := raft.NewTCPTransportWithLogger(anyLocalPort, nil, 2, patience, conf.Logger)
	if err != nil {
		return err
	}
	node, err := kvraft.Start(kvraft.Config{Dir: dir, Raft: conf, Transport: transport, Apply: apply, Store: &kv.Options{NoSync: true}})
	if err != nil {
		return errors.Join(err, transport.Close())
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	if found {
		self := raft.Server{ID: conf.LocalID, Address: transport.LocalAddr()}
		if err := node.Raft().BootstrapCluster(raft.Configuration{Servers: []raft.Server{self}}).Error(); err != nil {
			return err
		}
	}

	listener, err := net.Listen("tcp", anyLocalPort)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: service{node}.routes(), ReadHeaderTimeout: patience}
	defer server.Close()
	ended := make(chan error, 2)
	go func() { ended <- server.Serve(listener) }()
	go func() { // so that no node outlives the process that started it
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	if err := json.NewEncoder(os.Stdout).Encode(addresses{"http://" + listener.Addr().String(), transport.LocalAddr()}); err != nil {
		return err
	}
	select {
	case err = <-ended:
	case <-ctx.Done():
	case <-node.Done():
	}
	return err
}

// A service is a node's HTTP interface.
type service struct{ node *kvraft.Node }

func (s service) routes() http.Handler {
	mux, r := http.NewServeMux(), s.node.Raft()
	await := func(pattern string, start func(*http.Request) raft.Future) {
		mux.Handle(pattern, s.handler(func(q *http.Request) ([]byte, error) { return nil, start(q).Error() }))
	}
	mux.Handle("POST /keys/{key}", s.handler(s.appendText))
	mux.Handle("GET /keys", s.handler(s.list))
	mux.Handle("GET /status", s.handler(func(*http.Request) ([]byte, error) { return json.Marshal(r.Stats()) }))
	await("POST /barrier", func(*http.Request) raft.Future { return r.Barrier(patience) })
	await("POST /snapshot", func(*http.Request) raft.Future { return r.Snapshot() })
	await("POST /add/{id}/{address}", func(q *http.Request) raft.Future {
		return r.AddVoter(raft.ServerID(q.PathValue("id")), raft.ServerAddress(q.PathValue("address")), 0, patience)
	})
	await("POST /remove/{id}", func(q *http.Request) raft.Future {
		return r.RemoveServer(raft.ServerID(q.PathValue("id")), 0, patience)
	})
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxBody))
}

func (s service) handler(serve func(*http.Request) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch body, err := serve(r); {
		case errors.Is(err, raft.ErrNotLeader):
			_, leader := s.node.Raft().LeaderWithID()
			http.Error(w, fmt.Sprintf("%v; the leader is %q", err, leader), http.StatusMisdirectedRequest)
		case errors.Is(err, kv.ErrInvalid), errors.Is(err, kv.ErrTooLarge):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			fmt.Fprintf(w, "%s\n", body)
		}
	}
}

func (s service) appendText(r *http.Request) ([]byte, error) {
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", kv.ErrInvalid, err)
	}
	c := command{r.PathValue("key"), string(text)}
	if !utf8.ValidString(c.Key) || !utf8.ValidString(c.Text) {
		return nil, fmt.Errorf("%w: keys and values must be UTF-8", kv.ErrInvalid)
	}
	data, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	return s.node.Propose(r.Context(), data)
}

// list returns this node's copy of every key.
func (s service) list(r *http.Request) ([]byte, error) {
	all := make(map[string]string)
	err := s.node.View(r.Context(), func(snapshot *kv.Snapshot) error {
		for key, value := range snapshot.Scan(kvraft.Data()) {
			all[string(key)] = string(value)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(all)
}
