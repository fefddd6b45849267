package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/cancel"
	"github.com/gopgtemp/go-pgtemp/internal/migrate"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Restart moves a session made by Connect to a new backend. Until the swap at its end it
// changes nothing, so after any failure the old connection goes on as it was.
func (s *Session) Restart(ctx context.Context) error { return s.restart(ctx, false) }

func (s *Session) restart(ctx context.Context, byPolicy bool) error {
	if s.restarts.dial == nil {
		return fmt.Errorf("%w: only a connection made by Connect knows how to connect again", ErrCannotRestart)
	}
	if s.backend.wire.Busy() {
		return pipeline.ErrBusy
	}
	resume := s.restarts.suspend()
	defer resume()
	if !s.backend.inTx() {
		s.catchUp(ctx)
	}
	alive := s.isAlive(ctx)
	err := s.loader.sendPending(ctx)
	if alive && err != nil {
		return s.restartError(ctx, err)
	}
	if err := s.checkRestart(ctx, alive, byPolicy); err != nil {
		return s.restartError(ctx, err)
	}

	next, err := open(ctx, s.restarts.dial, *s.config, s.backend.conn)
	if err != nil {
		return fmt.Errorf("pgtemp: restart: %w", err)
	}
	moved, err := s.copyState(ctx, next, alive)
	if err != nil {
		next.backend.wire.Close(ctx)
		return s.restartError(ctx, err)
	}
	s.swap(ctx, next, moved)
	return s.refillLost(ctx)
}

// restartError does not use observe, which would take an error of the new backend for one of the old.
func (s *Session) restartError(ctx context.Context, err error) error {
	if errors.Is(err, ErrCannotRestart) {
		return err
	}
	if s.backend.closed() {
		s.registry.loseAll(CauseDead, err)
	}
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return fmt.Errorf("pgtemp: restart: %w", err)
}

// isAlive finds out whether the backend still answers.
func (s *Session) isAlive(ctx context.Context) bool {
	ctx, stop := context.WithTimeout(ctx, cancel.Grace)
	defer stop()
	err := s.backend.conn.Ping(ctx)
	if s.backend.closed() {
		s.registry.loseAll(CauseRestart, err)
	}
	return !s.backend.closed()
}

// checkRestart names what stands in a restart's way.
func (s *Session) checkRestart(ctx context.Context, alive, byPolicy bool) error {
	switch {
	case !alive && byPolicy:
		// Its locks and temp objects are gone, and the user must hear of that.
		return fmt.Errorf("%w: the backend is dead, and only a call of Restart replaces a dead one", ErrCannotRestart)
	case !alive:
		return nil
	case s.backend.inTx():
		return fmt.Errorf("%w: a transaction is open", ErrCannotRestart)
	case s.backend.shared():
		return fmt.Errorf("%w: behind a pooler, the backend that answers may not be the one that holds the session's state; "+
			"if the pooler is in session mode, declare PinnedBackend", ErrCannotRestart)
	case byPolicy:
		if err := s.restarts.settings.CheckUnattended(s.config.HookRestores); err != nil {
			return err
		}
	}
	ours, err := s.registry.tablesOnServer(ctx)
	if err != nil {
		return err
	}
	return migrate.CheckObstacles(ctx, s.backend.conn, ours)
}

// copyState gives the next session this one's settings, leased tables and prepared statements.
func (s *Session) copyState(ctx context.Context, next *Session, alive bool) (moved map[*table]bool, err error) {
	from, to := s.backend.conn, next.backend.conn
	if alive {
		err = s.restarts.settings.CopySettings(ctx, from, to, s.config.HookRestores)
	} else {
		err = s.restarts.settings.RecoverSettings(ctx, from, to, s.config.HookRestores)
	}
	if err != nil {
		return nil, err
	}

	moved = make(map[*table]bool)
	for _, l := range s.registry.leases() {
		t := l.table()
		if !l.isLive() {
			continue
		}
		if err := migrate.CopyTable(ctx, from, to, t.Name(), claimSQL(t, next.backend.version)); err != nil {
			return nil, err
		}
		moved[t] = true
	}

	for name, p := range s.rewriter.prepared {
		if p.text != "" {
			ok, err := migrate.Prepare(ctx, to, name, p.text)
			if err != nil {
				return nil, err
			}
			if !ok {
				p.text = "" // it is prepared at its next use
			}
		}
		next.rewriter.prepared[name] = p
	}
	for name, p := range s.rewriter.declared {
		if err := migrate.Declare(ctx, to, name, p.text); err != nil {
			return nil, err
		}
	}
	return moved, nil
}

// swap closes the old backend, and puts the next session's in its place.
func (s *Session) swap(ctx context.Context, next *Session, moved map[*table]bool) {
	s.cleaner.dropBeforeClose(ctx)
	s.backend.wire.Close(ctx)

	next.backend.config = s.config
	next.backend.id = s.backend.id // the moved tables keep their names
	*s.backend = *next.backend
	s.backend.conn.PgConn().CustomData()[customDataKey] = s
	s.rewriter.prepared = next.rewriter.prepared
	s.restarts.settings.NoteMoved()
	s.restarts.startClock()
	s.registry.markers.Reset()
	s.registry.pool.SetLimits(s.backend.limits())

	for _, t := range s.registry.pool.Tables() {
		if !moved[t] {
			s.registry.forget(t)
			continue
		}
		t.Data.doubt()
		t.Data.definition = ""
		t.Data.size.emptiedAt = time.Now()
		if l := holder(t); l != nil {
			l.loadToken = ""
		}
	}
	s.registry.runMaintenance(ctx, s.registry.refreshAll)
	s.registry.log.Emit(events.Event{Kind: events.Restart, Detail: fmt.Sprintf("%d leases moved", len(moved))})
}

func (s *Session) refillLost(ctx context.Context) error {
	var failures []error
	for _, l := range s.registry.leases() {
		if l.request.Refill == nil || l.isLive() {
			continue
		}
		err := s.refill(ctx, l)
		if !errors.Is(err, pool.ErrReleased) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}
