package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// chores is the housekeeping that waits for the connection's next use.
type chores struct {
	next      time.Time // when a table may have expired
	stuck     bool      // the last pass left something over, so wait for next
	resetOwed bool
	sweepOwed bool // a rollback may bring back a table that was forgotten
	chained   bool // the open transaction began as another ended
	// undone counts, by name, the creations that were rolled back.
	undone map[string]undoneTable
}

type undoneTable struct {
	shape *pool.Shape
	times int
}

// retryAfter parts the attempts at housekeeping that fails.
const retryAfter = time.Second

// housekeep runs work that the user did not ask for, and so gets no error from.
func (s *Session) housekeep(ctx context.Context, work func(context.Context) error) bool {
	ctx, cancel := Detach(ctx)
	defer cancel()
	err := work(ctx)
	if err != nil {
		s.emit(Event{Kind: EventFailure, Detail: err.Error()})
	}
	return err == nil
}

// tend does what is due. Its first test is all that most statements pay.
func (s *Session) tend(ctx context.Context) {
	c, now := &s.chores, time.Now()
	if now.Before(c.next) && (c.stuck || !s.pool.HasSurplus() && !s.emptyOwed.Load() && (!c.sweepOwed || s.status() != idle)) {
		return
	}
	maxAge := s.config.Load().MaxTableAge
	for _, l := range s.pool.Leases() {
		if now.Sub(l.Taken()) > maxAge && !l.Data.reportedOld && l.Live() {
			l.Data.reportedOld = true
			s.emit(leaseEvent(EventOldLease, l))
		}
	}
	if c.next = s.pool.Evict(now); c.next.Sub(now) > maxAge {
		c.next = now.Add(maxAge)
	}
	c.stuck = !s.housekeep(ctx, func(ctx context.Context) error {
		err := s.dropRetired(ctx)
		if s.emptyOwed.Swap(false) && s.status() == idle {
			err = errors.Join(err, s.scrubIdle(ctx))
		}
		if c.sweepOwed {
			c.sweepOwed = s.status() != idle
			err = errors.Join(err, s.dropStrays(ctx, 0))
		}
		return err
	})
	if c.stuck {
		c.next = now.Add(retryAfter)
	}
}

// beforeBegin does the catalog work that a rollback would undo, while no transaction is
// open. Otherwise one that always rolls back would create or truncate its table each time.
func (s *Session) beforeBegin(ctx context.Context) {
	c := &s.chores
	for name, undone := range c.undone {
		if undone.times < 2 {
			continue
		}
		delete(c.undone, name)
		s.housekeep(ctx, func(ctx context.Context) error {
			t, err := s.pool.Add(undone.shape)
			if err != nil {
				return err
			}
			return s.renew(ctx, t, createSQL(t)...)
		})
	}
	if c.resetOwed {
		c.resetOwed = false
		s.housekeep(ctx, s.resetBloated)
	}
}

func (s *Session) resetBloated(ctx context.Context) error {
	err := s.survey(ctx, s.pool.Tables(pool.Idle))
	for _, t := range s.pool.Tables(pool.Idle) {
		if r := &t.Data; err == nil && r.present && r.pages > r.budget {
			if err = s.renew(ctx, t, truncateSQL(t)); err == nil {
				s.emit(Event{Kind: EventReset, Table: t.Name()})
			}
		}
	}
	return err
}

// renew creates or truncates an idle table, outside a transaction.
func (s *Session) renew(ctx context.Context, t *table, statements ...string) error {
	if err := s.fly(ctx, flight{guard: steps(append(statements, asyncCommit)...)}); err != nil {
		t.Data.doubted = true
		return err
	}
	t.Data.emptied()
	t.Data.dirty = false
	return nil
}

// dropRetired drops the tables that are retired as it starts, each on its own so that
// one cannot hold up the rest. A name is forgotten only once its drop has committed.
func (s *Session) dropRetired(ctx context.Context) error {
	retired := s.pool.Tables(pool.Retired)
	if len(retired) == 0 {
		return nil
	}
	err := s.survey(ctx, retired)
	if err != nil {
		return err
	}
	for _, t := range retired {
		if !t.Data.present {
			continue
		}
		if dropErr := s.drop(ctx, t.Name()); dropErr != nil {
			t.Data.doubted = true
			err = errors.Join(err, dropErr)
			continue
		}
		t.Data.present = false
		if s.changed(t, false); s.status() == idle || s.roaming() {
			s.forget(t)
		}
	}
	return err
}

// drop drops a table of ours with the views on it. Tables that inherit from it are the user's, and stay.
func (s *Session) drop(ctx context.Context, name string) error {
	run := func(statements ...string) error {
		if statements = asOwner(name, statements...); s.status() == idle {
			statements = append(statements, asyncCommit)
		}
		return s.fly(ctx, flight{guard: steps(statements...)})
	}
	sql := "DROP TABLE " + qualified(name)
	err := run(sql)
	if serverError(err).Code == pgerrcode.DependentObjectsStillExist {
		var detach []string
		err = s.ask(ctx, "SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass) "+
			"FROM pg_inherits WHERE inhparent = "+regclass(name), nil, func(v [][]byte) { detach = append(detach, string(v[0])) })
		if err == nil {
			err = run(append(detach, sql+" CASCADE")...)
		}
	}
	if err != nil {
		return fmt.Errorf("pgtemp: dropping %s: %w", name, err)
	}
	s.emit(Event{Kind: EventDrop, Table: name})
	return nil
}

// tempObjectsSQL finds the contents of the temp schema through pg_depend, which has
// an index for the purpose where pg_class has none.
const tempObjectsSQL = `FROM pg_depend d LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = pg_my_temp_schema()`

// dropStrays drops the tables of ours that the registry lacks, but for the newest few.
func (s *Session) dropStrays(ctx context.Context, keep int) error {
	var strays []string
	err := s.ask(ctx, "SELECT c.relname "+tempObjectsSQL+" AND "+markedSQL+" ORDER BY c.oid", nil, func(v [][]byte) {
		if t := s.pool.Table(string(v[0])); t == nil || s.roaming() && t.Lease() == nil {
			strays = append(strays, string(v[0]))
		}
	})
	if err != nil {
		return err
	}
	for _, name := range strays[:max(len(strays)-keep, 0)] {
		err = errors.Join(err, s.drop(ctx, name))
	}
	return err
}

// Sweep compares the registry with the catalog: it forgets the dead, and drops what
// has expired and the tables of ours that the registry lacks. With purge, it drops
// every idle table too.
func (s *Session) Sweep(ctx context.Context, purge bool) (err error) {
	if err := s.enter(ctx); err != nil {
		return err
	}
	if s.roaming() && s.status() == idle {
		// Only a transaction keeps one backend for the whole pass.
		scope := s.Scope(false)
		if err := scope.begin(ctx); err != nil {
			return err
		}
		defer func() { err = scope.Close(ctx, err) }()
	}
	if s.pool.Evict(time.Now()); purge {
		s.pool.EvictAll()
		s.types, s.targets, s.chores.undone = typeCache{}, nil, nil
	}
	if err := s.survey(ctx, s.pool.Tables()); err != nil {
		return err
	}
	keep := 0
	if s.roaming() && !purge {
		keep = s.config.Load().MaxIdle // other clients' tables are not strays
	}
	work, cancel := Detach(ctx)
	defer cancel()
	return errors.Join(s.dropRetired(work), s.dropStrays(work, keep))
}
