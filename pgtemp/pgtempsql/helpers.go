// Package pgtempsql offers pgtemp's helpers on database/sql, and so on the ORMs built on
// it. The driver must be pgx's. Rows, options, results and errors are those of package pgtemp.
//
// pgtemp cannot watch SQL that goes through database/sql. So a lease lives inside a
// callback, Table.SQL is the table's real name, and the call returns pgtemp.ErrLost if a
// rollback undid the load.
package pgtempsql

import (
	"context"
	"database/sql"
	"errors"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/session"
)

type beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

var errNoTx = errors.New("pgtemp: the handle is not in a transaction and cannot begin one; pass a *sql.DB or a transaction")

// With calls fn with a transaction and a table that holds the rows, as pgtemp.With does.
// Given a *sql.DB or a *sql.Conn, it begins a *sql.Tx, and commits it if fn returns nil.
// Given a transaction, it passes that on and leaves it open. Nest calls for more tables.
func With[T any](ctx context.Context, db DB, rows []T, fn func(tx DB, t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	site := caller()
	run := func(tx DB) error {
		conn := lent(tx, site)
		do := conn.Do
		opened := false
		conn.Do = func(ctx context.Context, fn func(*pgx.Conn) error) error {
			return do(ctx, func(conn *pgx.Conn) error {
				if !opened && conn.PgConn().TxStatus() == 'I' {
					return errNoTx
				}
				opened = true
				return fn(conn)
			})
		}
		return pgtemp.With(ctx, conn, rows, func(_ pgx.Tx, t *pgtemp.Table) error { return fn(tx, t) }, opts...)
	}

	starter, ok := db.(beginner)
	if _, pinned := db.(*sql.Conn); !ok || pinned && inTransaction(ctx, db) {
		return run(db)
	}
	tx, err := starter.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after a commit it does nothing, and otherwise there is an error to return
	if err := run(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// inTransaction finds a transaction that was begun on a *sql.Conn, which a second COMMIT would end.
func inTransaction(ctx context.Context, db DB) (open bool) {
	_ = lent(db, 0).Do(ctx, func(conn *pgx.Conn) error { // BeginTx will meet the same error
		open = conn.PgConn().TxStatus() != 'I'
		return nil
	})
	return open
}

// Query runs one statement in which pgtemp.Input holds the rows, as pgtemp.Query does.
// They always travel as array parameters, because a *sql.Rows gives no sign when it is
// closed. For millions of rows, With takes less memory.
func Query[T any](ctx context.Context, db DB, rows []T, query string, args ...any) (*sql.Rows, error) {
	source := rowenc.FromSlice(rows)
	options, input, values := session.WithInput(&source, args)
	c := &carried{input: input, sql: query, args: values}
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
