package pgtempsql

import (
	"context"
	"database/sql"
	"iter"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// Insert is pgtemp.Insert.
func Insert[T any](ctx context.Context, db DB, table string, rows []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.Insert(ctx, conn, table, rows, opts...)
	})
}

// InsertSeq is pgtemp.InsertSeq.
func InsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.InsertSeq(ctx, conn, table, rows, opts...)
	})
}

// Upsert is pgtemp.Upsert.
func Upsert[T any](ctx context.Context, db DB, table string, rows []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.Upsert(ctx, conn, table, rows, opts...)
	})
}

// UpsertSeq is pgtemp.UpsertSeq.
func UpsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.UpsertSeq(ctx, conn, table, rows, opts...)
	})
}

// Update is pgtemp.Update.
func Update[T any](ctx context.Context, db DB, table string, rows []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.Update(ctx, conn, table, rows, opts...)
	})
}

// UpdateSeq is pgtemp.UpdateSeq.
func UpdateSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.UpdateSeq(ctx, conn, table, rows, opts...)
	})
}

// Delete is pgtemp.Delete.
func Delete[T any](ctx context.Context, db DB, table string, rows []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.Delete(ctx, conn, table, rows, opts...)
	})
}

// DeleteSeq is pgtemp.DeleteSeq.
func DeleteSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.DeleteSeq(ctx, conn, table, rows, opts...)
	})
}

// Sync is pgtemp.Sync.
func Sync[T any](ctx context.Context, db DB, table string, rows []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.Sync(ctx, conn, table, rows, opts...)
	})
}

// SyncSeq is pgtemp.SyncSeq.
func SyncSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, caller(), func(conn *lend.Conn) (pgtemp.WriteResult, error) {
		return pgtemp.SyncSeq(ctx, conn, table, rows, opts...)
	})
}

// write calls fn with a connection of db, inside a transaction if db has a BeginTx of its own.
func write(ctx context.Context, db DB, site uintptr, fn func(*lend.Conn) (pgtemp.WriteResult, error)) (pgtemp.WriteResult, error) {
	beginner := ownBeginner(db)
	if beginner == nil {
		return fn(lent(db, site))
	}
	var result pgtemp.WriteResult
	err := transact(ctx, beginner, func(tx *sql.Tx) (err error) {
		result, err = fn(lent(tx, site))
		return err
	})
	if err != nil {
		return pgtemp.WriteResult{}, err
	}
	return result, nil
}
