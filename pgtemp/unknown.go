package pgtemp

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/embedding"
)

// openUnknown resolves a type of the caller's, by way of the transaction that begin returns.
func openUnknown(ctx context.Context, db DB, begin func() (pgx.Tx, error)) (*handle, error) {
	var begun pgx.Tx
	err := catchNil(db, func() (err error) {
		if inTransaction(db) {
			// PostgreSQL only warns of a second BEGIN, and our COMMIT would end the first.
			return fmt.Errorf("pgtemp: this %T is in a transaction already; pass that pgx.Tx", db)
		}
		begun, err = begin()
		return err
	})
	if err != nil {
		return nil, err
	}
	if begun == nil {
		return nil, noConnection(db)
	}
	h, err := openTx(begun)
	if err != nil {
		_ = catchNil(begun, func() error {
			rollBack(ctx, begun)
			return nil
		})
		return nil, err
	}
	h.ownsTx = true
	return h, nil
}

// inTransaction reports whether db shows a connection that has a transaction open.
func inTransaction(db DB) bool {
	var conn *pgconn.PgConn
	switch db := db.(type) {
	case wrapper:
		conn = db.wrapped().pgConn()
	case interface{ PgConn() *pgconn.PgConn }:
		conn = db.PgConn()
	case interface{ Conn() *pgx.Conn }:
		conn = pgConnOf(db.Conn())
	case poolConn:
		// An empty batch sends nothing, and the rows that it does not have know their connection.
		results := db.SendBatch(context.Background(), &pgx.Batch{})
		defer results.Close()
		none, _ := results.Query()
		conn = pgConnOf(none.Conn())
	}
	return conn != nil && conn.TxStatus() != txIdle
}

// poolConn is a type that embeds a *pgxpool.Conn. The field's name hides the method Conn.
type poolConn interface {
	Hijack() *pgx.Conn
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
}

func pgConnOf(conn *pgx.Conn) *pgconn.PgConn {
	if conn == nil {
		return nil
	}
	return conn.PgConn()
}

// connOf returns the connection that get finds in db, or an error if there is none.
func connOf(db DB, get func() *pgx.Conn) (conn *pgx.Conn, err error) {
	err = catchNil(db, func() error {
		conn = get()
		if pgConnOf(conn) == nil {
			return noConnection(db)
		}
		return nil
	})
	return conn, err
}

// catchNil calls fn, and returns an error in place of a nil dereference in db's methods.
func catchNil(db DB, fn func() error) (err error) {
	fault := embedding.CatchNil(func() { err = fn() })
	if fault != nil {
		return fmt.Errorf("%w: %w", noConnection(db), fault)
	}
	return err
}
