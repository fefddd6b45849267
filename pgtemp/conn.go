package pgtemp

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/session"
)

// Conn is a pgx connection with a pool of temp tables. Like a pgx.Conn, it is for one
// goroutine at a time, except for Stats and Leases.
type Conn struct {
	s        *session.Session
	borrowed *pgxpool.Conn // nil unless from Acquire
	// gone is set once the connection may be someone else's.
	gone       bool
	savepoints int
}

// Connect opens a connection, from any string that pgx accepts. Unlike a plain pgx
// connection, it survives the end of a statement's context, and it can [Conn.Restart].
func Connect(ctx context.Context, connString string, opts ...ConnOption) (*Conn, error) {
	config, err := pgx.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	return ConnectConfig(ctx, config, opts...)
}

// ConnectConfig is Connect for a config made by pgx.ParseConfig.
func ConnectConfig(ctx context.Context, config *pgx.ConnConfig, opts ...ConnOption) (*Conn, error) {
	s, err := session.Connect(ctx, config, configured(session.DefaultConfig(), opts))
	if err != nil {
		return nil, err
	}
	return &Conn{s: s}, nil
}

// Wrap returns a Conn for an open connection, and sends nothing. All wrappers of one
// connection share its tables and options. For a connection from a pool, use Acquire.
func Wrap(conn *pgx.Conn, opts ...ConnOption) *Conn {
	s := session.For(conn)
	if len(opts) > 0 {
		s.Configure(configured(s.Config(), opts))
	}
	return &Conn{s: s}
}

// Acquire borrows a connection from a pool, for leases that span transactions. Close
// gives it back. Its tables stay warm for the next borrower.
func Acquire(ctx context.Context, pool *pgxpool.Pool) (*Conn, error) {
	borrowed, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{s: session.For(borrowed.Conn()), borrowed: borrowed}, nil
}

// Close closes the connection, and its leases are lost. A connection from Acquire goes
// back to its pool instead: an open transaction is rolled back, forgotten leases are
// released and reported, and every table is emptied. Closing twice is harmless.
func (c *Conn) Close(ctx context.Context) error {
	if c.gone {
		return nil
	}
	c.gone = true
	if c.borrowed == nil {
		return c.s.Close(ctx)
	}
	defer c.borrowed.Release()
	c.s.GiveBack(ctx)
	return nil
}

func (c *Conn) check() error {
	if c.gone {
		return pgconn.ErrConnClosed
	}
	return nil
}

// Restart moves the connection to a new backend, with its live leases, settings, role
// and prepared statements. Idle tables stay behind. If it fails before the swap, the
// old backend stays in use.
//
// It returns [ErrCannotRestart] inside a transaction, or while the backend holds what
// cannot move. If the old backend is dead, it connects all the same, and leases are
// rebuilt by their [Refill] or lost.
func (c *Conn) Restart(ctx context.Context) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.s.Restart(ctx)
}

// Begin starts a transaction. Leases may be taken on the result, and its Begin makes a savepoint.
func (c *Conn) Begin(ctx context.Context) (pgx.Tx, error) { return c.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is Begin with options.
func (c *Conn) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	var begin pgx.Batch
	begin.BeginTx(options) // pgx renders the options
	if _, err := c.s.Exec(ctx, begin.QueuedQueries[0].SQL); err != nil {
		return nil, err
	}
	inner, err := c.s.AnyTx(ctx)
	if err != nil {
		return nil, err
	}
	return newTx(c, inner, func(ctx context.Context) error {
		tag, err := c.s.Exec(ctx, cmp.Or(options.CommitQuery, "commit"))
		if err == nil && tag.String() == "ROLLBACK" {
			return pgx.ErrTxCommitRollback
		}
		return err
	}), nil
}

// Exec is pgx's Exec.
func (c *Conn) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if err := c.check(); err != nil {
		return pgconn.CommandTag{}, err
	}
	return c.s.Exec(ctx, sql, args...)
}

// CopyFrom is pgx's CopyFrom. To copy into a lease, pass its [Table.Identifier].
func (c *Conn) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if err := c.check(); err != nil {
		return 0, err
	}
	return c.s.CopyFrom(ctx, table, columns, rows)
}

// Prepare is pgx's Prepare. A statement that names a lease ends with it, and its name
// may then be prepared again. Preparing it under a name retires the lease's table.
func (c *Conn) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	return c.s.Prepare(ctx, name, sql)
}

// Deallocate is pgx's Deallocate.
func (c *Conn) Deallocate(ctx context.Context, name string) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.s.Deallocate(ctx, name)
}

// DeallocateAll is pgx's DeallocateAll.
func (c *Conn) DeallocateAll(ctx context.Context) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.s.DeallocateAll(ctx)
}

// Ping is pgx's Ping.
func (c *Conn) Ping(ctx context.Context) error {
	_, err := c.Exec(ctx, "-- ping")
	return err
}

// WaitForNotification is pgx's WaitForNotification. Prefer it to the one on [Conn.Conn],
// which after Connect returns 5 seconds later than its context ends.
func (c *Conn) WaitForNotification(ctx context.Context) (*pgconn.Notification, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	return c.s.WaitForNotification(ctx)
}

// IsClosed reports whether the connection was closed or has died.
func (c *Conn) IsClosed() bool { return c.gone || c.s.Conn().IsClosed() }

// TypeMap returns the connection's types. What is registered there survives a restart.
func (c *Conn) TypeMap() *pgtype.Map { return c.s.Conn().TypeMap() }

// Conn returns the pgx connection underneath, which a restart replaces. SQL sent there
// cannot name a lease, and pgtemp does not see it. So for the rest of an open
// transaction, each use of a lease first asks the server whether it still stands.
func (c *Conn) Conn() *pgx.Conn {
	if !c.gone {
		c.s.Blur()
		c.s.NoteRawAccess()
	}
	return c.s.Conn()
}

// Stats returns the connection's figures. It is safe to call from any goroutine.
func (c *Conn) Stats() Stats { return c.s.Stats() }

// Leases lists the live leases, oldest first. It is safe to call from any goroutine.
func (c *Conn) Leases() []LeaseInfo { return c.s.Leases(time.Now()) }
