package parquet

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"runtime"

	pq "github.com/parquet-go/parquet-go"
	"golang.org/x/sync/errgroup"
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

var defaultLimits = limits{chunk: 256 << 10, group: 64 << 20, run: 16 << 20}

// Write makes the file from the lines that s staged.
func (s *Schema) Write(ctx context.Context, w io.Writer, staged io.Reader) error {
	return s.layout().write(ctx, w, staged, defaultLimits)
}

// rows calls each for every row, which is valid during the call.
type rows func(each func(row []byte) error) error

func (l *layout) write(ctx context.Context, w io.Writer, staged io.Reader, limit limits) error {
	all := rows(func(each func([]byte) error) error {
		return eachLine(staged, func(line []byte) error {
			if len(line) > 0 && (line[0] == typesPrefix || line[0] == rejectedPrefix) {
				return nil
			}
			return each(line)
		})
	})
	if len(l.sortBy) > 0 {
		all = l.sorted(ctx, all, limit.run)
	}

	group, ctx := errgroup.WithContext(ctx)
	out := &output{layout: l, to: w, free: make(chan *chunk, min(2*runtime.GOMAXPROCS(0)+2, 12))}
	for range cap(out.free) {
		out.free <- &chunk{layout: l, values: make([][]pq.Value, len(l.columns))}
	}
	c, grouped := <-out.free, 0
	var last columnsDone
	start := func() {
		c, before, after := c, last, make(columnsDone, len(l.columns))
		grouped, last = grouped+len(c.lines), after
		if c.endsGroup = grouped >= limit.group; c.endsGroup {
			grouped = 0
		}
		group.Go(func() error { return out.add(ctx, c, before, after) })
	}
	err := all(func(row []byte) error {
		if c.take(row); c.size() < limit.chunk {
			return nil
		}
		start()
		select {
		case c = <-out.free:
			return ctx.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err == nil {
		start()
	}
	if err = cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	return out.writer.Close()
}

// output takes several chunks at once. One goroutine converts and compresses each, while it is in that
// core's cache, and follows the previous chunk from column to column.
type output struct {
	*layout
	to     io.Writer
	writer *pq.GenericWriter[any]
	free   chan *chunk
}

// columnsDone receives a value for each column that a chunk has finished.
type columnsDone chan struct{}

func (t columnsDone) wait(ctx context.Context) error {
	if t == nil { // the first chunk follows none
		return nil
	}
	select {
	case <-t:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *output) add(ctx context.Context, c *chunk, before, after columnsDone) error {
	if err := c.convert(); err != nil {
		return err
	}
	if before == nil {
		o.writer = pq.NewGenericWriter[any](o.to, o.options(c)...)
	}
	for i, values := range c.values {
		if err := before.wait(ctx); err != nil {
			return err
		}
		if _, err := o.writer.ColumnWriters()[i].WriteRowValues(values); err != nil {
			return err
		}
		if !c.endsGroup {
			after <- struct{}{}
		}
	}
	if c.endsGroup {
		if err := o.writer.Flush(); err != nil {
			return err
		}
		for range c.values {
			after <- struct{}{}
		}
	}
	c.reset()
	o.free <- c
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
