package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

// Server is a throwaway PostgreSQL.
type Server struct {
	Address string
	dir     string
	options []string
	// version is a major version from conda-forge, or "" for the system's.
	version string
}

// NewServer starts a server with these NAME=value settings. Remove it when done.
func NewServer(t T, settings ...string) *Server {
	t.Helper()
	s := newServer(t, "", settings)
	s.Start(t)
	return s
}

func newServer(t T, version string, settings []string) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "foz-postgres-")
	Check(t, err)
	s := &Server{Address: FreeAddress(t), dir: dir, version: version}
	for _, setting := range settings {
		s.options = append(s.options, "-c", setting)
	}
	return s
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Address)
	return port
}

func (s *Server) control(args ...string) error {
	script := exec.Command(filepath.Join(Root(), "scripts", "postgres"), args...)
	if s.version != "" {
		script.Env = append(os.Environ(), "POSTGRES_VERSION="+s.version)
	}
	out, err := script.CombinedOutput()
	if err != nil {
		return fmt.Errorf("scripts/postgres %s: %w\n%s", args[0], err, out)
	}
	return nil
}

// Start starts the server again after Crash.
func (s *Server) Start(t T) {
	t.Helper()
	Check(t, s.control(append([]string{"start", s.dir, s.port()}, s.options...)...))
}

// Crash stops the server with no checkpoint and no farewell.
func (s *Server) Crash(t T) {
	t.Helper()
	Check(t, s.control("stop", s.dir))
}

// Copy crashes the server, copies its data folder and starts it again, which is what a disk's snapshot
// gives. Each call of restore puts that copy back, slots and all.
func (s *Server) Copy(t T) (restore func()) {
	t.Helper()
	data, kept := filepath.Join(s.dir, "data"), filepath.Join(s.dir, Name("copy"))
	replace := func(from, to string) {
		s.Crash(t)
		Check(t, os.RemoveAll(to))
		Check(t, exec.Command("cp", "-Rp", from, to).Run()) // os.CopyFS would lose the owner
		s.Start(t)
	}
	replace(data, kept)
	return func() { replace(kept, data) }
}

// Remove stops the server and deletes its data.
func (s *Server) Remove() {
	_ = s.control("stop", s.dir) // it may be down already
	_ = os.RemoveAll(s.dir)
}

// sharedServer starts when a test first needs it.
type sharedServer struct {
	once   sync.Once
	server *Server
}

// Sources have their own, as a new slot waits for every open transaction.
var targets, sources sharedServer

func (s *sharedServer) database(t Cleaner, settings ...string) *Database {
	t.Helper()
	NeedsServer(t)
	s.once.Do(func() {
		s.server = NewServer(t, append(settings, "fsync=off", "max_connections=200")...)
		AtExit(s.server.Remove)
	})
	if s.server == nil {
		t.Fatalf("PostgreSQL did not start")
	}
	return s.server.Database(t)
}

// Cleaner is a test that can clean up after itself.
type Cleaner interface {
	T
	Cleanup(func())
	Skip(...any)
}

// NewDatabase makes an empty database in a server that the package's tests share.
func NewDatabase(t Cleaner) *Database {
	t.Helper()
	return targets.database(t, "deadlock_timeout=100ms")
}

// NewSource is like NewDatabase, in a server that is set for logical replication. It keeps the slots of all the package's tests.
func NewSource(t Cleaner) *Database {
	t.Helper()
	return sources.database(t, "wal_level=logical", "max_replication_slots=1000", "max_wal_senders=40", "logical_decoding_work_mem=1MB")
}

// PostgresProgram is the path of a program that comes with the server, such as pgbench.
func PostgresProgram(t T, name string) string {
	t.Helper()
	dir, err := exec.Command(filepath.Join(Root(), "scripts", "postgres"), "bin").Output()
	Check(t, err)
	return filepath.Join(strings.TrimSpace(string(dir)), name)
}

// Database is a database, with a superuser's connection to it.
type Database struct {
	Querier
	Server *Server
	Name   string
	DSN    string

	mu   sync.Mutex
	conn *pgx.Conn
}

// Database makes an empty database.
func (s *Server) Database(t Cleaner) *Database {
	t.Helper()
	admin, db := s.open("postgres"), s.open(Name("db"))
	admin.Exec(t, "create database "+db.Name)
	admin.close()
	t.Cleanup(db.close)
	return db
}

// Open connects to a database that the server has.
func (s *Server) Open(t Cleaner, name string) *Database {
	db := s.open(name)
	t.Cleanup(db.close)
	return db
}

func (s *Server) open(name string) *Database {
	d := &Database{Server: s, Name: name, DSN: "postgres://postgres@" + s.Address + "/" + name + "?sslmode=disable"}
	d.Querier = d.query
	return d
}

// Session is another connection to the database, for a transaction of its own.
func (d *Database) Session(t Cleaner) *Database { return d.Server.Open(t, d.Name) }

func (d *Database) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conn != nil {
		_ = d.conn.Close(context.Background())
	}
}

func (d *Database) query(sql string) (rows []string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	if d.conn == nil || d.conn.IsClosed() {
		if d.conn, err = pgx.Connect(ctx, d.DSN+"&timezone=UTC"); err != nil {
			return nil, err
		}
	}
	results, err := d.conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	for _, row := range results[len(results)-1].Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = string(cell); cell == nil {
				cells[i] = "<null>"
			}
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return rows, nil
}
