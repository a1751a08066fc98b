package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"sync"
	"time"

	"github.com/foz-stream/foz/internal/sink/files/store"
)

// Conn is a session with a file system. It is safe for concurrent use.
type Conn interface {
	OpenFile(name string, flag int) (File, error)
	Stat(name string) (fs.FileInfo, error)
	ReadDir(name string) ([]fs.FileInfo, error)
	Mkdir(name string) error
	// Rename need not refuse to replace a file.
	Rename(from, to string) error
	Remove(name string) error
	// SyncFolder makes a folder's names durable, where that can be asked for.
	SyncFolder(name string) error
	// Explain marks the server's own answers as [store.Refused], and adds what to do.
	Explain(error) error
	// Close also ends the calls that are under way.
	Close()
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	Truncate(size int64) error
	Sync() error
	Close() error
}

// session is a Conn, and who uses it.
type session struct {
	Conn
	users int
	// doubted is set after a refusal, which a new session may not get: rights
	// are read at sign-in, and a sign-in can expire.
	doubted bool
	close   func()
}

// use is one operation's hold on a session.
type use struct {
	*Store
	ctx     context.Context
	session *session
}

func (s *Store) begin(ctx context.Context) (*use, error) {
	select {
	case s.dialling <- struct{}{}:
		defer func() { <-s.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil {
		s.mu.Unlock()
		dialCtx, cancel := context.WithTimeout(ctx, s.Timeout)
		conn, err := s.Dial(dialCtx)
		if err != nil && dialCtx.Err() != nil && ctx.Err() == nil {
			err = s.silence()
		}
		cancel()
		if s.mu.Lock(); err != nil {
			return nil, store.Refused{Err: fmt.Errorf("connecting to %s: %w", s.Address, err)}
		}
		s.session = &session{Conn: conn, close: sync.OnceFunc(conn.Close)}
	}
	s.session.users++
	return &use{Store: s, ctx: ctx, session: s.session}, nil
}

func (u *use) end() {
	u.mu.Lock()
	u.session.users--
	drop := u.session.users == 0 && u.session.doubted
	if drop && u.Store.session == u.session {
		u.Store.session = nil
	}
	if u.mu.Unlock(); drop {
		u.session.close()
	}
}

func (u *use) drop() {
	u.probed.Store(false) // another server may answer next
	u.mu.Lock()
	if u.Store.session == u.session {
		u.Store.session = nil
	}
	u.mu.Unlock()
	u.session.close()
}

func (s *Store) with(ctx context.Context, work func(*use) error) error {
	u, err := s.begin(ctx)
	if err != nil {
		return err
	}
	defer u.end()
	return work(u)
}

func (s *Store) silence() error {
	return fmt.Errorf("the server gave no answer within the timeout of %v", s.Timeout)
}

// call makes one request about a name, and gives up the session if that hangs.
func (u *use) call(doing, name string, request func(full string) error) error {
	if err := u.ctx.Err(); err != nil {
		return err
	}
	full := path.Join(u.Root, name)
	timer, stop := time.AfterFunc(u.Timeout, u.drop), context.AfterFunc(u.ctx, u.drop)
	err := request(full)
	inTime := timer.Stop()
	if stop(); err == nil {
		return nil
	}
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	switch err = u.session.Explain(err); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrExist):
	case store.IsRefused(err):
		u.mu.Lock()
		u.session.doubted = true
		u.mu.Unlock()
	case !inTime:
		err = u.silence()
	default:
		u.drop()
		err = fmt.Errorf("the connection was lost: %v", err) //nolint:errorlint // it may be io.EOF, which would pass for the end of a file
	}
	return fmt.Errorf("%s %s: %w", doing, u.show(full), err)
}

func (s *Store) show(full string) string {
	if s.Address == "" {
		return full
	}
	return full + " on " + s.Address
}

// Close ends the session.
func (s *Store) Close() {
	s.mu.Lock()
	last := s.session
	s.session = nil
	if s.mu.Unlock(); last != nil {
		last.close()
	}
}
