package postgres

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/model/message"
)

// minStride is the fewest rows of a source to try under one savepoint.
const minStride = 8

// strand is the rows of one source that are left, by their place in the batch.
type strand struct {
	rows   []int
	stride int
}

// weave commits the leading messages of each source that the server takes, going
// from one source to the next at each refusal, and returns the others.
//
// Parents and children that are spread over partitions wait for each other every
// few rows. A transaction for each such wait would cost ten times as much.
func (w *Writer) weave(ctx context.Context, msgs service.MessageBatch) (rest service.MessageBatch, err error) {
	if len(strandsOf(msgs)) < 2 {
		return msgs, nil
	}
	b, err := w.newBatch(ctx, msgs)
	if err != nil {
		return msgs, err
	}
	w.startBinding()
	if err := w.bind(ctx, b, w.bindEvent); err != nil && (w.conn.IsClosed() || errors.Is(err, errAltered)) {
		return msgs, err
	}
	xid, err := w.begin(ctx, b.first(0))
	if err != nil {
		return msgs, err
	}
	l := loom{conn: w.conn.PgConn(), rows: w.rows, names: map[*statement]string{}, done: make([]bool, len(msgs))}
	err = l.run(ctx, strandsOf(msgs[:len(w.rows)]))

	var rows []row
	b.msgs = nil
	for i, m := range msgs {
		if l.done[i] {
			b.msgs, rows = append(b.msgs, m), append(rows, w.rows[i])
		} else {
			rest = append(rest, m)
		}
	}
	if err == nil {
		err = w.advanceOver(ctx, b)
	}
	if err = w.finish(ctx, b, xid, rows, err); err == nil {
		return rest, nil
	} else if w.refused(err) { // apply finds out why
		return msgs, nil
	}
	return msgs, err
}

func strandsOf(msgs service.MessageBatch) (strands []*strand) {
	bySource := map[message.Source]*strand{}
	for i, m := range msgs {
		source := message.OriginOf(m).Position.Source
		s := bySource[source]
		if s == nil {
			s = &strand{stride: minStride}
			bySource[source], strands = s, append(strands, s)
		}
		s.rows = append(s.rows, i)
	}
	return strands
}

// loom is the state of one weave.
type loom struct {
	conn  *pgconn.PgConn
	rows  []row
	names map[*statement]string
	done  []bool
}

func (l *loom) run(ctx context.Context, strands []*strand) error {
	defer func() {
		for _, name := range l.names {
			_ = l.conn.Deallocate(ctx, name) // it fails only with the connection
		}
	}()
	for _, s := range inOrder(l.rows) {
		if _, prepared := l.names[s.statement]; !prepared {
			l.names[s.statement] = preparedPrefix + strconv.Itoa(len(l.names))
			if _, err := l.conn.Prepare(ctx, l.names[s.statement], s.sql, s.oids); err != nil {
				return err
			}
		}
	}
	for refusals := 0; refusals < len(strands); strands = append(strands[1:], strands[0]) {
		s := strands[0]
		if refusals++; len(s.rows) == 0 {
			continue
		}
		n, err := l.try(ctx, s.rows[:min(s.stride, len(s.rows))])
		if err != nil {
			return err
		}
		for _, i := range s.rows[:n] {
			l.done[i], refusals = true, 0
		}
		s.rows, s.stride = s.rows[n:], max(2*n, minStride)
	}
	return nil
}

// try applies rows up to the first that is refused. Those before it are sent again:
// a savepoint for each row would overflow the server's cache of subtransactions.
func (l *loom) try(ctx context.Context, rows []int) (n int, err error) {
	if n, err = l.send(ctx, []string{"savepoint foz"}, rows, "release foz"); failure.IsBad(classify(err)) {
		return l.send(ctx, []string{"rollback to foz", "release foz"}, rows[:n])
	}
	return n, err
}

// send runs rows between other statements, and counts those before a failure.
func (l *loom) send(ctx context.Context, before []string, rows []int, after ...string) (n int, err error) {
	var batch pgconn.Batch
	owners := make([]int, len(before)) // how many rows precede each statement
	for _, sql := range before {
		batch.ExecParams(sql, nil, nil, nil, nil)
	}
	for n, i := range rows {
		if l.rows[i].layout != nil {
			s := l.rows[i].step(i)
			batch.ExecPrepared(l.names[s.statement], s.params, s.formats, nil)
			owners = append(owners, n)
		}
	}
	for _, sql := range after {
		batch.ExecParams(sql, nil, nil, nil, nil)
	}
	results, err := l.conn.ExecBatch(ctx, &batch).ReadAll()
	if succeeded := len(slices.DeleteFunc(results, func(r *pgconn.Result) bool { return r.Err != nil })); succeeded < len(owners) {
		return owners[succeeded], err
	}
	return len(rows), err
}
