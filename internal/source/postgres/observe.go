package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/foz-stream/foz/internal/source/cdc"
)

// The WAL has no DDL, so the catalog is polled. What has changed becomes a [cdc.Observation].

// Polls are pollInterval apart, or further where they would take over a fiftieth of the time.
const pollInterval, maxPollInterval, pollShare = 2 * time.Second, 15 * time.Second, 50

// storage is [cdc.Shape.Source]: what shows that a table's rows have changed with no events.
type storage struct {
	// Since is where the WAL ended when the table was first described. Earlier changes may have an earlier shape.
	Since      pglogrepl.LSN    `json:"since"`
	LastColumn int              `json:"last"`
	Stamp      uint32           `json:"stamp"`
	Labels     map[uint32]int32 `json:"labels,omitempty"`
	Leaves     []leaf           `json:"leaves"`
	// Truncated is the last transaction that the WAL has shown to truncate the table.
	Truncated uint32 `json:"truncated,omitempty"`
	// GrownBy is set in an observation of a new file and a new column. Unless that transaction was a truncate, it may have filled the column.
	GrownBy uint32 `json:"grown_by,omitempty"`
	// Refilled is set in an observation of a dropped column and a new one with values. The WAL may have had those under the old one's name.
	Refilled bool `json:"refilled,omitempty"`
}

func storageOf(shape *cdc.Shape) (s storage) {
	_ = json.Unmarshal(shape.Source, &s) // without it, the table only looks altered
	return s
}

func (s storage) in(shape *cdc.Shape) *cdc.Shape {
	with := *shape
	with.Source, _ = json.Marshal(s) // it holds only strings and numbers
	return &with
}

// shapeOf describes a table's columns. One that has lost its key, and can't be updated until it has another, keeps that of before.
func (s *session) shapeOf(ctx context.Context, t *table, before *cdc.Shape) (*cdc.Shape, error) {
	shape := cdc.Shape{Object: t.object()}
	for _, a := range t.Columns {
		if !s.publishes(a) {
			continue
		}
		typ, err := s.typeOf(ctx, s.admin, a.Type, a.Typmod)
		if err != nil {
			return nil, fmt.Errorf("reading the type of column %q of %v: %w", a.Name, t.name, err)
		}
		shape.Columns = append(shape.Columns, cdc.Column{ID: a.Number, Name: a.Name, Type: typ.name})
	}
	if shape.Key = idsOf(&shape, t.key()); shape.Key == nil && t.Identity != "f" && before != nil && hasAll(&shape, before.Key) {
		shape.Key = before.Key
	}
	return s.conf.Selection.Hide(t.name, shape), nil
}

// observe compares a table with its last shape, which may be nil. The observation has no shape if nothing has changed.
func (s *session) observe(ctx context.Context, t *table, before *cdc.Shape) (o cdc.Observation, err error) {
	shape, err := s.shapeOf(ctx, t, before)
	if err != nil {
		return o, err
	}
	o.Table = t.name
	old, now := storage{}, storage{Since: s.wal.end, LastColumn: t.LastColumn, Stamp: t.stamp(t.LastColumn), Labels: t.Labels}
	same := before != nil && before.Object == shape.Object
	if same {
		old = storageOf(before)
		now.Since = old.Since
	}
	var moved, rewritten bool
	if now.Leaves, moved, rewritten, err = s.observeLeaves(ctx, t, old.Leaves, !same); err != nil {
		return o, err
	}
	if same {
		if o.Reread = changedValues(t, before, shape, old, rewritten); rewritten {
			if err := s.explainRewrite(ctx, t, old, &now, &o.Reread); err != nil {
				return o, err
			}
		}
		if slices.ContainsFunc(before.Columns, func(c cdc.Column) bool { return !hasAll(shape, []int{c.ID}) }) {
			if now.Refilled, err = s.probeNewColumns(ctx, t, old); err != nil {
				return o, err
			}
		}
		if !moved && before.SameColumns(shape) && old.Stamp == now.Stamp && old.LastColumn == now.LastColumn && len(old.Labels) == len(now.Labels) && o.Reread.Why == "" {
			return o, nil
		}
	}
	o.Shape = now.in(shape)
	return o, nil
}

