package postgres

import (
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// The SQLSTATE codes that Foz acts on.
const (
	InvalidText           = "22P02"
	NotNullViolation      = "23502"
	UniqueViolation       = "23505"
	CheckViolation        = "23514"
	ReadOnly              = "25006"
	DeadlockDetected      = "40P01"
	UndefinedSchema       = "3F000"
	UndefinedTable        = "42P01"
	QueryCanceled         = "57014"
	InsufficientPrivilege = "42501"
	DuplicateColumn       = "42701"
	UndefinedColumn       = "42703"
	DuplicateTable        = "42P07"
	TooManyConnections    = "53300"
	LimitExceeded         = "53400"
	LockNotAvailable      = "55P03"
	UndefinedFile         = "58P01"
)

// SQLState is the code of the server's error, or "" for any other error.
func SQLState(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}
