// Package model is what the adapters for ORMs share. An adapter describes its models as a
// [Table], and this package makes rows and options of that, and calls pgtempsql.
package model

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Verb is what is to be done with the models.
type Verb = bulk.Verb

// The write verbs, and Load for [Table.With].
const (
	Insert      = bulk.Insert
	Upsert      = bulk.Upsert
	Update      = bulk.Update
	Delete      = bulk.Delete
	Sync        = bulk.Sync
	Load   Verb = 0
)

// Table is some models, and what their ORM would do with them for one verb.
type Table struct {
	// Name is the table's, after its schema if there is one.
	Name   []string
	Fields []Field
	// Models are addressable structs.
	Models []reflect.Value
	// Converter makes values what the ORM would store in columns of some types.
	Converter rowset.Converter

	// SoftDelete is the column that has the time of a row's deletion, if any. If SoftDeleteErr
	// is set, the ORM uses it in a way that pgtemp cannot, and a write that needs it fails.
	SoftDelete    string
	SoftDeleteErr error
	// Now is the time of the write by the ORM's clock.
	Now time.Time
}

// Field is a field of the model that has a column.
type Field struct {
	Column string
	// Key is set if it is part of the primary key.
	Key bool
	// Insert and Update say whether it is written to a new row, and to a stored one.
	Insert, Update bool
	// Touched is set if every write gives it a new value, as with updated_at.
	Touched bool

	// Type is that of the values, or nil if each has its own.
	Type reflect.Type
	// Value returns what to store, which is valid until the next call. The zero Value is NULL.
	Value func(model reflect.Value) (reflect.Value, error)
	// Defaults reports whether an insert leaves the value to the database. It is nil if none can.
	Defaults func(model reflect.Value) bool
	// Scan sets the field to a driver.Value. It is nil if the field is never read.
	Scan func(model reflect.Value, stored any) error
}

// Structs returns the structs in a slice of them, or of pointers to them.
func Structs[T any](models []T) ([]reflect.Value, error) {
	t := reflect.TypeFor[T]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("pgtemp: models are structs or pointers to structs; for a %T, use package pgtempsql", models)
	}
	slice := reflect.ValueOf(models)
	structs := make([]reflect.Value, len(models))
	for i := range structs {
		structs[i] = reflect.Indirect(slice.Index(i))
		if !structs[i].IsValid() {
			return nil, fmt.Errorf("pgtemp: row %d is a nil pointer", i+1)
		}
	}
	return structs, nil
}

// Refuse returns the error for something that the ORM would honour and pgtemp cannot.
func Refuse(what, fix string) error {
	return fmt.Errorf("pgtemp: %w: cannot honour %s; %s", errors.ErrUnsupported, what, fix)
}

// Caller names the call site of the exported function that calls it, as the owner of a lease.
func Caller() pgtemp.Option {
	_, file, line, _ := runtime.Caller(2)
	return pgtemp.Owner(fmt.Sprintf("%s:%d", file, line))
}

// With calls fn with a temp table of the fields that are set to Insert. tx is a transaction.
func (t *Table) With(ctx context.Context, tx pgtempsql.DB, owner pgtemp.Option, fn func(*pgtemp.Table) error, opts []pgtemp.Option) error {
	like := pgtemp.Like(t.Name[0])
	if len(t.Name) == 2 {
		like = pgtemp.LikeIn(t.Name[0], t.Name[1])
	}
	rows := &source{models: t.Models, converter: t.Converter, fields: t.filter(func(f Field) bool { return f.Insert })}
	return pgtempsql.WithTx(ctx, tx, []rowset.Source{rows}, fn, slices.Concat([]pgtemp.Option{owner, like}, opts)...)
}

func (t *Table) filter(keep func(Field) bool) []Field {
	return slices.DeleteFunc(slices.Clone(t.Fields), func(f Field) bool { return !keep(f) })
}

func (t *Table) columns(keep func(Field) bool) []string {
	names := []string{} // to bulk, nil means every column
	for _, f := range t.filter(keep) {
		names = append(names, f.Column)
	}
	return names
}

// field returns nil if the model has none for the column.
func (t *Table) field(column string) *Field {
	for i := range t.Fields {
		if t.Fields[i].Column == column {
			return &t.Fields[i]
		}
	}
	return nil
}
