package pgtemp

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/session"
)

// DB is a *Conn, a *pgx.Conn, a *pgxpool.Pool, a *pgxpool.Conn, a pgx.Tx, or anything
// else whose Begin leads to pgx.
//
// A helper uses a pgx.Tx as it is, and sends your statements through its methods. On any
// other type of yours, even one that embeds a pool, it calls Begin, works in that
// transaction, and ends it. So a role or a tenant that Begin sets is in force.
type DB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// handle is a DB resolved to one connection, for one call of a helper.
type handle struct {
	s *session.Session // nil for a lent connection
	// exposed is set if the caller's SQL can reach the connection around the wrapper.
	exposed bool
	// tx is the transaction that the work runs in, unless the session is to begin its own.
	tx pgx.Tx
	// ownsTx is set if the helper began tx, and so must end it.
	ownsTx bool
	// via is the transaction, not one of ours, whose methods send the caller's statements.
	via      pgx.Tx
	lent     *lend.Conn
	borrowed *pgxpool.Conn
}

// isKnown reports whether db can be used without calling its Begin.
func isKnown(db DB) bool {
	switch db.(type) {
	case *Conn, *pgx.Conn, *pgxpool.Pool, *pgxpool.Conn, *lend.Conn, pgx.Tx:
		return true
	default:
		return false
	}
}

// open resolves db. Unless it fails, close must follow.
func open(ctx context.Context, db DB) (*handle, error) {
	switch db := db.(type) {
	case *Conn:
		return openConn(db)
	case *pgx.Conn:
		return openPgx(db, func() *pgx.Conn { return db })
	case *pgxpool.Conn:
		return openPgx(db, db.Conn)
	case *pgxpool.Pool:
		return openPool(ctx, db)
	case *lend.Conn:
		return &handle{lent: db, exposed: true}, nil
	case pgx.Tx:
		return openTx(db)
	default:
		return openUnknown(ctx, db, func() (pgx.Tx, error) { return db.Begin(ctx) })
	}
}

func openConn(c *Conn) (*handle, error) {
	if c == nil || c.s == nil {
		return nil, noConnection(c)
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	return &handle{s: c.s}, nil
}

func openPgx(db DB, get func() *pgx.Conn) (*handle, error) {
	conn, err := connOf(db, get)
	if err != nil {
		return nil, err
	}
	return &handle{s: session.For(conn), exposed: true}, nil
}

func openPool(ctx context.Context, pool *pgxpool.Pool) (*handle, error) {
	if pool == nil {
		return nil, noConnection(pool)
	}
	borrowed, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &handle{s: session.For(borrowed.Conn()), borrowed: borrowed}, nil
}

func openTx(given pgx.Tx) (*handle, error) {
	if ours, ok := given.(*tx); ok {
		if err := ours.check(); err != nil {
			return nil, err
		}
		exposed := ours.scope != nil && ours.scope.handle.exposed
		return &handle{s: ours.conn.s, exposed: exposed, tx: ours, via: ours.conn.via}, nil
	}
	conn, err := connOf(given, func() *pgx.Conn { return given.Conn() })
	if err != nil {
		return nil, err
	}
	if txEnded(given) {
		return nil, pgx.ErrTxClosed
	}
	return &handle{s: session.For(conn), exposed: true, tx: given, via: given}, nil
}

// txEnded reports whether a transaction is over, after which a pool may have lent its
// connection to someone else.
func txEnded(given pgx.Tx) bool {
	switch given := given.(type) {
	case nil:
		return false
	case *tx:
		return given.check() != nil
	default:
		// An empty batch asks without sending anything.
		return given.SendBatch(context.Background(), &pgx.Batch{}).Close() != nil
	}
}

// do calls fn while the connection is ours to use.
func (h *handle) do(ctx context.Context, fn func(*session.Session) error) error {
	if h.lent != nil {
		return h.lent.Do(ctx, func(conn *pgx.Conn) error {
			h.exposed = h.lent.Watch == nil
			return fn(session.For(conn))
		})
	}
	if txEnded(h.tx) {
		return pgx.ErrTxClosed
	}
	return fn(h.s)
}

// endTx ends the transaction if the helper began it: with a commit, unless outcome is an
// error. It returns outcome, or else the commit's error.
func (h *handle) endTx(ctx context.Context, outcome error) error {
	if !h.ownsTx {
		return outcome
	}
	h.ownsTx = false
	// pgx closes the connection if it is to commit or roll back with a context that has ended.
	outcome = cmp.Or(outcome, ctx.Err())
	if outcome == nil {
		outcome = h.tx.Commit(ctx)
	}
	if outcome != nil {
		rollBack(ctx, h.tx) // a savepoint is still there after a failed commit
	}
	return outcome
}

// rollBack ends a transaction after a failure, which is the error to report.
func rollBack(ctx context.Context, failed pgx.Tx) {
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	_ = failed.Rollback(ctx)
}

// close calls endTx, and gives a borrowed connection back.
func (h *handle) close(ctx context.Context, outcome error) error {
	if h.borrowed != nil {
		defer h.borrowed.Release()
		defer stateOf(h.s).endBorrowing()
	}
	return h.endTx(ctx, outcome)
}

// withSession calls fn with the session behind db, for a helper that has no callback.
func withSession(ctx context.Context, db DB, fn func(s *session.Session, exposed bool) error) (err error) {
	h, err := open(ctx, db)
	if err != nil {
		return err
	}
	err = errPanicked
	defer func() { err = markTimeout(ctx, h.close(ctx, err)) }()
	return h.do(ctx, func(s *session.Session) error { return fn(s, h.exposed) })
}

func noConnection(db DB) error {
	return fmt.Errorf("pgtemp: this %T leads to no pgx connection; pass a pgx connection, transaction or pool, "+
		"or a type whose Begin returns a transaction of one", db)
}

// caller returns the owner for a lease: whoever called the exported function that calls this.
func caller(db DB) pool.Owner {
	if lent, ok := db.(*lend.Conn); ok {
		return pool.Owner{PC: lent.Caller}
	}
	var pc [1]uintptr
	runtime.Callers(3, pc[:])
	return pool.Owner{PC: pc[0]}
}
