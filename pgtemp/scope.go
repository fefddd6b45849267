package pgtemp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/session"
)

var (
	errPanicked   = errors.New("pgtemp: interrupted by a panic")
	errRolledBack = fmt.Errorf("%w: its transaction was rolled back inside the callback: %w", ErrLost, pgx.ErrTxClosed)
)

// scope is one call of With, BeginTxFunc or Query. Its leases end with it.
type scope struct {
	handle *handle
	conn   *Conn          // sends the caller's statements
	leases *session.Scope // nil until start
	ended  bool
	// failure is set if the callback ended the transaction itself, and nothing was committed.
	failure error
}

// start ties the scope to the session behind its handle.
func (sc *scope) start(s *session.Session) {
	sc.conn = &Conn{s: s, via: sc.handle.via}
	sc.leases = s.Scope(sc.handle.exposed)
}

// run calls setUp with the session and then fn with a transaction. It closes the scope
// and its handle, also if either panics.
func (sc *scope) run(ctx context.Context, setUp func(*session.Session) error, fn func(pgx.Tx) error) (err error) {
	var callbackTx *tx
	err = errPanicked
	defer func() {
		if callbackTx != nil {
			callbackTx.closed = true
		}
		err = sc.close(ctx, err)
	}()
	setUpErr := sc.handle.do(ctx, func(s *session.Session) error {
		sc.start(s)
		if err := setUp(s); err != nil {
			return err
		}
		// Only now is the backend certain, because setUp may restart the connection.
		callbackTx = newTx(sc.conn, sc.endFromCallback)
		callbackTx.scope = sc
		return nil
	})
	if setUpErr != nil {
		return markTimeout(ctx, setUpErr)
	}
	return explainMissingTable(fn(callbackTx))
}

// explainMissingTable adds the likely cause to a callback's error, if the server found no table
// for a lease that has not been lost.
func explainMissingTable(err error) error {
	if err == nil || errors.Is(err, ErrLost) {
		return err
	}
	failure := pipeline.ServerError(err)
	if failure.Code != pgerrcode.UndefinedTable || !strings.Contains(failure.Message, "pg_temp.t_") {
		return err
	}
	return fmt.Errorf("%w; a lease exists only on its own connection, so query it through the callback's tx", err)
}

// close ends the leases, then the transaction if the call began it, and closes the handle.
// It returns outcome, or else what went wrong.
func (sc *scope) close(ctx context.Context, outcome error) error {
	err := sc.endLeases(ctx, cmp.Or(outcome, sc.failure))
	err = sc.handle.close(ctx, err)
	if outcome != nil {
		return err
	}
	return markTimeout(ctx, err)
}

// endLeases ends the leases and empties their tables. If the session began the
// transaction, that ends in the same round trip.
func (sc *scope) endLeases(ctx context.Context, outcome error) error {
	if sc.ended || sc.leases == nil {
		return outcome
	}
	sc.ended = true
	reached := false
	err := sc.handle.do(context.WithoutCancel(ctx), func(s *session.Session) error {
		reached = true
		defer stateOf(s).closeLargeObjects()
		return sc.leases.Close(ctx, outcome)
	})
	if reached {
		return err
	}
	sc.leases.Abandon()
	return cmp.Or(outcome, fmt.Errorf("%w: its transaction ended inside the callback: %w", ErrLost, err))
}

// endFromCallback serves a callback that commits or rolls back itself. The tables are
// emptied first, while the connection is still ours.
func (sc *scope) endFromCallback(ctx context.Context, commit bool) error {
	h := sc.handle
	if h.tx == nil && !sc.leases.OwnsTx() {
		return errors.New("pgtemp: this transaction was open before With, and is for whoever began it to end")
	}
	if !commit {
		return sc.rollBackFromCallback(ctx)
	}
	err := sc.endLeases(ctx, nil)
	switch {
	case h.ownsTx:
		err = h.endTx(ctx, err)
	case h.tx != nil && err == nil:
		err = h.tx.Commit(ctx)
	}
	sc.failure = err
	return err
}

func (sc *scope) rollBackFromCallback(ctx context.Context) error {
	sc.failure = sc.endLeases(ctx, errRolledBack)
	if sc.handle.tx == nil {
		return nil
	}
	sc.handle.ownsTx = false
	return sc.handle.tx.Rollback(ctx)
}
