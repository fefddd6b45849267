package pgtempsql

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/session"
)

// driverStmt is a prepared statement. Each use sends its text like any other statement's,
// and pgx finds by that text what was prepared.
type driverStmt struct {
	conn  *conn
	query string
	inner driver.Stmt // nil if the server is to get other text
	// needsTypes is set if nothing was prepared, and the connection's exec mode asks for no types.
	needsTypes bool
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	stmt := &driverStmt{conn: c, query: query}
	if isBorrowSQL(query) {
		return stmt, nil
	}
	if c.mayRewrite(query) {
		stmt.needsTypes = pipeline.Untyped(pipeline.For(c.inner.Conn()).Mode())
		return stmt, nil // pgx's caches, which are bounded, hold what is sent
	}
	err := c.session.Run(ctx, nil, "", nil, func(session.Sender, string) (err error) {
		stmt.inner, err = c.inner.PrepareContext(ctx, query)
		return err
	})
	if err != nil {
		return nil, err
	}
	return stmt, nil
}

// mayRewrite reports whether the server may get other text than the query's.
func (c *conn) mayRewrite(query string) bool {
	backslashes := pipeline.For(c.inner.Conn()).Backslashes()
	if c.mayFold(query, sqltext.LastParam(query, backslashes)) {
		return true
	}
	for _, part := range sqltext.Scan(query, backslashes) {
		for _, ref := range part.Refs {
			if ref.Lease != 0 {
				return true
			}
		}
	}
	return false
}

func (s *driverStmt) NumInput() int {
	if s.inner == nil {
		return -1 // pgx checks the count
	}
	return s.inner.NumInput()
}

func (s *driverStmt) Close() error {
	if s.inner == nil {
		return nil
	}
	return s.inner.Close()
}

func (s *driverStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, s.typed(args))
}

func (s *driverStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, s.typed(args))
}

// typed has pgx encode the arguments for their parameters' types. It does that for a prepared
// statement in every exec mode, so it must for one that the server was not asked to prepare.
func (s *driverStmt) typed(args []driver.NamedValue) []driver.NamedValue {
	if !s.needsTypes {
		return args
	}
	return slices.Concat([]driver.NamedValue{{Value: pgx.QueryExecModeCacheDescribe}}, args)
}

// database/sql calls these two only on a statement that lacks the methods above.

func (*driverStmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (*driverStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
