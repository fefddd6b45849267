package session

import (
	"context"
	"errors"
	"time"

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

// spare returns when housekeeping should stop so that the caller's statement keeps three
// quarters of its time. It is zero if that has no limit.
func spare(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return time.Now().Add(time.Until(deadline) / 4)
}

// tend does what is due. Its first test is all that most statements pay.
func (s *Session) tend(ctx context.Context) {
	c, now := &s.chores, time.Now()
	if now.Before(c.next) && !s.emptyOwed.Load() && (c.stuck || !s.pool.HasSurplus() && (!c.sweepOwed || s.status() != idle)) {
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
	until := spare(ctx)
	var err error
	s.housekeep(ctx, func(ctx context.Context) error {
		err = s.dropRetired(ctx, until)
		if s.emptyOwed.Swap(false) && s.status() == idle {
			err = errors.Join(err, s.scrubIdle(ctx, until))
		}
		if c.sweepOwed {
			c.sweepOwed = s.status() != idle
			err = errors.Join(err, s.dropStrays(ctx, 0))
		}
		return err
	})
	// A pinned table has a wait of its own, and need not hold up the others.
	if c.stuck = err != nil && !errors.Is(err, errPinned); c.stuck {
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
			return s.renew(ctx, t, steps(createSQL(t)...)...)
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
			if err = s.renew(ctx, t, truncate(t)); err == nil {
				s.emit(Event{Kind: EventReset, Table: t.Name()})
			}
		}
	}
	return err
}

// renew creates or truncates an idle table, outside a transaction.
func (s *Session) renew(ctx context.Context, t *table, ddl ...step) error {
	if err := s.fly(ctx, flight{guard: append(ddl, step{sql: asyncCommit})}); err != nil {
		t.Data.doubted = true
		return err
	}
	t.Data.emptied()
	t.Data.dirty = false
	return nil
}
