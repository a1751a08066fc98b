package tables

import "testing"

func FuzzTableOutput(f *testing.F) {
	f.Add("", "t")
	f.Add(`a"."b`, "c\\\n\xff")
	f.Fuzz(func(t *testing.T, schema, table string) {
		d, name := &Dedup{Output: "output table=x"}, Name{schema, table}
		if got, ok := d.tableOf(d.tableOutput(name)); !ok || got != name {
			t.Errorf("%q comes back as %q", name, got)
		}
		if _, ok := d.tableOf("other" + tableInfix + schema); ok {
			t.Errorf("another output's row on %q is taken for ours", schema)
		}
	})
}
