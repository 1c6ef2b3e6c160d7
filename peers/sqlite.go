package main

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"iter"
	"net/url"
	"path/filepath"
	"sync"

	"github.com/mattn/go-sqlite3"
	"golang.org/x/sys/cpu"

	"github.com/boltwork/boltwork/internal/bench/engine"
	"github.com/boltwork/boltwork/keys"
)

// A sqliteStore calls the driver directly, since database/sql's pool and
// conversions are no part of SQLite. Writers queue for one connection, which is
// far quicker than sleeping in the busy handler. Each reader has its own.
type sqliteStore struct {
	path     string
	readOnly bool

	mu      sync.Mutex // guards the fields below, and is held through a write transaction
	writer  *sqliteConn
	readers []*sqliteConn
}

func openSQLite(cfg engine.Config) (engine.Store, error) {
	s := &sqliteStore{path: filepath.Join(cfg.Dir, "kv.sqlite"), readOnly: cfg.Writers == 0}
	var err error
	s.writer, err = connect(s.path, "PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL", "PRAGMA fullfsync=ON",
		"PRAGMA cache_size=-262144", "CREATE TABLE IF NOT EXISTS kv (k BLOB PRIMARY KEY, v BLOB) WITHOUT ROWID")
	return s, err
}

func (s *sqliteStore) Close() error {
	defer releaseCMemory()
	var errs []error
	for _, conn := range append(s.readers, s.writer) {
		errs = append(errs, conn.close())
	}
	return errors.Join(errs...)
}

func (s *sqliteStore) Client() engine.Client { return &sqliteClient{sqliteStore: s} }

func (s *sqliteStore) Load(ctx context.Context, records iter.Seq2[[]byte, []byte]) error {
	return engine.LoadByUpdates(ctx, s.Client(), records)
}

type sqliteClient struct {
	*sqliteStore
	reader *sqliteConn // opened by the first read
}

func (c *sqliteClient) connectReader() (err error) {
	if c.reader != nil {
		return nil
	}
	var pragmas []string
	// Every commit makes a reader map the file afresh, so mapping pays only without writers.
	if c.readOnly {
		pragmas = append(pragmas, "PRAGMA mmap_size=68719476736")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reader, err = connect(c.path, pragmas...); err == nil {
		c.readers = append(c.readers, c.reader)
	}
	return err
}

func (c *sqliteClient) Get(key []byte) ([]byte, error) {
	if err := c.connectReader(); err != nil {
		return nil, err
	}
	return c.reader.Get(key)
}

func (c *sqliteClient) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	if err := c.connectReader(); err != nil {
		return err
	}
	return c.reader.Scan(r, opts, visit)
}

func (c *sqliteClient) Put(key, value []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writer.Put(key, value)
}

func (c *sqliteClient) Update(_ []uint64, fn func(engine.Tx) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.writer.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	if err := fn(c.writer); err != nil {
		return errors.Join(err, c.writer.exec("ROLLBACK"))
	}
	return c.writer.exec("COMMIT")
}

// A sqliteConn is a connection and its prepared statements.
type sqliteConn struct {
	conn       driver.Conn
	statements map[string]statement
	args       []driver.NamedValue
	row        [2]driver.Value
	_          cpu.CacheLinePad
}

type statement interface {
	io.Closer
	driver.StmtExecContext
	driver.StmtQueryContext
}

func connect(path string, setup ...string) (*sqliteConn, error) {
	conn, err := new(sqlite3.SQLiteDriver).Open("file:" + url.PathEscape(path) + "?_mutex=no")
	if err != nil {
		return nil, err
	}
	for _, sql := range setup {
		if _, err := conn.(driver.ExecerContext).ExecContext(context.Background(), sql, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return &sqliteConn{conn: conn, statements: map[string]statement{}}, nil
}

func (c *sqliteConn) close() error {
	var errs []error
	for _, s := range c.statements {
		errs = append(errs, s.Close())
	}
	return errors.Join(append(errs, c.conn.Close())...)
}

// prepare returns the statement, and leaves its arguments in c.args.
func (c *sqliteConn) prepare(sql string, args []driver.Value) (statement, error) {
	c.args = c.args[:0]
	for i, arg := range args {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	if s, ok := c.statements[sql]; ok {
		return s, nil
	}
	s, err := c.conn.Prepare(sql)
	if err != nil {
		return nil, err
	}
	c.statements[sql] = s.(statement)
	return c.statements[sql], nil
}

func (c *sqliteConn) exec(sql string, args ...driver.Value) error {
	s, err := c.prepare(sql, args)
	if err == nil {
		_, err = s.ExecContext(context.Background(), c.args)
	}
	return err
}

func (c *sqliteConn) query(sql string, args ...driver.Value) (driver.Rows, error) {
	s, err := c.prepare(sql, args)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(context.Background(), c.args)
}

func (c *sqliteConn) Put(key, value []byte) error {
	return c.exec("INSERT INTO kv VALUES (?, ?) ON CONFLICT DO UPDATE SET v = excluded.v", key, value)
}

func (c *sqliteConn) Delete(key []byte) error { return c.exec("DELETE FROM kv WHERE k = ?", key) }

func (c *sqliteConn) Get(key []byte) ([]byte, error) {
	rows, err := c.query("SELECT v FROM kv WHERE k = ?", key)
	if err != nil {
		return nil, err
	}
	if err = rows.Next(c.row[:1]); errors.Is(err, io.EOF) {
		err = engine.ErrNotFound
	}
	value, _ := c.row[0].([]byte)
	return value, errors.Join(err, rows.Close())
}

func (c *sqliteConn) Scan(r keys.Range, opts engine.ScanOptions, visit engine.Visitor) error {
	rows, err := c.queryRange(r, opts.Reverse)
	if err != nil {
		return err
	}
	for n := 0; err == nil && (n < opts.Limit || opts.Limit == 0); n++ {
		if err = rows.Next(c.row[:]); errors.Is(err, io.EOF) {
			return rows.Close()
		} else if err == nil {
			key, _ := c.row[0].([]byte)
			value, _ := c.row[1].([]byte)
			err = visit(key, value)
		}
	}
	return errors.Join(err, rows.Close())
}

// queryRange needs no LIMIT, since SQLite makes each row only when asked.
func (c *sqliteConn) queryRange(r keys.Range, reverse bool) (driver.Rows, error) {
	const (
		open    = "SELECT k, v FROM kv WHERE k >= ? ORDER BY k"
		bounded = "SELECT k, v FROM kv WHERE k >= ? AND k < ? ORDER BY k"
	)
	if r.Start == nil {
		r.Start = []byte{} // nil would be NULL
	}
	switch {
	case r.End == nil && reverse:
		return c.query(open+" DESC", r.Start)
	case r.End == nil:
		return c.query(open, r.Start)
	case reverse:
		return c.query(bounded+" DESC", r.Start, r.End)
	}
	return c.query(bounded, r.Start, r.End)
}
