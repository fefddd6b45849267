package pgtempsql

import (
	"context"
	"database/sql"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/embedding"
)

// Beginner is a *sql.DB or a *sql.Conn, or a type whose BeginTx leads to one.
type Beginner interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// ownBeginner returns db if it has a BeginTx other than that of database/sql, and else nil.
func ownBeginner(db DB) Beginner {
	beginner, ok := db.(Beginner)
	if !ok || beginsPlainly(beginner) {
		return nil
	}
	return beginner
}

// beginsPlainly reports whether db's BeginTx is that of database/sql. Any other may set a
// role or a tenant, which must be in force before a load.
func beginsPlainly(db Beginner) bool {
	switch db.(type) {
	case *sql.DB, *sql.Conn:
		return true
	default:
		declarer, _ := embedding.Declarer(db, embedding.BeginTx)
		return declarer == reflect.TypeFor[sql.DB]() || declarer == reflect.TypeFor[sql.Conn]()
	}
}

// BeginTxFunc calls fn with a transaction, and commits it if fn returns nil. opts may be nil.
// On a database from Open, Load and its siblings take leases there, which end with it.
func BeginTxFunc(ctx context.Context, db Beginner, opts *sql.TxOptions, fn func(tx *sql.Tx) error) error {
	if err := checkIdle(ctx, db); err != nil {
		return err
	}
	tx, err := begin(ctx, db, opts)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// transact is BeginTxFunc with the default options.
func transact(ctx context.Context, db Beginner, fn func(*sql.Tx) error) error {
	return BeginTxFunc(ctx, db, nil, fn)
}

// begin calls db's BeginTx. A handle with nothing behind it gets an error, and not a panic.
func begin(ctx context.Context, db Beginner, opts *sql.TxOptions) (tx *sql.Tx, err error) {
	fault := embedding.CatchNil(func() { tx, err = db.BeginTx(ctx, opts) })
	if err != nil {
		return nil, err
	}
	if tx == nil {
		return nil, unreached(fault)
	}
	return tx, nil
}

// singleConn is a *sql.Conn or a type that embeds one.
type singleConn interface {
	DB
	Raw(fn func(driverConn any) error) error
}

// checkIdle refuses a connection that has a transaction open. database/sql would begin a
// second time, and our COMMIT would end the first.
func checkIdle(ctx context.Context, db Beginner) error {
	single, ok := db.(singleConn)
	if !ok {
		return nil
	}
	return borrow(ctx, single, func(raw *pgx.Conn, ours *conn) error {
		// Our driver's BEGIN may still be waiting for the first statement.
		if raw.PgConn().TxStatus() != 'I' || ours != nil && ours.watch.Tx != nil {
			return errors.New("pgtemp: the connection is in a transaction already; use WithTx, or pass the *sql.Tx")
		}
		return nil
	})
}
