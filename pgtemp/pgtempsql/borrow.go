package pgtempsql

import (
	"cmp"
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
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/embedding"
)

// ErrDriver means that the handle does not lead to a driver that the call can use.
var ErrDriver = errors.New("pgtemp: the handle must come from pgtempsql.Open or use pgx's driver, github.com/jackc/pgx/v5/stdlib, " +
	"and pass arguments to it unchanged (for Bun, pass the embedded tx.Tx)")

// DB is a *sql.DB, a *sql.Conn or a *sql.Tx, or something that passes these calls on to
// one: sqlx's types, GORM's Statement.ConnPool, or an ent transaction with sql/execquery.
//
// If a type has a BeginTx of its own, as to set a role or a tenant, Exec and the write verbs work in a
// transaction from that method, and Query refuses the type.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// borrowSQL is a statement that is never run. It is valid and takes one argument, for
// the handles that prepare whatever they are given.
const borrowSQL = "SELECT $1::text AS pgtemp"

// borrower asks for the connection behind a handle, since a *sql.Tx has no Raw. It travels as
// that statement's argument. Our driver looks for it there, and stdlib passes it to pgx, which
// calls a QueryRewriter. Either way fn runs with the idle connection, under database/sql's lock.
type borrower struct {
	// fn gets our driver's connection too, which is nil on stdlib.
	fn     func(*pgx.Conn, *conn) error
	called bool
	err    error
}

// borrowerKey holds the borrower in a context, for the calls that cannot take it as an
// argument: BeginTx, and those of Bun, which writes arguments into the SQL.
type borrowerKey struct{}

var errNothingToRun = errors.New("pgtemp: the connection was only borrowed")

// call runs fn once. database/sql tries another connection if the first has died, but a
// stream cannot be read again.
func (b *borrower) call(raw *pgx.Conn, ours *conn) {
	if !b.called {
		b.called = true
		b.err = b.fn(raw, ours)
	}
}

func (b *borrower) RewriteQuery(_ context.Context, raw *pgx.Conn, _ string, _ []any) (string, []any, error) {
	isRetry := b.called
	b.call(raw, nil)
	if !isRetry && pipeline.For(raw).Traced() {
		return "-- pgtemp", nil, nil // costs a round trip, but shows the tracer no false error
	}
	return "", nil, errNothingToRun
}

// borrow calls fn with the connection behind db.
func borrow(ctx context.Context, db DB, fn func(*pgx.Conn, *conn) error) error {
	b := &borrower{fn: fn}
	err := reach(&b.called, func() error {
		_, err := db.ExecContext(context.WithValue(ctx, borrowerKey{}, b), borrowSQL, b)
		return err
	})
	if !b.called {
		return err
	}
	return b.err
}

// lent makes db a handle for package pgtemp, on behalf of the user's call.
func lent(db DB, caller uintptr) *lend.Conn {
	handle := &lend.Conn{Caller: caller}
	handle.Do = func(ctx context.Context, fn func(*pgx.Conn) error) error {
		return borrow(ctx, db, watching(handle, fn))
	}
	return handle
}

// watching returns a borrower's function that tells the handle about the driver, and calls fn.
func watching(handle *lend.Conn, fn func(*pgx.Conn) error) func(*pgx.Conn, *conn) error {
	return func(raw *pgx.Conn, ours *conn) error {
		if ours != nil {
			handle.Watch = &ours.watch
		}
		return fn(raw)
	}
}

// reach calls send, which sets *called if pgx sees its argument. If pgx does not, the error
// says why. A handle with nothing behind it gets an error, and not a panic.
func reach(called *bool, send func() error) (err error) {
	defer func() {
		if *called {
			return // any panic is from the caller's rows
		}
		fault := embedding.NilDereference(recover())
		err = unreached(cmp.Or(fault, err))
	}()
	return send()
}

// unreached explains why pgx never saw an argument of ours.
func unreached(err error) error {
	if err == nil {
		return ErrDriver
	}
	for _, cause := range []error{sql.ErrTxDone, sql.ErrConnDone, driver.ErrBadConn, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, cause) {
			return err
		}
	}
	var connectErr *pgconn.ConnectError
	if errors.As(err, &connectErr) {
		return err
	}
	// An undefined parameter means that the handle kept the argument for itself.
	var serverErr *pgconn.PgError
	if errors.As(err, &serverErr) && serverErr.Code != pgerrcode.UndefinedParameter {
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
