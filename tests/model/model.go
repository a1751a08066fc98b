// Package model draws schemas and change events for property tests, and says in
// PostgreSQL's plain SQL what an event means. An output applies the events to
// schema got, and that SQL applies them one by one to schema want.
package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/tests/rig"
)

// keyKind is a key's type and the JSON of its nth value, in all its notations.
type keyKind struct {
	sql       string
	notations []string
}

var portableKeys = []keyKind{
	{"int", []string{`%d`, `"%d"`}},
	{"numeric(10,2)", []string{`%d`, `%d.0`, `"%d.00"`, `%d0e-1`}},
	{"float8", []string{`%d`, `%d.0`}},
	{"text", []string{`"k%d"`, `"\u006b%d"`, `"K%d"`}},
	{"timestamptz", []string{`"2030-01-%02dT12:00:00Z"`, `"2030-01-%02dT09:00:00.0-03:00"`}},
}

var postgresKeys = []keyKind{
	{"char(4)", []string{`"k%d"`, `"k%d "`}},
	{"citext", []string{`"k%d"`, `"K%d"`}},
	{"interval", []string{`"%d days"`, `"P%dD"`}},
	{"uuid", []string{`"0000000a-0000-0000-0000-%012d"`, `"0000000A-0000-0000-0000-%012d"`}},
}

func (k keyKind) draw(t *rapid.T, keys int) string {
	return fmt.Sprintf(rapid.SampledFrom(k.notations).Draw(t, "notation"), rapid.IntRange(1, keys).Draw(t, "key"))
}

// columnKind is a definition and values for it, some of which it refuses.
type columnKind struct {
	sql    string
	values []string
}

// lossy are the values that PostgreSQL would round or cut with no error.
var lossy = []string{`1.25`, `"abc "`}

var portableColumns = []columnKind{
	{"int", []string{`1`, `"2"`, `null`}},
	{"text default 'fresh'", []string{`"a"`, `""`, `null`}},
	{"int not null", []string{`1`, `2`, `3`, `4`, `null`}},
	{"int not null default 7", []string{`1`, `2`, `3`, `4`, `null`}},
	{"numeric(4,1)", []string{`1`, `1.5`, `2`, `null`, `1.25`}},
	{"varchar(3)", []string{`"a"`, `"ção"`, `null`, `"abc "`}},
	{"jsonb", []string{`{"a":1}`, `[]`, `null`}},
}

var postgresColumns = []columnKind{
	{"inet", []string{`"127.0.0.1"`, `"::1"`, `null`, `"nonsense"`}},
	{"mood", []string{`"glad"`, `"sad"`, `null`, `"cross"`}},
	{"positive", []string{`1`, `2`, `3`, `0`}},
	{"int check (%s <> 4)", []string{`1`, `2`, `3`, `4`}},
	{"int unique", []string{`1`, `2`, `3`, `4`, `null`}},
	{"int unique deferrable", []string{`1`, `2`, `3`, `4`, `null`}},
	{"int generated always as (v + 1) stored", nil},
}

// Types makes what the schemas need, once in a database.
const Types = `
create extension citext;
create type mood as enum ('glad', 'sad');
create domain positive as int check (value > 0);
create function audit() returns trigger language plpgsql as $$ begin
  execute format('insert into %I.audit (what) values ($1)', tg_table_schema) using concat_ws(' ', tg_op, tg_table_name, old.v, new.v);
  return null;
end $$;
create function count_updates() returns trigger language plpgsql as $$ begin new.updates = old.updates + 1; return new; end $$`

// Table is a drawn table.
type Table struct {
	Name       string
	key        []keyKind
	columns    []columnKind
	ddl        string // with @ for the schema
	referenced bool
}

// Schema is a set of tables.
type Schema struct {
	Tables []*Table
	// Soft is set when column gone marks deleted rows.
	Soft     bool
	portable bool
	keys     int
}

func oneIn(t *rapid.T, n int, label string) bool { return rapid.IntRange(1, n).Draw(t, label) == n }

