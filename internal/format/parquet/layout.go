package parquet

import (
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"

	"github.com/foz-stream/foz/internal/model/change"
)

const (
	// maxBound is the longest value in a column with minimum and maximum statistics, which the footer holds whole.
	maxBound = 4096
	// pagesBytes is shared among the open pages of all columns.
	pagesBytes = 16 << 20
	// noColumns names the column of a file of empty objects, as readers refuse a file with none.
	noColumns = "_foz_empty"
)

var zstdCodec = &zstd.Codec{Level: zstd.SpeedFastest}

// layout is a schema once all its rows are known.
type layout struct {
	columns []*column
	types   []columnType
	byName  map[string]*column
	sortBy  []*column
	snappy  bool
}

func nameOf(c *column) string { return c.name }

func declaredName(c change.Column) string { return c.Name }

func (s *Schema) layout() *layout {
	l := &layout{columns: slices.Clone(s.columns), byName: s.byName, snappy: s.options.Snappy}
	for i, p := range s.announced {
		absent := s.byName[p.Name] == nil && (i < len(s.declared.Columns) || match(l.columns, p.Name, nameOf) < 0)
		if absent && len(l.columns) < MaxColumns {
			l.columns = append(l.columns, &column{name: p.Name, index: len(l.columns)})
		}
	}
	if len(l.columns) == 0 {
		l.columns = append(l.columns, &column{name: noColumns})
	}
	for _, c := range l.columns {
		l.types = append(l.types, s.columnTypeOf(c))
	}
	for _, name := range s.options.Sort {
		if i := match(l.columns, name, nameOf); i >= 0 && !slices.Contains(l.sortBy, l.columns[i]) {
			l.sortBy = append(l.sortBy, l.columns[i])
		}
	}
	return l
}

// columnTypeOf uses the announced type for a column that has had no value.
func (s *Schema) columnTypeOf(c *column) columnType {
	if c.kinds == 0 && !c.fixed {
		if i := match(s.announced, c.name, declaredName); i >= 0 {
			k, _ := columnTypeOf(s.announced[i].Type)
			return k
		}
	}
	return c.columnType()
}

// Unsorted lists the sort columns that the file lacks.
func (s *Schema) Unsorted() []string {
	columns := s.layout().columns
	return slices.DeleteFunc(slices.Clone(s.options.Sort), func(name string) bool { return match(columns, name, nameOf) >= 0 })
}

// options keeps to version 1 pages and the encodings that every reader supports.
// Text that repeats in the sample gets a dictionary.
func (l *layout) options(sample *chunk) []pq.WriterOption {
	root := ordered{Group: pq.Group{}}
	options := []pq.WriterOption{
		pq.DataPageVersion(1),
		pq.PageBufferSize(min(pagesBytes/len(l.columns), 512<<10)),
		pq.DictionaryMaxBytes(int64(min(pagesBytes/len(l.columns), 1<<20))),
		pq.Compression(zstdCodec),
	}
	if l.snappy {
		options = append(options, pq.Compression(&pq.Snappy))
	}
	for i, c := range l.columns {
		node := pq.Encoded(l.types[i].node(), &pq.Plain)
		if l.types[i].family == change.Text && repeats(sample.values[i]) {
			node = pq.Encoded(l.types[i].node(), &pq.RLEDictionary)
		}
		root.Group[c.name] = pq.Optional(node)
		root.fields = append(root.fields, pq.Group{c.name: root.Group[c.name]}.Fields()...)
		if c.unbounded {
			options = append(options, pq.SkipPageBounds(c.name), pq.SkipPageStatistics(c.name))
		}
	}
	var sorting []pq.SortingColumn
	for _, c := range l.sortBy {
		sorting = append(sorting, pq.Ascending(c.name))
	}
	return append(options, pq.NewSchema("schema", root), pq.SortingWriterConfig(pq.SortingColumns(sorting...)))
}

func repeats(values []pq.Value) bool {
	distinct, n := map[string]bool{}, 0
	for _, v := range values {
		if !v.IsNull() {
			distinct[string(v.ByteArray())] = true
			n++
		}
	}
	return len(distinct) < n/2
}

// ordered is a group that keeps the order of its fields. The library's Group sorts them by name.
type ordered struct {
	pq.Group
	fields []pq.Field
}

func (o ordered) Fields() []pq.Field { return o.fields }
