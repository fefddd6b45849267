package pgtemp

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/input"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Input stands for the rows in a statement given to Query or Exec. Write it in FROM, JOIN or
// USING, or after IN or NOT IN.
const Input = sqltext.Input

// InputRows is a further input of a statement. See [Rows].
type InputRows = input.Rows

// Rows makes an argument of Query or Exec whose parameter stands for a relation, as Input does:
//
//	"SELECT … FROM " + pgtemp.Input + " a JOIN $1 b USING (id)"
//
// The options are those that Input takes.
func Rows[T any](rows []T, opts ...Option) InputRows {
	if len(opts) == 0 {
		return input.NewRows(rowset.Slice(rows), "", nil)
	}
	req := newRequest(pool.Owner{}, opts)
	req.setRows(rowset.Slice(rows))
	return input.NewRows(req.Rows, req.Owner.Label, req.refuseTableOptions())
}

// Query runs one statement in which Input is a relation that holds the rows. Single values
// make the column "value", unless [As] names it.
//
// The args are the statement's own, from $1, as for pgx's Query. [Rows] among them is a further
// input. As, Like, Ordinal, Owner and Type among them apply to Input, and are not counted as
// parameters. Other options need a lease, and are refused.
//
// A column that has no type from a tag or an option takes the one that a parameter would have
// in its place. The first call with a statement asks the server.
//
// The rows travel as array parameters, in the same round trip, or through a pooled table
// when they are too many for that to be light on memory. The result is the same. Where no
// table is possible, as on a hot standby, they travel as arrays up to 768 MB.
//
// If Query has to begin a transaction, as on a type of your own, that ends when the rows
// close, and their Err reports a failed commit.
func Query[T any](ctx context.Context, db DB, rows []T, sql string, args ...any) (pgx.Rows, error) {
	q, err := openStatement(ctx, db, newStatement(rows, sql, args, caller(db)))
	if err != nil {
		return failedRows(err), err
	}
	result, err := q.query()
	if err != nil {
		return failedRows(err), err
	}
	return result, nil
}

// Exec is Query for a statement that returns no rows. Its error includes that of a failed commit.
func Exec[T any](ctx context.Context, db DB, rows []T, sql string, args ...any) (pgconn.CommandTag, error) {
	q, err := openStatement(ctx, db, newStatement(rows, sql, args, caller(db)))
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	tag, err := q.exec()
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return tag, nil
}

func newStatement[T any](rows []T, sql string, args []any, owner pool.Owner) input.Statement {
	opts, args := input.Split[Option](args)
	return input.Statement{SQL: sql, Args: args, Rows: Rows(rows, opts...), Owner: owner}
}

// inputStatement is a call of Query or Exec, which keeps its connection and any table until its result ends.
type inputStatement struct {
	ctx context.Context
	scope
	statement input.Statement
	bound     input.Bound
}

func openStatement(ctx context.Context, db DB, st input.Statement) (*inputStatement, error) {
	h, err := open(ctx, db)
	if err != nil {
		return nil, err
	}
	return &inputStatement{ctx: ctx, scope: scope{handle: h}, statement: st}, nil
}

// run binds the statement and calls send. If a type proves to have changed before anything
// has run, and no transaction is aborted by that, it does so once more.
func (q *inputStatement) run(send func() error) error {
	q.start(q.handle.s)
	err := q.runOnce(send)
	if q.bound.Outdated(err) && q.conn.idle() {
		return q.runOnce(send)
	}
	return err
}

func (q *inputStatement) runOnce(send func() error) (err error) {
	q.bound, err = input.Bind(q.ctx, q.handle.s, q.leases, q.statement)
	if err != nil {
		return markTimeout(q.ctx, err)
	}
	return q.bound.Observe(send())
}

func (q *inputStatement) exec() (tag pgconn.CommandTag, err error) {
	err = errPanicked
	defer func() { err = q.close(q.ctx, err) }()
	err = q.run(func() (err error) {
		tag, err = q.conn.Exec(q.ctx, q.bound.SQL, q.bound.Args...)
		return err
	})
	return tag, err
}

// query closes the scope if it fails or panics. Otherwise the rows do.
func (q *inputStatement) query() (result pgx.Rows, err error) {
	defer func() {
		if result == nil {
			err = q.close(q.ctx, cmp.Or(err, errPanicked))
		}
	}()
	var inner pgx.Rows
	err = q.run(func() (err error) {
		inner, err = q.conn.Query(q.ctx, q.bound.SQL, q.bound.Args...)
		if err != nil || len(inner.FieldDescriptions()) > 0 {
			return err
		}
		// The server describes the columns once it has planned the statement, so it may have failed to.
		inner = &peekedRows{Rows: inner, hasRow: inner.Next()}
		return inner.Err()
	})
	if err != nil {
		return nil, err
	}
	return &rows{Rows: inner, owner: q}, nil
}

func (*inputStatement) resume() error { return nil }

func (q *inputStatement) finish(err error) error { return q.close(q.ctx, q.bound.Observe(err)) }

// peekedRows are rows whose first Next has been called already.
type peekedRows struct {
	pgx.Rows
	hasRow bool
}

func (r *peekedRows) Next() bool {
	if r.hasRow {
		r.hasRow = false
		return true
	}
	return r.Rows.Next()
}
