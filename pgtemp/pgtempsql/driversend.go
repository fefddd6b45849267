package pgtempsql

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/session"
)

// statement is one statement of the user's on its way through the session.
type statement struct {
	session.Statement
	// text and args are what pgx is to get.
	text string
	args []any

	finished bool
	err      error
}

// start has the session check the query, and folds its long lists. Unless it fails, finish must follow.
func (st *statement) start(ctx context.Context, c *conn, query string, named []driver.NamedValue) error {
	query, args, err := c.bindInputs(ctx, query, values(named))
	if err != nil {
		return err
	}
	if err := c.session.Start(ctx, &st.Statement, nil); err != nil {
		return err
	}
	st.args = args
	st.text, err = st.Add(query, args)
	if err != nil || !c.mayFold(st.text, len(args)) {
		return err
	}
	// Folding asks the server about the statement, so its tables must be there.
	err = st.sendLoads()
	if err == nil {
		st.text, st.args, err = fold.Fold(ctx, c.inner.Conn(), st.text, args)
	}
	if err != nil {
		return st.finish(badConnIfUnsent(err))
	}
	return nil
}

func (c *conn) mayFold(query string, args int) bool { return c.folds && fold.MayFold(query, args) }

// sendLoads sends now any loads that were to go with the statement.
func (st *statement) sendLoads() (err error) {
	if st.Carries() {
		st.text, err = st.SendAlone()
	}
	return err
}

// finish reports the outcome, once, and returns the error for the user.
func (st *statement) finish(err error) error {
	if !st.finished {
		st.finished = true
		st.err = st.Finish(err)
	}
	return st.err
}

// bindInputs unpacks a statement from Query. Left to pgx, that would come after the session's check.
func (c *conn) bindInputs(ctx context.Context, query string, args []any) (string, []any, error) {
	_, rewriter, _ := pipeline.SplitArgs(args)
	packed, ok := rewriter.(*packedStatement)
	if !ok {
		return query, args, nil
	}
	if c.closed() {
		return "", nil, driver.ErrBadConn
	}
	options := args[:len(args)-1]
	query, bound, err := packed.RewriteQuery(ctx, c.inner.Conn(), query, nil)
	return query, slices.Concat(options, bound), err
}

func values(named []driver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
	}
	return args
}

func namedValues(args []any) []driver.NamedValue {
	named := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}

// badConnIfUnsent lets database/sql try another connection, by the same rule as stdlib.
func badConnIfUnsent(err error) error {
	if err != nil && pgconn.SafeToRetry(err) {
		return driver.ErrBadConn
	}
	return err
}

// isBorrowSQL allows for the comment that instrumentation may add.
func isBorrowSQL(query string) bool { return strings.Contains(query, borrowSQL) }

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if isBorrowSQL(query) {
		b, ok := ctx.Value(borrowerKey{}).(*borrower)
		if ok {
			return driver.RowsAffected(0), c.lendTo(b)
		}
	}
	var st statement
	if err := st.start(ctx, c, query, args); err != nil {
		return nil, err
	}
	if c.closed() {
		return nil, st.finish(driver.ErrBadConn)
	}
	tag, err := st.Sender().Exec(ctx, st.text, st.args...)
	return driver.RowsAffected(tag.RowsAffected()), st.finish(badConnIfUnsent(err))
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	st := new(statement)
	if err := st.start(ctx, c, query, args); err != nil {
		return nil, err
	}
	rows, err := c.query(ctx, st)
	if err != nil {
		return nil, st.finish(err)
	}
	if !c.busy() {
		// There were no rows, so the next statement may come before their Close.
		_ = st.finish(nil) // Close reports it
	}
	return rows, nil
}

// query sends the statement and waits for its first row. That is stdlib's job, unless a load
// is to go in the same round trip: stdlib can only read what it has sent itself.
func (c *conn) query(ctx context.Context, st *statement) (driver.Rows, error) {
	if st.Carries() && !stdlibScansColumns {
		return queryWithLoad(ctx, st, c.inner.Conn().TypeMap())
	}
	if err := st.sendLoads(); err != nil {
		return nil, err
	}
	rows, err := c.inner.QueryContext(ctx, st.text, namedValues(st.args))
	if err != nil {
		return nil, err
	}
	return &stdlibRows{Rows: rows.(*stdlib.Rows), statement: st}, nil
}

// From Go 1.27, stdlib's rows scan into slices and pgtype's types as well, which pgxRows cannot.
var _, stdlibScansColumns = any((*stdlib.Rows)(nil)).(interface{ NextRow() error })

// stdlibRows tells the session when stdlib's rows end.
type stdlibRows struct {
	*stdlib.Rows
	statement *statement
}

func (r *stdlibRows) Close() error { return r.statement.finish(r.Rows.Close()) }
