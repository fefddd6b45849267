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
	tried  bool
	begun  *sql.Tx
}

func (tx *lateTx) do(ctx context.Context, fn func(*pgx.Conn) error) error {
	work := watching(&tx.handle, fn)
	if !tx.tried {
		tx.tried = true
		done, err := tx.begin(ctx, work)
		if done || err != nil {
			return err
		}
	}
	if tx.begun == nil {
		return sql.ErrTxDone
	}
	return borrow(ctx, tx.begun, work)
}

// begin offers the work to the driver's BeginTx, and reports whether that did it.
func (tx *lateTx) begin(ctx context.Context, work func(*pgx.Conn, *conn) error) (done bool, err error) {
	// database/sql never gets a connection back from a BeginTx that panics, so hold the panic until after.
	var panicked any
	b := &borrower{fn: func(raw *pgx.Conn, ours *conn) (err error) {
		defer func() {
			panicked = recover()
			if panicked != nil {
				err = errRollingBack
			}
		}()
		return work(raw, ours)
	}}
	if beginsPlainly(tx.db) {
		ctx = context.WithValue(ctx, borrowerKey{}, b)
	}
	tx.begun, err = begin(ctx, tx.db, nil)
	if panicked != nil {
		panic(panicked)
	}
	return b.called, err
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
