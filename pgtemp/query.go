package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Input stands for the rows in a statement given to Query. Write it in FROM, JOIN or
// USING or, for single values, after IN.
const Input = sqltext.Input

// Query runs one statement in which Input is a relation that holds the rows. The args
// are the statement's own, from $1, as for pgx's Query. Single values make the column
// "value", which an alias such as k(id) renames.
//
// The rows travel as array parameters, in the same round trip, or through a pooled table
// when they are too many for that to be light on memory. The result is the same. Where no
// table is possible, as on a hot standby, they travel as arrays at any size.
//
// If Query has to begin a transaction, as on a type of your own, that ends when the rows
// close, and their Err reports a failed commit.
func Query[T any](ctx context.Context, db DB, rows []T, sql string, args ...any) (pgx.Rows, error) {
	req := &session.Request{Rows: rowenc.FromSlice(rows)}
	wantsTable := session.WorthTable(&req.Rows)
	if wantsTable {
		req.Owner = caller(db)
	}
	return query(ctx, db, req, wantsTable, sql, args)
}

func query(ctx context.Context, db DB, req *session.Request, wantsTable bool, sql string, args []any) (pgx.Rows, error) {
	direct := directQuerier(db)
	if direct != nil && !wantsTable {
		return direct.Query(ctx, sql, arrayArgs(&req.Rows, args)...)
	}
	h, err := open(ctx, db)
	if err != nil {
		return failedRows(err), err
	}
	q := &scopedQuery{ctx: ctx, scope: scope{handle: h}}
	result, err := q.send(req, wantsTable, sql, args)
	if err != nil {
		return failedRows(err), err
	}
	return result, nil
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// directQuerier returns db if a statement with arrays needs nothing but db's own Query.
func directQuerier(db DB) querier {
	switch db := db.(type) {
	case *tx:
		return db
	case *Conn:
		if db != nil && db.s != nil {
			return db
		}
	case *pgx.Conn:
		if pgConnOf(db) != nil {
			return db
		}
	case *pgxpool.Pool:
		if db != nil {
			return db
		}
	}
	return nil
}

// arrayArgs returns the arguments with which pgx binds Input to the rows as arrays.
func arrayArgs(rows *rowenc.Source, args []any) []any {
	options, input, values := session.WithInput(rows, args)
	return slices.Concat(options, []any{input}, values)
}

// scopedQuery is a call of Query that holds a lease or a transaction until its rows close.
type scopedQuery struct {
	ctx context.Context
	scope
}

// send closes the scope if it fails or panics. Otherwise the rows do.
func (q *scopedQuery) send(req *session.Request, wantsTable bool, sql string, args []any) (result pgx.Rows, err error) {
	defer func() {
		if result == nil {
			err = q.finish(cmp.Or(err, errPanicked))
		}
	}()
	q.conn = &Conn{s: q.handle.s, via: q.handle.via}
	onTable := false
	if wantsTable {
		sql, onTable, err = q.loadTable(req, sql)
		if err != nil {
			return nil, err
		}
	}
	if !onTable {
		args = arrayArgs(&req.Rows, args)
	}
	inner, err := q.conn.Query(q.ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return &rows{Rows: inner, owner: q}, nil
}

// loadTable leases a table for the rows, and returns sql with that in place of Input.
// Where no table is possible, it returns sql as it is.
func (q *scopedQuery) loadTable(req *session.Request, sql string) (text string, onTable bool, err error) {
	q.start(q.handle.s)
	lease, err := q.leases.Open(q.ctx, req, false)
	if errors.Is(err, ErrUnavailable) {
		_ = q.endLeases(q.ctx, err) // returns what it was given
		return sql, false, nil
	}
	if err != nil {
		return "", false, markTimeout(q.ctx, err)
	}
	text, err = q.handle.s.OnTable(sql, lease)
	return text, true, err
}

func (*scopedQuery) resume() error { return nil }

func (q *scopedQuery) finish(err error) error { return q.close(q.ctx, err) }
