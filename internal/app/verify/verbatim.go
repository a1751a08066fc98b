package verify

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/app/offline"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

// Between two PostgreSQL tables with the same types and no processors, the first pass compares the servers' own bytes.

// verbatim is how a source's cells are those of its one target, so that they need no decoding.
type verbatim struct {
	*target
	columns, keyAt []int
	binary         []bool
}

// verbatim returns nil unless the table's rows go to a table with the same types and key, as they are.
func (s *screening) verbatim(from *source) *verbatim {
	if !s.untouched() || !s.routesByTable() || len(from.targets) != 1 {
		return nil
	}
	v := &verbatim{target: from.targets[0]}
	if v.view.FormatFor == nil || !v.view.Exists() {
		return nil
	}
	for n, column := range from.Sent() {
		i := v.view.Column(column.Name)
		if i < 0 || v.view.Columns[i].Generated || slices.Contains(v.columns, i) {
			return nil
		}
		binary, ok := v.view.FormatFor(i, column.Type)
		if v.columns, v.binary = append(v.columns, i), append(v.binary, binary); !ok {
			return nil
		} else if slices.Contains(from.KeyNames(), column.Name) {
			v.keyAt = append(v.keyAt, n)
		}
	}
	slices.SortFunc(v.keyAt, func(a, b int) int { return v.columns[a] - v.columns[b] })
	var written []int
	for _, n := range v.keyAt {
		written = append(written, v.columns[n])
	}
	if !slices.Equal(written, slices.Sorted(slices.Values(v.view.Primary))) || v.keyed && !slices.Equal(written, v.key) {
		return nil
	}
	if !v.keyed && len(written) > 0 {
		v.setKey(written, len(written), false)
	} else if !v.keyed {
		v.setKey(v.columns, 0, false)
	}
	return v
}

// byTable matches the interpolations that are the same for all of a table's events.
var byTable = regexp.MustCompile(`\$\{!\s*(@(database|schema|table)|meta(data)?\("(database|schema|table)"\))\s*\}`)

// routesByTable reports whether all of a table's events go where its truncate would, with their own keys.
func (c *Check) routesByTable() bool {
	for _, p := range []*offline.Pipeline{c.publisher, cmp.Or(c.consumer, c.publisher)} {
		for _, out := range p.Graph.Output.Tree() {
			varies := func(text string) bool { return strings.Contains(byTable.ReplaceAllString(text, ""), "${!") }
			if out.Kind == "switch" || out.Settings.Get("key").Exists() || out.Settings.Get("metadata").Exists() || out.Settings.Get("key_columns").Exists() || slices.ContainsFunc(out.Settings.Texts(), varies) {
				return false
			}
		}
	}
	return true
}

// readVerbatim reads ahead, so that the source's server doesn't wait for the join.
func (s *screening) readVerbatim(raw cdc.RawScanner, from *source, v *verbatim, counted func(rows int) error) (err error) {
	s.enqueue(v.target)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	pages := make(chan []entry, pagesAhead)
	var failure error
	go func() {
		defer close(pages)
		var b entries
		var cells [][]byte
		failure = raw.ScanRaw(ctx, from.ReadTable, v.binary, s.pageRows(), func(p *change.Page) error {
			for i := range p.Len() {
				cells = p.Row(cells[:0], i)
				b.addRow(sourceSide, from.index, v.target, v.columns, cells, v.keyAt, cells[len(v.columns):])
			}
			pages <- b.take()
			return ctx.Err()
		})
	}()
	for page := range pages {
		for i := 0; i < len(page) && err == nil; i++ {
			if err = s.join.add(page[i]); err != nil {
				err = joinError{err}
			}
		}
		if err == nil {
			v.rows += int64(len(page))
			err = counted(len(page))
		}
		if err != nil {
			cancel()
		}
	}
	return cmp.Or(err, failure)
}
