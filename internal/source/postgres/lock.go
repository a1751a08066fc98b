package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/retry"
)

// One process at a time reads a slot: the one whose admin connection holds an advisory lock.
// It stores checkpoints on that connection, so it can store none once it has lost the lock.
const (
	// leaseDuration is how long a process keeps sending with no sign that it still has the lock.
	leaseDuration = 10 * time.Second
	// evictAfter is how long the lock's holder may be silent before another process terminates its backend.
	evictAfter = 15 * time.Second
)

var errStandby = errors.New("this process is waiting to take over. If it is another pipeline, give each its own slot_name")

func lockKey(name string) int64 {
	id := fnv.New64a()
	_, _ = id.Write([]byte(name))
	return int64(id.Sum64() >> 1)
}

// Shared locks tag sessions, so that they can be found later: a process's admin connections, and a slot's other connections.
func (s *session) slotKey() int64    { return lockKey("foz slot " + s.slot) }
func (s *session) processKey() int64 { return lockKey("foz process " + s.processID) }
func (s *session) readersKey() int64 { return lockKey("foz readers " + s.slot) }

// awaitedKey is held by the commands that wait for the slot to advance.
func (s *session) awaitedKey() int64 { return lockKey("foz awaited " + s.slot) }

// isAwaited reports whether a command waits for checkpoints, which an idle pipeline would otherwise not store.
func (s *session) isAwaited(ctx context.Context) bool {
	var free bool
	return s.admin.QueryRow(ctx, "select pg_try_advisory_xact_lock($1)", s.awaitedKey()).Scan(&free) == nil && !free // the lease reports an error
}

// lock takes the slot's advisory lock, and terminates the backends that earlier holders left on the server.
func (s *session) lock(ctx context.Context) error {
	if err := s.terminateHolders(ctx, s.processKey(), 0); err != nil {
		return err
	}
	if _, err := s.admin.Exec(ctx, "select pg_advisory_lock_shared($1)", s.processKey()); err != nil {
		return err
	}
	err := s.takeLock(ctx, evictAfter)
	if errors.Is(err, errStandby) && s.process.id != "" {
		// This process may be the only one that knows that a failover lost changes that it sent. Recording that needs the lock.
		if err := s.connectWalsender(ctx); err != nil {
			return err
		}
		if err := s.closeWalsender(ctx); err != nil {
			return err
		}
		if s.process.lostInFork(s.wal) != "" {
			err = s.takeLock(ctx, 0)
		}
	}
	if s.replaced = errors.Is(err, errStandby); err != nil {
		return err
	}
	s.locked = true
	return s.terminateHolders(ctx, s.readersKey(), 0)
}

// takeLock first evicts a holder that has been silent for that long.
func (s *session) takeLock(ctx context.Context, silent time.Duration) error {
	if err := s.terminateHolders(ctx, s.slotKey(), silent); err != nil {
		return err
	}
	// The wait gives the server time to notice that a killed process has gone.
	_, err := s.admin.Exec(ctx, fmt.Sprintf("set local lock_timeout = '2s'; select pg_advisory_lock(%d)", s.slotKey()))
	if client.SQLState(err) == client.LockNotAvailable {
		return fmt.Errorf("another Foz process is reading slot %s: %w", s.slot, errStandby)
	}
	return err
}

// holdersSQL counts a session as silent only while the server is waiting for its client.
const holdersSQL = `
select pid from pg_locks l join pg_stat_activity a using (pid)
where locktype = 'advisory' and granted and l.database = a.datid and a.datname = current_database() and pid <> pg_backend_pid()
  and objsubid = 1 and classid::bigint << 32 | objid::bigint = $1
  and ($2::float8 = 0 or wait_event_type = 'Client' and extract(epoch from now() - state_change) > $2::float8)`

func (s *session) terminateHolders(ctx context.Context, key int64, silent time.Duration) error {
	rows, _ := s.admin.Query(ctx, holdersSQL, key, silent.Seconds())
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return fmt.Errorf("looking for earlier sessions on slot %s: %w", s.slot, err)
	}
	for _, pid := range pids {
		if _, err := s.admin.Exec(ctx, "select pg_terminate_backend($1::int)", pid); err != nil {
			return fmt.Errorf("an earlier session of Foz still holds slot %s (%w): have a superuser run `select pg_terminate_backend(%d);`", s.slot, err, pid)
		}
		if silent > 0 {
			s.log.Warnf("Taking over slot %s from a Foz process that has been silent for over %v (backend pid %d)", s.slot, silent, pid)
		}
		if err := s.awaitGone(ctx, pid); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) awaitGone(ctx context.Context, pid int64) error {
	for start := time.Now(); time.Since(start) < leaseDuration; {
		var there bool
		if err := s.admin.QueryRow(ctx, "select exists (select from pg_stat_activity where pid = $1)", pid).Scan(&there); err != nil || !there {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("backend pid %d, an earlier session of Foz on slot %s, has not exited yet", pid, s.slot)
}

// renewLease shows other processes that this one is alive, even while its outputs are blocked.
func (s *session) renewLease(ctx context.Context) error {
	if !s.mu.TryLock() { // a running query shows that too
		return nil
	}
	defer s.mu.Unlock()
	if err := s.admin.Ping(ctx); err != nil {
		return fmt.Errorf("holding the lock on slot %s: %w", s.slot, err)
	}
	return nil
}

var errLeaseExpired = fmt.Errorf("the server has not answered for %v, or this process was frozen, so another process may have taken over the slot", leaseDuration)

// checkLease must be called before anything is sent. It uses the wall clock, which also runs while a machine is suspended.
func (s *session) checkLease(context.Context) error {
	if time.Now().UnixNano()-s.monitors.admin.answered.Load() > int64(leaseDuration) {
		return errLeaseExpired
	}
	return nil
}
