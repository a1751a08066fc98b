package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/model/message"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// idleCommitInterval is a little more than the time within which an idle capture job records a commit of its own.
const idleCommitInterval = 6 * time.Minute

// reader is a session that only reads, and takes no lock.
type reader struct {
	*session
	layouts map[cdc.Name]*layout
}

// NewReader returns a reader that connects when it is opened.
func NewReader(res *service.Resources, conf Config) cdc.Reader {
	return &reader{session: &session{conf: conf, log: res.Logger(), store: &checkpointStore{res: res, cache: conf.Cache}}}
}

func (r *reader) Open(ctx context.Context) (_ *cdc.Database, err error) {
	r.Close()
	if r.server, err = r.conf.Dial(ctx); err != nil {
		return nil, err
	} else if err := r.checkDatabase(ctx); err != nil {
		return nil, err
	}
	r.tables, r.layouts, r.store.key = nil, map[cdc.Name]*layout{}, keyFor(r.conf.Key, r.db.Name)
	if _, err := r.findTables(ctx); err != nil {
		return nil, err
	}
	db := &cdc.Database{Config: r.conf.Config, Name: r.db.Name, Source: message.Source{Name: r.sourceName(), Partition: message.SQLServerLog}}
	for _, t := range r.tables {
		l, err := r.layoutOf(ctx, t, t.instances[len(t.instances)-1])
		if err != nil {
			return nil, err
		}
		problem := r.checkRowSecurity(ctx, t)
		if l = l.forRows(); len(l.Key) == 0 {
			problem = errors.New("it has no key, by which to read it in parts")
		}
		r.layouts[t.Name], db.Tables = l, append(db.Tables, &cdc.ReadTable{Table: l.Table, Estimate: t.Rows, Unsent: l.uncaptured, Problem: errors.Join(problem, l.problem)})
	}
	for name, problem := range r.skipped {
		db.Tables = append(db.Tables, cdc.Unreadable(name, errors.New(problem)))
	}
	stored, _ := r.checkpoint(ctx) // States reports it
	db.Source.ID = stored.ID
	db.LSN, _, err = r.server.Latest(ctx)
	return db, err
}

func (r *reader) Scan(ctx context.Context, t *cdc.ReadTable, maxRows int, each func([]cdc.ReadRow) error) error {
	l, p := r.layouts[t.Name], r.newPage(1)
	p.maxRows, p.limit = min(p.maxRows, maxRows), min(p.limit, maxRows)
	for after := []string(nil); ; {
		q, err := l.rowQuery(after, p.start())
		if err != nil {
			return err
		}
		var slab cdc.Slab
		var rows []cdc.ReadRow
		var failed error
		err = r.server.Rows(ctx, q, func(values []any) bool {
			var row cdc.ReadRow
			row, failed = l.readRow(&slab, values)
			rows = append(rows, row)
			return failed == nil && p.take(values)
		})
		if err = errors.Join(err, failed); err == nil && len(rows) > 0 {
			after, err = rows[len(rows)-1].ID.Values(), each(rows)
		}
		if err != nil || p.last() {
			return err
		}
	}
}

func (r *reader) Lookup(ctx context.Context, t *cdc.ReadTable, keys []cdc.Key, each func([]cdc.ReadRow) error) error {
	return r.lookUp(ctx, r.layouts[t.Name], keys, each)
}

// Mark is the server's time, as the LSN of a change is not known until the capture job has got to it.
func (r *reader) Mark(ctx context.Context) (cdc.Mark, error) {
	now, err := r.server.Now(ctx)
	return cdc.Mark(now.UnixNano()), err
}

func (r *reader) checkpoint(ctx context.Context) (checkpoint, error) {
	found, _, err := r.store.load(ctx)
	if errors.Is(err, service.ErrKeyNotFound) {
		return found, fmt.Errorf("cache %s has no checkpoint %s, so Foz can't tell lag from damage: run this where the pipeline's cache is", r.conf.Cache, r.store.key)
	}
	return found, err
}

func (r *reader) Progress(ctx context.Context, m cdc.Mark) (p cdc.Progress, err error) {
	stored, err := r.checkpoint(ctx)
	if err != nil {
		return p, err
	}
	lsn, committed, err := r.server.CommitFrom(ctx, stored.LSN)
	if err != nil {
		return p, err
	}
	latest, _, err := r.server.Latest(ctx)
	p.At, p.Reached = stored.LSN.Block<<16|int64(stored.LSN.Slot), lsn == stored.LSN && cdc.Mark(committed.UnixNano()) > m
	if latest == stored.LSN {
		p.Patience, p.Cause = idleCommitInterval, "the capture job has recorded no later commit"
	}
	return p, err
}

func (r *reader) Unsent(context.Context, cdc.Mark) (map[cdc.Name]bool, error) {
	return nil, errors.ErrUnsupported // Progress never finds the pipeline down
}

func (r *reader) States(ctx context.Context) (map[cdc.Name]cdc.ReadState, error) {
	stored, err := r.checkpoint(ctx)
	states := map[cdc.Name]cdc.ReadState{}
	for _, t := range r.tables {
		shape := stored.Tables[t.Name.String()].Shape
		states[t.Name] = stored.ReadStateOf(t.Name, shape != nil && !slices.Equal(shape.Names(), r.layouts[t.Name].shape(t.ID).Names()))
	}
	return states, err
}

func (r *reader) Sequences(context.Context) ([]change.Sequence, error) { return nil, nil }

func (r *reader) Close() {
	if r.server != nil {
		r.server.Close()
		r.server = nil
	}
}
