// Package session runs the temp tables of one database session. It hands them out as leases,
// follows the user's SQL and transactions, cleans up, and moves to a new backend at a restart.
//
// Package pgtemp is built on it, and is what most programs import. Use this one to give
// leases to a connection layer of your own: call [For], take leases with [Session.Lease],
// and send every statement of the user's through [Session.Run].
//
// A Session handles scopes, statements, refills and restarts. The rest is done by parts that
// each have one job, and hold only those above them:
//
//	backend   the connection, and what kind of server is behind it
//	openTx    the levels of the open transaction
//	registry  which tables exist, and which leases are lost
//	tracker   what commits and rollbacks do to them
//	cleaner   emptying and dropping tables
//	loader    handing tables out and filling them
//	rewriter  lease names in the user's SQL
package session

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// Session is the state that goes with a connection. Stats and Leases are safe from any
// goroutine. All else belongs to the goroutine that uses the connection.
type Session struct {
	config   *Config
	backend  *backend
	tx       *openTx
	registry *registry
	tracker  *tracker
	cleaner  *cleaner
	loader   *loader
	rewriter *rewriter
	restarts restarts
}

const customDataKey = "github.com/gopgtemp/go-pgtemp/session"

// For returns the connection's session, and makes one on first use. It sends nothing.
// The session lives in the PgConn, because pools make new handles for the same backend.
func For(conn *pgx.Conn) *Session {
	if s, ok := conn.PgConn().CustomData()[customDataKey].(*Session); ok {
		return s
	}
	config := DefaultConfig()
	s := &Session{config: &config, tx: new(openTx)}
	s.backend = newBackend(conn, s.config)
	s.registry = newRegistry(s.backend, s.tx, config.Limits)
	s.tracker = &tracker{backend: s.backend, tx: s.tx, registry: s.registry}
	s.cleaner = &cleaner{config: s.config, backend: s.backend, tx: s.tx, registry: s.registry, tracker: s.tracker}
	s.loader = newLoader(s.config, s.backend, s.tx, s.registry, s.cleaner)
	s.rewriter = newRewriter(s.backend, s.tx, s.registry, s.tracker, s.refill)
	conn.PgConn().CustomData()[customDataKey] = s
	return s
}

// Conn returns the current connection, which a restart replaces.
func (s *Session) Conn() *pgx.Conn { return s.backend.conn }

// InTx reports whether the user is in a transaction. The connection's own status can
// say otherwise, while a scope's BEGIN is waiting for the first statement.
func (s *Session) InTx() bool { return s.backend.inTx() || s.loader.beginIsPending() }

// MarkUnwatched notes that the user has the pgx connection, and can send statements around the
// session, until the connection is given back or restarted. Each use of a lease in the transaction
// that took it then first asks the server whether its load still stands.
func (s *Session) MarkUnwatched() {
	if len(s.loader.pending) > 0 && !s.backend.wire.Busy() {
		s.registry.runMaintenance(context.Background(), s.loader.sendPending)
	}
	s.backend.userHasConn = true
	s.tx.markUnwatched()
	if s.restarts.dial != nil && !s.backend.closed() {
		s.restarts.settings.NoteRawAccess()
	}
}

// Do calls work, which may send statements of the connection layer's own, but none that
// control a transaction. Maintenance that is due runs first, and no restart interrupts it.
func (s *Session) Do(ctx context.Context, work func(*pgx.Conn) error) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	resume := s.restarts.suspend()
	defer resume()
	return s.registry.observe(ctx, work(s.backend.conn))
}

// enter comes before any work of our own that the user asked for.
func (s *Session) enter(ctx context.Context) error {
	if err := s.enterLeavingLoads(ctx); err != nil {
		return err
	}
	return s.loader.sendPending(ctx)
}

