package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/foz-stream/foz/internal/model/change"
)

const (
	// A query asks for about pageBytes. Only past maxPageBytes are rows handed over while it is open.
	pageBytes, maxPageBytes = 1 << 20, 16 << 20
	firstPageRows           = 64
	// lookupKeys is how many keys one query looks up.
	lookupKeys = 1000
)

// readSettings last for one query, so that they work behind a transaction pooler. They fix the text format of values.
const readSettings = `select set_config(name, value, true) from (values
  ('transaction_read_only', 'on'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'), ('TimeZone', 'UTC'), ('extra_float_digits', '3'), ('bytea_output', 'hex'),
  ('row_security', 'off'), ('jit', 'off'), ('enable_seqscan', 'off'), ('enable_sort', 'off'), ('max_parallel_workers_per_gather', '0'), ('lock_timeout', '3s')
) as wanted (name, value)`

// Statement is a query with its parameters.
type Statement struct {
	SQL    string
	Params [][]byte
	OIDs   []uint32
	// ParamFormats and Formats are those of the parameters and of the result.
	ParamFormats, Formats []int16
}

// Read runs a statement in a read-only transaction of its own, and passes on its rows in pages that are not empty.
func Read(ctx context.Context, conn *pgconn.PgConn, s Statement, each func(*change.Page) error) error {
	_, err := read(ctx, conn, s, nil, each)
	return err
}

// ReadNumber is [Read] for a statement that gives one whole number, or NULL.
func ReadNumber(ctx context.Context, conn *pgconn.PgConn, s Statement) (number *int64, err error) {
	err = Read(ctx, conn, s, func(p *change.Page) error {
		cell := p.Row(nil, 0)[0]
		if cell == nil {
			return nil
		}
		n, err := strconv.ParseInt(string(cell), 10, 64)
		number = &n
		return err
	})
	return number, err
}

// read returns the types of the result's columns. like is a page of about the size to expect, or nil.
func read(ctx context.Context, conn *pgconn.PgConn, s Statement, like *change.Page, each func(*change.Page) error) (oids []uint32, err error) {
	var batch pgconn.Batch
	batch.ExecParams(readSettings, nil, nil, nil, nil)
	batch.ExecParams(s.SQL, s.Params, s.OIDs, s.ParamFormats, s.Formats)
	results := conn.ExecBatch(ctx, &batch)
	var page *change.Page
	if results.NextResult() && results.ResultReader().Read().Err == nil && results.NextResult() {
		result := results.ResultReader()
		for _, field := range result.FieldDescriptions() {
			oids = append(oids, field.DataTypeOID)
		}
		for err == nil && result.NextRow() {
			if page == nil {
				page = change.NewPage(len(oids), like)
			}
			if page.Append(result.Values()); page.Size() >= maxPageBytes {
				err, page = each(page), nil
			}
		}
	}
	if err = cmp.Or(err, results.Close()); err == nil && page != nil {
		err = each(page)
	}
	return oids, err
}

// Query reads a table in short transactions.
type Query struct {
	// From names the table, whose oid is OID. Where is a condition on its rows t, or "".
	From, Where string
	OID         uint32
	// Columns are expressions on t, and Formats has the format of each.
	Columns []string
	Formats []int16
	// Key indexes the columns that tell rows apart. Ordered is set if they are an index's, with no NULL and with operators that agree with it.
	Key     []int
	Ordered bool
}

func (q *Query) selectSQL() string {
	return "select " + strings.Join(q.Columns, ", ") + " from " + q.From + " as t where " + cmp.Or(q.Where, "true")
}

func (q *Query) key() (columns []string, formats []int16) {
	for _, i := range q.Key {
		columns, formats = append(columns, q.Columns[i]), append(formats, q.Formats[i])
	}
	return columns, formats
}

// resize gives the limit that should fill a page, after a query with the old one has returned that much.
func resize(limit, bytes, rows, maxRows int) int {
	return max(min(4*limit, limit*pageBytes/max(bytes, 1), limit*maxRows/max(rows, 1)), 1)
}

