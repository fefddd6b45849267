package pgtemp

import (
	"context"
	"errors"

	"github.com/gopgtemp/go-pgtemp/internal/lend"
	"github.com/gopgtemp/go-pgtemp/session"
)

// loadLent is load on a connection of pgtempsql's driver.
func loadLent(ctx context.Context, lent *lend.Conn, req *request, lease func(*Conn) (*session.Lease, error)) (*Table, error) {
	h := &handle{lent: lent}
	var t *Table
	err := h.do(ctx, func(s *session.Session) (err error) {
		req.Scope = lent.Watch.Tx
		// A refill runs while the connection is lent, so its Table must not ask for it again.
		t, err = load(ctx, &Conn{s: s}, req, lease)
		return err
	})
	if err != nil {
		return nil, err
	}
	t.handle = h
	if req.Scope != nil {
		t.cleanup.Stop() // the transaction ends the lease
	}
	return t, nil
}

// openLent takes the lease of With on a lent connection. On the driver it belongs to the
// holder's transaction, whose COMMIT empties the table in the same round trip.
func (sc *scope) openLent(ctx context.Context, req session.Request) (*session.Lease, error) {
	watch := sc.handle.lent.Watch
	switch {
	case watch != nil && watch.Beginning:
		return watch.Tx.Open(ctx, req)
	case watch != nil && watch.Tx != nil:
		req.Scope = watch.Tx
		return sc.conn.s.Lease(ctx, req)
	case sc.conn.idle():
		return nil, errors.New("pgtemp: the handle is not in a transaction; use With")
	case watch != nil: // the user sent BEGIN as text
		return sc.conn.s.Lease(ctx, req)
	default:
		return sc.leases.Open(ctx, req)
	}
}

// releaseAfter calls fn and ends the lease. It returns fn's error, or else the lease's loss.
func (t *Table) releaseAfter(fn func() error) error {
	defer func() {
		if !errors.Is(t.Err(), ErrReleased) {
			t.Release()
		}
	}()
	if err := fn(); err != nil {
		return err
	}
	if err := t.Err(); errors.Is(err, ErrLost) {
		return err
	}
	return nil
}
