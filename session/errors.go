package session

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/migrate"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Package pgtemp documents these errors.
var (
	ErrUnavailable   = errors.New("pgtemp: no temp table is possible here")
	ErrRepeatedKey   = errors.New("pgtemp: the input repeats a key")
	ErrCannotRestart = migrate.ErrRefused
)

// errAborted is what the server would answer. Not asking leaves a stream unread.
var errAborted = fmt.Errorf("pgtemp: %w", &pgconn.PgError{
	Severity: "ERROR", Code: pgerrcode.InFailedSQLTransaction, Message: "the transaction is aborted; roll it back first",
})

// Cause is what took a lease's rows away.
type Cause string

// The causes. Package pgtemp documents each of them.
const (
	CauseRollback Cause = "a rollback undid its load"
	CauseDrop     Cause = "its table was dropped"
	CauseRestart  Cause = "a restart found its backend dead"
	CauseDead     Cause = "the connection died"
	CauseClosed   Cause = "the connection was closed"
	CauseTxEnd    Cause = "the transaction that it lived in ended"
	CauseRefill   Cause = "refilling it failed"
)

// LostError is the error of a lease whose rows are gone. It matches ErrLost.
type LostError struct {
	Table string
	Owner string
	Site  string // file and line of the call that took the lease
	Cause Cause
	// InTransaction is set if a transaction was open at the loss.
	InTransaction bool
	// History is the latest events of the table and the connection, oldest first.
	History []Event
	// Err is the error that showed the loss, if one did.
	Err error
}

func (e *LostError) Error() string {
	text := fmt.Sprintf("%v: table %s, owner %s (%s): %s", pool.ErrLost, e.Table, e.Owner, e.Site, e.summary())
	if e.Err != nil {
		return text + ": " + e.Err.Error()
	}
	return text + "; load the rows again"
}

func (e *LostError) summary() string {
	if e.InTransaction {
		return string(e.Cause) + ", inside a transaction"
	}
	return string(e.Cause) + ", outside a transaction"
}

// Is matches ErrLost.
func (e *LostError) Is(target error) bool { return target == pool.ErrLost }

func (e *LostError) Unwrap() error { return e.Err }

// serverError returns the server's part of err, or a zero error if it has none.
func serverError(err error) *pgconn.PgError {
	var pgErr *pgconn.PgError
	if !errors.As(err, &pgErr) {
		return &pgconn.PgError{}
	}
	return pgErr
}

// explainedError is an error with what was being done put in front of it.
type explainedError struct {
	doing string
	err   error
}

func explain(doing string, err error) error { return &explainedError{doing, err} }

func (e *explainedError) Error() string {
	return "pgtemp: " + e.doing + ": " + strings.TrimPrefix(e.err.Error(), "pgtemp: ")
}

func (e *explainedError) Unwrap() error { return e.err }
