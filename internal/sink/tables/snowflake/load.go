package snowflake

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/klauspost/compress/gzip"

	"github.com/foz-stream/foz/internal/sink/tables"
)

const (
	loadTable = "_FOZ_LOAD"
	// The table is emptied past either of these, and not for each batch, to spare a statement.
	maxLoads, maxLoaded = 1000, 1 << 30
)

// emptyLoadTable creates the temporary table. Each of its rows says which load and which
// part of it (a table, or the positions) it is of. Cells is a JSON array.
func (d *dialect) emptyLoadTable(ctx context.Context) error {
	_, err := d.session.Exec(ctx, "create or replace temporary table "+tables.Quote(d.workSchema, loadTable)+
		" (load_number number(38,0), part number(38,0), flags varchar, cells varchar) "+noCollation)
	if err == nil {
		d.loads, d.loadedBytes = 0, 0
	}
	return err
}

// loaded is a subquery of one part of the last load, with columns flags and cells.
func (d *dialect) loaded(part int) string {
	// Snowflake may cast before it filters, and other parts' cells are of other types.
	return fmt.Sprintf("(select flags, parse_json(case when %[2]s then cells end) as cells from %[1]s where %[2]s)",
		tables.Quote(d.workSchema, loadTable), fmt.Sprintf("load_number = %d and part = %d", d.loads, part))
}

// stillLoaded fails if the transaction of the last load was rolled back.
func (d *dialect) stillLoaded(ctx context.Context) error {
	found, err := d.session.Query(ctx, fmt.Sprintf("select part from %s where load_number = %d limit 1", tables.Quote(d.workSchema, loadTable), d.loads))
	if err == nil && len(found) == 0 {
		return errors.New("the transaction was aborted before COMMIT")
	}
	return err
}

func cellText(i int) string { return "get(cells, " + strconv.Itoa(i) + ")::varchar" }

// lines writes a load's file. JSON has no raw tab or newline, so nothing is escaped.
type lines struct {
	out    *bufio.Writer // it keeps the first error
	number int
	// What has been written.
	count, bytes int
}

// add takes a JSON value for each cell, or nil for null.
func (l *lines) add(part int, flags []byte, cells [][]byte) {
	line := strconv.AppendInt(l.out.AvailableBuffer(), int64(l.number), 10)
	line = strconv.AppendInt(append(line, '\t'), int64(part), 10)
	line = append(append(append(line, '\t'), flags...), "\t["...)
	for i, cell := range cells {
		if i > 0 {
			line = append(line, ',')
		}
		if line = append(line, cell...); cell == nil {
			line = append(line, "null"...)
		}
	}
	n, _ := l.out.Write(append(line, "]\n"...))
	l.count, l.bytes = l.count+1, l.bytes+n
}

// send opens the transaction, and in it loads what fill writes into the temporary table.
func (d *dialect) send(ctx context.Context, fill func(*lines)) error {
	if d.loads >= maxLoads || d.loadedBytes >= maxLoaded {
		if err := d.emptyLoadTable(ctx); err != nil {
			return err
		}
	}
	d.loads++
	// COPY skips a file whose name it has loaded before.
	name := "foz-" + rand.Text() + ".tsv.gz"
	path, err := filepath.Abs(filepath.Join(os.TempDir(), name))
	if err != nil {
		return err
	}
	defer os.Remove(path)
	written := &lines{number: d.loads}
	if err := written.toFile(path, fill); err != nil {
		return err
	}
	d.loadedBytes += written.bytes

	stage := tables.Literal("@" + tables.Quote(d.workSchema) + ".%" + loadTable)
	if _, err := d.session.Exec(ctx, "put "+tables.Literal("file://"+path)+" "+stage+" auto_compress = false source_compression = gzip"); err != nil {
		return fmt.Errorf("uploading the rows: %s", err.Error())
	}
	// Only DML opens a transaction by itself, and Snowflake doesn't count COPY as that.
	if _, err := d.session.Exec(ctx, "begin transaction"); err != nil {
		return fmt.Errorf("opening a transaction: %s", err.Error())
	}
	files, err := d.session.Query(ctx, "copy into "+tables.Quote(d.workSchema, loadTable)+" from "+stage+" files = ("+tables.Literal(name)+")"+
		` file_format = (type = csv compression = gzip field_delimiter = '\t' escape_unenclosed_field = none)`+
		" on_error = abort_statement purge = true")
	if err != nil { // not wrapped: any row loads as text, so it is never a bad message
		return fmt.Errorf("loading the rows: %s", err.Error())
	}
	if got := cmp.Or(append(files, nil)[0]["rows_loaded"], "0"); got != strconv.Itoa(written.count) { // a skipped file has no count
		return fmt.Errorf("COPY loaded %s rows of the %d that were sent", got, written.count)
	}
	return nil
}

func (l *lines) toFile(path string, fill func(*lines)) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("making a temporary file; TMPDIR says where: %w", err)
	}
	zip, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // the level is valid
	l.out = bufio.NewWriterSize(zip, 64<<10)
	fill(l)
	return errors.Join(l.out.Flush(), zip.Close(), file.Close())
}
