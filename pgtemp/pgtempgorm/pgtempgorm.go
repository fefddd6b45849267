// Package pgtempgorm writes GORM's models with pgtemp's write verbs, and loads them into
// temp tables. The database may come from pgtempsql.Open or use pgx's own driver.
//
// Each verb stores what the GORM call named in its comment stores. It takes the context and
// the transaction from db, and honours Table, Select, Omit, Unscoped, the model's hooks and
// soft deletion. Options name columns, not fields. GORM's logger sees none of the SQL.
//
// What a verb cannot honour is an error that wraps [errors.ErrUnsupported], and nothing is
// written: conditions and other clauses, scopes, associations that hold values, values that
// are SQL expressions, and callbacks other than GORM's own (see [SkipCallbacks]).
package pgtempgorm

import (
	"gorm.io/gorm"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// Insert is db.Create(&models). T is a model or a pointer to one. Ids, timestamps and
// defaults are written back to the models.
func Insert[T any](db *gorm.DB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(db, model.Insert, models, opts)
}

// Upsert is db.Save(&models), which creates them and updates those that are there already.
// As in GORM, an update leaves alone the time of creation and the columns whose default
// the database computes. pgtemp.UpdateOnly overrides that.
func Upsert[T any](db *gorm.DB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(db, model.Upsert, models, opts)
}

// Update is db.Select("*").Updates(&model) for each model, so it writes zero values too.
// Use Select or Omit to write fewer fields.
func Update[T any](db *gorm.DB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(db, model.Update, models, opts)
}

// Delete is db.Delete(&models). It is soft if the model has a gorm.DeletedAt, unless db is Unscoped.
func Delete[T any](db *gorm.DB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(db, model.Delete, models, opts)
}

// Sync is Upsert, and then Delete for every other row of the table or of pgtemp.Within. It
// never reads those rows, and so refuses a model that has a delete hook.
func Sync[T any](db *gorm.DB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return write(db, model.Sync, models, opts)
}

// With calls fn with a transaction and a temp table that holds the models as they are, with
// the names and types of their table's columns. Select and Omit choose the columns. It joins
// db's transaction, or else begins one and commits it if fn returns nil.
func With[T any](db *gorm.DB, models []T, fn func(tx *gorm.DB, t *pgtemp.Table) error, opts ...pgtemp.Option) error {
	site := model.Caller()
	c, err := newCall(db, model.Load, models)
	if err != nil {
		return err
	}
	return c.transact(func(tx *gorm.DB) error {
		table, err := c.table()
		if err != nil {
			return err
		}
		return table.With(c.stmt.Context, c.stmt.ConnPool, site, func(t *pgtemp.Table) error { return fn(tx, t) }, opts)
	})
}

const skipCallbacksKey = "pgtemp:skip_callbacks"

// SkipCallbacks returns a db on which the verbs write although plugins have registered
// callbacks, which they never run. It suits plugins that only observe, such as tracing.
// The model's hooks still run.
func SkipCallbacks(db *gorm.DB) *gorm.DB {
	return db.Set(skipCallbacksKey, true).Session(&gorm.Session{})
}

func write[T any](db *gorm.DB, verb model.Verb, models []T, opts []pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	c, err := newCall(db, verb, models)
	if err != nil {
		return pgtemp.WriteResult{}, err
	}
	var result pgtemp.WriteResult
	err = c.transact(func(*gorm.DB) (err error) {
		result, err = c.write(opts)
		return err
	})
	if err != nil {
		return pgtemp.WriteResult{}, err
	}
	return result, nil
}