// Scan passes on all rows, in pages of up to about maxRows. A row that changes meanwhile may come twice, or not at all.
func (q *Query) Scan(ctx context.Context, conn *pgconn.PgConn, maxRows int, each func(*change.Page) error) error {
	if !q.Ordered {
		return q.scanBlocks(ctx, conn, maxRows, each)
	}
	columns, formats := q.key()
	key, s := strings.Join(columns, ", "), Statement{Formats: q.Formats}
	var last *change.Page
	for limit, after := min(firstPageRows, maxRows), ""; ; {
		rows, bytes := 0, 0
		s.SQL = fmt.Sprintf("%s%s order by %s limit %d", q.selectSQL(), after, key, limit)
		oids, err := read(ctx, conn, s, last, func(p *change.Page) error {
			rows, bytes, last = rows+p.Len(), bytes+p.Size(), p
			row := p.Row(nil, p.Len()-1)
			s.Params = nil
			for _, i := range q.Key {
				s.Params = append(s.Params, slices.Clone(row[i]))
			}
			return each(p)
		})
		if err != nil || rows < limit {
			return err
		}
		s.OIDs, s.ParamFormats = nil, formats
		for _, i := range q.Key {
			s.OIDs = append(s.OIDs, oids[i])
		}
		limit, after = resize(limit, bytes, rows, maxRows), " and ("+key+") > ("+places(1, len(q.Key))+")"
	}
}

func places(first, n int) string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = "$" + strconv.Itoa(first+i)
	}
	return strings.Join(texts, ", ")
}

const blocksSQL = `select coalesce(max(pg_relation_size(oid)), 0) / current_setting('block_size')::int
from (select $1::oid union select relid from pg_partition_tree($1::oid)) as parts (oid)`

// scanBlocks reads ranges of blocks, of all partitions at once.
func (q *Query) scanBlocks(ctx context.Context, conn *pgconn.PgConn, maxRows int, each func(*change.Page) error) error {
	const maxBlocks = 4096
	blocks, err := ReadNumber(ctx, conn, Statement{SQL: blocksSQL, Params: [][]byte{fmt.Append(nil, q.OID)}})
	for first, n := 0, 1; err == nil && int64(first) < *blocks; {
		rows, bytes := 0, 0
		s := Statement{SQL: fmt.Sprintf("%s and t.ctid >= '(%d,0)' and t.ctid < '(%d,0)'", q.selectSQL(), first, first+n), Formats: q.Formats}
		err = Read(ctx, conn, s, func(p *change.Page) error {
			rows, bytes = rows+p.Len(), bytes+p.Size()
			return each(p)
		})
		first, n = first+n, min(resize(n, bytes, rows, maxRows), maxBlocks)
	}
	return err
}

// Found is a result of [Query.Lookup].
type Found struct {
	// Index is that of its key.
	Index int
	// Version is the row's xmin, or 0 if there is no such row. Cells then has only the key.
	Version uint32
	Cells   [][]byte
}

// ErrBadKey means that a key's text is not of its column's type.
var ErrBadKey = errors.New("a key is not valid for the table")

// Lookup passes on the rows with these keys, which have a cell for each of [Query.Key].
func (q *Query) Lookup(ctx context.Context, conn *pgconn.PgConn, keys [][][]byte, each func([]Found) error) error {
	columns, formats := q.key()
	oids, err := read(ctx, conn, Statement{SQL: "select " + strings.Join(columns, ", ") + " from " + q.From + " as t limit 0"}, nil, nil)
	if err != nil {
		return err
	}
	var names, terms []string
	selected := slices.Clone(q.Columns)
	for i, column := range columns {
		names, terms = append(names, fmt.Sprint("k", i)), append(terms, fmt.Sprintf("%s = v.k%d", column, i))
		selected[q.Key[i]] = fmt.Sprintf("coalesce(%s, v.k%d)", column, i)
	}
	for first := 0; first < len(keys) && err == nil; first += lookupKeys {
		var values []string
		s := Statement{Formats: append([]int16{0, 0}, q.Formats...)}
		for i, key := range keys[first:min(first+lookupKeys, len(keys))] {
			values = append(values, fmt.Sprintf("(%d, %s)", first+i, places(len(s.Params)+1, len(key))))
			s.Params, s.ParamFormats = append(s.Params, key...), append(s.ParamFormats, formats...)
			s.OIDs = append(s.OIDs, oids...)
		}
		s.SQL = fmt.Sprintf("select v.n, t.xmin, %s from (values %s) as v (n, %s) left join %s as t on %s and %s",
			strings.Join(selected, ", "), strings.Join(values, ", "), strings.Join(names, ", "), q.From, strings.Join(terms, " and "), cmp.Or(q.Where, "true"))
		err = Read(ctx, conn, s, func(p *change.Page) error {
			found := make([]Found, p.Len())
			for i := range found {
				row := p.Row(make([][]byte, 0, p.Width), i)
				index, _ := strconv.Atoi(string(row[0])) // it is ours
				version, _ := strconv.ParseUint(string(row[1]), 10, 32)
				found[i] = Found{index, uint32(version), row[2:]}
			}
			return each(found)
		})
	}
	if strings.HasPrefix(SQLState(err), "22") {
		return ErrBadKey // the server's message would quote it
	}
	return err
}
