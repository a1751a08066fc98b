package parquet

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"

	pq "github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"

	"github.com/foz-stream/foz/internal/change"
)

// limits bound the memory that writing takes.
type limits struct {
	// chunk is how much JSON is converted at a time.
	chunk int
	// group is how much JSON makes a row group, which is held compressed.
	group int
	// run is how much is sorted at a time.
	run int
}

var usual = limits{chunk: 256 << 10, group: 64 << 20, run: 16 << 20}

// Write makes the file from the lines that s staged.
func (s *Schema) Write(ctx context.Context, w io.Writer, staged io.Reader) error {
	return s.layout().write(ctx, w, staged, usual)
}

// rows calls each for every row, which is valid during the call.
type rows func(each func(row []byte) error) error

func (l *layout) write(ctx context.Context, w io.Writer, staged io.Reader, limit limits) error {
	all := rows(func(each func([]byte) error) error {
		return eachLine(staged, func(line []byte) error {
			if len(line) > 0 && line[0] == typesMark {
				return nil
			}
			return each(line)
		})
	})
	if len(l.sortBy) > 0 {
		all = l.sorted(ctx, all, limit.run)
	}

	// One goroutine converts while the other compresses.
	const chunks = 4
	empty, full := make(chan *chunk, chunks), make(chan *chunk, chunks)
	for range chunks {
		empty <- &chunk{layout: l, values: make([][]pq.Value, len(l.columns))}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(full)
		c := <-empty
		err := all(func(row []byte) error {
			if err := c.add(row); err != nil || c.size() < limit.chunk {
				return err
			}
			full <- c
			select {
			case c = <-empty:
				c.reset()
				return ctx.Err()
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if err == nil {
			full <- c
		}
		return err
	})
	var writer *pq.GenericWriter[any]
	group.Go(func() error {
		grouped := 0
		for c := range full {
			if writer == nil {
				writer = pq.NewGenericWriter[any](w, l.options(c)...)
			}
			for i, column := range writer.ColumnWriters() {
				if _, err := column.WriteRowValues(c.values[i]); err != nil {
					return err
				}
			}
			if grouped += len(c.lines); grouped >= limit.group {
				if err := writer.Flush(); err != nil {
					return err
				}
				grouped = 0
			}
			empty <- c
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return writer.Close()
}

// chunk is some rows, as the values of each column.
type chunk struct {
	*layout
	values [][]pq.Value
	count  int
	// The values point into these.
	lines, buf []byte
	objects    change.Objects
	places     places
}

// size also counts cells, as a short row of a wide file takes many.
func (c *chunk) size() int { return max(len(c.lines), 4*c.count*len(c.values)) }

func (c *chunk) reset() {
	c.objects.Reset()
	c.lines, c.buf, c.count = c.lines[:0], c.buf[:0], 0
	for i := range c.values {
		c.values[i] = c.values[i][:0]
	}
}

func (c *chunk) add(row []byte) error {
	start := len(c.lines)
	c.lines = append(c.lines, row...)
	fields, err := c.objects.Parse(c.lines[start:])
	if err != nil {
		return damaged(err)
	}
	given := 0
	for i := range fields {
		f := &fields[i]
		column := c.places.find(i, f.Name, c.byName)
		if f.Value.Kind == change.Null {
			continue
		}
		if column == nil || len(c.values[column.index]) > c.count {
			return damaged(fmt.Errorf("field %.70q was not there before", f.Name))
		}
		v, err := c.kinds[column.index].encode(f.Value, &c.buf)
		if err != nil {
			return damaged(fmt.Errorf("field %.70q %w", f.Name, err))
		}
		c.values[column.index] = append(c.values[column.index], v.Level(0, 1, column.index))
		given++
	}
	if c.count++; given < len(c.values) {
		for i, values := range c.values {
			if len(values) < c.count {
				c.values[i] = append(values, pq.NullValue().Level(0, 0, i))
			}
		}
	}
	return nil
}

func damaged(cause error) error {
	return fmt.Errorf("a staged row is not as it was written: %w", cause)
}

func eachLine(r io.Reader, each func(line []byte) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), math.MaxInt)
	// After a failed read, the scanner would still give the torn line.
	for lines.Scan() && lines.Err() == nil {
		if err := each(lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}
