package pgtemp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Option adjusts a lease.
type Option func(*request)

// request is a session.Request, and the options that are yet to be applied to it.
type request struct {
	session.Request
	types  []Column
	as     string
	refill func(context.Context, *Table) error
}

func newRequest(owner pool.Owner, opts []Option) *request {
	req := &request{Request: session.Request{Owner: owner}}
	for _, opt := range opts {
		opt(req)
	}
	return req
}

func (r *request) setRows(rows rowset.Source) {
	r.Rows = rows
	if r.types != nil || r.as != "" {
		r.Rows = rowset.Edit(rows, r.editColumns)
	}
}

// editColumns applies As and Type.
func (r *request) editColumns(columns []rowset.Column) error {
	if r.as != "" {
		if len(columns) != 1 {
			return fmt.Errorf("pgtemp: As(%q) names the column of single values, but these rows have %d", r.as, len(columns))
		}
		columns[0].Name = r.as
	}
	for _, override := range r.types {
		i := slices.IndexFunc(columns, func(c rowset.Column) bool { return cmp.Or(c.Name, rowset.DefaultName) == override.Name })
		if i < 0 {
			return fmt.Errorf("pgtemp: a type is given for %q, which is not a column of the rows", override.Name)
		}
		columns[i].Type = override.Type
	}
	return nil
}

// Type gives a column another type, spelled as in SQL.
func Type(column, sqlType string) Option {
	return func(r *request) { r.types = append(r.types, Column{Name: column, Type: sqlType}) }
}

// As names the column of rows that are single values. The default is "value".
func As(column string) Option { return func(r *request) { r.as = column } }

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
// The table is created for the lease and dropped after it, so outside a live lease the name
// finds nothing of pgtemp's. After Wrap, such a lease must be taken in With or BeginTxFunc.
func Named(name string) Option { return func(r *request) { r.Name = name } }

// Refill lets a lost lease be rebuilt: by Restart, or else just before the next statement
// that names it. fn gets the lease with an empty table, and must put its rows back.
// The statement that revealed the loss still fails, and is never run again.
// It has no effect on the first lease of With.
func Refill(fn func(ctx context.Context, t *Table) error) Option {
	return func(r *request) { r.refill = fn }
}
