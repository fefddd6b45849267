package pgtemp

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// tx is the pgx.Tx of a Conn: a transaction, a savepoint, or what a helper gives its
// callback. Each statement goes through the Conn. After Commit or Rollback, every method
// returns pgx.ErrTxClosed.
type tx struct {
	pgx.Tx // closedTx, for the methods that a later pgx adds

	conn    *Conn
	backend *pgx.Conn // where it began; a restart replaces the Conn's
	// within is the transaction that this is a savepoint of, if it is one.
	within pgx.Tx
	// scope is set inside a callback, and ends the leases taken here.
	scope  *scope
	end    endFunc
	closed bool
}

// endFunc commits or rolls back.
type endFunc func(ctx context.Context, commit bool) error

// closedTx is a transaction of pgx's whose methods all fail.
var closedTx = pgx.FailedBatchResults(beginBatch(pgx.TxOptions{}), pgx.ErrTxClosed).Tx()

func newTx(c *Conn, end endFunc) *tx {
	return &tx{Tx: closedTx, conn: c, backend: c.s.Conn(), end: end}
}

func beginBatch(options pgx.TxOptions) *pgx.Batch {
	batch := new(pgx.Batch)
	batch.BeginTx(options)
	return batch
}

// beginSQL returns the statement that pgx would send for the options.
func beginSQL(options pgx.TxOptions) string { return beginBatch(options).QueuedQueries[0].SQL }

// Begin starts a transaction. Leases may be taken on the result, and its Begin makes a savepoint.
func (c *Conn) Begin(ctx context.Context) (pgx.Tx, error) { return c.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is Begin with options.
func (c *Conn) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	if _, err := c.Exec(ctx, beginSQL(options)); err != nil {
		return nil, err
	}
	return c.begunTx(func(ctx context.Context) error {
		tag, err := c.Exec(ctx, cmp.Or(options.CommitQuery, "commit"))
		if err == nil && tag.String() == "ROLLBACK" {
			return pgx.ErrTxCommitRollback
		}
		return err
	}), nil
}

// begunTx returns the transaction that has just begun. pgx's own would close the connection,
// and lose every table, if a context ended just before BEGIN, COMMIT or ROLLBACK.
func (c *Conn) begunTx(sendCommit func(context.Context) error) *tx {
	return newTx(c, func(ctx context.Context, commit bool) error {
		defer stateOf(c.s).closeLargeObjects()
		if !commit {
			return c.rollBack(ctx)
		}
		err := markTimeout(ctx, ctx.Err())
		if err == nil {
			err = sendCommit(ctx)
		}
		if err != nil && !c.idle() {
			_ = c.rollBack(ctx) // the commit's error is the one to report
		}
		return err
	})
}

// rollBack closes the connection if it fails, as pgx does, since the state is then unknown.
func (c *Conn) rollBack(ctx context.Context) error {
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	_, err := c.Exec(ctx, "rollback")
	if err != nil {
		_ = c.s.Conn().Close(ctx)
		_ = c.Ping(ctx) // the session learns that its leases are lost
	}
	return err
}

func (t *tx) check() error {
	if t.closed || txEnded(t.within) {
		return pgx.ErrTxClosed
	}
	// A savepoint has just asked its transaction about the scope.
	if t.within == nil && t.scope != nil && txEnded(t.scope.handle.tx) {
		return pgx.ErrTxClosed
	}
	if t.conn.gone || t.backend != t.conn.s.Conn() {
		return pgx.ErrTxClosed
	}
	return nil
}

func (t *tx) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	name := stateOf(t.conn.s).newSavepoint()
	if _, err := t.conn.Exec(ctx, "SAVEPOINT "+name); err != nil {
		return nil, err
	}
	savepoint := newTx(t.conn, func(ctx context.Context, commit bool) error {
		return t.conn.endSavepoint(ctx, name, commit)
	})
	savepoint.within = t
	savepoint.scope = t.scope
	return savepoint, nil
}

func (c *Conn) endSavepoint(ctx context.Context, name string, commit bool) error {
	if commit {
		_, err := c.Exec(ctx, "RELEASE "+name)
		return err
	}
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	_, err := c.Exec(ctx, "ROLLBACK TO "+name+"; RELEASE "+name)
	return err
}

func (t *tx) Commit(ctx context.Context) error   { return t.close(ctx, true) }
func (t *tx) Rollback(ctx context.Context) error { return t.close(ctx, false) }

func (t *tx) close(ctx context.Context, commit bool) error {
	if err := t.check(); err != nil {
		return err
	}
	err := t.end(ctx, commit)
	// A savepoint that could not be released can still be rolled back.
	t.closed = err == nil || !commit || t.within == nil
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
	if err := t.check(); err != nil {
		return pgx.FailedBatchResults(b, err)
	}
	beginsTx := pgx.FailedBatchResults(b, nil).Tx() != nil // a Batch has no other way to tell
	if beginsTx {
		return pgx.FailedBatchResults(b, errors.New("pgtemp: Batch.BeginTx cannot be used within a transaction"))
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
	switch {
	case t.check() != nil:
		return closedTx.LargeObjects()
	case t.conn.via != nil:
		return t.conn.via.LargeObjects()
	default:
		// They use the pgx connection, so a BEGIN that is waiting for a statement must go first.
		if t.conn.s.Do(context.Background(), func(*pgx.Conn) error { return nil }) != nil && t.conn.idle() {
			return closedTx.LargeObjects()
		}
		return stateOf(t.conn.s).largeObjects()
	}
}

func (t *tx) Conn() *pgx.Conn {
	if t.check() != nil {
		return t.backend
	}
	return t.conn.Conn()
}
