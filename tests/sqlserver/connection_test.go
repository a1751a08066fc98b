package sqlserver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
	ms "github.com/foz-stream/foz/internal/source/sqlserver"
)

// connection answers Foz from a model.
type connection struct {
	*model
	cutsSeen int
}

func (m *model) dial(context.Context) (ms.Server, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return &connection{m, m.cuts}, nil
}

// call lets the database move on, and then answers from one state of it.
func (c *connection) call(name string, answer func() error) error {
	var before func(string)
	if c.edit(func() { before = c.before }); before != nil {
		before(name)
	}
	time.Sleep(c.latency)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cutsSeen != c.cuts {
		return errors.New("connection reset by peer")
	}
	return answer()
}

func (c *connection) ask(name string, answer func()) error {
	return c.call(name, func() error {
		answer()
		return nil
	})
}

func (c *connection) Close() {
	c.edit(func() { maps.DeleteFunc(c.locks, func(_ string, holder *connection) bool { return holder == c }) })
}

func (c *connection) Database(context.Context) (db ms.Database, err error) {
	err = c.ask("Database", func() { db = c.db })
	return db, err
}

func (c *connection) Lock(_ context.Context, name string) (got bool, err error) {
	err = c.ask("Lock", func() {
		if got = c.locks[name] == nil; got {
			c.locks[name] = c
		}
	})
	return got, err
}

func (c *connection) Tables(context.Context) (tables []ms.Table, err error) {
	err = c.ask("Tables", func() {
		for _, t := range c.tables {
			t.Rows = int64(len(t.rows))
			tables = append(tables, t.Table)
		}
	})
	return tables, err
}

func (c *connection) Columns(_ context.Context, id int64) (columns []ms.Column, err error) {
	err = c.ask("Columns", func() {
		for _, t := range c.tables {
			if t.ID == id {
				columns = slices.Clone(t.columns)
			}
		}
		for _, in := range c.instances {
			if in.ID != id {
				continue
			}
			columns = []ms.Column{parseColumn("__$start_lsn binary(10)"), parseColumn("__$operation int")}
			for _, column := range in.columns {
				column.Computed = false
				columns = append(columns, column)
			}
			if !c.noCommands {
				columns = append(columns, parseColumn("__$command_id int"))
			}
		}
	})
	return columns, err
}

func (c *connection) Latest(context.Context) (lsn cdc.LSN, at time.Time, err error) {
	err = c.ask("Latest", func() { lsn, at = c.latest, c.local(c.latestAt) })
	return lsn, at, err
}

// local is a time that the server has kept as its clock showed it, with today's offset.
func (m *model) local(t time.Time) time.Time {
	return t.Add(-m.offset).In(time.FixedZone("", int(m.offset.Seconds())))
}

func (c *connection) CommitFrom(_ context.Context, from cdc.LSN) (lsn cdc.LSN, at time.Time, err error) {
	err = c.ask("CommitFrom", func() {
		if i := slices.IndexFunc(c.mapping, func(m commit) bool { return m.lsn.Compare(from) >= 0 }); i >= 0 {
			lsn, at = c.mapping[i].lsn, c.local(c.mapping[i].at)
		}
	})
	return lsn, at, err
}

func (c *connection) Now(context.Context) (now time.Time, err error) {
	err = c.ask("Now", func() { now = c.local(c.now()) })
	return now, err
}

func (c *connection) Masked(_ context.Context, id int64) (names []string, err error) {
	err = c.ask("Masked", func() {
		for _, t := range c.tables {
			if t.ID == id {
				names = slices.Clone(t.masked)
			}
		}
		for _, in := range c.instances {
			if in.ID == id {
				names = slices.Clone(in.masked)
			}
		}
	})
	return names, err
}

func (c *connection) Policies(_ context.Context, id int64) (names []string, err error) {
	err = c.ask("Policies", func() {
		for _, t := range c.tables {
			if t.ID == id && t.policy != "" && c.db.SeesPolicies {
				names = []string{t.policy}
			}
		}
	})
	return names, err
}

