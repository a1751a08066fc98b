// Package snowflake authenticates with Snowflake and runs statements, through the gosnowflake driver.
package snowflake

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/snowflakedb/gosnowflake"

	"github.com/foz-stream/foz/internal/client/lockout"
	"github.com/foz-stream/foz/internal/client/oauth"
	_ "github.com/foz-stream/foz/internal/client/snowflake/quiet" // see there
)

// wrongPassword is the error of which a few in a row lock the user.
const wrongPassword = 390100

// The driver logs in a format of its own, and only what it also returns.
var silence = sync.OnceFunc(func() { gosnowflake.GetLogger().SetOutput(io.Discard) })

// Session is one connection, as a transaction and a temporary table belong to one.
type Session interface {
	Query(ctx context.Context, statement string) ([]Record, error)
	// Each passes on the rows of a result of any size, with the driver's own values. They are valid until it returns.
	Each(ctx context.Context, statement string, each func(values []any) error) error
	// Exec returns how many rows the statement changed.
	Exec(ctx context.Context, statement string) (int64, error)
	Close()
}

// Record is a row of a result, by column name. NULL is "".
type Record map[string]string

// DataError is Snowflake's refusal of some row's data.
type DataError struct{ error }

// StatementError is its refusal of a statement: for its syntax, an object that is missing or in the way, or a privilege.
type StatementError struct{ error }

type session struct {
	db   *sql.DB
	conn *sql.Conn
}

// Open authenticates, with these session parameters.
func (a *Account) Open(ctx context.Context, parameters map[string]string) (Session, error) {
	silence()
	config := a.config
	if a.tokenFile != "" { // it is read each time, as tokens expire
		token, _, err := oauth.FromFile(a.tokenFile).Token(ctx)
		if err != nil {
			return nil, fmt.Errorf("token_file: %w", err)
		}
		config.Token = token.AccessToken
	}
	config.Params = map[string]*string{}
	for name, value := range parameters {
		config.Params[name] = &value
	}
	s := &session{db: sql.OpenDB(gosnowflake.NewConnector(gosnowflake.SnowflakeDriver{}, config))}
	err := lockout.For(config.Host+"/"+config.Account, config.User, config.Password).Try(ctx, func(int) (err error) {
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

func (s *session) Query(ctx context.Context, statement string) (found []Record, err error) {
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
		record := Record{}
		for i, name := range names {
			record[name] = cells[i].String
		}
		found = append(found, record)
	}
	return found, translate(errors.Join(err, rows.Err()))
}

func (s *session) Each(ctx context.Context, statement string, each func([]any) error) error {
	rows, err := s.conn.QueryContext(ctx, statement)
	if err != nil {
		return translate(err)
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, targets := make([]any, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	for err == nil && rows.Next() {
		if err = rows.Scan(targets...); err == nil {
			err = each(values)
		}
	}
	return translate(errors.Join(err, rows.Err()))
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

// translate cuts the message of Snowflake's error, which may quote a value.
func translate(err error) error {
	answer, ok := errors.AsType[*gosnowflake.SnowflakeError](err)
	if !ok {
		return err
	}
	err = fmt.Errorf("%.400s", strings.Join(strings.Fields(err.Error()), " "))
	// Errors of compilation and of the session have state 22000 too, under lower numbers.
	if strings.HasPrefix(answer.SQLState, "23") || strings.HasPrefix(answer.SQLState, "22") && answer.Number >= 100_000 {
		return DataError{err}
	} else if strings.HasPrefix(answer.SQLState, "42") || strings.HasPrefix(answer.SQLState, "0A") || strings.HasPrefix(answer.SQLState, "22") {
		return StatementError{err}
	}
	return err
}
