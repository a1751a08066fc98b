package postgres

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/delivery/retry"
)

// One process at a time reads a slot: the one whose admin connection holds an advisory lock. It stores
// checkpoints on that connection, so it can store none once it has lost the lock.
const (
	// leaseFor is how long a process goes on sending with no sign that it still has the lock.
	leaseFor = 10 * time.Second
	// evictAfter is how long a holder may be silent before another process ends its session.
	evictAfter = 15 * time.Second
)

var errStandby = errors.New("this one waits to take over. If it is another pipeline, give each its own slot_name")

func lockKey(name string) int64 {
	id := fnv.New64a()
	_, _ = id.Write([]byte(name))
	return int64(id.Sum64() >> 1)
}

// Shared locks mark sessions, so that they can be found: a process's admin connections, and a slot's others.
func (s *session) slotKey() int64    { return lockKey("foz slot " + s.slot) }
func (s *session) processKey() int64 { return lockKey("foz process " + s.process) }
func (s *session) readersKey() int64 { return lockKey("foz readers " + s.slot) }

// lock makes the slot ours, and ends the sessions that earlier holders have left on the server.
func (s *session) lock(ctx context.Context) error {
	if err := s.endHolders(ctx, s.processKey(), 0); err != nil {
		return err
	}
	if _, err := s.admin.Exec(ctx, "select pg_advisory_lock_shared($1)", s.processKey()); err != nil {
		return err
	}
	err := s.takeLock(ctx, evictAfter)
	if errors.Is(err, errStandby) && s.past.id != "" {
		// Only we may know that a failover has lost what we sent, and it takes the lock to record that.
		if err := s.connectWalsender(ctx); err != nil {
			return err
		}
		if err := s.closeWalsender(ctx); err != nil {
			return err
		}
		if s.past.lostInFork(s.wal) != "" {
			err = s.takeLock(ctx, 0)
		}
	}
	if s.replaced = errors.Is(err, errStandby); err != nil {
		return err
	}
	s.locked = true
	return s.endHolders(ctx, s.readersKey(), 0)
}

// takeLock evicts a holder that has been silent for that long.
func (s *session) takeLock(ctx context.Context, silent time.Duration) error {
	if err := s.endHolders(ctx, s.slotKey(), silent); err != nil {
		return err
	}
	// The wait is for the server to see that a process which was killed has gone.
	_, err := s.admin.Exec(ctx, fmt.Sprintf("set local lock_timeout = '2s'; select pg_advisory_lock(%d)", s.slotKey()))
	if hasCode(err, lockNotAvailable) {
		return fmt.Errorf("another Foz process is reading slot %s: %w", s.slot, errStandby)
	}
	return err
}

// holdersSQL takes a session for silent only while the server waits for its client.
const holdersSQL = `
select pid from pg_locks l join pg_stat_activity a using (pid)
where locktype = 'advisory' and granted and l.database = a.datid and a.datname = current_database() and pid <> pg_backend_pid()
  and objsubid = 1 and classid::bigint << 32 | objid::bigint = $1
  and ($2::float8 = 0 or wait_event_type = 'Client' and extract(epoch from now() - state_change) > $2::float8)`

func (s *session) endHolders(ctx context.Context, key int64, silent time.Duration) error {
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
			s.log.Warnf("Taking over slot %s from a Foz process that has been silent for over %v (server process %d)", s.slot, silent, pid)
		}
		if err := s.awaitGone(ctx, pid); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) awaitGone(ctx context.Context, pid int64) error {
	for start := time.Now(); time.Since(start) < leaseFor; {
		var there bool
		if err := s.admin.QueryRow(ctx, "select exists (select from pg_stat_activity where pid = $1)", pid).Scan(&there); err != nil || !there {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("server process %d, an earlier session of Foz on slot %s, has yet to end", pid, s.slot)
}

// renew shows other processes that this one is alive, whatever its outputs do.
func (s *session) renew(ctx context.Context) error {
	if !s.mu.TryLock() { // a query shows that too
		return nil
	}
	defer s.mu.Unlock()
	if err := s.admin.Ping(ctx); err != nil {
		return fmt.Errorf("holding the lock on slot %s: %w", s.slot, err)
	}
	return nil
}

var errLapsed = fmt.Errorf("the server has not answered for %v, or this process was frozen, so another may have taken over", leaseFor)

// checkLease comes before anything is sent. It goes by the wall clock, which also runs while a machine is suspended.
func (s *session) checkLease(context.Context) error {
	if time.Now().UnixNano()-s.links.admin.answered.Load() > int64(leaseFor) {
		return errLapsed
	}
	return nil
}
