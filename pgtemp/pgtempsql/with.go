package pgtempsql

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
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
