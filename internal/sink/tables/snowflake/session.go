package snowflake

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Session is one authenticated connection. Package session has the real one.
type Session interface {
	Query(ctx context.Context, statement string) ([]Record, error)
	// Exec returns how many rows the statement changed.
	Exec(ctx context.Context, statement string) (int64, error)
	Close()
}

// Dial authenticates, with these session parameters.
type Dial func(ctx context.Context, parameters map[string]string) (Session, error)

// Record is a row of a result, by column name. NULL is "".
type Record map[string]string

// parameters override what an account or a user may have set.
var parameters = map[string]string{
	// Should Snowflake abort a transaction, no later statement commits by itself.
	"autocommit": "false",
	// A wait for a lock ends, so that it can be reported; the default is 12 hours.
	"lock_timeout":                    "60",
	"abort_detached_query":            "true",
	"quoted_identifiers_ignore_case":  "false",
	"error_on_nondeterministic_merge": "true",
	"date_input_format":               "AUTO",
	"time_input_format":               "AUTO",
	"timestamp_input_format":          "AUTO",
	"rows_per_resultset":              "0",
}

// Error is an answer of Snowflake or its driver.
type Error struct {
	number      int
	state, text string
}

// NewError takes an error's number, its SQLSTATE or "", and a message. It cuts the message, which may quote a value.
func NewError(number int, state, text string) error {
	return &Error{number, state, fmt.Sprintf("%.400s", strings.Join(strings.Fields(text), " "))}
}

func (e *Error) Error() string { return e.text }

// refusesRow reports whether Snowflake refused some row's data.
func refusesRow(err error) bool {
	var answer *Error
	if !errors.As(err, &answer) {
		return false
	}
	// Errors of compilation and of the session have state 22000 too, under lower numbers.
	return strings.HasPrefix(answer.state, "23") || strings.HasPrefix(answer.state, "22") && answer.number >= 100_000
}

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

func literal(text string) string { return "'" + literalEscapes.Replace(text) + "'" }