// explainRewrite looks at a table that has a new file. VACUUM FULL, CLUSTER and TRUNCATE leave its columns alone, but may have come with other DDL.
func (s *session) explainRewrite(ctx context.Context, t *table, old storage, now *storage, reread *cdc.Reason) error {
	if old.Stamp != t.stamp(old.LastColumn) {
		kept, err := s.probe(ctx, t, s.oldRowSQL(), false)
		if err != nil || !kept {
			*reread = cdc.Reason{Why: "ALTER TABLE has rewritten its rows", Removes: true}
			return err
		}
	}
	if reread.Why != "" {
		return nil
	}
	has, err := s.probeNewColumns(ctx, t, old)
	if has {
		now.GrownBy = t.Xmin
	}
	return err
}

// probeNewColumns reports whether any row has a value in a column that has been added.
func (s *session) probeNewColumns(ctx context.Context, t *table, old storage) (bool, error) {
	var filled []string
	for _, a := range t.Columns {
		if a.Number > old.LastColumn && s.publishes(a) {
			filled = append(filled, "num_nonnulls("+pgx.Identifier{a.Name}.Sanitize()+") > 0")
		}
	}
	if filled == nil {
		return false, nil
	}
	return s.probe(ctx, t, strings.Join(filled, " or "), true)
}

// changedValues says how the catalog shows DDL to have changed the values in a table's rows, if it does.
func changedValues(t *table, before, now *cdc.Shape, old storage, rewritten bool) cdc.Reason {
	for oid, label := range old.Labels {
		if renamed, kept := t.Labels[oid]; kept && renamed != label {
			return cdc.Reason{Why: "a label of one of its enums has been renamed", Removes: true}
		}
	}
	for _, c := range now.Columns {
		if _, existed := before.Find(c.ID); existed || c.Hidden {
			continue
		}
		filled := func(a attribute) bool {
			return a.Name == c.Name && (a.Missing || a.Generated != "" || a.Default && rewritten)
		}
		if slices.ContainsFunc(t.leaves(), func(r relation) bool { return slices.ContainsFunc(r.Columns, filled) }) {
			return cdc.Reason{Why: fmt.Sprintf("its new column %q has values in the older rows", c.Name)}
		}
	}
	return cdc.Reason{}
}

// latest returns the shape that each table was last seen to have, where that has yet to take effect.
func (s *session) latest() map[cdc.Name]*cdc.Shape {
	shapes := map[cdc.Name]*cdc.Shape{}
	for _, o := range s.dispatcher.Observed() {
		shapes[o.Table] = o.Shape
	}
	return shapes
}

// poll reads the catalog, and stores what has changed. A forced table is observed even if nothing has.
// It returns [cdc.ErrRestart] if other tables are to be captured.
func (s *session) poll(ctx context.Context, forced *table) error {
	start := time.Now()
	observed, lsn, horizon, err := s.observeAll(ctx, forced)
	s.nextPoll = time.Now().Add(min(max(pollInterval, pollShare*time.Since(start)), maxPollInterval))
	if err == nil && len(observed) > 0 {
		err = s.dispatcher.Observe(ctx, before(lsn), observed)
	}
	if err == nil && horizon != 0 {
		s.horizon.Store(horizon)
	}
	return err
}

