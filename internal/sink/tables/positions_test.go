package tables

import "testing"

func FuzzNoteName(f *testing.F) {
	f.Add("", "t")
	f.Add(`a"."b`, "c\\\n\xff")
	f.Fuzz(func(t *testing.T, schema, table string) {
		fence, name := &Fence{Output: "output table=x"}, Name{schema, table}
		if got, ok := fence.tableOf(fence.noteName(name)); !ok || got != name {
			t.Errorf("%q comes back as %q", name, got)
		}
		if _, ok := fence.tableOf("other" + tableInfix + schema); ok {
			t.Errorf("another output's note on %q is taken for ours", schema)
		}
	})
}
