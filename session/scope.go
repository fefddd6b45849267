package session

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Scope is the life of the leases in one call of a helper. When it closes, they end
// and their tables are emptied, so that the connection can pass to someone else.
type Scope struct {
	s         *Session
	exposed   bool
	own       bool // the scope began the transaction
	closed    bool
	first     *Lease
	leases    map[*table]*Lease // the latest on each table
	displaced []*Lease          // lost, and their tables taken by others
}

// Scope opens a scope. Set exposed if its SQL may go around the wrapper.
func (s *Session) Scope(exposed bool) *Scope {
	return &Scope{s: s, exposed: exposed, leases: make(map[*table]*Lease, 1)}
}

// Own reports whether the scope began the transaction that it runs in.
func (sc *Scope) Own() bool { return sc.own }

func (sc *Scope) add(t *table, l *Lease) {
	if old := sc.leases[t]; old != nil && !errors.Is(old.Err(), pool.ErrReleased) {
		sc.displaced = append(sc.displaced, old)
	}
	sc.leases[t] = l
}

// Open takes the scope's first lease. With needTx, a transaction is open afterwards;
// behind a pooler, one always is. Close must follow, even after an error.
func (sc *Scope) Open(ctx context.Context, req *Request, needTx bool) (_ *Lease, err error) {
	s := sc.s
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	switch req.Scope = sc; {
	case s.status() != idle && sc.exposed:
		s.Blur()
	case s.status() == idle && s.roaming():
		if err := sc.begin(ctx); err != nil {
			return nil, err
		}
	case s.status() == idle && needTx:
		s.beforeBegin(ctx)
		req.begin = true
	}
	if sc.first, err = s.Lease(ctx, req); err == nil && req.begin {
		sc.own = true
	}
	if sc.own && sc.exposed {
		s.Blur()
	}
	return sc.first, err
}

func (sc *Scope) begin(ctx context.Context) error {
	_, err := sc.s.Exec(ctx, "BEGIN")
	sc.own = sc.s.status() != idle
	return err
}

// Abandon ends the leases of a scope whose connection is out of reach.
func (sc *Scope) Abandon() {
	sc.closed = true
	for _, l := range sc.leases {
		sc.s.release(l)
	}
	for _, l := range sc.displaced {
		sc.s.release(l)
	}
}

// Close ends the scope. If it began the transaction, it commits unless outcome is an
// error. It returns outcome, or else what went wrong: above all, that a lease was lost.
func (sc *Scope) Close(ctx context.Context, outcome error) error {
	s := sc.s
	if sc.closed {
		return outcome
	}
	defer sc.Abandon()
	if s.streaming || s.conn.PgConn().IsBusy() {
		if sc.own || sc.exposed {
			discard(ctx, s.conn) // the only way left to keep its rows from the next borrower
		}
		return cmp.Or(outcome, errBusy)
	}
	held := sc.held()
	outcome = s.observe(ctx, outcome)
	s.noticeEnd(ctx)
	err := sc.inspect(ctx, held, outcome != nil)
	outcome = cmp.Or(outcome, lossOf(held, nil), err)
	sc.Abandon()
	return sc.leave(ctx, held, outcome)
}

// held returns the leases whose loss fails the scope: the live ones, and the first.
func (sc *Scope) held() []*Lease {
	leases := slices.DeleteFunc(slices.Collect(maps.Values(sc.leases)), func(l *Lease) bool { return !l.Live() })
	if sc.first != nil && errors.Is(sc.first.Err(), pool.ErrLost) {
		leases = append(leases, sc.first)
	}
	return leases
}

// inspect loses the leases that a rollback has undone, and empties the tables that
// cannot wait for the transaction to end.
func (sc *Scope) inspect(ctx context.Context, held []*Lease, failed bool) error {
	switch s := sc.s; {
	case s.status() != inTx || s.conn.IsClosed():
	case sc.own && failed: // the rollback takes the rows
	case !sc.own || s.roaming():
		return s.scrubInTx(ctx, sc.leases)
	case s.sight != watched:
		s.verify(ctx, held)
	}
	return nil
}

// leave ends the transaction if it is the scope's, and leaves no rows behind outside one.
func (sc *Scope) leave(ctx context.Context, held []*Lease, outcome error) error {
	s := sc.s
	if s.sight == foreign && len(leasesIn(s.levels.Pending())) == 0 {
		s.levels.End() // its end will go unnoticed, so do not let records pile up
		s.levels.Begin()
	}
	if s.conn.IsClosed() {
		return cmp.Or(outcome, s.observe(ctx, pgconn.ErrConnClosed, held...))
	}
	if sc.own && s.status() != idle {
		outcome = s.endOwn(ctx, outcome)
	}
	if s.status() == idle {
		s.leaveClean(ctx)
	}
	return outcome
}

// endOwn commits, or rolls back after a failure, and empties what it can in the same round trip.
func (s *Session) endOwn(ctx context.Context, outcome error) error {
	if outcome == nil && s.status() == aborted {
		outcome = pgx.ErrTxCommitRollback
	}
	if outcome = cmp.Or(outcome, ctx.Err()); outcome == nil {
		if s.roaming() {
			s.tend(ctx)
		}
		if outcome = s.end(ctx, "COMMIT", sqltext.Commit); s.status() == idle || s.conn.IsClosed() {
			return outcome
		}
	}
	ctx, cancel := Detach(ctx)
	defer cancel()
	if err := s.end(ctx, "ROLLBACK", sqltext.Rollback); err != nil {
		discard(ctx, s.conn)
		s.bury(CauseDead, err)
	}
	return outcome
}

// end sends COMMIT or ROLLBACK. A failure of the scrub that rides with it is not an error.
func (s *Session) end(ctx context.Context, sql string, verb sqltext.Verb) error {
	st := Statement{status: s.status(), count: 1, parts: []sqltext.Statement{{Verb: verb}}}
	ended := false
	f := flight{ends: true, head: []step{{sql: sql, done: func([]pgconn.FieldDescription, pgconn.CommandTag) { ended = true }}}}

	var tables []*table
	if pending := s.levels.Pending(); !s.roaming() && !s.markers.Incident() {
		tables = slices.DeleteFunc(s.dirtyTables(), func(t *table) bool {
			return t.Data.doubted || pending[t].Changed || t.State() != pool.Idle
		})
	}
	truncated := addScrub(&f, tables, true, true)
	err := s.fly(ctx, f)
	if err == nil {
		s.scrubbed(tables, truncated, true)
	} else if ended {
		err = nil
	}
	return s.Finish(ctx, &st, err)
}
