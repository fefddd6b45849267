// Package input binds rows to a statement of the user's in which sqltext.Input stands for them.
package input

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Arrays are faster than a table up to about a million values, and both sides hold them
// whole, several times over.
const (
	maxValues = 1 << 20
	maxBytes  = 32 << 20
)

// Statement is SQL with its rows and its own arguments, which may start with pgx's options.
type Statement struct {
	SQL  string
	Args []any
	Rows rowset.Source
	// NoTable is set if the end of the statement will not be seen.
	NoTable bool
	Owner   pool.Owner
}

// Bind returns the SQL and the arguments to give pgx. Any table lasts until the scope closes.
func Bind(ctx context.Context, conn *pgx.Conn, scope *session.Scope, st Statement) (sql string, args []any, err error) {
	mode, rewriter, values := pipeline.SplitArgs(st.Args)
	sql = st.SQL
	if rewriter != nil {
		sql, values, err = rewriter.RewriteQuery(ctx, conn, sql, values)
		if err != nil {
			return "", nil, err
		}
	}
	request := session.RelationRequest{
		Rows: st.Rows, MaxRows: maxValues, MaxValues: maxValues, MaxBytes: maxBytes,
		NoTable: st.NoTable, Analyze: true, Mode: mode, Owner: st.Owner,
	}
	var text string
	err = scope.WithRelation(ctx, request, func(rows *session.Relation) (err error) {
		text, err = replaceInput(conn, textKey{sql: sql, args: len(values), relation: rows.SQL(len(values) + 1)})
		args = slices.Concat(Options(st.Args), values, rows.Args())
		return err
	})
	return text, args, err
}

// Options returns pgx's options at the front of the arguments, but for a rewriter.
func Options(args []any) []any {
	_, _, values := pipeline.SplitArgs(args)
	return slices.DeleteFunc(slices.Clone(args[:len(args)-len(values)]), func(arg any) bool {
		_, isRewriter := arg.(pgx.QueryRewriter)
		return isRewriter
	})
}

type textKey struct {
	sql      string
	args     int
	relation string
}

var texts catalog.Cache[textKey, string]

func replaceInput(conn *pgx.Conn, key textKey) (string, error) {
	c := catalog.For(conn)
	return texts.Get(c, key, func() (string, error) {
		backslashes := c.Conn.Backslashes()
		if last := sqltext.LastParam(key.sql, backslashes); last > key.args {
			// It would be bound to the rows' first array.
			return "", fmt.Errorf("pgtemp: the statement uses $%d but has %d arguments", last, key.args)
		}
		return sqltext.ReplaceInput(key.sql, key.relation, backslashes)
	})
}
