package session

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/migrate"
	"github.com/gopgtemp/go-pgtemp/pool"
)

var (
	// ErrUnavailable means that no table can be made here. The error says why.
	ErrUnavailable = errors.New("pgtemp: no temp table is possible here")
	// ErrCannotRestart means that Restart found something that cannot move.
	ErrCannotRestart = migrate.ErrRefused
)

// errAborted is what the server would answer. Not asking leaves a stream unread.
var errAborted = fmt.Errorf("pgtemp: %w", &pgconn.PgError{
	Severity: "ERROR", Code: pgerrcode.InFailedSQLTransaction, Message: "the transaction is aborted; roll it back first",
})

// Cause is what took a lease's rows away.
type Cause string

// The causes of a loss.
const (
	CauseRollback Cause = "a rollback undid its load"
	CauseDrop     Cause = "its table was dropped"
	CauseRestart  Cause = "a restart found its backend dead"
	CauseDead     Cause = "the connection died"
	CauseClosed   Cause = "the connection was closed"
	CauseTxEnd    Cause = "the transaction that it lived in ended"
	CauseLoad     Cause = "sending its rows failed"
	CauseRefill   Cause = "refilling it failed"
)

// LostError is the error of a lease whose rows are gone. It matches pool.ErrLost.
type LostError struct {
	Table string
	Owner string
	Site  string // file and line of the call that took the lease
	Cause Cause
	// InTransaction is set if a transaction was open at the loss.
	InTransaction bool
	// History is the latest events of the table and the connection, oldest first.
	History []events.Event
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

// Is matches pool.ErrLost.
func (e *LostError) Is(target error) bool { return target == pool.ErrLost }

// As lets errors.As find the loss as any error type with the same fields, so that a
// connection layer can declare and document one of its own.
func (e *LostError) As(target any) bool {
	pointer := reflect.ValueOf(target).Elem()
	if pointer.Kind() != reflect.Pointer || !reflect.TypeOf(e).ConvertibleTo(pointer.Type()) {
		return false
	}
	pointer.Set(reflect.ValueOf(e).Convert(pointer.Type()))
	return true
}

func (e *LostError) Unwrap() error { return e.Err }

// lossOf returns err wrapped in the loss of the first lost lease, if there is one.
func lossOf(leases []*Lease, err error) error {
	for _, l := range leases {
		var lost *LostError
		if errors.As(l.Err(), &lost) {
			wrapped := *lost
			wrapped.Err = err
			return &wrapped
		}
	}
	return err
}

// loadError is an error from the server, with the lease that was being loaded.
type loadError struct {
	table, owner string
	err          error
}

func (e *loadError) Error() string {
	return "pgtemp: loading " + e.table + " for " + e.owner + ": " + strings.TrimPrefix(e.err.Error(), "pgtemp: ")
}

func (e *loadError) Unwrap() error { return e.err }
