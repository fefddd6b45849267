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
	switch db := db.(type) {
	case *sql.DB, *sql.Conn:
		return nil
	case Beginner:
		declarer, _ := embedding.Declarer(db, embedding.BeginTx)
		if declarer == reflect.TypeFor[sql.DB]() || declarer == reflect.TypeFor[sql.Conn]() {
			return nil
		}
		return db
	default:
		return nil
	}
}

// transact calls fn in a transaction from db's BeginTx, and commits if fn returns nil.
func transact(ctx context.Context, db Beginner, fn func(*sql.Tx) error) error {
	if err := checkIdle(ctx, db); err != nil {
		return err
	}
	var tx *sql.Tx
	var err error
	fault := embedding.CatchNil(func() { tx, err = db.BeginTx(ctx, nil) })
	if err != nil {
		return err
	}
	if tx == nil {
		return unreached(fault)
	}
	defer tx.Rollback()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// singleConn is a *sql.Conn or a type that embeds one.
type singleConn interface {
	DB
	Raw(fn func(driverConn any) error) error
}

// checkIdle refuses a connection that has a transaction open. database/sql would begin a
// second time, and our COMMIT would end the first.
func checkIdle(ctx context.Context, db Beginner) error {
	conn, ok := db.(singleConn)
	if !ok {
		return nil
	}
	return lent(conn, 0).Do(ctx, func(conn *pgx.Conn) error {
		if conn.PgConn().TxStatus() != 'I' {
			return errors.New("pgtemp: the connection is in a transaction already; use WithTx, or pass the *sql.Tx")
		}
		return nil
	})
}
