package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/foz-stream/foz/internal/delivery/retry"
)

const (
	heartbeatInterval = time.Second
	// After maxSilence on a connection, Foz asks the server about it on a new one. The server has probeTimeout to answer.
	maxSilence   = 3 * time.Second
	probeTimeout = 5 * time.Second
)

// connMonitor detects a connection that was dropped silently. A timeout can't do that: a query may have to wait for a lock,
// a new slot for open transactions, and the stream for a large transaction to be decoded. Times are in Unix nanoseconds.
type connMonitor struct {
	pid atomic.Int64
	// waiting is when the read that is now blocked began, or 0.
	waiting atomic.Int64
	// asked is the time of the last write, and answered is the last such time that the server replied to.
	asked, answered atomic.Int64
	// streaming is set once replication has started, from when an idle server answers status updates.
	streaming atomic.Bool
}

type connMonitors struct{ admin, walsender connMonitor }

type monitoredConn struct {
	monitor *connMonitor
	r       io.Reader
	w       io.Writer
}

func (c monitoredConn) Read(buf []byte) (int, error) {
	c.monitor.waiting.Store(time.Now().UnixNano())
	n, err := c.r.Read(buf)
	if c.monitor.waiting.Store(0); n > 0 {
		c.monitor.answered.Store(c.monitor.asked.Load())
	}
	return n, err
}

func (c monitoredConn) Write(buf []byte) (int, error) {
	c.monitor.asked.Store(time.Now().UnixNano())
	return c.w.Write(buf)
}

func (m *connMonitor) frontend(r io.Reader, w io.Writer) *pgproto3.Frontend {
	conn := monitoredConn{m, r, w}
	return pgproto3.NewFrontend(conn, conn)
}

var errDropped = errors.New("the connection to the server was dropped silently, perhaps by a proxy or a firewall")

// checkConnections fails if Foz is waiting for a backend that has exited, or that is itself waiting for Foz.
func (s *session) checkConnections(ctx context.Context) error {
	monitors := []*connMonitor{&s.monitors.admin, &s.monitors.walsender}
	for _, w := range s.pool.workers {
		monitors = append(monitors, &w.monitor)
	}
	for _, m := range monitors {
		since, now := m.waiting.Load(), time.Now().UnixNano()
		if since == 0 || m.pid.Load() == 0 || now-since < int64(maxSilence) {
			continue
		}
		busy, err := s.isBusy(ctx, m)
		switch {
		case !m.waiting.CompareAndSwap(since, now): // it has answered meanwhile
		case busy:
			m.answered.Store(now)
		case errors.As(err, new(*pgconn.PgError)): // the server is up, but rejected the probe
		case err != nil:
			return fmt.Errorf("%w, and a new connection failed: %w", errDropped, err)
		default:
			return errDropped
		}
	}
	return nil
}

const busySQL = `
select exists (select from pg_stat_activity where pid = $1 and usename = session_user
  and not coalesce(wait_event in ('ClientRead', 'ClientWrite') or $2 and wait_event_type = 'Client', false))`

// isBusy asks on a new connection whether the backend is working. It checks twice, as a reply may be in transit.
func (s *session) isBusy(ctx context.Context, m *connMonitor) (busy bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, s.conf.Dial)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.Close(ctx) }()
	for range 2 {
		if err := conn.QueryRow(ctx, busySQL, m.pid.Load(), m.streaming.Load()).Scan(&busy); err != nil || busy {
			return busy, err
		}
		if err := retry.Sleep(ctx, heartbeatInterval/2); err != nil {
			return false, err
		}
	}
	return false, nil
}
