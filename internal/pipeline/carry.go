package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// pgx cannot put statements of ours in front of one of the user's, except in a batch, which
// tracers show as such. So such a statement is sent here, as pgx would send it from its cache.

// UserQuery is a statement of the user's, with pgx's options taken off its arguments.
type UserQuery struct {
	SQL          string
	args         []any
	formats      pgx.QueryResultFormats
	formatsByOID pgx.QueryResultFormatsByOID
	// unprepared is set for an Exec without arguments, which pgx has the server parse each time.
	// A prepared one would keep the first value of a literal such as 'today'.
	unprepared bool
}

// CanCarry reports whether a statement with these arguments can be sent by Carry.
func (c *Conn) CanCarry(args []any) bool {
	mode, _, _ := SplitArgs(args)
	if mode == 0 {
		mode = c.mode
	}
	return c.Prepares && mode == pgx.QueryExecModeCacheStatement
}

// NewUserQuery applies the options among the arguments.
func (c *Conn) NewUserQuery(ctx context.Context, sql string, args []any, isExec bool) (q UserQuery, err error) {
	_, rewriter, values := SplitArgs(args)
	q = UserQuery{SQL: sql, args: values}
	for _, option := range args[:len(args)-len(values)] {
		switch option := option.(type) {
		case pgx.QueryResultFormats:
			q.formats = option
		case pgx.QueryResultFormatsByOID:
			q.formatsByOID = option
		}
	}
	if rewriter != nil {
		q.SQL, q.args, err = rewriter.RewriteQuery(ctx, c.conn, sql, values)
		if err != nil {
			return q, fmt.Errorf("rewrite query failed: %w", err)
		}
	}
	q.unprepared = isExec && len(q.args) == 0
	return q, nil
}

// IsReady reports whether Carry can send the statement, or else it must first be prepared.
func (c *Conn) IsReady(q UserQuery) bool { return q.unprepared || c.Described(q.SQL) != nil }

// Described returns the description of a statement that is prepared now, or nil.
func (c *Conn) Described(sql string) *pgconn.StatementDescription {
	c.prepared.forgetIfFull()
	return c.prepared.bySQL[sql].description
}

// Prepare prepares a statement. With guarded set, its failure aborts no transaction.
func (c *Conn) Prepare(ctx context.Context, sql string, guarded bool) error {
	statements := []Statement{{SQL: sql, onlyPrepare: true}}
	if guarded {
		return c.Send(ctx, Batch{Guarded: statements})
	}
	return c.Send(ctx, Batch{Body: statements})
}

// ErrNotSent matches an error from Carry if the user's statement has not run, and may be sent again.
var ErrNotSent = errors.New("pgtemp: the statement was not sent")

// Carry sends a batch and then a statement that is ready, in one round trip. If it
// returns rows, the batch has succeeded, and their Close calls done. kept is false if the
// statement failed outside a transaction, and so took the batch with it.
func (c *Conn) Carry(ctx context.Context, b Batch, q UserQuery, done func(kept bool)) (*Rows, error) {
	if !c.IsReady(q) {
		return nil, ErrNotSent
	}
	description := c.Described(q.SQL)
	var params pgx.ExtendedQueryBuilder
	if !q.unprepared {
		if err := q.encode(&params, c.conn.TypeMap(), description); err != nil {
			c.prepared.forget(q.SQL) // a parameter's type may have changed
			return nil, err
		}
	}

	t := c.newTrip(&b)
	p := c.conn.PgConn().StartPipeline(ctx)
	c.queue(p, &t)
	if q.unprepared {
		p.SendQueryParams(q.SQL, nil, nil, nil, nil)
	} else {
		p.SendQueryStatement(description, params.ParamValues, params.ParamFormats, params.ResultFormats)
	}
	succeeded, err := c.read(p, t.all)
	if err != nil {
		_ = p.Close() // it reports the same error
		err = c.rollBackTrip(ctx, &t, succeeded, err)
		if c.forgetIfDeallocated(err) || errors.Is(err, ErrInGuard) {
			return nil, errors.Join(ErrNotSent, err)
		}
		return nil, err
	}

	r := &Rows{conn: c, sql: q.SQL, pipeline: p, done: done}
	result, err := p.GetResults()
	r.reader, _ = result.(*pgconn.ResultReader)
	r.Rows = pgx.RowsFromResultReader(c.conn.TypeMap(), r.reader)
	if err != nil {
		r.err = err
		r.Close()
	}
	return r, nil
}

