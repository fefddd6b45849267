package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/session"
)

// tx is the pgx.Tx of a Conn: a transaction, a savepoint, or what With gives its callback.
// Each statement goes through the Conn. After Commit or Rollback, every method returns
// pgx.ErrTxClosed.
type tx struct {
	pgx.Tx // one of pgx's, on the backend where this began

	conn   *Conn
	parent *tx
	// end commits or rolls back.
	end    func(ctx context.Context, commit bool) error
	closed bool
	// within is set inside With, whose scope ends the leases taken here.
	within *within
}

// newTx returns a transaction that has begun. pgx's own would close the connection,
// and lose every table, if a context ended just before BEGIN, COMMIT or ROLLBACK.
func newTx(c *Conn, inner pgx.Tx, sendCommit func(context.Context) error) *tx {
	return &tx{Tx: inner, conn: c, end: func(ctx context.Context, commit bool) error {
		var err error
		if commit {
			if err = ctx.Err(); err == nil {
				err = sendCommit(ctx)
			}
			if err == nil || c.s.Conn().PgConn().TxStatus() == 'I' {
				return err
			}
		}
		ctx, cancel := session.Detach(ctx)
		defer cancel()
		if _, rollbackErr := c.s.Exec(ctx, "ROLLBACK"); rollbackErr != nil {
			return cmp.Or(err, rollbackErr, c.s.Disconnect(ctx)) // as pgx does: its state is unknown
		}
		return err
	}}
}

func (t *tx) check() error {
	for level := t; level != nil; level = level.parent {
		if level.closed {
			return pgx.ErrTxClosed
		}
	}
	if t.within != nil && t.within.handle.ended() || t.conn.gone || t.Tx.Conn() != t.conn.s.Conn() {
		return pgx.ErrTxClosed
	}
	return nil
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	t.conn.savepoints++
	name := "pgtemp_" + strconv.Itoa(t.conn.savepoints)
	if _, err := t.Exec(ctx, "SAVEPOINT "+name); err != nil {
		return nil, err
	}
	return &tx{Tx: t.Tx, conn: t.conn, parent: t, within: t.within, end: func(ctx context.Context, commit bool) error {
		sql := "RELEASE " + name
		if !commit {
			var cancel context.CancelFunc
			ctx, cancel = session.Detach(ctx)
			defer cancel()
			sql = "ROLLBACK TO " + name + "; " + sql
		}
		_, err := t.conn.Exec(ctx, sql)
		return err
	}}, nil
}

func (t *tx) Commit(ctx context.Context) error   { return t.close(ctx, true) }
func (t *tx) Rollback(ctx context.Context) error { return t.close(ctx, false) }

func (t *tx) close(ctx context.Context, commit bool) error {
	if err := t.check(); err != nil {
		return err
	}
	err := t.end(ctx, commit)
	// A savepoint that could not be released can still be rolled back.
	t.closed = err == nil || !commit || t.parent == nil
	return err
}

func (t *tx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := t.check(); err != nil {
		return pgconn.CommandTag{}, err
	}
	return t.conn.Exec(ctx, sql, args...)
}

func (t *tx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if err := t.check(); err != nil {
		return failedRows(err), err
	}
	return t.conn.Query(ctx, sql, args...)
}

func (t *tx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if err := t.check(); err != nil {
		return failedRow(err)
	}
	return t.conn.QueryRow(ctx, sql, args...)
}

func (t *tx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	err := t.check()
	if err == nil && pgx.FailedBatchResults(b, nil).Tx() != nil {
		err = errors.New("pgtemp: Batch.BeginTx cannot be used within a transaction")
	}
	if err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	return t.conn.SendBatch(ctx, b)
}

func (t *tx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := t.check(); err != nil {
		return 0, err
	}
	return t.conn.CopyFrom(ctx, table, columns, rows)
}

func (t *tx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	return t.conn.Prepare(ctx, name, sql)
}

func (t *tx) LargeObjects() pgx.LargeObjects {
	if t.check() != nil {
		var b pgx.Batch
		b.BeginTx(pgx.TxOptions{})
		return pgx.FailedBatchResults(&b, pgx.ErrTxClosed).Tx().LargeObjects() // of a closed transaction
	}
	return t.Tx.LargeObjects()
}

func (t *tx) Conn() *pgx.Conn {
	if t.check() != nil {
		return t.Tx.Conn()
	}
	return t.conn.Conn()
}
