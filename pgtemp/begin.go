package pgtemp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/embedding"
	"github.com/gopgtemp/go-pgtemp/session"
)

// BeginTxFunc calls fn with a transaction in which Load and its siblings can take leases,
// on any DB and behind a pooler. It commits if fn returns nil, and rolls back otherwise.
// The leases end as fn returns or panics, and their tables are emptied.
//
// If db is in a transaction, fn runs in a savepoint, and options must be zero.
//
// A type of your own is entered by its BeginTx. If it has none, or only that of a handle
// whose Begin it has replaced, it is entered by Begin, and SET TRANSACTION applies the
// options. PostgreSQL refuses a new isolation level if that Begin has run a query.
//
// If fn commits or rolls back itself and returns nil, the result is that of the commit,
// or matches pgx.ErrTxClosed.
func BeginTxFunc(ctx context.Context, db DB, options pgx.TxOptions, fn func(tx pgx.Tx) error) error {
	h, err := openWithOptions(ctx, db, options)
	if err != nil {
		return err
	}
	sc := &scope{handle: h}
	begin := func(*session.Session) error {
		if !h.ownsTx {
			if err := beginOnHandle(ctx, sc, options); err != nil {
				return err
			}
		}
		return sc.leases.Begin(ctx, beginSQL(options))
	}
	return sc.run(ctx, begin, fn)
}

// beginOnHandle begins what the session cannot end by a plain COMMIT: a savepoint, or a
// transaction with a CommitQuery. Otherwise it does nothing.
func beginOnHandle(ctx context.Context, sc *scope, options pgx.TxOptions) (err error) {
	h := sc.handle
	var begun pgx.Tx
	nested := h.tx != nil || !sc.conn.idle()
	switch {
	case nested && options != pgx.TxOptions{}:
		return errors.New("pgtemp: the handle is in a transaction already, and a savepoint takes no options")
	case nested:
		outer := newTx(sc.conn, nil)
		outer.within = h.tx
		begun, err = outer.Begin(ctx)
	case options.CommitQuery != "":
		begun, err = sc.conn.BeginTx(ctx, options)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	h.tx = begun
	h.ownsTx = true
	return nil
}

type txBeginner interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// openWithOptions is open, and applies the options if it has to begin a transaction.
func openWithOptions(ctx context.Context, db DB, options pgx.TxOptions) (*handle, error) {
	if isKnown(db) {
		return open(ctx, db)
	}
	beginner, ok := db.(txBeginner)
	if ok && !beginTxSkipsBegin(db) {
		return openUnknown(ctx, db, func() (pgx.Tx, error) { return beginner.BeginTx(ctx, options) })
	}
	if options.BeginQuery != "" || options.CommitQuery != "" {
		return nil, fmt.Errorf("pgtemp: a %T needs a BeginTx of its own to take a BeginQuery or a CommitQuery", db)
	}
	h, err := open(ctx, db)
	if err != nil || options == (pgx.TxOptions{}) {
		return h, err
	}
	modes := strings.TrimPrefix(beginSQL(options), "begin")
	if _, err := h.tx.Exec(ctx, "set transaction"+modes); err != nil {
		return nil, h.close(ctx, fmt.Errorf("pgtemp: applying the options after the Begin of a %T; give it a BeginTx: %w", db, err))
	}
	return h, nil
}

// beginTxSkipsBegin reports whether db has a Begin of its own, and BeginTx only by
// embedding. That BeginTx would leave out the role or tenant that Begin sets.
func beginTxSkipsBegin(db DB) bool {
	_, beginDepth := embedding.Declarer(db, embedding.Begin)
	_, beginTxDepth := embedding.Declarer(db, embedding.BeginTx)
	return beginDepth < beginTxDepth
}
