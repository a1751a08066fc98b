// Package sqlserver tests sqlserver_cdc against a model of SQL Server's change
// tables, and against a real server if FOZ_TEST_SQLSERVER has its DSN.
package sqlserver

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/foz-stream/foz/internal/source/cdc"
	ms "github.com/foz-stream/foz/internal/source/sqlserver"
)

// values are columns' values, of the driver's types. A missing one is NULL.
type values map[string]any

// statement is an insert of set, an update, or with no set a delete.
type statement struct {
	table      string
	where, set values
	// shift adds to the id of every row, in one statement.
	shift int64
}

// model is a database, as Microsoft's documentation describes one.
type model struct {
	mu     sync.Mutex
	db     ms.Database
	tables []*table
	ids    int64
	// end is that of the log, and latest how far the capture job has got.
	end, latest cdc.LSN
	latestAt    time.Time
	uncaptured  []commit
	// slots, if set, is how many records a block of the log has.
	slots uint16
	// mapping is cdc.lsn_time_mapping, and clock the last time that the server told.
	mapping []commit
	clock   time.Time
	// offset is that of the server's time zone today.
	offset    time.Duration
	instances []*instance
	locks     map[string]*connection
	cuts      int

	// noCommands is an old server. inPlace has a key change as an update. sparse leaves unchanged large values out of its second row too.
	noCommands, inPlace, sparse bool
	// latency is that of each call, and before is called ahead of it.
	latency time.Duration
	before  func(call string)
}

type table struct {
	ms.Table
	columns []ms.Column
	rows    []values
	// masked are columns that the user gets masks for. While policy is set, the user sees only rows that match filter.
	masked []string
	policy string
	filter values
}

type instance struct {
	ms.Instance
	table   *table
	start   cdc.LSN
	columns []ms.Column
	changes []change
	masked  []string
}

type commit struct {
	lsn     cdc.LSN
	at      time.Time
	changes []change
}

type change struct {
	ms.ChangePosition
	table *table
	row   values
	// changed is nil for all columns.
	changed values
	at      time.Time
}

func newModel() *model {
	m := &model{db: ms.Database{Name: "erp", User: "foz", Enabled: true, Readable: true, SeesPolicies: true, Fork: "first", MaxText: -1}, end: cdc.LSN{Block: 0x2a<<32 | 0x1f0}, locks: map[string]*connection{}}
	m.commit()
	m.capture(1)
	return m
}

// parseColumn reads "name type", and then "key", "as EXPRESSION" or "collate OTHER".
func parseColumn(text string) ms.Column {
	words := strings.Fields(text)
	typ, args, _ := strings.Cut(strings.TrimSuffix(words[1], ")"), "(")
	first, second, _ := strings.Cut(args, ",")
	n, _ := strconv.Atoi(first)
	c := ms.Column{Name: words[0], Type: typ, Computed: slices.Contains(words, "as"), Recoded: slices.Contains(words, "collate")}
	switch {
	case first == "max" || typ == "xml":
		c.Length = -1
	case second != "":
		c.Precision = n
		c.Scale, _ = strconv.Atoi(second)
	case strings.Contains(typ, "time"):
		c.Scale = n
	case typ[0] == 'n':
		c.Length = 2 * n
	default:
		c.Length = n
	}
	return c
}

func (m *model) table(name string) *table {
	return m.tables[slices.IndexFunc(m.tables, func(t *table) bool { return t.Name.Table == name })]
}

func (m *model) create(name string, columns ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ids++
	t, keys := &table{Table: ms.Table{ID: m.ids, Name: cdc.Name{Schema: "dbo", Table: name}, Readable: true}}, 0
	for _, text := range columns {
		c := parseColumn(text)
		if strings.HasSuffix(text, " key") {
			keys++
			c.KeyOrdinal = keys
		}
		t.columns = append(t.columns, c)
	}
	m.tables = append(m.tables, t)
}

func (m *model) addColumn(name, column string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.table(name).columns = append(m.table(name).columns, parseColumn(column))
}

// next steps over both slots and blocks, as a log does.
func (m *model) next() cdc.LSN {
	if m.end.Slot++; m.end.Slot > cmp.Or(m.slots, 3) {
		m.end = cdc.LSN{Block: m.end.Block + 8, Slot: 1}
	}
	return m.end
}

// now never gives one time twice.
func (m *model) now() time.Time {
	if m.clock = m.clock.Add(time.Microsecond); time.Now().After(m.clock) {
		m.clock = time.Now()
	}
	return m.clock
}

func (m *model) enable(name, as string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ids++
	t := m.table(name)
	in := &instance{Instance: ms.Instance{ID: m.ids, Source: t.ID, Name: as}, table: t, start: m.next(), columns: slices.Clone(t.columns)}
	for i := range in.columns {
		in.columns[i].Ordinal = i + 1
	}
	m.instances, m.uncaptured = append(m.instances, in), append(m.uncaptured, commit{lsn: m.next(), at: m.now()})
}

func (m *model) disable(as string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.instances = slices.DeleteFunc(m.instances, func(in *instance) bool { return in.Name == as })
}

// compare ignores letter case, as the usual collation does.
func compare(a, b any) int {
	if text, ok := a.(string); ok {
		return strings.Compare(strings.ToLower(text), strings.ToLower(b.(string)))
	}
	return cmp.Compare(a.(int64), b.(int64))
}

func (t *table) compareKeys(a, b values) int {
	for _, c := range t.columns {
		if c.KeyOrdinal > 0 && compare(a[c.Name], b[c.Name]) != 0 {
			return compare(a[c.Name], b[c.Name])
		}
	}
	return 0
}

func (v values) matches(where values) bool {
	for name, value := range where {
		if compare(v[name], value) != 0 {
			return false
		}
	}
	return true
}

