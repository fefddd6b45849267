package pgtempsql

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/input"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Query runs one statement in which pgtemp.Input holds the rows, as pgtemp.Query does.
// They always travel as array parameters, because a *sql.Rows gives no sign when it is
// closed. For millions of rows, With takes less memory.
//
// For the same reason it cannot end a transaction, and so refuses a type that has a BeginTx
// of its own. Call that, and pass the *sql.Tx.
func Query[T any](ctx context.Context, db DB, rows []T, query string, args ...any) (*sql.Rows, error) {
	if ownBeginner(db) != nil {
		return nil, fmt.Errorf("pgtemp: Query would go around the BeginTx of a %T; call that, and pass the *sql.Tx", db)
	}
	c := packStatement(rows, query, args, caller())
	var result *sql.Rows
	err := c.send(db, func(query string, args []any) (err error) {
		result, err = db.QueryContext(ctx, query, args...) //nolint:rowserrcheck // the caller's
		return err
	})
	if err != nil && result != nil {
		result.Close()
		return nil, err
	}
	return result, err
}

// Exec is Query for a statement that returns no rows. On a type that has a BeginTx of its own,
// it works in a transaction from that method.
func Exec[T any](ctx context.Context, db DB, rows []T, query string, args ...any) (sql.Result, error) {
	c := packStatement(rows, query, args, caller())
	var result sql.Result
	exec := func(db DB) error {
		return c.send(db, func(query string, args []any) (err error) {
			result, err = db.ExecContext(ctx, query, args...)
			return err
		})
	}
	var err error
	beginner := ownBeginner(db)
	if beginner == nil {
		err = exec(db)
	} else {
		err = transact(ctx, beginner, func(tx *sql.Tx) error { return exec(tx) })
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// Rows is pgtemp.Rows.
func Rows[T any](rows []T, opts ...pgtemp.Option) pgtemp.Relation { return pgtemp.Rows(rows, opts...) }

// packedStatement is a whole statement in one argument.
type packedStatement struct {
	st     input.Statement
	bound  input.Bound
	called bool
}

func packStatement[T any](rows []T, query string, args []any, site uintptr) *packedStatement {
	opts, args := input.Split[pgtemp.Option](args)
	return &packedStatement{st: input.Statement{SQL: query, Args: positional(args), Rows: Rows(rows, opts...), NoTable: true, Owner: pool.Owner{PC: site}}}
}

// send calls a method of db with the text and the arguments that bring the statement to pgx.
func (c *packedStatement) send(db DB, method func(query string, args []any) error) error {
	query := borrowSQL
	switch db.(type) {
	case *sql.DB, *sql.Conn, *sql.Tx: // they prepare nothing, so tracers may as well see the statement
		query = c.st.SQL
	}
	err := reach(&c.called, func() error { return method(query, append(input.Options(c.st.Args), c)) })
	return c.bound.Observe(err)
}

func (c *packedStatement) RewriteQuery(ctx context.Context, conn *pgx.Conn, _ string, _ []any) (_ string, _ []any, err error) {
	c.called = true
	s := session.For(conn)
	c.bound, err = input.Bind(ctx, s, s.Scope(true), c.st)
	_, _, values := pipeline.SplitArgs(c.bound.Args) // pgx has taken its options already
	return c.bound.SQL, values, err
}
