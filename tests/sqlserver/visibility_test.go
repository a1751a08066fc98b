package sqlserver

import (
	"strings"
	"testing"
)

// onSecondPage changes the model in the middle of a snapshot, once.
func (b *bed) onSecondPage(change func()) {
	pages := 0
	b.model.before = func(call string) {
		if call != "Rows" {
			return
		} else if pages++; pages == 2 {
			b.model.edit(change)
		}
	}
}

func (b *bed) tenRows() {
	for n := range int64(10) {
		b.commit(insert("a", id(n).with("v", []string{"north", "south"}[n%2])))
	}
}

func TestMasksAreNeverCopied(t *testing.T) {
	t.Parallel()
	const advice = "sees masked values in these columns of dbo.a: v. Run `grant unmask to [foz];`"
	recovers := func(t *testing.T, foz *process) {
		foz.logged(advice)
		foz.model.edit(func() { foz.model.tables[0].masked, foz.model.instances[0].masked = nil, nil })
		foz.same("a")
		for _, m := range foz.seen {
			if strings.Contains(line(m), "xxxx") {
				t.Fatal(line(m))
			}
		}
	}
	onModel(t, "at the start", func(t *testing.T, b *bed) {
		b.tenRows()
		b.model.tables[0].masked = []string{"v"}
		recovers(t, b.start("a"))
	})
	onModel(t, "in a snapshot", func(t *testing.T, b *bed) {
		b.tenRows()
		b.onSecondPage(func() { b.model.tables[0].masked = []string{"v"} })
		recovers(t, b.start("a"))
	})
	onModel(t, "in a change table", func(t *testing.T, b *bed) {
		foz := b.streaming()
		b.model.edit(func() { b.model.instances[0].masked = []string{"v"} })
		b.commit(update("a", id(1), values{"v": "east"}))
		recovers(t, foz)
	})
	onModel(t, "in a large value that is looked up", func(t *testing.T, b *bed) {
		b.model.sparse, b.model.inPlace = true, true
		foz := b.streaming()
		b.model.edit(func() { b.model.tables[0].masked = []string{"v"} })
		b.commit(update("a", id(1), id(2)))
		recovers(t, foz)
	})
	onModel(t, "but may be on a column that is not captured", func(_ *testing.T, b *bed) {
		b.addColumn("a", "secret nvarchar(9)")
		b.model.tables[0].masked = []string{"secret"}
		b.streaming().same("a")
	})
}

func TestRowLevelSecurity(t *testing.T) {
	t.Parallel()
	filter := func(b *bed, where values) func() {
		return func() { b.model.tables[0].policy, b.model.tables[0].filter = "by_region", where }
	}
	recovers := func(foz *process, advice string) {
		foz.logged("user foz sees 5 of the 10 rows of dbo.a", advice)
		foz.model.edit(filter(foz.bed, nil))
		foz.same("a")
	}
	north := values{"v": "north"}
	onModel(t, "at the start", func(_ *testing.T, b *bed) {
		b.tenRows()
		filter(b, north)()
		recovers(b.start("a"), "Security policy by_region filters it")
	})
	onModel(t, "that is hidden from the user", func(_ *testing.T, b *bed) {
		b.tenRows()
		b.model.db.SeesPolicies = false
		filter(b, north)()
		recovers(b.start("a"), "`grant view definition to [foz];`")
	})
	onModel(t, "that comes in a snapshot", func(_ *testing.T, b *bed) {
		b.tenRows()
		b.onSecondPage(filter(b, north))
		recovers(b.start("a"), "by_region")
	})
	onModel(t, "that hides a row whose large value is looked up", func(_ *testing.T, b *bed) {
		b.model.sparse, b.model.inPlace = true, true
		b.tenRows()
		foz := b.start("a")
		foz.same("a")
		foz.settle()
		b.model.edit(filter(b, north))
		b.commit(update("a", id(1), id(21)))
		recovers(foz, "by_region")
	})
	onModel(t, "is no harm after the snapshot", func(_ *testing.T, b *bed) {
		b.tenRows()
		foz := b.start("a")
		foz.same("a")
		foz.settle()
		foz.stop()
		filter(b, north)()
		b.commit(insert("a", id(20).with("v", "south")))
		b.start("a").same("a")
	})
}

func TestMaxTextReplSize(t *testing.T) {
	t.Parallel()
	const advice = "`exec sp_configure 'max text repl size', -1; reconfigure;`"
	onModel(t, "blocks a first start", func(t *testing.T, b *bed) {
		b.model.db.MaxText = 65536
		b.inserts("a", 1, 1)
		foz := b.start("a")
		if foz.logged("Stuck", `column "v" of dbo.a`, advice); len(foz.seen) > 0 {
			t.Errorf("it sent %s", line(foz.seen[0]))
		}
		b.model.edit(func() { b.model.db.MaxText = 1 << 20 })
		foz.same("a")
	})
	onModel(t, "is told with the advice to capture a table", func(_ *testing.T, b *bed) {
		b.model.db.MaxText = 65536
		b.create("plain", "id int key", "v xml")
		b.start("plain").logged("sp_cdc_enable_table", advice)
	})
	onModel(t, "only warns later", func(_ *testing.T, b *bed) {
		b.streaming().stop()
		b.model.db.MaxText = 65536
		b.inserts("a", 2, 2)
		foz := b.start("a")
		foz.same("a")
		foz.logged(advice)
	})
	onModel(t, "is nothing to small columns", func(_ *testing.T, b *bed) {
		b.model.db.MaxText = 65536
		b.inserts("other", 1, 1)
		b.start("other").same("other")
	})
}