func (q *UserQuery) encode(params *pgx.ExtendedQueryBuilder, types *pgtype.Map, description *pgconn.StatementDescription) error {
	if len(description.ParamOIDs) != len(q.args) {
		return fmt.Errorf("expected %d arguments, got %d", len(description.ParamOIDs), len(q.args))
	}
	if err := params.Build(types, description, q.args); err != nil {
		return err
	}
	switch {
	case q.formatsByOID != nil:
		for i, field := range description.Fields {
			params.ResultFormats[i] = q.formatsByOID[field.DataTypeOID]
		}
	case q.formats != nil:
		params.ResultFormats = q.formats
	}
	return nil
}

// Rows is the result of a statement that carried a batch.
type Rows struct {
	pgx.Rows
	// OnClose, if set, is called last of all by Close.
	OnClose func()

	conn     *Conn
	sql      string
	pipeline *pgconn.Pipeline
	reader   *pgconn.ResultReader // nil if the statement failed before its first row
	done     func(kept bool)
	closed   bool
	err      error
}

// Closed reports whether Close has run.
func (r *Rows) Closed() bool { return r.closed }

// Close reads to the end of the round trip, where a commit can still fail.
func (r *Rows) Close() {
	if r.closed {
		return
	}
	r.closed = true
	r.Rows.Close()
	serverErr := r.err
	if r.reader != nil {
		_, serverErr = r.reader.Close()
	}
	closeErr := r.pipeline.Close()
	if serverErr == nil {
		serverErr = closeErr
	}
	r.err = r.Rows.Err()
	if r.err == nil {
		r.err = serverErr
	}
	if serverErr != nil {
		r.conn.prepared.forget(r.sql) // its result's type may have changed
	}
	r.done(serverErr == nil || r.conn.Status() != Idle)
	if r.OnClose != nil {
		r.OnClose()
	}
}

// Next closes the rows after the last, as pgx's does.
func (r *Rows) Next() bool {
	if !r.closed && r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

// Scan gives a RowScanner these rows, since the ones inside know no connection.
func (r *Rows) Scan(dest ...any) error {
	if len(dest) == 1 {
		if scanner, ok := dest[0].(pgx.RowScanner); ok {
			return r.Rows.Scan(scannerOf{scanner, r})
		}
	}
	return r.Rows.Scan(dest...)
}

type scannerOf struct {
	scanner pgx.RowScanner
	rows    pgx.Rows
}

func (s scannerOf) ScanRow(pgx.Rows) error { return s.scanner.ScanRow(s.rows) }

// Err closes the rows if pgx has given up on them, as it does when a value cannot be scanned.
func (r *Rows) Err() error {
	if r.Rows.Err() != nil {
		r.Close()
	}
	return r.err
}

// Conn returns the connection.
func (r *Rows) Conn() *pgx.Conn { return r.conn.conn }

// TraceQuery shows the user's tracer the start of a statement of theirs. Call the result at its end.
func (c *Conn) TraceQuery(ctx context.Context, sql string, args []any) (context.Context, func(pgconn.CommandTag, error)) {
	if c.tracer == nil {
		return ctx, func(pgconn.CommandTag, error) {}
	}
	ctx = c.tracer.TraceQueryStart(ctx, c.conn, pgx.TraceQueryStartData{SQL: sql, Args: args})
	return ctx, func(tag pgconn.CommandTag, err error) {
		c.tracer.TraceQueryEnd(ctx, c.conn, pgx.TraceQueryEndData{CommandTag: tag, Err: err})
	}
}
