package postgres

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/retry"
	"github.com/foz-stream/foz/internal/model/change"
	"github.com/foz-stream/foz/internal/source/cdc"
)

var errAltered = errors.New("the table is being altered")

// layoutOf fails with errAltered if the catalog, as it was last read, has other columns than the shape.
func (s *session) layoutOf(ctx context.Context, t *table, shape *cdc.Shape) (*layout, error) {
	published := slices.DeleteFunc(slices.Clone(t.Columns), func(a attribute) bool { return !s.publishes(a) })
	if !slices.EqualFunc(published, shape.Columns, func(a attribute, c cdc.Column) bool { return a.Name == c.Name }) {
		return nil, errAltered
	}
	types, err := s.typesOf(ctx, t, published)
	if err != nil {
		return nil, err
	}
	return s.newLayout(t, shape, types), nil
}

func (l *layout) query() *client.Query {
	q := &client.Query{From: l.table.only(), OID: l.table.OID, Formats: make([]int16, len(l.Columns)), Key: l.Key, Ordered: l.order() != nil}
	for _, column := range l.quotedColumns() {
		q.Columns = append(q.Columns, "t."+column)
	}
	return q
}

// readRow encodes what a query has returned. An absent row has only its key.
func (l *layout) readRow(slab *cdc.Slab, cells [][]byte, absent bool) (row cdc.ReadRow, err error) {
	var key []byte
	for _, i := range l.Key {
		key = cdc.AppendKey(key, cells[i])
	}
	if row.ID, row.Absent = cdc.Key(key), absent; !absent {
		row.Encoded, err = l.encode(slab, cells)
	} else if err = l.decodeRow(cells); err == nil {
		row.Encoded, err = l.EncodeAbsent(slab, l.now)
	}
	return row, err
}

// input turns a value as an event has it into text that the server takes. It leaves the server's own text as it is.
func (t *pgType) input(text string) []byte {
	if raw, err := (change.Value{Kind: change.String, Text: []byte(text)}).AppendBytes(nil); err == nil && t.oid == pgtype.ByteaOID {
		return hex.AppendEncode([]byte(`\x`), raw)
	}
	items, err := new(change.Objects).Items([]byte(text))
	if t.element == nil || err != nil {
		return []byte(text)
	}
	parts := make([]string, len(items))
	for i, item := range items {
		switch item.Value.Kind {
		case change.Null:
			parts[i] = "NULL"
		case change.Array:
			parts[i] = string(t.input(string(item.Value.Text)))
		default:
			parts[i] = `"` + itemEscapes.Replace(string(t.element.input(string(item.Value.Text)))) + `"`
		}
	}
	return []byte("{" + strings.Join(parts, string(t.delimiter)) + "}")
}

var itemEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (l *layout) lookUp(ctx context.Context, conn *pgx.Conn, keys []cdc.Key, each func([]cdc.ReadRow) error) error {
	params := make([][][]byte, len(keys))
	for i, key := range keys {
		values := key.Values()
		if len(values) != len(l.Key) || len(values) == 0 {
			return cdc.ErrBadKey
		}
		for n, value := range values {
			params[i] = append(params[i], l.types[l.Key[n]].input(value))
		}
	}
	err := l.query().Lookup(ctx, conn.PgConn(), params, func(found []client.Found) (err error) {
		var slab cdc.Slab
		rows := make([]cdc.ReadRow, len(found))
		for i, f := range found {
			if rows[i], err = l.readRow(&slab, f.Cells, f.Version == 0); err != nil {
				return err
			}
			rows[i].Index, rows[i].Version = f.Index, f.Version
		}
		return each(rows)
	})
	if errors.Is(err, client.ErrBadKey) {
		return cdc.ErrBadKey
	}
	return err
}

// Reread implements [cdc.Session].
func (s *session) Reread(ctx context.Context, name cdc.Name, keys []cdc.Key, each func(*cdc.Table, []cdc.ReadRow) error) error {
	i := slices.IndexFunc(s.tables, func(t *table) bool { return t.name == name })
	if i < 0 || s.latest()[name] != nil {
		return errAltered
	}
	t := s.tables[i]
	l, err := s.layoutOf(ctx, t, s.dispatcher.Table(name).Shape)
	if err != nil {
		return err
	}
	for sent := slices.Concat(s.process.recent.xids, s.awaiting); ; {
		if now, err := s.currentSnapshot(ctx); err != nil {
			return err
		} else if now.seesAll(sent) {
			break
		} else if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := l.lookUp(ctx, s.admin, keys, func(rows []cdc.ReadRow) error { return each(l.Table, rows) }); err != nil {
		return err
	}
	// After a rename, a name may be that of a column which the allow-list hides.
	var signature string
	err = s.admin.QueryRow(ctx, "select coalesce((select "+signatureSQL+" from pg_class c where oid = $1 and oid = to_regclass($2)), '')", t.OID, t.SQL).Scan(&signature)
	if err == nil && signature != t.Signature {
		return errAltered
	}
	return err
}
