package postgres

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// described is a table as its last Relation message has it.
type described struct {
	*pglogrepl.RelationMessage
	table *table // nil if it is not captured
	// layout is made for the first change.
	layout *layout
}

func (s *stream) describe(m *pglogrepl.RelationMessage) {
	t := s.byOID[m.RelationID]
	if s.relations[m.RelationID] = (&described{RelationMessage: m, table: t}); t == nil {
		s.partition = m.RelationID // the first change to a partition comes after a message for its root, and one for itself
	}
}

// follow makes the layout for a table's changes from here on, and tells the dispatcher if the table has been altered.
func (s *stream) follow(ctx context.Context, d *described) (*layout, error) {
	t, current := d.table, s.dispatcher.Table(d.table.name).Shape
	attributes := make([]attribute, len(d.Columns))
	for i, c := range d.Columns {
		attributes[i] = attribute{Name: c.Name, Type: c.DataType, Typmod: c.TypeModifier}
	}
	types, err := s.typesOf(ctx, t, attributes)
	if err != nil {
		return nil, err
	}
	shape := &cdc.Shape{Object: current.Object, Source: current.Source}
	for i, a := range attributes {
		shape.Columns = append(shape.Columns, cdc.Column{Name: a.Name, Type: types[i].name})
	}
	number := func(before, after *cdc.Shape, phantoms bool) bool {
		proved := align(shape.Columns, before, after, phantoms)
		var logged []int
		for i, c := range d.Columns {
			if c.Flags&1 != 0 {
				logged = append(logged, shape.Columns[i].ID)
			}
		}
		shape.Key = keyAt(shape, d.ReplicaIdentity, logged, before.Key, after.Key)
		shape = s.conf.Selection.Hide(t.name, *shape)
		return proved
	}

	if number(current, current, false); !current.SameColumns(shape) && s.begun.FinalLSN >= storageOf(current).Since {
		next, err := s.nextShape(ctx, t)
		if err != nil {
			return nil, err
		}
		var reread cdc.Reason
		if next.Object != current.Object { // the table has been replaced, and is being read anyway
			shape.Object, shape.Source = next.Object, next.Source
			number(next, next, false)
		} else if !number(current, next, hasPhantoms(current, next)) {
			if reread = (cdc.Reason{Why: "several of its columns were altered in a row, in a way that the WAL doesn't show", Unsure: true}); isPartOf(shape, current) && isPartOf(current, next) {
				s.dispatcher.Reread(t.name, cdc.Reason{Why: "its publication has left out columns"})
				return s.newLayout(t, shape, types), nil
			}
		}
		if err := s.dispatcher.Alter(t.name, shape, reread); err != nil {
			return nil, err
		}
	}
	return s.newLayout(t, shape, types), nil
}

func isPartOf(part, whole *cdc.Shape) bool {
	return !slices.ContainsFunc(part.Columns, func(c cdc.Column) bool { return !slices.Contains(whole.Columns, c) })
}

// nextShape returns the first shape that the catalog has shown since the current transaction.
func (s *stream) nextShape(ctx context.Context, t *table) (*cdc.Shape, error) {
	for tries := 0; ; tries++ {
		observed := s.dispatcher.Observed()
		if i := slices.IndexFunc(observed, func(o cdc.Observation) bool { return o.Table == t.name }); i >= 0 {
			return observed[i].Shape, nil
		}
		err := s.awaitVisible(ctx)
		if err == nil && tries > 0 {
			err = retry.Sleep(ctx, heartbeatInterval)
		}
		if err == nil {
			err = s.poll(ctx, t)
		}
		if err != nil {
			return nil, err
		}
	}
}

// noteStorage records what the WAL shows of a table's storage.
func (s *stream) noteStorage(t *table, change func(storage) (storage, bool)) {
	shape := s.dispatcher.Table(t.name).Shape
	if now, changed := change(storageOf(shape)); changed {
		s.dispatcher.SetShape(t.name, now.in(shape))
	}
}

// apply takes one row number for an insert or a delete, and two for an update, whether it sends anything or not.
func (s *stream) apply(ctx context.Context, c *rowChange) (err error) {
	d, partition := s.relations[c.relation], s.partition
	if s.partition = 0; d == nil {
		return errMalformed
	}
	numbers, events := 1, 0
	if c.kind == byte(pglogrepl.MessageTypeUpdate) {
		numbers = 2
	}
	if d.table != nil {
		if s.sending(); partition != 0 && d.table.partitioned() {
			s.noteStorage(d.table, func(old storage) (storage, bool) { return old.written(partition) })
		}
		if d.layout == nil {
			if d.layout, err = s.follow(ctx, d); err != nil {
				return err
			}
		}
		events, err = s.send(ctx, d.layout, c)
	}
	s.dispatcher.Skip(numbers - events)
	return err
}

func (s *stream) send(ctx context.Context, l *layout, c *rowChange) (events int, err error) {
	sends, job := s.dispatcher.Sends(l.Table), s.jobs[l.table]
	if !sends && job == nil {
		return 0, nil
	} else if job != nil && len(l.Key) == 0 { // its chunk has the change, or is followed by it
		sends = false
	}
	old, now, err := l.decodeChange(c)
	if err != nil {
		return 0, err
	}
	for i := range min(len(old), len(now)) {
		if now[i].Kind == change.Absent && old[i].Kind != change.Null { // a null in the old tuple may only mean "not in the WAL"
			now[i] = old[i]
		}
	}
	if job != nil {
		if err := job.note(s.begun.Xid, l, old, now, &s.process.recent); err != nil || !sends {
			return 0, err
		}
	}
	switch pglogrepl.MessageType(c.kind) {
	case pglogrepl.MessageTypeInsert:
		return 1, s.dispatcher.Insert(ctx, l.Table, now)
	case pglogrepl.MessageTypeDelete:
		return 1, s.dispatcher.Delete(ctx, l.Table, old)
	}
	if s.dispatcher.NeedsLookup(l.Table, old, now) {
		if err := s.fetchToast(ctx, l, c, now); err != nil {
			return 0, fmt.Errorf("reading the TOAST values of a row of %v: %w", l.Name, err)
		}
	}
	return s.dispatcher.Update(ctx, l.Table, old, now)
}

// truncate sends child tables first, so that a replica's foreign keys hold after each event.
func (s *stream) truncate(ctx context.Context, oids []uint32) error {
	unsent := len(oids)
	s.partition = 0
	for _, t := range slices.Backward(s.tables) {
		if !slices.Contains(oids, t.OID) {
			continue
		}
		s.sending()
		s.noteStorage(t, func(old storage) (storage, bool) { old.Truncated = s.begun.Xid; return old, true })
		if job := s.jobs[t]; job != nil {
			job.forget(&s.process.recent)
		}
		if phase := s.dispatcher.Table(t.name).Phase; phase != cdc.Waiting && phase != cdc.Stopped {
			if err := s.dispatcher.Truncate(ctx, t.name); err != nil {
				return err
			}
			unsent--
		}
	}
	s.dispatcher.Skip(unsent)
	return nil
}
