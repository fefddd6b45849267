package session

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gopgtemp/go-pgtemp/internal/migrate"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// term is a backend's time in service, for the restart policy.
type term struct {
	since  time.Time
	leases int
	// share scales the policy's limits, so that connections opened together do not restart together.
	share     float64
	notBefore time.Time
}

const (
	jitter = 0.2
	// restartBackoff is the wait after a restart by policy that was refused or failed.
	restartBackoff = 30 * time.Second
)

func newTerm() term { return term{since: time.Now(), share: 1 - jitter*rand.Float64()} }

func (s *Session) restartIfDue(ctx context.Context) {
	config := s.config.Load()
	t := &s.term
	old := config.RestartAge > 0 && float64(time.Since(t.since)) >= t.share*float64(config.RestartAge)
	worn := config.RestartLeases > 0 && float64(t.leases) >= t.share*float64(config.RestartLeases)
	if !old && !worn || s.holds > 0 || time.Now().Before(t.notBefore) {
		return
	}
	// A context handler of the user's might answer the earlier deadline by closing the connection.
	until := spare(ctx)
	if !until.IsZero() && s.canceller() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, until)
		defer cancel()
	}
	if err := s.restart(ctx, true); err != nil {
		s.term.notBefore = time.Now().Add(restartBackoff)
		s.emit(Event{Kind: EventFailure, Detail: describeFailure(err)})
	}
}

// describeFailure keeps to what cannot hold a row value.
func describeFailure(err error) string {
	if errors.Is(err, ErrCannotRestart) {
		return err.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "restart missed its deadline"
	}
	return "restart failed " + serverError(err).Code
}

// hold keeps the policy from restarting in the middle of an operation.
func (s *Session) hold() (release func()) {
	s.holds++
	return func() { s.holds-- }
}

// Restart moves the session to a new backend. Until the swap at its end it changes
// nothing, so after any failure the old connection goes on as it was.
func (s *Session) Restart(ctx context.Context) error { return s.restart(ctx, false) }

func (s *Session) restart(ctx context.Context, byPolicy bool) error {
	if s.dial == nil {
		return fmt.Errorf("%w: only a connection made by Connect knows how to connect again", ErrCannotRestart)
	}
	if s.streaming || s.conn.PgConn().IsBusy() {
		return errBusy
	}
	defer s.hold()()
	if s.status() == idle {
		s.catchUp(ctx)
	}
	alive := s.alive(ctx)
	switch {
	case alive && s.status() != idle:
		return fmt.Errorf("%w: a transaction is open", ErrCannotRestart)
	case alive && s.roaming():
		return fmt.Errorf("%w: behind a pooler, the backend that answers may not be the one that holds the session's state; "+
			"if the pooler is in session mode, declare PinnedBackend", ErrCannotRestart)
	case !alive && byPolicy:
		// Its locks and temp objects are gone, and the user must hear of that.
		return fmt.Errorf("%w: the backend is dead, and only a call of Restart replaces a dead one", ErrCannotRestart)
	case alive:
		if err := s.checkObstacles(ctx, byPolicy); err != nil {
			return s.restartError(ctx, err)
		}
	}

	next, err := open(ctx, s.dial, s.Config(), s.conn)
	if err != nil {
		return fmt.Errorf("pgtemp: restart: %w", err)
	}
	moved, err := s.copyState(ctx, next, alive)
	if err != nil {
		discard(ctx, next.conn)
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
	if s.conn.IsClosed() {
		s.bury(CauseDead, err)
	}
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return fmt.Errorf("pgtemp: restart: %w", err)
}

// alive finds out whether the backend still answers.
func (s *Session) alive(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	err := s.conn.Ping(ctx)
	if s.conn.IsClosed() {
		s.bury(CauseRestart, err)
		return false
	}
	return true
}

func (s *Session) checkObstacles(ctx context.Context, byPolicy bool) error {
	if byPolicy {
		if err := s.settings.CheckUnattended(s.config.Load().HookRestores); err != nil {
			return err
		}
	}
	if err := s.survey(ctx, s.pool.Tables()); err != nil {
		return err
	}
	// The pool knows a table whose owner has replaced its mark, and the mark one that the pool has lost.
	ours := namesOf(slices.DeleteFunc(s.pool.Tables(), func(t *table) bool { return !t.Data.present }))
	err := s.ask(ctx, "SELECT c.relname "+tempObjectsSQL+" AND "+markedSQL, nil, func(row [][]byte) {
		ours = append(ours, string(row[0]))
	})
	if err != nil {
		return err
	}
	return migrate.CheckObstacles(ctx, s.conn, ours)
}

// copyState gives the next session this one's settings, leased tables and prepared statements.
func (s *Session) copyState(ctx context.Context, next *Session, alive bool) (moved map[*table]bool, err error) {
	restored := s.config.Load().HookRestores
	if alive {
		err = s.settings.CopySettings(ctx, s.conn, next.conn, restored)
	} else {
		err = s.settings.RecoverSettings(ctx, s.conn, next.conn, restored)
	}
	if err != nil {
		return nil, err
	}

	moved = make(map[*table]bool)
	for _, l := range s.pool.Leases() {
		t := l.Table()
		if !l.Live() {
			continue
		}
		if err := migrate.CopyTable(ctx, s.conn, next.conn, t.Name(), claimSQL(t)); err != nil {
			return nil, err
		}
		moved[t] = true
	}

	for name, p := range s.prepared {
		if p.text != "" {
			ok, err := migrate.Prepare(ctx, next.conn, name, p.text)
			if err != nil {
				return nil, err
			}
			if !ok {
				p.text = "" // it is prepared at its next use
			}
		}
		next.prepared[name] = p
	}
	for name, p := range s.declared {
		if err := migrate.Declare(ctx, next.conn, name, p.text); err != nil {
			return nil, err
		}
	}
	return moved, nil
}

func (s *Session) refillLost(ctx context.Context) error {
	var failures []error
	for _, l := range s.pool.Leases() {
		if l.Data.refill == nil || l.Live() {
			continue
		}
		if err := s.revive(ctx, l); !errors.Is(err, pool.ErrReleased) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

func (s *Session) swap(ctx context.Context, next *Session, moved map[*table]bool) {
	for _, t := range s.pool.Tables() {
		r := &t.Data
		if moved[t] {
			r.doubted = true // its size is new
			r.seenIn = ""
			r.resetAt = time.Now()
		} else {
			s.forget(t)
		}
		if l := t.Lease(); l != nil {
			l.Data.witness = ""
		}
	}
	old := s.conn
	s.backend = next.backend
	s.prepared = next.prepared
	s.settings.NoteMoved()
	s.conn.PgConn().CustomData()[customDataKey] = s
	discard(ctx, old)
	s.emit(Event{Kind: EventRestart, Detail: fmt.Sprintf("%d leases moved", len(moved))})
}