// Draw draws a schema. A portable one has only what Snowflake has and enforces too.
func Draw(t *rapid.T, portable bool) *Schema {
	keyKinds, columnKinds := portableKeys, portableColumns
	if !portable {
		keyKinds, columnKinds = slices.Concat(keyKinds, postgresKeys), slices.Concat(columnKinds, postgresColumns)
	}
	s := &Schema{portable: portable, Soft: oneIn(t, 4, "soft"), keys: rapid.SampledFrom([]int{3, 8, 28}).Draw(t, "keys")}
	if oneIn(t, 3, "plain") { // constraints and bad rows would leave little to fold
		m := &Table{Name: "t", key: []keyKind{rapid.SampledFrom(keyKinds).Draw(t, "key")}, columns: columnKinds[:2]}
		m.drawDDL(t, s)
		s.Tables = append(s.Tables, m)
		return s
	}
	for i := range rapid.IntRange(1, 3).Draw(t, "tables") {
		m := &Table{
			Name:    fmt.Sprint("t", i),
			key:     rapid.SliceOfN(rapid.SampledFrom(keyKinds), 1, 2).Draw(t, "key"),
			columns: rapid.SliceOfN(rapid.SampledFrom(columnKinds), 0, 3).Draw(t, "columns"),
		}
		s.Tables = append(s.Tables, m)
		if parent := rapid.SampledFrom(s.Tables).Draw(t, "parent"); !portable && len(parent.key) == 1 && oneIn(t, 3, "foreign key") {
			parent.referenced = true
			action, notation := rapid.SampledFrom([]string{"no action", "cascade", "set null"}).Draw(t, "action"), parent.key[0].notations[0]
			m.columns = append(m.columns, columnKind{
				fmt.Sprintf("%s references @.%s on delete %s", parent.key[0].sql, parent.Name, action),
				[]string{`null`, fmt.Sprintf(notation, 1), fmt.Sprintf(notation, 2)},
			})
		}
		m.drawDDL(t, s)
	}
	return s
}

func (m *Table) drawDDL(t *rapid.T, s *Schema) {
	var key, definitions []string
	for i, k := range m.key {
		key, definitions = append(key, fmt.Sprint("k", i)), append(definitions, fmt.Sprint("k", i, " ", k.sql))
	}
	for i, c := range m.columns {
		definitions = append(definitions, fmt.Sprint("c", i, " ", strings.ReplaceAll(c.sql, "%s", fmt.Sprint("c", i))))
	}
	var extra string
	if !s.portable {
		extra = rapid.SampledFrom([]string{"", "", "", "", "audit", "count", "partitions"}).Draw(t, "extra")
	}
	if s.Soft {
		definitions = append(definitions, "gone boolean not null default false")
	}
	if extra == "count" {
		definitions = append(definitions, "updates int default 0")
	}
	m.ddl = fmt.Sprintf("create table @.%s (%s, v int, primary key (%s))", m.Name, strings.Join(definitions, ", "), strings.Join(key, ", "))
	switch {
	case extra == "audit":
		m.ddl += "; create trigger audit after insert or update or delete on @." + m.Name + " for each row execute function audit()"
	case extra == "count":
		m.ddl += "; create trigger count before update on @." + m.Name + " for each row execute function count_updates()"
	case extra == "partitions" && !strings.Contains(m.ddl, " unique") && !strings.Contains(m.ddl, "references"):
		m.ddl += fmt.Sprintf(` partition by hash (k0);
			create table @.%[1]s_a partition of @.%[1]s for values with (modulus 2, remainder 0);
			create table @.%[1]s_b partition of @.%[1]s for values with (modulus 2, remainder 1)`, m.Name)
	}
}

// Create is the script that makes the tables anew.
func (s *Schema) Create(schema string) string {
	script := "drop schema if exists @ cascade; create schema @"
	if !s.portable {
		script += "; create table @.audit (n serial, what text)"
	}
	for _, m := range s.Tables {
		script += "; " + m.ddl
	}
	return strings.ReplaceAll(script, "@", schema)
}

type field struct{ name, json string }

// Event is a change.
type Event struct {
	table    *Table
	op       string
	key, row []field
}

// DrawEvents makes runs of one table and op, as the bulk statements need them.
func (s *Schema) DrawEvents(t *rapid.T) (events []Event) {
	for range rapid.IntRange(8, 30).Draw(t, "runs") {
		m := rapid.SampledFrom(s.Tables).Draw(t, "table")
		op, sparse := rapid.SampledFrom(strings.Split("cucucudcucuddt", "")).Draw(t, "op"), oneIn(t, 3, "sparse")
		for range rapid.IntRange(1, 6).Draw(t, "run") {
			e := Event{table: m, op: op, row: []field{{"v", fmt.Sprint(len(events))}}}
			for i, k := range m.key {
				e.key = append(e.key, field{fmt.Sprint("k", i), k.draw(t, max(s.keys/len(m.key)/len(m.key), 2))})
			}
			for i, c := range m.columns {
				if c.values != nil && (!sparse || rapid.Bool().Draw(t, "present")) {
					e.row = append(e.row, field{fmt.Sprint("c", i), rapid.SampledFrom(c.values).Draw(t, "value")})
				}
			}
			events = append(events, e)
		}
	}
	return events
}

