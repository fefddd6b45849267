package pgtemp

import (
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
	// via, if set, is a transaction of another package whose methods send the statements.
	via pgx.Tx
	// mayBeLent is set by Wrap, which cannot know whether a pool will lend the connection on.
	mayBeLent bool
	// gone is set once the connection may be someone else's.
	gone bool
}

// wrapper is a *Conn or a type that embeds one.
type wrapper interface {
	DB
	wrapped() *Conn
}

func (c *Conn) wrapped() *Conn { return c }

// txIdle is the status that the server reports outside a transaction.
const txIdle = 'I'

// pgConn is PgConn for our own use, which does not count as going around the wrapper.
func (c *Conn) pgConn() *pgconn.PgConn { return c.s.Conn().PgConn() }

func (c *Conn) idle() bool { return !c.s.InTx() }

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
	s := sessionWith(conn, opts)
	s.MarkUnwatched()
	return &Conn{s: s, mayBeLent: true}
}

// sessionWith returns the connection's session, with the options applied.
func sessionWith(conn *pgx.Conn, opts []ConnOption) *session.Session {
	s := session.For(conn)
	if len(opts) > 0 {
		s.Configure(configured(s.Config(), opts))
	}
	return s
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
	stateOf(c.s).endBorrowing()
	return nil
}

func (c *Conn) check() error {
	if c.gone {
		return connClosedError{}
	}
	return nil
}

// Restart moves the connection to a new backend, with its live leases, settings, role
// and prepared statements. Idle tables stay behind. If it fails before the swap, the
// old backend stays in use.
//
// It returns [ErrCannotRestart] inside a transaction, behind a pooler without
// [PinnedBackend], or while the backend holds what cannot move. If the old backend is dead,
// it connects as long as the role and settings are known (see [HookRestores]), and leases
// are rebuilt by their [Refill] or lost.
func (c *Conn) Restart(ctx context.Context) error {
	if err := c.check(); err != nil {
		return err
	}
	return c.s.Restart(ctx)
}

// IsClosed reports whether the connection was closed or has died.
func (c *Conn) IsClosed() bool { return c.gone || c.s.Conn().IsClosed() }

// TypeMap returns the connection's types. What is registered there survives a restart.
func (c *Conn) TypeMap() *pgtype.Map { return c.s.Conn().TypeMap() }

// Conn returns the pgx connection underneath, which a restart replaces. SQL sent there
// cannot name a lease, and pgtemp does not see it. So from then on, each use of a
// lease in the transaction that took it also asks the server whether it still stands.
// It also stops [RestartAfter] and the restart of a dead backend; see [HookRestores].
func (c *Conn) Conn() *pgx.Conn {
	if !c.gone {
		c.s.MarkUnwatched()
	}
	return c.s.Conn()
}

// PgConn returns the low-level connection underneath. It counts as a call of [Conn.Conn].
func (c *Conn) PgConn() *pgconn.PgConn { return c.Conn().PgConn() }

// Config returns a copy of the config that the connection was made with.
func (c *Conn) Config() *pgx.ConnConfig { return c.s.Conn().Config() }

// Stats returns the connection's figures. It is safe to call from any goroutine.
func (c *Conn) Stats() Stats { return Stats(c.s.Stats()) }

// Leases lists the live leases, oldest first. It is safe to call from any goroutine.
func (c *Conn) Leases() []LeaseInfo { return leasesOf(c.s, time.Now()) }

func leasesOf(s *session.Session, now time.Time) (leases []LeaseInfo) {
	for _, info := range s.Leases(now) {
		leases = append(leases, LeaseInfo(info))
	}
	return leases
}
