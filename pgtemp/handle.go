package pgtemp

import (
	"context"
	"fmt"
	"runtime"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/session"
)

// DB is a *Conn, a pgx.Tx, a *pgx.Conn, a *pgxpool.Pool or a *pgxpool.Conn.
type DB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// handle is a DB resolved to one connection.
type handle struct {
	// exposed is set if the caller can reach the connection around the wrapper.
	exposed bool

	s        *session.Session // nil for a lent connection
	tx       pgx.Tx           // the caller's, if any
	lent     *lend.Conn
	borrowed *pgxpool.Conn
}

// The methods by which a DB, or a type that embeds one, is recognised.
type (
	wrapper  interface{ wrapped() *Conn }
	acquirer interface {
		Acquire(ctx context.Context) (*pgxpool.Conn, error)
		AcquireAllIdle(ctx context.Context) []*pgxpool.Conn
	}
	connHolder interface{ Conn() *pgx.Conn }
)

func (c *Conn) wrapped() *Conn { return c }

// open resolves db. Release must follow.
func open(ctx context.Context, db DB) (h *handle, err error) {
	h = new(handle)
	switch db := db.(type) {
	case wrapper:
		h.s, err = db.wrapped().s, db.wrapped().check()
	case *tx:
		h.s, h.tx, err = db.conn.s, db, db.check()
		h.exposed = db.within != nil && db.within.handle.exposed
	case pgx.Tx:
		if h.exposed, h.tx = true, db; h.ended() {
			return nil, pgx.ErrTxClosed
		}
		h.s = session.For(db.Conn())
	case *pgx.Conn:
		h.exposed, h.s = true, session.For(db)
	case connHolder:
		h.exposed, h.s = true, session.For(db.Conn())
	case acquirer:
		if h.borrowed, err = db.Acquire(ctx); err == nil {
			h.s = session.For(h.borrowed.Conn())
		}
	case *lend.Conn:
		h.exposed, h.lent = true, db
	default:
		err = unusable(db)
	}
	return h, err
}

func unusable(db DB) error {
	return fmt.Errorf("pgtemp: cannot use a %T; pass a pgx connection, transaction or pool", db)
}

func (h *handle) release() {
	if h.borrowed != nil {
		h.borrowed.Release()
	}
}

// ended reports whether the caller's transaction is over, after which a pool may have
// lent its connection to someone else. An empty batch asks without sending anything.
func (h *handle) ended() bool {
	switch caller := h.tx.(type) {
	case nil:
		return false
	case *tx:
		return caller.check() != nil
	default:
		return caller.SendBatch(context.Background(), &pgx.Batch{}).Close() != nil
	}
}

// do calls fn while the connection is ours to use.
func (h *handle) do(ctx context.Context, fn func(*session.Session) error) error {
	if h.lent != nil {
		return h.lent.Do(ctx, func(conn *pgx.Conn) error { return fn(session.For(conn)) })
	}
	if h.ended() {
		return pgx.ErrTxClosed
	}
	return fn(h.s)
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
