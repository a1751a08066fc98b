package tables

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/foz-stream/foz/internal/model/change"
)

// model draws events, and applies each at once in the plainest way.
type model struct {
	events  []event
	records map[string]map[string]record
	// numeric has the columns that exist, as table.column, and whether each takes only numbers.
	numeric map[string]bool
	typed   bool
	// These are offsets. A delete or a truncate in a table that doesn't exist is in neither.
	good, bad []int64
}

func drawModel(t *rapid.T) *model {
	m := &model{records: map[string]map[string]record{}, numeric: map[string]bool{}}
	// A types header shows that names come from a database, in which t and T would be two tables.
	names := []string{"t", "T", "u"}
	if m.typed = rapid.Bool().Draw(t, "types headers"); m.typed {
		names = names[1:]
	}
	for offset := range int64(rapid.IntRange(1, 120).Draw(t, "events")) {
		name, id := rapid.SampledFrom(names).Draw(t, "table"), fmt.Sprint(rapid.IntRange(1, 4).Draw(t, "id"))
		e, table := event{"u", name, `{"id":` + id + `}`}, strings.ToLower(name)
		op, values, ok := change.Update, map[string]string{}, true
		switch rapid.IntRange(0, 14).Draw(t, "kind") {
		case 10, 11:
			e[0], op = "d", change.Delete
		case 12:
			e[0], e[2], op = "t", "", change.Truncate
		case 13:
			e[3], ok = "not JSON", false
		case 14: // its table is created before the database refuses it
			e[3], ok = `{"v":"`+refused+`"}`, false
			m.create(table)
		default:
			e[3], e[4], ok = m.drawRow(t, table, values)
		}
		if m.events = append(m.events, e); !ok {
			m.bad = append(m.bad, offset)
		} else if m.records[table] != nil {
			applyRow(m.records[table], op, id, values)
			m.good = append(m.good, offset)
		}
	}
	return m
}

func (m *model) create(table string) {
	if m.records[table] == nil {
		m.records[table] = map[string]record{}
	}
}

// drawRow fills values. Column v is always text; the first good row that has any other chooses its type.
func (m *model) drawRow(t *rapid.T, table string, values map[string]string) (row, types string, ok bool) {
	var fields []string
	numeric, ok := maps.Clone(m.numeric), true
	if _, exists := numeric[table+".a"]; m.typed && rapid.IntRange(0, 9).Draw(t, "declare") == 9 {
		if types = `{"a":"int"}`; !exists {
			numeric[table+".a"] = true
		}
	}
	for _, column := range []string{"v", "a", "b", "c"} {
		value := rapid.SampledFrom([]string{"", "null", "1", "2", `"x"`}).Draw(t, column)
		if column == "v" && value != "" && value != "null" {
			value = `"v` + strings.Trim(value, `"`) + `"`
		}
		if value == "" {
			continue
		}
		fields, values[column] = append(fields, `"`+column+`":`+value), strings.Trim(value, `"`)
		if isNumeric, exists := numeric[table+"."+column]; value == "null" {
			values[column] = ""
		} else if !exists {
			numeric[table+"."+column] = value[0] != '"'
		} else if isNumeric && value[0] == '"' {
			ok = false
		}
	}
	if ok {
		m.numeric = numeric
		m.create(table)
	}
	return "{" + strings.Join(fields, ",") + "}", types, ok
}

// Batches meet outages, unanswered commits, other people's DDL, another consumer of the same partition, restarts and replays.
func TestEachGoodEventIsAppliedOnceAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m, db, metered := drawModel(t), newDatabase(), rapid.Bool().Draw(t, "metered")
			dead, faults := map[int64]error{}, rapid.IntRange(0, 12).Draw(t, "faults")
			write := func(c *consumer, start, end int) {
				bad, err := c.write(t.Context(), messagesOf(m.events[start:end], start))
				if maps.Copy(dead, bad); err != nil {
					t.Fatal(err)
				}
			}

			var c *consumer
			for start, end := 0, 0; end < len(m.events); {
				if c == nil || rapid.IntRange(0, 4).Draw(t, "restart") == 4 {
					c = newConsumer(db, metered)
				}
				if start = end; rapid.IntRange(0, 3).Draw(t, "replay") == 3 {
					start = rapid.IntRange(0, end).Draw(t, "from")
				}
				end = rapid.IntRange(end+1, len(m.events)).Draw(t, "end")
				c.before = func(step string) error {
					if faults == 0 || rapid.Bool().Draw(t, step+" succeeds") {
						return nil
					}
					faults--
					switch fault := rapid.IntRange(0, 3).Draw(t, "fault"); {
					case fault == 0:
						c.connected = rapid.Bool().Draw(t, "still connected")
						return errOutage
					case step == "commit":
						return unanswered(fault > 1)
					case fault == 1:
						for _, stored := range db.tables {
							stored.addColumn("v", change.Text)
							stored.addColumn(fmt.Sprint("other", faults%3), change.Text)
						}
					default:
						write(newConsumer(db, metered), start, rapid.IntRange(start, end).Draw(t, "the other's end"))
					}
					return nil
				}
				write(c, start, end)
			}

			// A delete is applied, to no effect, if a later event of its batch has created its table by then.
			applied := slices.DeleteFunc(slices.Clone(db.applied), func(offset int64) bool {
				return m.events[offset][0] != "u" && !slices.Contains(m.good, offset)
			})
			if !slices.Equal(applied, m.good) {
				t.Errorf("it applied %v; want %v", applied, m.good)
			}
			if got := slices.Sorted(maps.Keys(dead)); !slices.Equal(got, m.bad) {
				t.Errorf("the bad messages are %v; want %v", dead, m.bad)
			}
			got := map[string]map[string]record{}
			for name, stored := range db.tables {
				got[name] = stored.records
			}
			if !reflect.DeepEqual(got, m.records) {
				t.Errorf("the tables are %v; want %v", got, m.records)
			}
		})
	})
}
