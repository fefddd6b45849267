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
	"fmt"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/session"
)

// With begins a transaction and calls fn with it and a table that holds the rows, as
// pgtemp.With does. It commits if fn returns nil. For more tables, call WithTx inside.
func With[T any](ctx context.Context, db Beginner, rows []T, fn func(tx *sql.Tx, t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	site := caller()
	return transact(ctx, db, func(tx *sql.Tx) error {
		return with(ctx, lent(tx, site), rows, func(t *pgtemp.Table) error { return fn(tx, t) }, opts)
	})
}

// WithTx is With inside a transaction of the caller's, which stays open.
func WithTx[T any](ctx context.Context, tx DB, rows []T, fn func(t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	return with(ctx, lent(tx, caller()), rows, fn, opts)
}

func with[T any](ctx context.Context, conn *lend.Conn, rows []T, fn func(*pgtemp.Table) error, opts []pgtemp.Option) error {
	return pgtemp.With(ctx, conn, rows, func(_ pgx.Tx, t *pgtemp.Table) error { return fn(t) }, opts...)
}

// Query runs one statement in which pgtemp.Input holds the rows, as pgtemp.Query does.
// They always travel as array parameters, because a *sql.Rows gives no sign when it is
// closed. For millions of rows, With takes less memory.
//
// For the same reason it cannot end a transaction, and so refuses a type that has a BeginTx
// of its own. Call that, and pass the *sql.Tx.
func Query[T any](ctx context.Context, db DB, rows []T, query string, args ...any) (*sql.Rows, error) {
	if ownBeginner(db) != nil {
		return nil, fmt.Errorf("pgtemp: Query would go around the BeginTx of a %T; call that, and pass the *sql.Tx", db)
	}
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
	var result *sql.Rows
	err := reach(&c.called, func() (err error) {
		result, err = db.QueryContext(ctx, query, append(options, c)...) //nolint:rowserrcheck // the caller's
		return err
	})
	if err != nil && result != nil {
		result.Close()
		return nil, err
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
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.UpsertResult, error) {
		return pgtemp.Upsert(ctx, conn, table, rows, opts...)
	})
}

// UpsertSeq is pgtemp.UpsertSeq.
func UpsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.UpsertOption) (pgtemp.UpsertResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.UpsertResult, error) {
		return pgtemp.UpsertSeq(ctx, conn, table, rows, opts...)
	})
}

// write calls fn with a connection of db, inside a transaction if db has a BeginTx of its own.
func write(ctx context.Context, db DB, site uintptr, fn func(*lend.Conn) (pgtemp.UpsertResult, error)) (pgtemp.UpsertResult, error) {
	beginner := ownBeginner(db)
	if beginner == nil {
		return fn(lent(db, site))
	}
	var result pgtemp.UpsertResult
	err := transact(ctx, beginner, func(tx *sql.Tx) (err error) {
		result, err = fn(lent(tx, site))
		return err
	})
	if err != nil {
		return pgtemp.UpsertResult{}, err
	}
	return result, nil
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
