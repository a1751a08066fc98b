package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// step is one execution of a statement.
type step struct {
	*statement
	params [][]byte
	// row is the row that it applies, or -1 if it is for several.
	row int
}

// preparedPrefix keeps our names apart from those of a pooler's other clients.
var preparedPrefix = "foz_" + rand.Text()[:8] + "_"

// run sends steps without waiting for each answer, and returns the row of the
// first that fails. Statements are prepared for this call alone, which a pooler
// allows and which no ALTER TABLE can outdate.
func (w *Writer) run(ctx context.Context, steps []step) (failed int, err error) {
	if len(steps) == 0 {
		return -1, nil
	}
	uses := map[*statement]int{}
	for _, s := range steps {
		uses[s.statement]++
	}

	pipe := w.conn.PgConn().StartPipeline(ctx)
	names := map[*statement]string{}
	owners := make([]int, 0, len(steps)+len(uses)) // the row of each answer to come
	for _, s := range steps {
		owners = append(owners, s.row)
		if uses[s.statement] == 1 {
			pipe.SendQueryParams(s.sql, s.params, s.oids, s.formats, nil)
			continue
		}
		name, prepared := names[s.statement]
		if !prepared {
			name = preparedPrefix + strconv.Itoa(len(names))
			names[s.statement] = name
			owners = append(owners, s.row)
			pipe.SendPrepare(name, s.sql, s.oids)
		}
		pipe.SendQueryPrepared(name, s.params, s.formats, nil)
	}
	pipe.SendPipelineSync() // the server skips to here after an error
	for _, name := range names {
		pipe.SendDeallocate(name)
	}
	if err := pipe.Sync(); err != nil {
		return -1, cmp.Or(err, pipe.Close())
	}

	for _, row := range owners {
		answer, err := pipe.GetResults()
		if result, ok := answer.(*pgconn.ResultReader); ok {
			_, err = result.Close()
		}
		if err != nil {
			_ = pipe.Close() // it repeats err
			return row, err
		}
	}
	return -1, pipe.Close()
}
