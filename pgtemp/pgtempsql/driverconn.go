package pgtempsql

import (
	"context"
	"database/sql/driver"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/session"
)

// conn is a connection of the driver. database/sql calls its methods under a lock.
type conn struct {
	// inner is not embedded, so that no method that pgx adds can go around the session.
	inner   *stdlib.Conn
	session *session.Session
	folds   bool

	watch lend.Watch
	// mayHaveLeased is set if a helper or the user has had the pgx connection since it left the pool.
	mayHaveLeased bool
	// returns counts the times that it went back to the pool. It is read without the lock.
	returns atomic.Uint64
}

var _ interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
} = (*conn)(nil)

// Conn returns the pgx connection, for sql.Conn.Raw. SQL sent there goes unseen.
func (c *conn) Conn() *pgx.Conn {
	c.mayHaveLeased = true
	c.session.MarkUnwatched()
	return c.inner.Conn()
}

func (c *conn) closed() bool { return c.inner.Conn().IsClosed() }
func (c *conn) busy() bool   { return c.inner.Conn().PgConn().IsBusy() }
func (c *conn) inTx() bool   { return c.inner.Conn().PgConn().TxStatus() != pipeline.Idle }

// lendTo runs a helper's work. If the connection is dead, database/sql may try another.
func (c *conn) lendTo(b *borrower) error {
	if c.closed() {
		return driver.ErrBadConn
	}
	c.mayHaveLeased = true
	b.call(c.inner.Conn(), c)
	return nil
}

// CheckNamedValue serves a borrower, and stops its statement before a wrapper of the driver
// can report that as a statement. pgx takes every other argument as it is.
func (c *conn) CheckNamedValue(arg *driver.NamedValue) error {
	b, ok := arg.Value.(*borrower)
	if !ok {
		return c.inner.CheckNamedValue(arg)
	}
	if err := c.lendTo(b); err != nil {
		return err
	}
	return errNothingToRun
}

func (c *conn) Ping(ctx context.Context) error {
	return c.session.Run(ctx, nil, "", nil, func(session.Sender, string) error { return c.inner.Ping(ctx) })
}

// IsValid is called as the connection goes back to the pool. ResetSession would be too late:
// it waits for the next borrower, and the rows would stay until then.
func (c *conn) IsValid() bool {
	c.returns.Add(1)
	if c.mayHaveLeased || c.inTx() {
		c.mayHaveLeased = false
		c.session.GiveBack(context.Background())
	}
	return !c.closed() && !c.busy()
}

func (c *conn) ResetSession(ctx context.Context) error { return c.inner.ResetSession(ctx) }

func (c *conn) Close() error {
	ctx, cancel := pipeline.Detach(context.Background())
	defer cancel()
	return c.session.Close(ctx)
}