// commit runs statements as one transaction.
func (m *model) commit(statements ...statement) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var changes []change
	for _, s := range statements {
		changes = append(changes, m.run(m.table(s.table), s)...)
	}
	m.uncaptured = append(m.uncaptured, m.numbered(changes))
}

func (m *model) numbered(changes []change) commit {
	lsn, at, command := m.next(), m.now(), int64(0)
	for i := range changes {
		if changes[i].at = at; changes[i].Op != ms.OpAfter {
			command++
		}
		if changes[i].LSN, changes[i].Command = lsn, command; m.noCommands {
			changes[i].Command = ms.NoCommand
		}
	}
	return commit{lsn, at, changes}
}

// run defers an update of keys: all its deletes come first, and each shares its __$seqval with its insert.
func (m *model) run(t *table, s statement) (changes []change) {
	defer func() { slices.SortStableFunc(t.rows, t.compareKeys) }()
	record := func(op int, sequence cdc.LSN, row, changed values) change {
		return change{ChangePosition: ms.ChangePosition{Sequence: sequence, Op: op}, table: t, row: row, changed: changed}
	}
	if s.where == nil && s.set != nil {
		t.rows = append(t.rows, s.set)
		return []change{record(ms.OpInsert, m.next(), s.set, nil)}
	}
	var kept []values
	var inserts []change
	for _, old := range t.rows {
		if !old.matches(s.where) {
			kept = append(kept, old)
			continue
		}
		sequence, now, set := m.next(), maps.Clone(old), s.set
		if s.shift != 0 {
			set = values{"id": old["id"].(int64) + s.shift}
		} else if set == nil {
			changes = append(changes, record(ms.OpDelete, sequence, old, nil))
			continue
		}
		maps.Copy(now, set)
		if kept = append(kept, now); t.compareKeys(old, now) == 0 || m.inPlace && s.shift == 0 {
			changes = append(changes, record(ms.OpBefore, sequence, old, set), record(ms.OpAfter, sequence, now, set))
		} else {
			changes, inserts = append(changes, record(ms.OpDelete, sequence, old, nil)), append(inserts, record(ms.OpInsert, sequence, now, nil))
		}
	}
	t.rows = kept
	return append(changes, inserts...)
}

// capture has the capture job record up to n more commits.
func (m *model) capture(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ; n > 0 && len(m.uncaptured) > 0; n, m.uncaptured = n-1, m.uncaptured[1:] {
		c := m.uncaptured[0]
		m.latest, m.latestAt, m.mapping = c.lsn, c.at, append(m.mapping, c)
		for _, in := range m.instances {
			if in.start.Compare(c.lsn) > 0 {
				continue
			}
			in.Min = cmp.Or(in.Min, in.start)
			for _, change := range c.changes {
				if change.table == in.table {
					in.changes = append(in.changes, change)
				}
			}
		}
	}
}

// cleanUp removes the changes before lsn, with no word to a reader.
func (m *model) cleanUp(lsn cdc.LSN) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mapping = slices.DeleteFunc(m.mapping, func(c commit) bool { return c.lsn.Compare(lsn) < 0 && c.lsn != m.latest })
	for _, in := range m.instances {
		if in.Min != (cdc.LSN{}) && in.Min.Compare(lsn) < 0 {
			in.Min = lsn
			in.changes = slices.DeleteFunc(in.changes, func(c change) bool { return c.LSN.Compare(lsn) < 0 })
		}
	}
}

// backUp returns a restore WITH KEEP_CDC, which is also what a forced failover to a lagging replica does.
// The log goes on from where it was, and so uses LSNs again.
func (m *model) backUp() (restore func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	end, latest, latestAt, uncaptured, mapping := m.end, m.latest, m.latestAt, slices.Clone(m.uncaptured), slices.Clone(m.mapping)
	rows := map[*table][]values{}
	for _, t := range m.tables {
		rows[t] = slices.Clone(t.rows)
	}
	clone := func(instances []*instance) (clones []*instance) {
		for _, in := range instances {
			clones = append(clones, new(*in))
			clones[len(clones)-1].changes = slices.Clone(in.changes)
		}
		return clones
	}
	instances := clone(m.instances)
	return func() {
		m.edit(func() {
			m.end, m.latest, m.latestAt, m.uncaptured, m.mapping = end, latest, latestAt, slices.Clone(uncaptured), slices.Clone(mapping)
			for _, t := range m.tables {
				t.rows = slices.Clone(rows[t])
			}
			m.instances = clone(instances)
			if m.cuts++; m.db.Fork != "" {
				m.db.Fork = fmt.Sprint("fork ", m.cuts)
			}
			clear(m.locks)
		})
	}
}

// disableDB is sp_cdc_disable_db and sp_cdc_enable_db, which drop all of schema cdc.
func (m *model) disableDB() {
	m.edit(func() { m.instances, m.mapping, m.uncaptured, m.latest = nil, nil, nil, cdc.LSN{} })
}

// edit changes the model while Foz may be reading it.
func (m *model) edit(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *model) captured() (latest cdc.LSN) {
	m.edit(func() { latest = m.latest })
	return latest
}

// cut ends all connections.
func (m *model) cut() {
	m.edit(func() {
		m.cuts++
		clear(m.locks)
	})
}

// dump formats a table as replica.dump does.
func (m *model) dump(name string) (rows []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, row := range m.table(name).rows {
		cells := map[string]string{}
		for column, value := range row {
			if cells[column] = fmt.Sprintf("%#v", value); value == nil {
				delete(cells, column)
			}
		}
		rows = append(rows, fmt.Sprint(cells))
	}
	slices.Sort(rows)
	return rows
}
