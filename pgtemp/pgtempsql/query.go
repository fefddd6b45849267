package pgtempsql

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/input"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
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
	c := &carried{st: input.Statement{SQL: query, Args: slices.Clone(args), Rows: rowset.Slice(rows), NoTable: true, Owner: pool.Owner{PC: caller()}}}
	for i, arg := range args {
		if named, ok := arg.(sql.NamedArg); ok {
			c.st.Args[i] = named.Value // the driver goes by position
		}
	}
	options := input.Options(args)
	switch db.(type) {
	case *sql.DB, *sql.Conn, *sql.Tx: // they prepare nothing, so tracers may as well see the statement
	default:
		query = carrier
	}
	var result *sql.Rows
	err := reach(&c.called, func() (err error) {
		result, err = db.QueryContext(ctx, query, append(options, c)...) //nolint:rowserrcheck // the caller's
		return err
	})
	if err != nil && result != nil {
		result.Close()
		return nil, err
	}
	return result, err
}

// carried is a whole statement in one argument.
type carried struct {
	st     input.Statement
	called bool
}

func (c *carried) RewriteQuery(ctx context.Context, conn *pgx.Conn, _ string, _ []any) (string, []any, error) {
	c.called = true
	query, args, err := input.Bind(ctx, conn, session.For(conn).Scope(true), c.st)
	_, _, values := pipeline.SplitArgs(args) // pgx has taken its options already
	return query, values, err
}
