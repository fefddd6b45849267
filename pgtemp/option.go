package pgtemp

import (
	"context"
	"slices"
)

// Option adjusts a lease.
type Option func(*request)

// Type gives a column another type, spelled as in SQL.
func Type(column, sqlType string) Option {
	return func(r *request) { r.Types = append(r.Types, Column{Name: column, Type: sqlType}) }
}

// As names the column of rows that are single values. The default is "value".
func As(column string) Option { return func(r *request) { r.Scalar = column } }

// PrimaryKey gives the table a primary key. Rows that repeat it fail the load.
func PrimaryKey(columns ...string) Option {
	return func(r *request) { r.Key = slices.Clone(columns) }
}

// Index gives the table an index. Repeat it for more.
func Index(columns ...string) Option {
	return func(r *request) { r.Indexes = append(r.Indexes, slices.Clone(columns)) }
}

// Owner names the lease's owner in errors, logs and listings. The default is the
// calling function.
func Owner(name string) Option { return func(r *request) { r.Owner.Label = name } }

// Named leases a table with a name of your choosing, for static SQL such as sqlc's.
// On a connection the name has one shape, and one lease at a time. It is refused with
// ErrNameTaken if a relation that pgtemp did not make has it, in any schema.
//
// pgtemp cannot check SQL that has the name written in it. Prefer this option in With,
// which empties the table as the callback returns and reports a load that was undone.
func Named(name string) Option { return func(r *request) { r.Name = name } }

// Refill lets a lost lease be rebuilt: by Restart, or else just before the next statement
// that names it. fn gets the lease with an empty table, and must put its rows back.
// The statement that revealed the loss still fails, and is never run again.
// It has no effect on the first lease of With.
func Refill(fn func(ctx context.Context, t *Table) error) Option {
	return func(r *request) { r.refill = fn }
}