func object(fields []field) string {
	var members []string
	for _, f := range fields {
		members = append(members, `"`+f.name+`":`+f.json)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func (e Event) String() string {
	return strings.Join([]string{e.op, e.table.Name, object(e.key), object(e.row)}, " ")
}

// LacksRequired reports whether it would be a bad row for want of a NOT NULL column, if it were an insert.
func (e Event) LacksRequired() bool {
	for i, c := range e.table.columns {
		if c.sql == "int not null" && !slices.ContainsFunc(e.row, func(f field) bool { return f.name == fmt.Sprint("c", i) }) {
			return true
		}
	}
	return false
}

// MayBeRemovedBy reports whether later is a delete or a truncate in the event's table.
func (e Event) MayBeRemovedBy(later Event) bool {
	return later.table == e.table && (later.op == "d" || later.op == "t")
}

func (e Event) message() *service.Message {
	m := service.NewMessage(nil)
	if e.op == "c" || e.op == "u" {
		m.SetBytes([]byte(object(slices.Concat(e.key, e.row))))
	}
	if e.op != "t" {
		m.MetaSetMut("kafka_key", object(e.key))
	}
	m.MetaSetMut("op", e.op)
	m.MetaSetMut("table", "got."+e.table.Name)
	return m
}

// sql applies the event to schema want, or fails.
func (e Event) sql(soft bool) string {
	table := "want." + e.table.Name
	var match, names, values, set []string
	for i, f := range slices.Concat(e.key, e.row) {
		names, values, set = append(names, f.name), append(values, "r."+f.name), append(set, f.name+" = r."+f.name)
		if i < len(e.key) {
			match = append(match, set[i])
		}
	}
	where, fields := " where "+strings.Join(match, " and "), e.key
	var body string
	switch {
	case e.op == "t" && soft:
		body = "update " + table + " set gone = true where not gone"
	case e.op == "t" && e.table.referenced:
		body = "delete from " + table
	case e.op == "t":
		body = "truncate " + table
	case e.op == "d" && soft:
		body = "update " + table + " set gone = true" + where + " and not gone"
	case e.op == "d":
		body = "delete from " + table + where
	case slices.ContainsFunc(e.row, func(f field) bool { return slices.Contains(lossy, f.json) }):
		body = "raise 'lossy'"
	default:
		fields = slices.Concat(e.key, e.row)
		revived := []string{"gone = false"}
		for i, c := range e.table.columns {
			if name := fmt.Sprint("c", i); c.values != nil && !slices.Contains(names, name) {
				revived = append(revived, name+" = default")
			}
		}
		update := "update " + table + " set " + strings.Join(set, ", ")
		if body = update + where; soft {
			body += " and not gone; if not found then " + update + ", " + strings.Join(revived, ", ") + where + "; end if"
		}
		body += fmt.Sprintf("; if not found then insert into %s (%s) values (%s); end if", table, strings.Join(names, ", "), strings.Join(values, ", "))
	}
	return fmt.Sprintf("do $$ declare r %s = jsonb_populate_record(null::%[1]s, '%s'); begin %s; end $$", table, object(fields), body)
}

// DrawBatch takes a batch off the events.
func DrawBatch(t *rapid.T, events []Event) (batch, rest []Event) {
	n := min(rapid.SampledFrom([]int{20, 7, 50, 1, 3}).Draw(t, "batch"), len(events))
	return events[:n], events[n:]
}

// OneByOne applies events to schema want. It returns their messages, and those of them that PostgreSQL refused.
func (s *Schema) OneByOne(t *rapid.T, db *rig.Database, events []Event) (all, refused service.MessageBatch) {
	for _, e := range events {
		m := e.message()
		_, err := db.Try(e.sql(s.Soft))
		if all = append(all, m); err != nil {
			refused = append(refused, m)
		}
		t.Log(e, err)
	}
	return all, refused
}

// Write applies a batch as on_error: dlq would, and returns the bad messages.
func Write(t *rapid.T, attempt failure.Attempt, batch service.MessageBatch) (bad service.MessageBatch) {
	for len(batch) > 0 {
		var err error
		if batch, err = attempt(t.Context(), batch); failure.IsBad(err) {
			bad, batch = append(bad, batch[0]), batch[1:]
		} else {
			rig.Check(t, err)
		}
	}
	return bad
}