func (c *connection) Count(_ context.Context, of ms.Table) (visible, stored int64, err error) {
	err = c.ask("Count", func() {
		t := c.table(of.Name.Table)
		visible, stored = int64(len(t.visible())), int64(len(t.rows))
	})
	return visible, stored, err
}

// visible leaves out what row-level security does, with no error.
func (t *table) visible() []values {
	return slices.DeleteFunc(slices.Clone(t.rows), func(row values) bool { return t.policy != "" && !row.matches(t.filter) })
}

func (v values) mask(names []string) values {
	v = maps.Clone(v)
	for _, name := range names {
		v[name] = "xxxx"
	}
	return v
}

func (c *connection) Instances(context.Context) (instances []ms.Instance, err error) {
	err = c.ask("Instances", func() {
		for _, in := range c.instances {
			instances = append(instances, in.Instance)
		}
	})
	return instances, err
}

func (c *connection) Changes(_ context.Context, q ms.ChangeQuery, each func(ms.Change) bool) error {
	return c.call("Changes", func() error {
		i := slices.IndexFunc(c.instances, func(in *instance) bool { return in.Name == q.Instance })
		if i < 0 {
			return fmt.Errorf("invalid object name 'cdc.%s_CT'", q.Instance)
		} else if q.Commands == c.noCommands {
			return errors.New("the query is wrong about __$command_id")
		}
		in := c.instances[i]
		slices.SortFunc(in.changes, func(a, b change) int { return a.Compare(b.ChangePosition) })
		for _, change := range in.changes {
			if change.LSN.Compare(q.From) <= 0 || change.LSN.Compare(q.To) > 0 || q.After != nil && change.Compare(*q.After) <= 0 {
				continue
			}
			if q.Limit--; q.Limit < 0 || !each(c.stored(in, change, q.Columns)) {
				break
			}
		}
		return nil
	})
}

var notASCII = regexp.MustCompile(`[^[:ascii:]]`)

// stored is a change as its table has it.
func (m *model) stored(in *instance, c change, columns []ms.Column) ms.Change {
	stored := ms.Change{ChangePosition: c.ChangePosition, Committed: m.local(c.at), Mask: make([]byte, (len(in.columns)+7)/8)}
	row := values{}
	for i, column := range in.columns {
		_, changed := c.changed[column.Name]
		if changed = changed || c.changed == nil; changed {
			stored.Mask[len(stored.Mask)-1-i/8] |= 1 << (i % 8)
		}
		if unlogged := column.Length < 0 && !changed && (c.Op == ms.OpBefore || m.sparse); !unlogged && !column.Computed {
			row[column.Name] = c.row[column.Name]
		}
		if text, ok := row[column.Name].(string); ok && column.Recoded {
			row[column.Name] = notASCII.ReplaceAllString(text, "?")
		}
	}
	stored.Values = row.mask(in.masked).of(columns)
	return stored
}

func (v values) of(columns []ms.Column) (list []any) {
	for _, c := range columns {
		if s, ok := v[c.Name].(sample); ok {
			list = append(list, s.driver)
		} else {
			list = append(list, v[c.Name])
		}
	}
	return list
}

func (c *connection) Rows(_ context.Context, q ms.RowQuery, each func([]any) bool) error {
	return c.call("Rows", func() error {
		t, key := c.table(q.Table.Table), values{}
		for i, value := range q.Values {
			key[q.Key[i].Name] = value
		}
		for _, row := range t.visible() {
			if q.Exact && t.compareKeys(row, key) != 0 || !q.Exact && q.Values != nil && t.compareKeys(row, key) <= 0 {
				continue
			}
			if q.Limit--; q.Limit < 0 || !each(row.mask(t.masked).of(q.Columns)) {
				break
			}
		}
		return nil
	})
}
