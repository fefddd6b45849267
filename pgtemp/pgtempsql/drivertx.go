package pgtempsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/session"
)

// driverTx is a transaction of the driver. Its scope ends the leases taken in it.
type driverTx struct {
	ctx   context.Context
	conn  *conn
	scope *session.Scope
}

var beginByLevel = map[sql.IsolationLevel]string{
	sql.LevelDefault:         "begin",
	sql.LevelReadUncommitted: "begin isolation level read uncommitted",
	sql.LevelReadCommitted:   "begin isolation level read committed",
	sql.LevelRepeatableRead:  "begin isolation level repeatable read",
	sql.LevelSnapshot:        "begin isolation level repeatable read",
	sql.LevelSerializable:    "begin isolation level serializable",
}

func beginSQL(opts driver.TxOptions) (string, error) {
	text, ok := beginByLevel[sql.IsolationLevel(opts.Isolation)]
	if !ok {
		return "", fmt.Errorf("unsupported isolation: %v", opts.Isolation)
	}
	if opts.ReadOnly {
		text += " read only"
	}
	return text, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if c.closed() {
		return nil, driver.ErrBadConn
	}
	tx := &driverTx{ctx: ctx, conn: c, scope: c.session.Scope(false)}
	if err := tx.begin(opts); err != nil {
		return nil, tx.closeScope(err)
	}
	return tx, nil
}

// begin sends the BEGIN, or leaves that to the load of a With.
func (tx *driverTx) begin(opts driver.TxOptions) error {
	c := tx.conn
	c.watch.Tx = tx.scope
	b, ok := tx.ctx.Value(borrowerKey{}).(*borrower)
	if ok && !b.called {
		c.watch.Beginning = true
		defer func() { c.watch.Beginning = false }()
		if err := c.lendTo(b); err != nil {
			return err
		}
		return b.err
	}
	text, err := beginSQL(opts)
	if err != nil {
		return err
	}
	return tx.scope.Begin(tx.ctx, text)
}

// closeScope ends the leases. If the scope began the transaction, it commits unless outcome is an error.
func (tx *driverTx) closeScope(outcome error) error {
	tx.conn.watch = lend.Watch{}
	if !tx.conn.mayHaveLeased {
		return outcome
	}
	return tx.scope.Close(tx.ctx, outcome)
}

// scopeEndsTx reports whether closeScope sends the COMMIT or ROLLBACK, with the emptying of
// the tables. With no tables to empty, a plain statement is quicker. And if the user sent a
// BEGIN first, the scope leaves that transaction open, where stdlib would end it.
func (tx *driverTx) scopeEndsTx() bool { return tx.conn.mayHaveLeased && tx.scope.OwnsTx() }

func (tx *driverTx) Commit() error {
	err := tx.closeScope(nil)
	if tx.scopeEndsTx() {
		return err
	}
	if err == nil {
		err = tx.sendCommit()
	}
	if err != nil && tx.conn.inTx() {
		_ = tx.sendRollback() // err is the one to report
	}
	return err
}

func (tx *driverTx) sendCommit() error {
	tag, err := tx.conn.session.Exec(tx.ctx, nil, "commit")
	if err == nil && tag.String() == "ROLLBACK" {
		return pgx.ErrTxCommitRollback
	}
	return err
}

var errRollingBack = errors.New("pgtemp: the transaction is being rolled back")

func (tx *driverTx) Rollback() error {
	_ = tx.closeScope(errRollingBack) // it returns what it is given
	if !tx.scopeEndsTx() {
		return tx.sendRollback()
	}
	if tx.conn.closed() {
		return pgconn.ErrConnClosed
	}
	return nil
}

// sendRollback works after the context has ended, which is when database/sql rolls back by itself.
func (tx *driverTx) sendRollback() error {
	ctx, cancel := pipeline.Detach(tx.ctx)
	defer cancel()
	_, err := tx.conn.session.Exec(ctx, nil, "rollback")
	return err
}
