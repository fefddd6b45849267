package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// dirtyTables returns the tables without an owner that may hold rows.
func (s *Session) dirtyTables() []*table {
	return slices.DeleteFunc(s.pool.Tables(pool.Idle, pool.Retired), func(t *table) bool {
		return !t.Data.dirty || !t.Data.present && !t.Data.doubted
	})
}

// addScrub adds to a flight what empties the tables, and returns those it truncates.
// Set alone if it runs in a transaction of its own.
func addScrub(f *flight, tables []*table, mayTruncate, alone bool) (truncated []*table) {
	for _, t := range tables {
		if t.Shape().Name != "" {
			f.guard = append(f.guard, nameCheck(t))
		}
		if r := &t.Data; mayTruncate && r.pages > max(r.budget, minBudget) {
			f.guard, truncated = append(f.guard, truncate(t)), append(truncated, t)
		} else {
			f.body = append(f.body, step{sql: r.sql.delete, hot: true})
		}
	}
	if alone && len(truncated) > 0 {
		f.body = append(f.body, step{sql: asyncCommit, hot: true})
	}
	return truncated
}

// scrubbed records a scrub. Inside a transaction the tables stay dirty, since a
// rollback would bring back whatever they held before it.
func (s *Session) scrubbed(tables, truncated []*table, committed bool) {
	for _, t := range truncated {
		if t.Data.emptied(); !committed {
			s.changed(t, false)
		}
		s.emit(Event{Kind: EventReset, Table: t.Name()})
	}
	for _, t := range tables {
		t.Data.dirty = !committed
	}
}

// scrubIdle empties every table without an owner, outside a transaction. It drops the
// retired ones instead, as far as until allows.
func (s *Session) scrubIdle(ctx context.Context, until time.Time) (err error) {
	for try := range 3 {
		if try > 0 || s.markers.Incident() || slices.ContainsFunc(s.dirtyTables(), func(t *table) bool { return t.Data.doubted }) {
			if err := s.survey(ctx, s.pool.Tables()); err != nil {
				return err
			}
		}
		_ = s.dropRetired(ctx, until) // what stays is emptied
		tables := s.dirtyTables()
		if len(tables) == 0 {
			return nil
		}
		var f flight
		truncated := addScrub(&f, tables, try == 0, true)
		if err = s.fly(ctx, f); err == nil {
			s.scrubbed(tables, truncated, true)
			return nil
		}
		if try > 0 {
			for _, t := range tables {
				t.Retire()
			}
		}
	}
	return fmt.Errorf("pgtemp: emptying the temp tables: %w", err)
}

// scrubInTx empties the tables of leases that are ending inside a transaction, and
// loses those whose load turns out to have been rolled back.
func (s *Session) scrubInTx(ctx context.Context, leases map[*table]*Lease) (err error) {
	ctx, cancel := Detach(ctx)
	defer cancel()
	for try := 0; try < 2 && s.status() == inTx; try++ {
		var f flight
		var tables []*table
		for t, l := range leases {
			if holder := t.Lease(); holder != nil && holder != l || !t.Data.present || t.State() == pool.Removed {
				continue
			}
			if tables = append(tables, t); t.Data.doubted {
				// If a rollback has taken the table too, that is the cause to report.
				f.guard = append(f.guard, s.hear(l))
			}
			f.guard = append(f.guard, step{sql: t.Data.sql.recall, hot: true, row: func(v [][]byte) { s.testify(l, v[1]) }})
		}
		if len(tables) == 0 {
			return nil
		}
		truncated := addScrub(&f, tables, try == 0, false)
		if err = s.fly(ctx, f); err == nil {
			s.scrubbed(tables, truncated, false)
			return nil
		}
		if s.status() == inTx && !s.conn.IsClosed() {
			s.verify(ctx, slices.Collect(maps.Values(leases)))
			if err := s.survey(ctx, s.pool.Tables()); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("pgtemp: emptying the temp tables: %w", err)
}

// leaveBackend comes before a COMMIT behind a pooler, after which the backend and
// its tables serve another client.
func (s *Session) leaveBackend(ctx context.Context) error {
	leases := make(map[*table]*Lease)
	for t, r := range s.levels.Pending() {
		if r.Lease != nil {
			s.lose(r.Lease, CauseTxEnd, nil)
			leases[t] = r.Lease
		}
	}
	if s.tend(ctx); len(leases) == 0 {
		return nil
	}
	return s.scrubInTx(ctx, leases)
}

// GiveBack readies the connection for another borrower: it rolls back an open
// transaction, ends and reports forgotten leases, and empties every table.
func (s *Session) GiveBack(ctx context.Context) {
	for _, l := range s.pool.Leases() {
		s.Abandon(l)
		s.release(l)
	}
	if s.conn.IsClosed() || s.conn.PgConn().IsBusy() {
		return // the pool destroys such a connection
	}
	if s.catchUp(ctx); s.status() != idle {
		_ = s.endOwn(ctx, pgx.ErrTxClosed) // any error makes it roll back
	}
	s.leaveClean(ctx)
}

// leaveClean empties every idle table, or else closes the connection, which has the same effect.
func (s *Session) leaveClean(ctx context.Context) {
	if s.roaming() || s.conn.IsClosed() || len(s.dirtyTables()) == 0 {
		return
	}
	if !s.housekeep(ctx, func(ctx context.Context) error { return s.scrubIdle(ctx, time.Time{}) }) {
		discard(ctx, s.conn)
		s.bury(CauseClosed, errors.New("its tables could not be emptied"))
	}
}
