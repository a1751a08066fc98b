package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	client "github.com/foz-stream/foz/internal/client/postgres"
	"github.com/foz-stream/foz/internal/delivery/failure"
	"github.com/foz-stream/foz/internal/sink/tables"
)

// classify marks the server's refusal of a row as a bad message, where the row
// is the cause. The error's detail stays out of its text, as it may hold the whole row.
func classify(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	guarded := strings.Contains(server.Message, guardDelimiter)
	if len(server.Message) > 300 && server.Code != client.InsufficientPrivilege { // it may quote a value
		server.Message = strings.ToValidUTF8(server.Message[:300], "") + "…"
	}
	switch code := server.Code; {
	case guarded: // running it alone names the cause
	case code == client.CheckViolation && server.ConstraintName == "" && server.Routine == "ExecFindPartition":
		return fmt.Errorf("%w: create the partition", err) // a missing destination
	case strings.HasPrefix(code, "22"), strings.HasPrefix(code, "23"), // data, constraints
		strings.HasPrefix(code, "54"), strings.HasPrefix(code, "P0"), // limits, PL/pgSQL
		server.Routine == "exec_stmt_raise" && !strings.HasPrefix(code, "40") && code != client.LockNotAvailable, // a trigger's own code
		code == "44000", // a check option
		(code == "42601" || code == "XX000") && strings.Contains(server.Where, "parameter $"): // some types' way to refuse text
		return failure.Bad(err)
	}
	return err
}

// Refuses is true of a missing privilege, of an object that is in the way, and of data that a statement can't take.
func (*dialect) Refuses(cause error) bool {
	code := client.SQLState(cause)
	return slices.ContainsFunc([]string{"0A", "22", "23", "2B", "42", "54"}, func(class string) bool { return strings.HasPrefix(code, class) })
}

func (*dialect) IsTaken(cause error) bool {
	code := client.SQLState(cause)
	return code == client.UniqueViolation || code == "23P01"
}

// WaitsOnRows is true of a foreign key, a restricted delete, a unique index, an exclusion and any deferred constraint.
func (*dialect) WaitsOnRows(cause error) bool {
	code := client.SQLState(cause)
	return code == "23503" || code == "23001" || code == client.UniqueViolation || code == "23P01" || tables.IsDeferred(cause)
}
