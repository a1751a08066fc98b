// Package session authenticates with Snowflake and runs statements, through the
// gosnowflake driver. It is apart from package snowflake as the driver is slow to compile.
package session

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/snowflakedb/gosnowflake"

	"github.com/foz-stream/foz/internal/client/lockout"
	"github.com/foz-stream/foz/internal/sink/tables/snowflake"
	_ "github.com/foz-stream/foz/internal/sink/tables/snowflake/session/quiet" // see there
)

// wrongPassword is the error of which a few in a row lock the user.
const wrongPassword = 390100

// The driver logs in a format of its own, and only what it also returns.
var silence = sync.OnceFunc(func() { gosnowflake.GetLogger().SetOutput(io.Discard) })

// session is one connection, as a transaction and a temporary table belong to one.
type session struct {
	db   *sql.DB
	conn *sql.Conn
}

// Open is a [snowflake.Dial].
func (a *Account) Open(ctx context.Context, parameters map[string]string) (snowflake.Session, error) {
	silence()
	config, err := a.currentConfig()
	if err != nil {
		return nil, err
	}
	config.Params = map[string]*string{}
	for name, value := range parameters {
		config.Params[name] = &value
	}
	s := &session{db: sql.OpenDB(gosnowflake.NewConnector(gosnowflake.SnowflakeDriver{}, config))}
	err = lockout.For(config.Host+"/"+config.Account, config.User, config.Password).Try(ctx, func(int) (err error) {
		s.conn, err = s.db.Conn(ctx)
		if answer, ok := errors.AsType[*gosnowflake.SnowflakeError](err); ok && answer.Number == wrongPassword && config.Password != "" {
			return lockout.Failure{Err: translate(err)}
		}
		return translate(err)
	})
	if err != nil {
		_ = s.db.Close() // it holds nothing
		return nil, fmt.Errorf("connecting to Snowflake at %s: %w", config.Host, err)
	}
	return s, nil
}

func (s *session) Query(ctx context.Context, statement string) (found []snowflake.Record, err error) {
	rows, err := s.conn.QueryContext(ctx, statement)
	if err != nil {
		return nil, translate(err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	cells, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range cells {
		targets[i] = &cells[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(targets...)
		record := snowflake.Record{}
		for i, name := range names {
			record[name] = cells[i].String
		}
		found = append(found, record)
	}
	return found, translate(errors.Join(err, rows.Err()))
}

func (s *session) Exec(ctx context.Context, statement string) (int64, error) {
	result, err := s.conn.ExecContext(ctx, statement)
	if err != nil {
		return 0, translate(err)
	}
	changed, _ := result.RowsAffected() // only DML has a count
	return changed, nil
}

func (s *session) Close() {
	_ = s.conn.Close() // the server ends a session that we can't
	_ = s.db.Close()
}

func translate(err error) error {
	var answer *gosnowflake.SnowflakeError
	if !errors.As(err, &answer) {
		return err
	}
	return snowflake.NewError(answer.Number, answer.SQLState, err.Error())
}
