// Package pgtempbun writes Bun's models with pgtemp's write verbs, and loads them into temp
// tables. The database may come from pgtempsql.Open or use pgx's own driver.
//
// Each verb stores what the Bun query named in its comment stores. db is a *bun.DB, a bun.Conn
// or a bun.Tx. The model's tags, its BeforeAppendModel hook and soft deletion are honoured.
// As in Bun, relations are not written. Options name columns, not fields. Bun's query hooks
// see none of the SQL.
//
// What a verb cannot honour is an error that wraps [errors.ErrUnsupported], and nothing is
// written: the model's other hooks, and values or table names that are SQL expressions.
package pgtempbun

import (
	"context"
	"fmt"

	"github.com/uptrace/bun"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// Insert is db.NewInsert().Model(&models). T is a model or a pointer to one. Ids and
// defaults are written back to the models.
func Insert[T any](ctx context.Context, db bun.IDB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, model.Insert, models, opts)
}

// Upsert is Insert with On("CONFLICT (the primary key) DO UPDATE"). As in Bun, that updates
// every other column, even one tagged skipupdate. pgtemp.UpdateOnly names fewer.
func Upsert[T any](ctx context.Context, db bun.IDB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, model.Upsert, models, opts)
}

// Update is db.NewUpdate().Model(&models).Bulk().
func Update[T any](ctx context.Context, db bun.IDB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, model.Update, models, opts)
}

// Delete is db.NewDelete().Model(&models).WherePK(). It is soft if the model has a
// soft_delete field; see [Unscoped].
func Delete[T any](ctx context.Context, db bun.IDB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, model.Delete, models, opts)
}

// Sync is Upsert, and then Delete for every other row of the table or of pgtemp.Within. It
// never reads those rows, so BeforeAppendModel runs for the given models only.
func Sync[T any](ctx context.Context, db bun.IDB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(ctx, db, model.Sync, models, opts)
}

// Unscoped treats a soft_delete field like any other. Delete and Sync then remove rows, as with
// Bun's ForceDelete, and Update reaches deleted rows, as with WhereAllWithDeleted.
func Unscoped() pgtemp.WriteOption { return model.Unscoped() }

// With calls fn with a transaction and a temp table that holds the models as they are, with
// the names and types of their table's columns. It joins db if that is a bun.Tx, or else
// begins a transaction and commits it if fn returns nil.
func With[T any](ctx context.Context, db bun.IDB, models []T, fn func(tx bun.Tx, t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	site := model.Caller()
	table, err := describe(db, model.Load, models)
	if err != nil {
		return err
	}
	load := func(ctx context.Context, tx bun.Tx) error {
		return table.With(ctx, tx.Tx, site, func(t *pgtemp.Table) error { return fn(tx, t) }, opts)
	}
	switch db := db.(type) {
	case bun.Tx:
		return load(ctx, db)
	case *bun.Tx:
		return load(ctx, *db)
	default:
		return db.RunInTx(ctx, nil, load)
	}
}

func write[T any](ctx context.Context, db bun.IDB, verb model.Verb, models []T, opts []pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	handle, err := unwrap(db)
	if err != nil {
		return pgtemp.WriteResult{}, err
	}
	table, err := describe(db, verb, models)
	if err != nil {
		return pgtemp.WriteResult{}, err
	}
	if err := runHooks(ctx, db, verb, tableOf[T](db), table.Models); err != nil {
		return pgtemp.WriteResult{}, err
	}
	return table.Write(ctx, handle, verb, opts)
}

// unwrap returns the database/sql handle inside db. Bun's own methods would write the
// arguments into the SQL.
func unwrap(db bun.IDB) (pgtempsql.DB, error) {
	switch db := db.(type) {
	case *bun.DB:
		return db.DB, nil
	case bun.Tx:
		return db.Tx, nil
	case *bun.Tx:
		return db.Tx, nil
	case bun.Conn:
		return db.Conn, nil
	case *bun.Conn:
		return db.Conn, nil
	default:
		return nil, model.Refuse(fmt.Sprintf("the methods of %T", db), "pass the *bun.DB, bun.Conn or bun.Tx inside it")
	}
}
