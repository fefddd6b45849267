package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Input stands for the rows in a statement given to Query. Write it in FROM, JOIN or
// USING or, for single values, after IN.
const Input = sqltext.Input

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Query runs one statement in which Input is a relation that holds the rows. The args
// are the statement's own, from $1, as for pgx's Query. Single values make the column
// "value", which an alias such as k(id) renames.
//
// The rows travel as array parameters, in the same round trip, or through a pooled table
// when they are too many for that to be light on memory. The result is the same. Where no
// table is possible, as on a hot standby, they travel as arrays at any size.
func Query[T any](ctx context.Context, db DB, rows []T, sql string, args ...any) (pgx.Rows, error) {
	source := rowenc.FromSlice(rows)
	q, ok := db.(querier)
	if !ok {
		err := unusable(db)
		return failedRows(err), err
	}
	if session.WorthTable(&source) {
		req := &session.Request{Rows: source, Owner: caller(db)}
		if result, err := queryTable(ctx, db, q, req, sql, args); err == nil {
			return result, nil
		} else if !errors.Is(err, ErrUnavailable) {
			return failedRows(err), err
		}
	}
	options, input, values := session.WithInput(&source, args)
	return q.Query(ctx, sql, slices.Concat(options, []any{input}, values)...)
}

// queryTable runs the statement against a lease that lasts until the rows are closed.
func queryTable(ctx context.Context, db DB, q querier, req *session.Request, sql string, args []any) (_ pgx.Rows, err error) {
	h, err := open(ctx, db)
	if err != nil {
		return nil, err
	}
	if h.borrowed != nil {
		q = &Conn{s: h.s}
	}
	end := &queryEnd{ctx, within{handle: h, scope: h.s.Scope(h.exposed)}}
	handedOver := false
	defer func() {
		if !handedOver {
			err = end.finish(cmp.Or(err, errInterrupted))
		}
	}()
	lease, err := end.scope.Open(ctx, req, false)
	if err == nil {
		sql, err = h.s.OnTable(sql, lease)
	}
	if err != nil {
		return nil, err
	}
	inner, err := q.Query(ctx, sql, args...)
	if err != nil {
		inner.Close()
		return nil, err
	}
	handedOver = true
	return &rows{Rows: inner, ender: end}, nil
}

type queryEnd struct {
	ctx context.Context
	within
}

func (*queryEnd) resume() error { return nil }

func (e *queryEnd) finish(err error) error {
	defer e.handle.release()
	return e.close(e.ctx, err)
}
