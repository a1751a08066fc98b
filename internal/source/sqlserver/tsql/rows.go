package tsql

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/source/sqlserver"
)

// parameters collects a statement's arguments.
type parameters []any

func (p *parameters) add(value any) string {
	*p = append(*p, value)
	return fmt.Sprintf("@p%d", len(*p))
}

// bound is a column of an index, and the value to compare it with.
type bound struct {
	name string
	// value is nil for NULL, which sorts first.
	value any
	// column, if set, gives the value its type.
	column *sqlserver.Column
}

func (b bound) compare(operator string, args *parameters) string {
	switch {
	case b.value == nil && operator == "=":
		return b.name + " is null"
	case b.value == nil:
		return b.name + " is not null"
	case b.column != nil:
		return b.name + " " + operator + " " + typed(args.add(b.value), *b.column)
	}
	return b.name + " " + operator + " " + args.add(b.value)
}

// scan reads a table in the order of an index.
type scan struct {
	columns, from, order string
	// Rows are after start, or at it if exact is set, and not past end.
	start []bound
	exact bool
	end   *bound
	limit int
}

// statement seeks to the rows that equal all of prefix but its last column, and are greater in that.
func (q scan) statement(prefix []bound) (text string, args parameters) {
	var terms []string
	for i, b := range prefix {
		operator := "="
		if i == len(prefix)-1 && !q.exact {
			operator = ">"
		}
		terms = append(terms, b.compare(operator, &args))
	}
	if q.end != nil {
		terms = append(terms, q.end.compare("<=", &args))
	}
	where := ""
	if terms != nil {
		where = " where " + strings.Join(terms, " and ")
	}
	text = fmt.Sprintf("select top (%s) %s from %s%s order by %s", args.add(int64(q.limit)), q.columns, q.from, where, q.order)
	return text, args
}

// scan emulates (columns) > (values), which T-SQL lacks, with one seek for each column. If the
// terms were joined by OR, the server might read from the start of the index for every page.
func (s *server) scan(ctx context.Context, q scan, fields []any, each func() bool) error {
	for n, more := len(q.start), true; ; n-- {
		statement, args := q.statement(q.start[:n])
		err := s.query(ctx, statement, args, fields, func() bool {
			q.limit, more = q.limit-1, each()
			return more
		})
		if err != nil || !more || q.limit <= 0 || q.exact || n <= 1 {
			return err
		}
	}
}

// selected returns the columns' quoted names, and where to scan their values to.
func selected(prefix string, columns []sqlserver.Column) (names []string, values, fields []any) {
	values = make([]any, len(columns))
	for i, c := range columns {
		names, fields = append(names, prefix+sqlserver.Quote(c.Name)), append(fields, &values[i])
	}
	return names, values, fields
}

func (s *server) Changes(ctx context.Context, q sqlserver.ChangeQuery, each func(sqlserver.Change) bool) error {
	const lsn, command, sequence, op = "c.[__$start_lsn]", "c.[__$command_id]", "c.[__$seqval]", "c.[__$operation]"
	order, head := []string{lsn, command, sequence, op}, []string{lsn, command, sequence, op, "c.[__$update_mask]", committedSQL}
	if !q.Commands {
		order, head[1] = slices.Delete(order, 1, 2), "null"
	}
	start := []bound{{name: lsn, value: sqlserver.LSNBytes(q.From)}}
	if a := q.After; a != nil {
		start[0].value = sqlserver.LSNBytes(a.LSN)
		if q.Commands && a.Command == sqlserver.NoCommand {
			start = append(start, bound{name: command})
		} else if q.Commands {
			start = append(start, bound{name: command, value: a.Command})
		}
		start = append(start, bound{name: sequence, value: sqlserver.LSNBytes(a.Sequence)}, bound{name: op, value: int64(a.Op)})
	}
	names, values, fields := selected("c.", q.Columns)
	changes := scan{
		columns: strings.Join(append(head, names...), ", "), order: strings.Join(order, ", "),
		from:  sqlserver.Quote("cdc", q.Instance+"_CT") + " c left join cdc.lsn_time_mapping m on m.start_lsn = " + lsn,
		start: start, end: &bound{name: lsn, value: sqlserver.LSNBytes(q.To)}, limit: q.Limit,
	}

	var (
		c                     sqlserver.Change
		lsnBytes, seqvalBytes []byte
		commandID             sql.NullInt64
		committed             sql.NullTime
	)
	return s.scan(ctx, changes, append([]any{&lsnBytes, &commandID, &seqvalBytes, &c.Op, &c.Mask, &committed}, fields...), func() bool {
		c.LSN, c.Sequence, c.Committed, c.Values = sqlserver.ParseLSN(lsnBytes), sqlserver.ParseLSN(seqvalBytes), committed.Time, slices.Clone(values)
		if c.Command = commandID.Int64; !commandID.Valid {
			c.Command = sqlserver.NoCommand
		}
		return each(c)
	})
}

// A collation's name can't be quoted.
var collationSyntax = regexp.MustCompile(`^\w+$`)

// typed gives a parameter its column's type and collation. Otherwise the server
// would convert the column, and compare in another order than its index has. A declared
// variable would not do: it has the database's code page.
func typed(parameter string, c sqlserver.Column) string {
	if c.Type == sqlserver.CLRType {
		return parameter
	} else if collationSyntax.MatchString(c.Collation) {
		parameter += " collate " + c.Collation
	}
	return "cast(" + parameter + " as " + c.SQL() + ")"
}

func (s *server) Rows(ctx context.Context, q sqlserver.RowQuery, each func([]any) bool) error {
	key, _, _ := selected("", q.Key)
	names, values, fields := selected("", q.Columns)
	rows := scan{
		columns: strings.Join(names, ", "), from: sqlserver.Quote(q.Table.Schema, q.Table.Table), order: strings.Join(key, ", "),
		exact: q.Exact, limit: q.Limit,
	}
	for i, value := range q.Values {
		rows.start = append(rows.start, bound{name: key[i], value: value, column: &q.Key[i]})
	}
	return s.scan(ctx, rows, fields, func() bool { return each(slices.Clone(values)) })
}