// observeAll returns no horizon if it had to leave a table for the next poll.
func (s *session) observeAll(ctx context.Context, forced *table) (observed []cdc.Observation, lsn pglogrepl.LSN, horizon int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if horizon, err = s.readHorizon(ctx); err != nil {
		return nil, 0, 0, err
	}
	found, err := s.survey(ctx, s.dispatcher.Checkpoint())
	if err != nil {
		return nil, 0, 0, err
	}
	if len(found.captured) != len(s.tables) || s.lacksGenerated(found.captured) || slices.ContainsFunc(found.captured, func(t *table) bool {
		old := s.byOID[t.OID]
		return old == nil || old.name != t.name || old.Member != t.Member
	}) {
		return nil, 0, 0, cdc.ErrRestart
	}
	s.dispatcher.Report(found.problems)

	latest := s.latest()
	for _, t := range found.captured {
		last := latest[t.name]
		if last == nil {
			last = s.dispatcher.Table(t.name).Shape
		}
		o, err := s.observe(ctx, t, last)
		switch {
		case errors.Is(err, errBusy):
			horizon = 0
			continue
		case err != nil:
			return nil, 0, 0, err
		case o.Shape == nil && forced == s.byOID[t.OID]:
			if o.Shape, err = s.shapeOf(ctx, t, last); err != nil {
				return nil, 0, 0, err
			}
			o.Shape = storageOf(last).unprobed().in(o.Shape)
		}
		if *s.byOID[t.OID] = *t; o.Shape != nil {
			observed = append(observed, o)
		}
	}
	if len(observed) > 0 {
		lsn, err = s.mark(ctx)
	}
	return observed, lsn, horizon, err
}

// horizonSQL looks at this database alone, as a long transaction elsewhere would make every row seem new.
const horizonSQL = `
select next - coalesce(max((next - xid::text::bigint) & 4294967295) filter (where (next - xid::text::bigint) & 4294967295 < 2147483648), 0)
from txid_snapshot_xmax(txid_current_snapshot()) as next left join (
  select backend_xid from pg_stat_activity where datname = current_database()
  union all select transaction from pg_prepared_xacts where database = current_database()) as running (xid) on true
group by next`

// readHorizon returns a transaction id before which all of the database's transactions have ended.
func (s *session) readHorizon(ctx context.Context) (horizon int64, err error) {
	if err := s.admin.QueryRow(ctx, horizonSQL).Scan(&horizon); err != nil {
		return 0, fmt.Errorf("reading the catalog: %w", err)
	}
	return horizon, nil
}

// mark commits a message that no reader gets. It returns an LSN that is past all earlier WAL, and that the stream will reach at once.
func (s *session) mark(ctx context.Context) (lsn pglogrepl.LSN, err error) {
	if err := s.admin.QueryRow(ctx, "select pg_logical_emit_message(true, 'foz', '')::text").Scan(&lsn); err != nil {
		return 0, fmt.Errorf("writing a mark to the WAL: %w", err)
	}
	s.activity.xid++
	return lsn, nil
}

// settle makes the observations up to an LSN take effect.
func (s *stream) settle(ctx context.Context, reached pglogrepl.LSN) error {
	for observed := s.dispatcher.Observed(); len(observed) > 0 && lsnOf(observed[0].LSN) <= reached; observed = s.dispatcher.Observed() {
		o := observed[0]
		shape, reread := o.Shape, o.Reread
		if current := s.dispatcher.Table(o.Table).Shape; current != nil && current.Object == shape.Object {
			was, seen := storageOf(current), storageOf(shape)
			now, why := was.followedBy(seen)
			if shape = now.in(shape); why != "" {
				reread = cdc.Reason{Why: why, Removes: true}
			} else if seen.GrownBy != 0 && seen.GrownBy != was.Truncated && reread.Why == "" {
				reread.Why = "its rows were rewritten when it got a new column"
			} else if seen.Refilled && reread.Why == "" && slices.ContainsFunc(shape.Columns, func(c cdc.Column) bool { return !hasAll(current, []int{c.ID}) }) {
				reread.Why = "a new column has values that no change has brought under its name"
			}
		}
		if err := s.dispatcher.Settle(ctx, shape, reread); err != nil {
			return err
		}
		for _, described := range s.relations {
			if described.table != nil && described.table.name == o.Table {
				described.layout = nil
			}
		}
	}
	return nil
}
