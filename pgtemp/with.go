package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/session"
)

var (
	errInterrupted = errors.New("pgtemp: interrupted by a panic")
	errRolledBack  = fmt.Errorf("%w: its transaction was rolled back inside the callback: %w", ErrLost, pgx.ErrTxClosed)
)

// With calls fn with a transaction and a table that holds the rows.
//
// If db is in a transaction, fn runs in that one, which stays open. Otherwise With begins
// one, and commits it if fn returns nil. Either way the lease, and any more that fn takes
// on tx, end as fn returns or panics, and their tables are emptied.
//
// With returns fn's error. If there is none but a rollback undid the load, so that fn may
// have seen a table without its rows, the error matches ErrLost.
func With[T any](ctx context.Context, db DB, rows []T, fn func(tx pgx.Tx, t *Table) error, opts ...Option) (err error) {
	req := newRequest(rowenc.FromSlice(rows), caller(db), opts)
	h, err := open(ctx, db)
	if err != nil {
		return err
	}
	defer h.release()

	w := &within{handle: h}
	t, view := &Table{via: h}, &tx{within: w, end: w.end}
	outcome := errInterrupted
	defer func() {
		view.closed = true
		err = w.close(ctx, outcome)
	}()
	outcome = h.do(ctx, func(s *session.Session) (err error) {
		if h.lent != nil && s.Conn().PgConn().TxStatus() == 'I' {
			return errors.New("pgtemp: the handle is not in a transaction; use With")
		}
		t.s, view.conn, w.scope = s, &Conn{s: s}, s.Scope(h.exposed)
		if t.lease, err = w.scope.Open(ctx, &req.Request, true); err == nil && h.lent == nil {
			view.Tx, err = s.AnyTx(ctx)
		}
		return err
	})
	if outcome == nil {
		outcome = errInterrupted
		outcome = fn(view, t)
	}
	return outcome
}

// within is a scope on a handle: one call of With, or of Query through a table.
type within struct {
	handle     *handle
	scope      *session.Scope
	closed     bool
	rolledBack bool
}

func (w *within) close(ctx context.Context, outcome error) error {
	switch {
	case w.rolledBack:
		return cmp.Or(outcome, errRolledBack)
	case w.closed || w.scope == nil:
		return outcome
	}
	w.closed = true
	reached := false
	err := w.handle.do(context.WithoutCancel(ctx), func(*session.Session) error {
		reached = true
		return w.scope.Close(ctx, outcome)
	})
	if reached {
		return err
	}
	w.scope.Abandon()
	return cmp.Or(outcome, fmt.Errorf("%w: its transaction ended inside the callback: %w", ErrLost, err))
}

// end serves a callback that commits or rolls back itself. The tables are emptied first,
// while the connection is still ours.
func (w *within) end(ctx context.Context, commit bool) error {
	own := w.scope.Own()
	if !own && w.handle.tx == nil {
		return errors.New("pgtemp: this transaction was open before With, and is for whoever began it to end")
	}
	if !commit {
		_ = w.close(ctx, errRolledBack) // returns what it was given
		if w.rolledBack = true; own {
			return nil
		}
		return w.handle.tx.Rollback(ctx)
	}
	if err := w.close(ctx, nil); err != nil || own {
		w.rolledBack = err != nil
		return err
	}
	return w.handle.tx.Commit(ctx)
}
