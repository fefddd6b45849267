package pgtemp

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// With calls fn with a transaction and a table that holds the rows.
//
// If db is in a transaction, fn runs in that one, which stays open. Otherwise With begins
// one, and commits it if fn returns nil. Either way the lease, and any more that fn takes
// on tx, end as fn returns or panics, and their tables are emptied.
//
// With returns fn's error. If there is none but a rollback undid the load, so that fn may
// have seen a table without its rows, the error matches ErrLost.
func With[T any](ctx context.Context, db DB, rows []T, fn func(tx pgx.Tx, t *Table) error, opts ...Option) error {
	req := newRequest(caller(db), opts)
	req.setRows(rowset.Slice(rows))
	h, err := open(ctx, db)
	if err != nil {
		return err
	}
	sc := &scope{handle: h}
	table := &Table{handle: h}
	loadRows := func(*session.Session) (err error) {
		if h.lent != nil {
			table.lease, err = sc.openLent(ctx, req.Request)
		} else {
			table.lease, err = sc.leases.Open(ctx, req.Request)
		}
		return err
	}
	return sc.run(ctx, loadRows, func(tx pgx.Tx) error {
		if h.lent != nil && !h.exposed {
			return table.releaseAfter(func() error { return fn(tx, table) })
		}
		return fn(tx, table)
	})
}
