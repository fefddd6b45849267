package session

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/cancel"
	"github.com/gopgtemp/go-pgtemp/internal/migrate"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// restarts is what a session keeps in order to restart: how to connect, when, and with which settings.
type restarts struct {
	dial     *pgx.ConnConfig // nil unless the session opened its own connection
	settings migrate.Tracker

	since time.Time // when the backend was opened
	// share scales the policy's limits, so that connections opened together do not restart together.
	share     float64
	notBefore time.Time
	postponed int // operations under way that a restart by policy must not interrupt
}

const (
	jitter = 0.2
	// restartBackoff is the wait after a restart by policy that was refused or failed.
	restartBackoff = 30 * time.Second
)

func (r *restarts) startClock() {
	r.since = time.Now()
	r.share = 1 - jitter*rand.Float64()
	r.notBefore = time.Time{}
}

// suspend keeps the policy from restarting until its result is called.
func (r *restarts) suspend() (resume func()) {
	r.postponed++
	return func() { r.postponed-- }
}

func (r *restarts) isDue(config *Config, leases int) bool {
	if r.dial == nil || r.postponed > 0 {
		return false
	}
	old := config.RestartAge > 0 && float64(time.Since(r.since)) >= r.share*float64(config.RestartAge)
	needsTruncate := config.RestartLeases > 0 && float64(leases) >= r.share*float64(config.RestartLeases)
	return (old || needsTruncate) && !time.Now().Before(r.notBefore)
}

func (s *Session) restartIfDue(ctx context.Context) {
	if !s.restarts.isDue(s.config, s.backend.leases) {
		return
	}
	// A context handler of the user's might answer the earlier deadline by closing the connection.
	until := maintenanceDeadline(ctx)
	if !until.IsZero() && cancel.Installed(s.backend.conn) {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, until)
		defer stop()
	}
	if err := s.restart(ctx, true); err != nil {
		s.restarts.notBefore = time.Now().Add(restartBackoff)
		s.registry.log.Emit(events.Event{Kind: events.Failure, Detail: describeFailure(err)})
	}
}

// describeFailure keeps to what cannot hold a row value.
func describeFailure(err error) string {
	switch {
	case errors.Is(err, ErrCannotRestart):
		return err.Error()
	case errors.Is(err, context.DeadlineExceeded):
		return "restart missed its deadline"
	}
	return "restart failed " + pipeline.ServerError(err).Code
}

// noteSQL and noteStatement feed the settings tracker. A session that cannot restart has no use for it.
func (r *restarts) noteSQL(sql string) {
	if r.dial != nil {
		r.settings.NoteSQL(sql)
	}
}

func (r *restarts) noteStatement(sql string, part *sqltext.Statement, args []any, onlyPrepared bool) {
	if r.dial == nil {
		return
	}
	if onlyPrepared {
		r.settings.NotePrepared(part)
		return
	}
	_, rewriter, values := pipeline.SplitArgs(args)
	if rewriter != nil {
		values = nil
	}
	r.settings.NoteStatement(sql, part, values)
}

// saveSettings reads changed settings back once no rollback can undo them.
func (s *Session) saveSettings(ctx context.Context) {
	settings := &s.restarts.settings
	if !settings.NeedsSave() || s.backend.inTx() {
		return
	}
	if s.backend.shared() {
		settings.SkipSave()
		return
	}
	s.registry.runMaintenance(ctx, func(ctx context.Context) error { return s.registry.observe(ctx, settings.Save(ctx, s.backend.conn)) })
}
