package session

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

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
	config, t := s.config.Load(), &s.term
	old := config.RestartAge > 0 && float64(time.Since(t.since)) >= t.share*float64(config.RestartAge)
	worn := config.RestartLeases > 0 && float64(t.leases) >= t.share*float64(config.RestartLeases)
	if !old && !worn || s.holds > 0 || time.Now().Before(t.notBefore) {
		return
	}
	// A context handler of the user's might answer the earlier deadline by closing the connection.
	if until := spare(ctx); !until.IsZero() && s.Cancels() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, until)
		defer cancel()
	}
	if err := s.Restart(ctx); err != nil {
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
func (s *Session) Restart(ctx context.Context) error {
	switch {
	case s.dial == nil:
		return fmt.Errorf("%w: only a connection made by Connect knows how to connect again", ErrCannotRestart)
	case s.streaming || s.conn.PgConn().IsBusy():
		return errBusy
	case s.status() != idle && s.alive(ctx):
		return fmt.Errorf("%w: a transaction is open", ErrCannotRestart)
	}
	defer s.hold()()
	s.catchUp(ctx)
	var obstacles []string
	if s.alive(ctx) && !s.roaming() {
		var err error
		if obstacles, err = s.obstacles(ctx); err != nil {
			return err
		}
	}
	carry, custom, err := s.settingsToCarry(ctx)
	if err != nil {
		return err
	}
	if err := refusal(obstacles, custom); err != nil {
		return err
	}

	next, err := open(ctx, s.dial, s.Config(), s.conn)
	if err != nil {
		return fmt.Errorf("pgtemp: restart: %w", err)
	}
	var moved map[*table]bool
	if custom, err = s.unseenSettings(ctx, next); len(custom) > 0 {
		discard(ctx, next.conn)
		return refusal(nil, custom)
	} else if err == nil {
		moved, err = s.furnish(ctx, next, carry)
	}
	if err != nil {
		discard(ctx, next.conn)
		return fmt.Errorf("pgtemp: restart: %w", err)
	}
	s.swap(ctx, next, moved)

	for _, l := range s.pool.Leases() {
		if l.Data.refill != nil && !l.Live() {
			if refillErr := s.revive(ctx, l); !errors.Is(refillErr, pool.ErrReleased) {
				err = errors.Join(err, refillErr)
			}
		}
	}
	return err
}

// refusal names what stands in a restart's way, or is nil if nothing does.
func refusal(obstacles, customSettings []string) error {
	for _, name := range customSettings {
		obstacles = append(obstacles, "the custom setting "+name+" (restore it in AfterConnect and name it in HookRestores)")
	}
	if len(obstacles) == 0 {
		return nil
	}
	return fmt.Errorf("%w: the session holds %s", ErrCannotRestart, strings.Join(obstacles, ", "))
}

// alive finds out whether the backend still answers.
func (s *Session) alive(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, cancelGrace)
	defer cancel()
	if err := s.conn.Ping(ctx); s.conn.IsClosed() {
		s.bury(CauseRestart, err)
	}
	return !s.conn.IsClosed()
}

// oursSQL also knows a leased table whose owner has replaced the mark with a comment.
const oursSQL = "(" + markedSQL + " OR coalesce(c.relname = ANY ($1::name[]), false))"

const obstaclesSQL = `SELECT DISTINCT 'an advisory lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
UNION ALL SELECT format('LISTEN %I', channel) FROM pg_listening_channels() channel
UNION ALL SELECT format('the held cursor %I', name) FROM pg_cursors WHERE is_holdable
UNION ALL SELECT CASE WHEN ` + oursSQL + ` THEN 'a trigger, rule, policy or foreign key on ' ELSE 'the temporary ' END
  || pg_describe_object(d.classid, d.objid, 0) ` + tempObjectsSQL + `
  AND (NOT ` + oursSQL + ` OR c.relhastriggers OR c.relhasrules OR c.relrowsecurity)
UNION ALL SELECT pg_describe_object(d.classid, d.objid, d.objsubid) || ', whose type is a temp table''s'
FROM pg_type t JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = t.oid
JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid AND c.relpersistence <> 't'
WHERE t.typnamespace = pg_my_temp_schema()`

// obstacles lists what the backend holds that cannot move.
func (s *Session) obstacles(ctx context.Context) (found []string, err error) {
	if err := s.survey(ctx, s.pool.Tables()); err != nil {
		return nil, err
	}
	ours := slices.DeleteFunc(s.pool.Tables(), func(t *table) bool { return !t.Data.present })
	err = s.ask(ctx, obstaclesSQL, [][]byte{s.textArray(namesOf(ours))}, func(v [][]byte) { found = append(found, string(v[0])) })
	return found, err
}

// furnish gives the next session this one's settings, leased tables and prepared statements.
func (s *Session) furnish(ctx context.Context, next *Session, carry map[string]string) (moved map[*table]bool, err error) {
	if err := next.restoreSettings(ctx, carry); err != nil {
		return nil, err
	}
	moved = make(map[*table]bool)
	for _, l := range s.pool.Leases() {
		if t := l.Table(); l.Live() {
			if err := s.move(ctx, next, t); err != nil {
				return nil, err
			}
			moved[t] = true
		}
	}
	// A statement whose tables are missing is no reason to stay. It is prepared at its next use.
	missing := func(err error) bool {
		code := serverError(err).Code
		return code == pgerrcode.InvalidSchemaName || pgerrcode.IsSyntaxErrororAccessRuleViolation(code)
	}
	for name, p := range s.prepared {
		if p.text != "" {
			if _, err := next.conn.Prepare(ctx, name, p.text); missing(err) {
				p.text = ""
			} else if err != nil {
				return nil, err
			}
		}
		next.prepared[name] = p
	}
	for _, p := range s.declared {
		if _, err := next.conn.Exec(ctx, p.text); err != nil && !missing(err) {
			return nil, err
		}
	}
	return moved, nil
}

func (s *Session) swap(ctx context.Context, next *Session, moved map[*table]bool) {
	for _, t := range s.pool.Tables() {
		r := &t.Data
		if moved[t] {
			r.doubted, r.seenIn, r.resetAt = true, "", time.Now() // its size is new
		} else {
			s.forget(t)
		}
		if l := t.Lease(); l != nil {
			l.Data.witness = ""
		}
	}
	old := s.conn
	s.backend, s.prepared = next.backend, next.prepared
	s.conn.PgConn().CustomData()[customDataKey] = s
	discard(ctx, old)
	s.emit(Event{Kind: EventRestart, Detail: fmt.Sprintf("%d leases moved", len(moved))})
}