// enterLeavingLoads is enter for work that does not depend on pending loads.
func (s *Session) enterLeavingLoads(ctx context.Context) error {
	if s.backend.wire.Busy() {
		return pipeline.ErrBusy
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.catchUp(ctx)
	switch {
	case s.backend.closed():
		return s.registry.observe(ctx, pgconn.ErrConnClosed)
	case s.backend.status() == pipeline.Aborted:
		return errAborted
	case s.loader.beginIsPending():
		return s.loader.sendPending(ctx)
	case s.backend.identified:
		return nil
	}
	if err := s.backend.identify(ctx); err != nil {
		return s.registry.observe(ctx, err)
	}
	s.registry.pool.SetLimits(s.backend.limits())
	return nil
}

// catchUp notices what happened to the connection since it was last ours. If no transaction
// is open, it then does the restart and the maintenance that are due.
func (s *Session) catchUp(ctx context.Context) {
	s.tracker.catchUp(ctx)
	if s.InTx() || !s.backend.identified || ctx.Err() != nil {
		return
	}
	s.restartIfDue(ctx)
	if !s.backend.shared() && !s.backend.closed() {
		s.cleaner.runDue(ctx)
	}
}

// Sweep compares the session's tables with the catalog. It forgets the dead, and drops
// those that have expired and any of ours that it had lost track of.
func (s *Session) Sweep(ctx context.Context) error { return s.sweep(ctx, false) }

// Purge is Sweep, and also drops every idle table.
func (s *Session) Purge(ctx context.Context) error { return s.sweep(ctx, true) }

func (s *Session) sweep(ctx context.Context, purge bool) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	if !s.backend.shared() || s.backend.inTx() {
		return s.cleaner.sweep(ctx, purge)
	}
	// Only a transaction keeps one backend for the whole pass.
	scope := s.Scope(false)
	err := scope.Begin(ctx, "BEGIN")
	if err == nil {
		err = s.cleaner.sweep(ctx, purge)
	}
	return scope.Close(ctx, err)
}

// GiveBack readies the connection for another borrower. It rolls back an open transaction,
// ends and reports forgotten leases, and leaves no row in any table.
func (s *Session) GiveBack(ctx context.Context) {
	for _, l := range s.registry.leases() {
		l.Abandon()
		s.registry.release(l)
	}
	s.loader.dropEndedPending()
	defer func() { s.backend.userHasConn = false }()
	if s.backend.closed() || s.backend.wire.Busy() {
		return // a pool destroys such a connection
	}
	s.tracker.catchUp(ctx)
	if s.backend.inTx() {
		s.rollBack(ctx)
	}
	s.cleaner.leaveClean(ctx)
}

// Close disconnects for good: no restart follows, by policy or by request. Its leases are lost.
func (s *Session) Close(ctx context.Context) error {
	s.restarts.dial = nil
	s.cleaner.dropBeforeClose(ctx)
	err := s.backend.conn.Close(ctx)
	s.registry.loseAll(CauseClosed, nil)
	return err
}

// Stats returns a snapshot.
func (s *Session) Stats() events.Stats {
	stats := s.registry.log.Stats()
	stats.Live, stats.Idle = s.registry.pool.Count()
	return stats
}

// LeaseInfo describes a live lease.
type LeaseInfo struct {
	Table string
	Owner string
	Site  string // file and line of the call that took it
	Age   time.Duration
	Rows  int64 // loaded and appended through the session; the owner's own SQL is not counted
}

// Leases lists the live leases, oldest first, with their ages at the given moment.
func (s *Session) Leases(now time.Time) (leases []LeaseInfo) {
	for _, hold := range s.registry.pool.Leases() {
		if hold.Live() {
			leases = append(leases, LeaseInfo{
				Table: hold.Table().Name(),
				Owner: hold.Owner().Name(),
				Site:  hold.Owner().Site(),
				Age:   max(now.Sub(hold.Taken()), 0),
				Rows:  hold.Data.rows.Load(),
			})
		}
	}
	return leases
}
