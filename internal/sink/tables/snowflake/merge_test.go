package snowflake

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/foz-stream/foz/internal/sink/tables"
)

func TestRowsThatLackColumnsTakeBoundedStatements(t *testing.T) {
	const megabyte = 1_000_000 // what Snowflake advises for a statement
	for _, c := range []struct{ columns, optional, shapes, merges int }{
		{maxColumns, 0, 1, 1},
		{maxColumns, 2, 5000, 1},
		{maxColumns, 3, 5000, 2},
		{maxColumns, maxColumns - 1, 4, 1},
		{maxColumns, maxColumns - 1, 64, 17},
		{maxColumns, maxColumns - 1, 5000, 167},
		{62, 6, 5000, 1},
		{62, 61, 64, 1},
		{62, 60, 5000, 10},
	} {
		p := &tableBatch{table: &table{Table: tables.Table{SQL: "T"}}, keys: 1, anyFresh: true}
		for i := range c.columns {
			// PostgreSQL's longest names.
			p.columns = append(p.columns, &column{sql: fmt.Sprintf(`"%063d"`, i), typ: parseType("NUMBER(38,18)"), defaultSQL: "null"})
		}
		p.table.columns = p.columns
		random := rand.New(rand.NewPCG(1, 1))
		for range c.shapes {
			flags := []byte(strings.Repeat(string(present), c.columns))
			for i := range c.optional {
				flags[p.keys+i] = []byte{absent, present}[random.IntN(2)]
			}
			p.presence.add(flags)
		}
		statements := p.mergeSQL("LOADED")
		if len(statements) != c.merges {
			t.Errorf("%+v takes %d MERGEs", c, len(statements))
		}
		total := 0
		for _, sql := range statements {
			if total += len(sql); len(sql) > megabyte || total > 12*megabyte {
				t.Fatalf("%+v has a statement of %d bytes, and %d so far", c, len(sql), total)
			}
		}
	}
}
