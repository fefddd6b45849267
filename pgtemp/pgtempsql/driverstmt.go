package pgtempsql

import (
	"context"
	"database/sql/driver"
	"errors"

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
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	stmt := &driverStmt{conn: c, query: query}
	if c.mayRewrite(query) {
		return stmt, nil // pgx's statement cache, which is bounded, prepares what is sent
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
	if isBorrowSQL(query) || c.mayFold(query, sqltext.LastParam(query, backslashes)) {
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
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s *driverStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

// database/sql calls these two only on a statement that lacks the methods above.

func (*driverStmt) Exec([]driver.Value) (driver.Result, error) { return nil, errors.ErrUnsupported }
func (*driverStmt) Query([]driver.Value) (driver.Rows, error)  { return nil, errors.ErrUnsupported }
