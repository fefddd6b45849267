package pgtempsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"runtime"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/session"
)

// ErrDriver means that the handle does not lead to pgx's database/sql driver.
var ErrDriver = errors.New("pgtemp: the handle must use pgx's driver, github.com/jackc/pgx/v5/stdlib, " +
	"and pass arguments to it unchanged (for Bun, pass the embedded tx.Tx)")

// DB is a *sql.DB, a *sql.Conn or a *sql.Tx, or something that passes these calls on to
// one: sqlx's types, GORM's Statement.ConnPool, or an ent transaction with sql/execquery.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// carrier is a statement that is never run. It is valid and takes one argument, for
// the handles that prepare whatever they are given.
const carrier = "SELECT $1::text AS pgtemp"

// borrower is the carrier's argument. A *sql.Tx has no Raw, but pgx calls an argument
// that is a QueryRewriter with the idle connection, under database/sql's lock.
type borrower struct {
	fn     func(*pgx.Conn) error
	called bool
	err    error
}

var errNothingToRun = errors.New("pgtemp: the connection was only borrowed")

func (b *borrower) RewriteQuery(_ context.Context, conn *pgx.Conn, _ string, _ []any) (string, []any, error) {
	if b.called {
		// database/sql is trying another connection because the first has died. A stream cannot be read again.
		return "", nil, errNothingToRun
	}
	b.called, b.err = true, b.fn(conn)
	if session.For(conn).Traced() {
		return "-- pgtemp", nil, nil // costs a round trip, but shows the tracer no false error
	}
	return "", nil, errNothingToRun
}

// lent makes db a handle for package pgtemp, on behalf of the user's call.
func lent(db DB, caller uintptr) *lend.Conn {
	return &lend.Conn{Caller: caller, Do: func(ctx context.Context, fn func(*pgx.Conn) error) error {
		b := &borrower{fn: fn}
		if _, err := db.ExecContext(ctx, carrier, b); !b.called {
			return unreached(err)
		}
		return b.err
	}}
}

// unreached explains why pgx never saw an argument of ours.
func unreached(err error) error {
	var connect *pgconn.ConnectError
	var pgErr *pgconn.PgError
	if errors.Is(err, sql.ErrTxDone) || errors.Is(err, sql.ErrConnDone) || errors.Is(err, driver.ErrBadConn) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.As(err, &connect) ||
		errors.As(err, &pgErr) && pgErr.Code != pgerrcode.UndefinedParameter {
		return err
	}
	return fmt.Errorf("%w: %w", ErrDriver, err)
}

// caller returns the call site of the exported function that calls it.
func caller() uintptr {
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return pc[0]
}
