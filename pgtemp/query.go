package pgtemp

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/input"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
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
// table is possible, as on a hot standby, they travel as arrays up to 768 MB.
//
// If Query has to begin a transaction, as on a type of your own, that ends when the rows
// close, and their Err reports a failed commit.
func Query[T any](ctx context.Context, db DB, rows []T, sql string, args ...any) (pgx.Rows, error) {
	st := input.Statement{SQL: sql, Args: args, Rows: rowset.Slice(rows), Owner: caller(db)}
	h, err := open(ctx, db)
	if err != nil {
		return failedRows(err), err
	}
	q := &scopedQuery{ctx: ctx, scope: scope{handle: h}}
	result, err := q.send(st)
	if err != nil {
		return failedRows(err), err
	}
	return result, nil
}

// scopedQuery is a call of Query, which keeps its connection and any table until its rows close.
type scopedQuery struct {
	ctx context.Context
	scope
}

// send closes the scope if it fails or panics. Otherwise the rows do.
func (q *scopedQuery) send(st input.Statement) (result pgx.Rows, err error) {
	defer func() {
		if result == nil {
			err = q.finish(cmp.Or(err, errPanicked))
		}
	}()
	q.start(q.handle.s)
	sql, args, err := input.Bind(q.ctx, q.handle.s.Conn(), q.leases, st)
	if err != nil {
		return nil, markTimeout(q.ctx, err)
	}
	inner, err := q.conn.Query(q.ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return &rows{Rows: inner, owner: q}, nil
}

func (*scopedQuery) resume() error { return nil }

func (q *scopedQuery) finish(err error) error { return q.close(q.ctx, err) }
