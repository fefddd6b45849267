package pgtempsql

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// With begins a transaction and calls fn with it and a table that holds the rows, as
// pgtemp.With does. It commits if fn returns nil. For more tables, call Load or WithTx inside.
func With[T any](ctx context.Context, db Beginner, rows []T, fn func(tx *sql.Tx, t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	if err := checkIdle(ctx, db); err != nil {
		return err
	}
	tx := &lateTx{db: db}
	tx.handle = lend.Conn{Do: tx.do, Caller: caller()}
	defer tx.rollBack()
	err := with(ctx, &tx.handle, rows, func(t *pgtemp.Table) error { return fn(tx.begun, t) }, opts)
	if err != nil {
		return err
	}
	return tx.begun.Commit()
}

// lateTx is a transaction that begins as its connection is first borrowed. That lets our
// driver send the BEGIN in the round trip of the load.
type lateTx struct {
	db     Beginner
	handle lend.Conn
	begun  *sql.Tx
}

func (tx *lateTx) do(ctx context.Context, fn func(*pgx.Conn) error) (err error) {
	b := &borrower{fn: watching(&tx.handle, fn)}
	if tx.begun == nil {
		beginCtx := ctx
		if beginsPlainly(tx.db) {
			beginCtx = context.WithValue(ctx, borrowerKey{}, b)
		}
		tx.begun, err = begin(beginCtx, tx.db, nil)
		if err != nil || b.called {
			return err
		}
	}
	return borrow(ctx, tx.begun, b.fn)
}

func (tx *lateTx) rollBack() {
	if tx.begun != nil {
		_ = tx.begun.Rollback() // it has committed, or there is another error to report
	}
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
