package pgtemp

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/session"
)

// resultOwner is told how the reading of a result goes.
type resultOwner interface {
	// resume comes before each read. It returns an error if no more rows are to be given out.
	resume() error
	// finish is called once, and returns the error for the user.
	finish(error) error
}

// rows tells its owner when a result ends.
type rows struct {
	pgx.Rows
	owner resultOwner
	ended bool
	err   error
}

func (r *rows) Close() { r.close(nil) }

// Conn gives out the pgx connection, on which SQL goes unseen.
func (r *rows) Conn() *pgx.Conn {
	conn := r.Rows.Conn()
	if conn != nil {
		session.For(conn).MarkUnwatched()
	}
	return conn
}

// close takes the reason for leaving rows unread, if that was not the caller's choice.
func (r *rows) close(reason error) {
	if r.ended {
		return
	}
	r.ended = true
	_ = r.owner.resume() // the rest must be read in any case
	r.Rows.Close()
	err := r.owner.finish(r.Rows.Err())
	r.err = cmp.Or(err, reason)
}

func (r *rows) Next() bool {
	if r.ended {
		return false
	}
	ctxErr := r.owner.resume()
	if !r.Rows.Next() {
		r.Close()
	} else if ctxErr != nil {
		r.close(ctxErr)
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
func failedRows(err error) pgx.Rows { return pipeline.FailedRows(err) }

// row is the result of QueryRow.
type row struct {
	call
	inner pgx.Row
}

func (r *row) send(ctx context.Context, c *Conn, sql string, args []any) {
	text, err := r.start(ctx, c, sql, args)
	if err == nil {
		r.inner = r.st.Sender().QueryRow(ctx, text, args...)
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
