package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	client "github.com/foz-stream/foz/internal/client/postgres"
)

// A partition can gain or lose rows with no events: when it is attached, detached, dropped or truncated. The catalog shows that
// one is new, or has a new file, but not whether that matters, and routine work must cause no re-read. So its rows are probed.

// leaf is a relation that holds a table's rows.
type leaf struct {
	OID uint32 `json:"oid"`
	// File is 0 for a partition that only the WAL has shown so far.
	File     uint32 `json:"file,omitempty"`
	Attached uint32 `json:"attached,omitempty"`
	// Empty is set for a partition until the WAL has a change to it.
	Empty bool `json:"empty,omitempty"`

	// These are what an observation's probes found. Filled is set for a new partition that may have
	// come with rows, and Pristine for one that has only had its own changes, all of which are in the WAL.
	Filled   bool `json:"filled,omitempty"`
	Pristine bool `json:"pristine,omitempty"`
	// EmptiedBy is the transaction that may have truncated it.
	EmptiedBy uint32 `json:"emptied_by,omitempty"`
}

func find(leaves []leaf, oid uint32) (leaf, bool) {
	if i := slices.IndexFunc(leaves, func(l leaf) bool { return l.OID == oid }); i >= 0 {
		return leaves[i], true
	}
	return leaf{}, false
}

func (s storage) unprobed() storage {
	s.Leaves, s.GrownBy, s.Refilled = slices.Clone(s.Leaves), 0, false
	for i, l := range s.Leaves {
		s.Leaves[i] = leaf{OID: l.OID, File: l.File, Attached: l.Attached, Empty: l.Empty}
	}
	return s
}

// observeLeaves reports whether the leaves differ from old, and whether any has a new file. first is set if there is nothing to compare with.
func (s *session) observeLeaves(ctx context.Context, t *table, old []leaf, first bool) (now []leaf, moved, rewritten bool, err error) {
	moved = len(old) != len(t.leaves())
	for _, r := range t.leaves() {
		l := leaf{OID: r.OID, File: r.File, Attached: r.Attached}
		was, known := find(old, r.OID)
		known = known && was.File != 0 && was.Attached == r.Attached
		moved, rewritten = moved || !known || was.File != r.File, rewritten || known && was.File != r.File
		var has bool
		switch {
		case !t.partitioned() || !t.Readable && first:
		case !known:
			has, err = s.probePartition(ctx, t, r, "true", true)
			if l.Empty, l.Filled = !has, has && !first; err == nil && l.Filled && r.Born { // CREATE TABLE, INSERT and ATTACH may be one transaction
				l.Filled, err = s.probePartition(ctx, t, r, fmt.Sprintf("xmin = '%d'", r.Attached), true)
			}
			l.Pristine = r.Born && r.File == r.OID
		case was.File != r.File:
			if has, err = s.probePartition(ctx, t, r, s.oldRowSQL(), false); !has {
				l.EmptiedBy = r.Xmin
			}
		}
		if err != nil {
			return nil, false, false, err
		}
		now = append(now, l)
	}
	return now, moved, rewritten, nil
}

// errBusy means that DDL is under way, or that a table can't be read now.
var errBusy = errors.New("the table can't be probed now")

const probeLimits = "set local lock_timeout = '200ms'; set local statement_timeout = '5s'; "

// probe reports whether a table has a row that meets a condition. It returns ifSlow if it has many rows, and none such so far.
func (s *session) probe(ctx context.Context, t *table, condition string, ifSlow bool) (bool, error) {
	rows, err := s.probeQuery(ctx, "select from "+t.only()+" where "+condition+" limit 1")
	if client.SQLState(err) == client.QueryCanceled && ctx.Err() == nil {
		return ifSlow, nil
	}
	return len(rows) > 0, err
}

// probePartition reads through the root, which may be all that the user may read.
func (s *session) probePartition(ctx context.Context, t *table, partition relation, condition string, ifSlow bool) (bool, error) {
	bounds, err := s.probeQuery(ctx, fmt.Sprintf("select coalesce(pg_get_partition_constraintdef(%d), 'true')", partition.OID))
	if err != nil {
		return false, err
	}
	return s.probe(ctx, t, fmt.Sprintf("tableoid = %d and (%s) and %s", partition.OID, bounds[0][0], condition), ifSlow)
}

func (s *session) probeQuery(ctx context.Context, sql string) ([][][]byte, error) {
	results, err := s.admin.PgConn().Exec(ctx, probeLimits+sql).ReadAll()
	if errors.As(err, new(*pgconn.PgError)) && !s.admin.IsClosed() {
		return nil, fmt.Errorf("%w: %w", errBusy, err)
	} else if err != nil {
		return nil, err
	}
	return results[len(results)-1].Rows, nil
}

// oldRowSQL is true of a row from before the last poll. Unlike VACUUM FULL and CLUSTER, a truncate or an ALTER TABLE leaves none.
func (s *session) oldRowSQL() string {
	return fmt.Sprintf("age(xmin) > age('%d'::xid)", uint32(s.horizon.Load()))
}

// written returns the storage after the WAL has shown a change to a partition, and whether that is news.
func (s storage) written(oid uint32) (_ storage, changed bool) {
	was, known := find(s.Leaves, oid)
	if known && !was.Empty {
		return s, false
	}
	was.OID, was.Empty = oid, false
	s.Leaves = append(slices.DeleteFunc(slices.Clone(s.Leaves), func(l leaf) bool { return l.OID == oid }), was)
	return s, true
}

// followedBy returns the storage once an observation takes effect, and why the table must be read again, or "".
func (s storage) followedBy(observed storage) (now storage, why string) {
	for _, was := range s.Leaves {
		if l, kept := find(observed.Leaves, was.OID); !was.Empty && (!kept || was.File != 0 && l.Attached != was.Attached) {
			why = "a partition has been detached or dropped"
		}
	}
	now = observed.unprobed()
	for i, l := range observed.Leaves {
		was, known := find(s.Leaves, l.OID)
		switch {
		case l.Filled:
			why = "a partition has been attached"
		case l.EmptiedBy != 0 && l.EmptiedBy != s.Truncated && !was.Empty, known && was.File == 0 && !l.Pristine:
			why = "a partition may have been truncated"
		}
		if known {
			now.Leaves[i].Empty = was.Empty && !l.Filled
		}
	}
	return now, why
}
