package session

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// RelationRequest asks for rows in a form that one statement can read.
type RelationRequest struct {
	Rows rowset.Source
	// MaxRows, MaxValues and MaxBytes are the most that travel as array parameters. More go
	// through a table. Where none is possible, arrays carry up to 768 MB.
	MaxRows, MaxValues, MaxBytes int
	// NoTable is set if the statement's end will not be seen, so that no table could be emptied.
	NoTable bool
	// Analyze is set if a table needs column statistics, as it does for a join.
	Analyze bool
	// Mode is the exec mode in which pgx will send Args. Zero is the connection's own.
	Mode  pgx.QueryExecMode
	Owner pool.Owner
}

// Relation is rows that a statement can read: array parameters, or a table that lasts until its scope closes.
type Relation struct {
	rows  *relation.Rows
	table string
}

// Len returns the number of rows.
func (r *Relation) Len() int { return r.rows.Count }

// InTable reports whether the rows are in a table, and so have no arguments.
func (r *Relation) InTable() bool { return r.rows.Copied }

// SQL returns a query that gives the rows. Its parameters, if any, are numbered from firstParam.
func (r *Relation) SQL(firstParam int) string { return r.SQLWhere(firstParam, "") }

// SQLWhere is SQL with a condition, unless that is empty.
func (r *Relation) SQLWhere(firstParam int, condition string) string {
	switch {
	case !r.InTable():
		return r.rows.SelectWhere(firstParam, condition)
	case condition == "":
		return "TABLE " + r.table
	}
	return "SELECT * FROM " + r.table + " WHERE " + condition
}

// Scalars reports whether the rows are single values that are not arrays.
func (r *Relation) Scalars() bool { return r.rows.Layout().Scalars() }

// List returns single values as one array, in place of SQL and Args: an expression with the given
// parameter, and its argument. The expression is empty if the rows cannot take that form.
func (r *Relation) List(param int) (sql string, arg any) { return r.rows.List(param) }

// Args returns the values of those parameters, for pgx. A tracer that prints them shows no rows.
func (r *Relation) Args() []any {
	if r.InTable() {
		return nil
	}
	return r.rows.Args()
}

// Arrays is Args in PostgreSQL's binary format, valid until the call that made the relation returns.
func (r *Relation) Arrays() [][]byte {
	if r.InTable() {
		return nil
	}
	return r.rows.Arrays()
}

// WithRelation calls use with the request's rows. If a type proves to have changed since it
// was last looked up, it does so once more, unless a stream has been read.
func (sc *Scope) WithRelation(ctx context.Context, req RelationRequest, use func(*Relation) error) error {
	s := sc.session
	if s.backend.wire.Busy() {
		return pipeline.ErrBusy
	}
	s.catchUp(ctx)
	resume := s.restarts.suspend()
	defer resume()
	mode := req.Mode
	if mode == 0 {
		mode = s.backend.wire.Mode()
	}
	options := relation.Options{
		Limit:    relation.Limit{Rows: req.MaxRows, SliceValues: req.MaxValues, Bytes: req.MaxBytes},
		Literals: pipeline.Untyped(mode),
	}
	err := relation.Use(ctx, s.backend.catalog, req.Rows, func(layout *relation.Layout) error {
		if layout.ChecksFirst() {
			if err := s.backend.wire.Send(ctx, pipeline.Batch{Guarded: layout.Check()}); err != nil {
				return err
			}
		}
		var staged *Lease
		options.Table = func() (table *relation.Table, err error) {
			staged, table, err = sc.stage(ctx, &req, layout)
			return table, err
		}
		rows, err := layout.Read(ctx, req.Rows, options)
		if err != nil {
			return err
		}
		defer rows.Close()
		r := &Relation{rows: rows}
		if rows.Copied {
			staged.noteAdded(loadSize{rows.Count, rows.Bytes}, req.Analyze)
			r.table = qualified(staged.TableName())
		}
		return use(r)
	})
	return s.registry.observe(ctx, err)
}

// stage leases an empty table for a relation's rows. It returns nil if none is possible.
func (sc *Scope) stage(ctx context.Context, req *RelationRequest, layout *relation.Layout) (*Lease, *relation.Table, error) {
	isSystemColumn := func(name string) bool { return slices.Contains(systemColumns, name) }
	if req.NoTable || slices.ContainsFunc(layout.Names, isSystemColumn) {
		return nil, nil, nil
	}
	class := pool.Unsized
	if req.Analyze {
		class = pool.Large
	}
	var table *relation.Table
	l, err := sc.open(ctx, Request{Owner: req.Owner}, false, func(h *handout) (err error) {
		h.lease.layout = layout
		table, err = h.startCopy(ctx, class, loadSize{})
		return err
	})
	switch {
	case errors.Is(err, ErrUnavailable):
		return nil, nil, nil
	case err != nil:
		return nil, nil, err
	case !req.Analyze:
		table.After = nil
	}
	return l, table, nil
}
