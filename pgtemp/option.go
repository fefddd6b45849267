package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Option adjusts a lease, or an input of Query or Exec.
type Option func(*request)

// request is a session.Request, and the options that are yet to be applied to it.
type request struct {
	session.Request
	types   []Column
	as      string
	like    []string // the table's name, after its schema if one is given
	ordinal *string
	refill  func(context.Context, *Table) error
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
	if r.types != nil || r.as != "" || r.like != nil || r.ordinal != nil {
		r.Rows = rowset.Edit(r.Rows, r.editRowColumns)
	}
	if r.ordinal != nil {
		r.Rows = rowset.Numbered(r.Rows, *r.ordinal)
	}
}

// editRowColumns applies As, Type and Like.
func (r *request) editRowColumns(columns []rowset.Column) error {
	if r.ordinal != nil && *r.ordinal == "" {
		return errors.New("pgtemp: Ordinal needs a name for its column")
	}
	for _, part := range r.like {
		if err := pool.CheckIdentifier(part); err != nil {
			return fmt.Errorf("pgtemp: Like: table %w", err)
		}
	}
	if r.like != nil {
		table := pgx.Identifier(r.like).Sanitize()
		for i := range columns {
			columns[i].Like = table
		}
	}
	return r.nameAndType(columns)
}

// editColumns applies the options to the columns of a query's result.
func (r *request) editColumns(columns []rowset.Column) error {
	switch {
	case r.like != nil:
		return errors.New("pgtemp: LoadQuery cannot take Like; its columns have the query's types, so cast in the query")
	case r.ordinal != nil:
		return errors.New("pgtemp: LoadQuery cannot take Ordinal; select row_number() OVER (ORDER BY …) in the query")
	}
	return r.nameAndType(columns)
}

// nameAndType applies As and Type.
func (r *request) nameAndType(columns []rowset.Column) error {
	if r.as != "" {
		if len(columns) != 1 {
			return fmt.Errorf("pgtemp: As(%q) names the column of single values, but these rows have %d", r.as, len(columns))
		}
		columns[0].Name = r.as
	}
	for _, override := range r.types {
		i := slices.IndexFunc(columns, func(c rowset.Column) bool { return cmp.Or(c.Name, rowset.DefaultName) == override.Name })
		if i < 0 {
			i = slices.IndexFunc(columns, func(c rowset.Column) bool { return matches(c, override.Name) })
		}
		if i < 0 {
			return fmt.Errorf("pgtemp: a type is given for %q, which is not a column of the rows", override.Name)
		}
		columns[i].Type = override.Type
	}
	return nil
}

// matches reports whether Like could give the column that name.
func matches(c rowset.Column, name string) bool {
	place, _ := c.Match([]string{name}) // one name cannot be ambiguous
	return c.Like != "" && place == 0
}

// refuseTableOptions reports an option that an input, which is not always a table, cannot honour.
func (r *request) refuseTableOptions() error {
	var option string
	switch {
	case r.Key != nil:
		option = "PrimaryKey"
	case r.Indexes != nil:
		option = "Index"
	case r.Name != "":
		option = "Named"
	case r.refill != nil:
		option = "Refill"
	default:
		return nil
	}
	return fmt.Errorf("pgtemp: %s needs a table, and the input of Query or Exec is not one; use With or Load", option)
}

// Like gives the columns the types and collations of a table's or a view's, which the search
// path finds. Fields match its columns as in pgx's RowToStructByName, and take their names. A
// tag or Type still wins, and a column that the table lacks is typed as if Like were not given.
func Like(table string) Option { return func(r *request) { r.like = []string{table} } }

// LikeIn is Like for a table in the given schema.
func LikeIn(schema, table string) Option {
	return func(r *request) { r.like = []string{schema, table} }
}

// Ordinal adds a last column, a bigint that holds each row's place in the input, from 1.
// On a lease, Append goes on counting.
func Ordinal(column string) Option { return func(r *request) { r.ordinal = &column } }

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
