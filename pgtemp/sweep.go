package pgtemp

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/session"
)

// Sweep compares the pool of tables with the backend's catalog. It forgets tables that
// have died, and drops those that have expired and any of pgtemp's own that it had lost
// track of. Given a *pgxpool.Pool, it covers every idle connection. Given a type of your
// own, it covers the one that Begin picks.
func Sweep(ctx context.Context, db DB) error { return sweep(ctx, db, false) }

// Purge is Sweep, and also drops every idle table. Call it before a migration drops a
// type that they use, or before parking a connection: any temp table holds back the
// freezing of old rows in its database.
func Purge(ctx context.Context, db DB) error { return sweep(ctx, db, true) }

func sweep(ctx context.Context, db DB, purge bool) error {
	pool, ok := db.(*pgxpool.Pool)
	if !ok || pool == nil {
		return withSession(ctx, db, func(s *session.Session, _ bool) error {
			if purge {
				return s.Purge(ctx)
			}
			return s.Sweep(ctx)
		})
	}
	var errs []error
	for _, conn := range pool.AcquireAllIdle(ctx) {
		errs = append(errs, sweep(ctx, conn, purge))
		conn.Release()
	}
	return errors.Join(errs...)
}
