// Package pgtempsql offers pgtemp's helpers on database/sql, and so on the ORMs built on
// it. The driver must be pgx's. Rows, options, results and errors are those of package pgtemp.
//
// pgtemp cannot watch SQL that goes through database/sql. So a lease lives inside a
// callback, Table.SQL is the table's real name, and the call returns pgtemp.ErrLost if a
// rollback undid the load.
package pgtempsql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Beginner is a *sql.DB or a *sql.Conn, or a type that embeds one.
type Beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// With begins a transaction and calls fn with it and a table that holds the rows, as
// pgtemp.With does. It commits if fn returns nil. For more tables, call WithTx inside.
func With[T any](ctx context.Context, db Beginner, rows []T, fn func(tx *sql.Tx, t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	site := caller()
	if conn, ok := db.(*sql.Conn); ok {
		// database/sql would begin a second time, and our COMMIT would end the first.
		if open, err := inTransaction(ctx, conn); err != nil || open {
			return cmp.Or(err, errors.New("pgtemp: the connection is in a transaction already; use WithTx"))
		}
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := with(ctx, lent(tx, site), rows, func(t *pgtemp.Table) error { return fn(tx, t) }, opts); err != nil {
		return err
	}
	return tx.Commit()
}

// WithTx is With inside a transaction of the caller's, which stays open.
func WithTx[T any](ctx context.Context, tx DB, rows []T, fn func(t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	return with(ctx, lent(tx, caller()), rows, fn, opts)
}

func with[T any](ctx context.Context, conn *lend.Conn, rows []T, fn func(*pgtemp.Table) error, opts []pgtemp.Option) error {
	return pgtemp.With(ctx, conn, rows, func(_ pgx.Tx, t *pgtemp.Table) error { return fn(t) }, opts...)
}

func inTransaction(ctx context.Context, db DB) (open bool, err error) {
	err = lent(db, 0).Do(ctx, func(conn *pgx.Conn) error {
		open = conn.PgConn().TxStatus() != 'I'
		return nil
	})
	return open, err
}

// Query runs one statement in which pgtemp.Input holds the rows, as pgtemp.Query does.
// They always travel as array parameters, because a *sql.Rows gives no sign when it is
// closed. For millions of rows, With takes less memory.
func Query[T any](ctx context.Context, db DB, rows []T, query string, args ...any) (*sql.Rows, error) {
	source := rowenc.FromSlice(rows)
	options, input, values := session.WithInput(&source, args)
	c := &carried{input: input, sql: query, args: slices.Clone(values)}
	for i, arg := range c.args {
		if named, ok := arg.(sql.NamedArg); ok {
			c.args[i] = named.Value // the driver goes by position
		}
	}
	switch db.(type) {
	case *sql.DB, *sql.Conn, *sql.Tx: // they prepare nothing, so tracers may as well see the statement
	default:
		query = carrier
	}
	result, err := db.QueryContext(ctx, query, append(options, c)...)
	if err != nil && !c.called {
		return nil, unreached(err)
	}
	return result, err
}

// carried is a whole statement in one argument.
type carried struct {
	input  pgx.QueryRewriter
	sql    string
	args   []any
	called bool
}

func (c *carried) RewriteQuery(ctx context.Context, conn *pgx.Conn, _ string, _ []any) (string, []any, error) {
	c.called = true
	return c.input.RewriteQuery(ctx, conn, c.sql, c.args)
}

// Upsert is pgtemp.Upsert.
func Upsert[T any](ctx context.Context, db DB, table string, rows []T, opts ...pgtemp.UpsertOption) (pgtemp.UpsertResult, error) {
	return pgtemp.Upsert(ctx, lent(db, caller()), table, rows, opts...)
}

// UpsertSeq is pgtemp.UpsertSeq.
func UpsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.UpsertOption) (pgtemp.UpsertResult, error) {
	return pgtemp.UpsertSeq(ctx, lent(db, caller()), table, rows, opts...)
}

// Purge is pgtemp.Purge for the idle connections of db.
func Purge(ctx context.Context, db *sql.DB) error {
	for range db.Stats().Idle {
		conn, err := db.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close() // held to the end, so that each turn gets another
		if err := pgtemp.Purge(ctx, lent(conn, 0)); err != nil {
			return err
		}
	}
	return nil
}
