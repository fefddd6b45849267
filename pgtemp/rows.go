package pgtemp

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/session"
)

// call is a statement whose outcome arrives after the method that sent it has returned.
type call struct {
	ctx  context.Context
	s    *session.Session
	st   session.Statement
	done bool
	err  error
}

// start returns the text to send. If it fails, so has the call.
func (k *call) start(ctx context.Context, c *Conn, sql string, args []any) (text string, err error) {
	if err = k.open(ctx, c); err == nil {
		text, err = c.s.Add(ctx, &k.st, sql, args)
	}
	k.done, k.err = err != nil, err
	return text, err
}

func (k *call) open(ctx context.Context, c *Conn) error {
	k.ctx, k.s = ctx, c.s
	if err := c.check(); err != nil {
		return err
	}
	return c.s.Start(ctx, &k.st)
}

// resume comes before reading more of the results. It returns the context's error where pgx will not.
func (k *call) resume() error {
	if !k.done && k.ctx.Err() != nil && k.s.Cancels() {
		return k.ctx.Err()
	}
	return nil
}

func (k *call) finish(err error) error {
	if !k.done {
		k.done, k.err = true, k.s.Finish(k.ctx, &k.st, err)
	}
	return k.err
}

// Query is pgx's Query.
func (c *Conn) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	r := new(queryRows)
	r.ender = &r.call
	text, err := r.call.start(ctx, c, sql, args)
	if err != nil {
		return failedRows(err), err
	}
	if r.Rows, err = c.s.Conn().Query(ctx, text, args...); err != nil {
		r.Close()
	}
	return r, r.err
}

// queryRows keeps a query to one allocation.
type queryRows struct {
	rows
	call call
}

// ender follows the reading of a result.
type ender interface {
	// resume returns an error if no more rows are to be given out.
	resume() error
	// finish is called once, and returns the error for the user.
	finish(error) error
}

// rows passes the end of a result to an ender.
type rows struct {
	pgx.Rows
	ender ender
	ended bool
	err   error
}

func (r *rows) Close() { r.close(nil) }

// Conn gives out the pgx connection, on which SQL goes unseen.
func (r *rows) Conn() *pgx.Conn {
	conn := r.Rows.Conn()
	if conn != nil {
		session.For(conn).NoteRawAccess()
	}
	return conn
}

// close takes the reason for leaving rows unread, if that was not the caller's choice.
func (r *rows) close(cut error) {
	if !r.ended {
		r.ended = true
		_ = r.ender.resume()
		r.Rows.Close()
		r.err = cmp.Or(r.ender.finish(r.Rows.Err()), cut)
	}
}

func (r *rows) Next() bool {
	if r.ended {
		return false
	}
	late := r.ender.resume()
	if !r.Rows.Next() {
		r.Close()
	} else if late != nil {
		r.close(late)
	}
	return !r.ended
}

// Err ends the rows if pgx has already closed them over an error.
func (r *rows) Err() error {
	if !r.ended && r.Rows.Err() != nil {
		r.Close()
	}
	return r.err
}

func (r *rows) Scan(dest ...any) error {
	err := r.Rows.Scan(dest...)
	if err != nil && r.Err() != nil {
		return r.err
	}
	return err
}

// failedRows returns closed rows that report err.
func failedRows(err error) pgx.Rows {
	inner, _ := pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	return noRows{inner}
}

type noRows struct{ pgx.Rows }

func (noRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (noRows) TypeMap() *pgtype.Map                         { return pgtype.NewMap() }
func (r noRows) Scan(...any) error                          { return r.Err() }

// QueryRow is pgx's QueryRow.
func (c *Conn) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	r := new(row) // small enough to inline, which keeps this off the heap
	r.send(ctx, c, sql, args)
	return r
}

type row struct {
	call
	inner pgx.Row
}

func (r *row) send(ctx context.Context, c *Conn, sql string, args []any) {
	if text, err := r.start(ctx, c, sql, args); err == nil {
		r.inner = c.s.Conn().QueryRow(ctx, text, args...)
	}
}

func (r *row) Scan(dest ...any) error {
	if r.done {
		return r.err
	}
	_ = r.resume() // one row is not worth cutting short
	return r.finish(r.inner.Scan(dest...))
}

func failedRow(err error) pgx.Row { return &row{call: call{done: true, err: err}} }
