package pgtemp

import (
	"context"
	"errors"

	"github.com/gopgtemp/go-pgtemp/session"
)

// Sweep compares the pool of tables with the backend's catalog. It forgets tables that
// have died, and drops those that have expired and any of pgtemp's own that it had lost
// track of. Given a *pgxpool.Pool, it covers every idle connection.
func Sweep(ctx context.Context, db DB) error { return sweep(ctx, db, false) }

// Purge is Sweep, and also drops every idle table. Call it before a migration drops a
// type that they use, or before parking a connection: any temp table holds back the
// freezing of old rows in its database.
func Purge(ctx context.Context, db DB) error { return sweep(ctx, db, true) }

func sweep(ctx context.Context, db DB, purge bool) (err error) {
	if pool, ok := db.(acquirer); ok {
		for _, conn := range pool.AcquireAllIdle(ctx) {
			err = errors.Join(err, sweep(ctx, conn, purge))
			conn.Release()
		}
		return err
	}
	h, err := open(ctx, db)
	if err != nil {
		return err
	}
	return h.do(ctx, func(s *session.Session) error { return s.Sweep(ctx, purge) })
}
