package debezium_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// source is a database with its tables, and a connector's way to it.
type source struct {
	// registry is the URL of its converters' schema registry, or "".
	registry string
	rig.Querier
	// kind names its file of differences, and its settings in the guide.
	kind string
	// schema is where its tables land in a replica.
	schema string
	// prefix starts the names of its topics.
	prefix string
	// connection has the only settings that a connector needs.
	connection map[string]string
	connector  *rig.Connector
	tables     []table
	// id is the type of each table's column id, which says what a row is for.
	id string
	// list is the function that makes a JSON array, and text the cast to text.
	list, text string
	// rows is run before the snapshot, and changes after it.
	rows, changes []string
}

var (
	emptySources = map[string]func(*testing.T) *source{"PostgreSQL": emptyPostgres, "MySQL": emptyMySQL}
	fullSources  = map[string]func(*testing.T) *source{"PostgreSQL": fullPostgres, "MySQL": fullMySQL}
)

type table struct {
	name string
	// key is the primary key; "id" if empty.
	key     string
	columns []column
}

const noKey = "none"

type column struct {
	name, declared string
	// target is a type of PostgreSQL that holds all its values, if that is not the declared one.
	target string
	// read makes text that target takes, if a cast doesn't.
	read string
	// show makes text of a value in a replica, where Foz creates another type than target.
	show string
	// values are SQL.
	values []string
}

func (c column) targetType() string { return cmp.Or(c.target, c.declared) }

func (c column) shown(value string) string { return fmt.Sprintf(cmp.Or(c.show, "%s::text"), value) }

// kinds is a table with a column for each type. Each column is named for its type.
func kinds(columns []column) table {
	t := table{name: "kinds"}
	for _, c := range columns {
		words := strings.FieldsFunc(strings.ReplaceAll(c.declared, "[]", " array"), func(r rune) bool { return strings.ContainsRune(` (),'"-`, r) })
		c.name = cmp.Or(c.name, "a_"+strings.Join(words, "_"))
		t.columns = append(t.columns, c)
	}
	return t
}

// inserts has a row for each value, so that one that is refused hides no other.
func (t table) inserts() (statements []string) {
	for _, c := range t.columns {
		for _, value := range c.values {
			statements = append(statements, fmt.Sprintf("insert into %s (id, %s) values (%s, %s)", t.name, c.name, quoted(c.declared+" "+value), value))
		}
	}
	return statements
}

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (t table) create(name, id string, typeOf func(column) string) string {
	parts := []string{"id " + id + " not null"}
	for _, c := range t.columns {
		parts = append(parts, c.name+" "+typeOf(c))
	}
	if t.key != noKey {
		parts = append(parts, "primary key ("+cmp.Or(t.key, "id")+")")
	}
	return "create table " + name + " (" + strings.Join(parts, ", ") + ")"
}

func (s *source) create(t *testing.T, tables ...table) {
	t.Helper()
	s.tables = append(s.tables, tables...)
	for _, table := range tables {
		s.Exec(t, table.create(table.name, s.id, func(c column) string { return c.declared }))
	}
}

func (s *source) run(t *testing.T, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		s.Exec(t, statement)
	}
}

// rows has the text of each column, or nil for NULL, by id.
type rows map[string][]*string

func readRows(t *testing.T, db rig.Querier, list, from string, columns []string) rows {
	t.Helper()
	found := rows{}
	for _, line := range db.Exec(t, fmt.Sprintf("select "+list+" from %s", "id, "+strings.Join(columns, ", "), from)) {
		var cells []*string
		rig.Check(t, json.Unmarshal([]byte(line), &cells))
		if found[*cells[0]] != nil {
			t.Errorf("%s has row %q twice", from, *cells[0])
		}
		found[*cells[0]] = cells[1:]
	}
	return found
}

func (s *source) read(t *testing.T, from table) rows {
	t.Helper()
	var columns []string
	for _, c := range from.columns {
		columns = append(columns, fmt.Sprintf(s.text, fmt.Sprintf(cmp.Or(c.read, "%s"), c.name)))
	}
	return readRows(t, s.Querier, s.list, from.name, columns)
}
