package pgtempsql

import (
	"context"
	"database/sql"
	"iter"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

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
