package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Scope is the life of the leases in one piece of work, such as a callback. When it closes,
// they end and their tables are emptied, so that the connection can pass to someone else.
type Scope struct {
	session *Session
	exposed bool
	ownsTx  bool
	closed  bool

	first     *Lease
	latest    map[*table]*Lease // on each table that the scope has used
	displaced []*Lease          // lost, and their tables taken by others
}

// Scope opens a scope, and sends nothing. Set exposed if SQL that names its leases may go
// around the session. Close or Abandon must follow.
func (s *Session) Scope(exposed bool) *Scope { return &Scope{session: s, exposed: exposed} }

// OwnsTx reports whether the scope began the transaction that it runs in.
func (sc *Scope) OwnsTx() bool { return sc.ownsTx }

// Begin sends sql, a BEGIN with any options, unless a transaction is open. The scope ends
// the transaction that it began as it closes.
func (sc *Scope) Begin(ctx context.Context, sql string) error {
	s := sc.session
	err := s.enter(ctx)
	if err == nil && !s.backend.inTx() {
		_, err = s.Exec(ctx, nil, sql)
		sc.ownsTx = s.backend.inTx()
	}
	if sc.exposed {
		s.tx.markUnwatched()
	}
	return err
}

// Open takes the scope's first lease, whose loss fails the scope. If no transaction is open,
// it begins one in the same round trip. For further leases, name the scope in their Request.
func (sc *Scope) Open(ctx context.Context, req Request) (*Lease, error) {
	return sc.open(ctx, req, true, func(h *handout) error { return h.loadRows(ctx, req.Rows) })
}

// open takes a lease. With needTx a transaction is open afterwards; behind a pooler, one always is.
func (sc *Scope) open(ctx context.Context, req Request, needTx bool, load func(*handout) error) (*Lease, error) {
	s := sc.session
	if err := s.enter(ctx); err != nil {
		return nil, err
	}
	if !s.backend.inTx() && s.backend.shared() {
		if err := sc.Begin(ctx, "BEGIN"); err != nil {
			return nil, err
		}
	}
	thenBegin := needTx && !s.backend.inTx()
	if thenBegin {
		s.cleaner.beforeBegin(ctx)
	}
	if sc.exposed {
		s.tx.markUnwatched()
	}

	req.Scope = sc
	l, err := s.lease(ctx, req, func(h *handout) error {
		h.thenBegin = thenBegin
		return load(h)
	})
	if err != nil {
		return nil, err
	}
	sc.first = l
	sc.ownsTx = sc.ownsTx || thenBegin
	if sc.exposed {
		s.tx.markUnwatched()
	}
	return l, nil
}

func (sc *Scope) add(l *Lease) {
	if sc.latest == nil {
		sc.latest = make(map[*table]*Lease, 1)
	}
	earlier := sc.latest[l.table()]
	if earlier != nil && earlier != l && !errors.Is(earlier.Err(), pool.ErrReleased) {
		sc.displaced = append(sc.displaced, earlier)
	}
	sc.latest[l.table()] = l
}

// Abandon ends the leases of a scope whose connection is out of reach. It is safe from any
// goroutine. Their tables are emptied when the session is next used.
func (sc *Scope) Abandon() {
	sc.releaseAll()
	sc.session.registry.owed.empty.Store(true)
}

func (sc *Scope) releaseAll() {
	sc.closed = true
	for _, l := range sc.latest {
		sc.session.registry.release(l)
	}
	for _, l := range sc.displaced {
		sc.session.registry.release(l)
	}
}

// Close ends the scope. If it began the transaction, it commits unless outcome is an error.
// It returns outcome, or else what went wrong: above all, that a lease was lost.
func (sc *Scope) Close(ctx context.Context, outcome error) error {
	s := sc.session
	if sc.closed || sc.latest == nil && !sc.ownsTx {
		sc.closed = true
		return outcome
	}
	defer sc.releaseAll()
	if s.backend.wire.Busy() {
		if sc.ownsTx || sc.exposed {
			s.backend.wire.Close(ctx) // the only way left to keep its rows from the next borrower
		}
		return cmp.Or(outcome, pipeline.ErrBusy)
	}

	if sc.ownsTx && s.loader.cancelBegin() {
		// The callback sent nothing, so there is no transaction to end.
		outcome = cmp.Or(outcome, ctx.Err())
	}
	needed := sc.neededLeases()
	outcome = s.registry.observe(ctx, outcome)
	s.tracker.catchUp(ctx)
	err := sc.checkInTx(ctx, needed, outcome != nil)
	outcome = cmp.Or(outcome, lossOf(needed, nil), err)
	sc.releaseAll()
	s.loader.dropEndedPending()
	if s.backend.closed() {
		return cmp.Or(outcome, s.registry.observe(ctx, pgconn.ErrConnClosed, needed...))
	}
	return sc.leave(ctx, outcome)
}

// neededLeases returns the leases whose loss fails the scope: the live ones, and the first.
func (sc *Scope) neededLeases() (leases []*Lease) {
	for _, l := range sc.latest {
		if l.isLive() {
			leases = append(leases, l)
		}
	}
	if sc.first != nil && errors.Is(sc.first.Err(), pool.ErrLost) {
		leases = append(leases, sc.first)
	}
	return leases
}

// checkInTx loses the leases that a rollback has undone, and empties the tables that
// cannot wait for the transaction to end.
func (sc *Scope) checkInTx(ctx context.Context, needed []*Lease, failed bool) error {
	s := sc.session
	switch {
	case s.backend.status() != pipeline.InTx || s.backend.closed():
	case sc.ownsTx && failed: // the rollback takes the rows
	case !sc.ownsTx || s.backend.shared():
		return s.cleaner.emptyInTx(ctx, sc.latest)
	case s.tracker.mayMissRollback():
		s.tracker.checkTokens(ctx, needed...)
	}
	return nil
}

// leave ends the transaction if it is the scope's, and leaves nothing of its leases behind.
func (sc *Scope) leave(ctx context.Context, outcome error) error {
	s := sc.session
	mayCommit := s.backend.status() == pipeline.InTx && (!sc.ownsTx || outcome == nil)
	if mayCommit && (!sc.ownsTx || s.backend.shared()) {
		s.cleaner.dropBeforeCommit(ctx, sc.latest)
	}
	if mayCommit && sc.ownsTx && s.backend.shared() && sc.txHasOtherLeases() {
		outcome = s.cleaner.leaveBackend(ctx)
	}
	if s.tx.visibility == begunElsewhere && len(liveLeases(s.tx.levels.Pending())) == 0 {
		// Its end will go unnoticed, so do not let records pile up.
		s.tx.levels.End()
		s.tx.levels.Begin()
	}
	if sc.ownsTx && s.backend.inTx() {
		outcome = s.endTx(ctx, outcome)
	}
	if !s.backend.inTx() {
		s.cleaner.leaveClean(ctx)
	}
	return outcome
}

// txHasOtherLeases reports whether any lease was taken in the open transaction outside the scope.
func (sc *Scope) txHasOtherLeases() bool {
	for _, r := range sc.session.tx.levels.Pending() {
		if r.Lease != nil && r.Lease.request.Scope != sc {
			return true
		}
	}
	return false
}

// endTx commits, or rolls back after a failure. It returns outcome, or why it did not commit.
func (s *Session) endTx(ctx context.Context, outcome error) error {
	if outcome == nil && s.backend.status() == pipeline.Aborted {
		outcome = pgx.ErrTxCommitRollback
	}
	outcome = cmp.Or(outcome, ctx.Err())
	if outcome == nil {
		outcome = s.sendEnd(ctx, "COMMIT", sqltext.Commit)
	}
	if s.backend.inTx() && !s.backend.closed() {
		s.rollBack(ctx)
	}
	return outcome
}

// rollBack ends the transaction or, if that fails, the connection.
func (s *Session) rollBack(ctx context.Context) {
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	s.loader.undoPending()
	if err := s.sendEnd(ctx, "ROLLBACK", sqltext.Rollback); err != nil {
		s.registry.disconnect(ctx, CauseDead, err)
	}
}

// sendEnd sends COMMIT or ROLLBACK, and empties what it can in the same round trip.
// A failure of the emptying is not an error: it is tried again on its own.
func (s *Session) sendEnd(ctx context.Context, sql string, verb sqltext.Verb) error {
	st := Statement{ctx: ctx, session: s, script: script{statusBefore: s.backend.status(), count: 1, parts: []sqltext.Statement{{Verb: verb}}}}
	ended := false
	end := pipeline.Statement{SQL: sql, Done: func([]pgconn.FieldDescription, pgconn.CommandTag) { ended = true }}
	batch := pipeline.Batch{Control: []pipeline.Statement{end}, EndsTx: true}

	pending := s.tx.levels.Pending()
	tables := slices.DeleteFunc(s.cleaner.tablesToEmpty(), func(t *table) bool {
		return t.Data.inDoubt() || pending[t].Changed || t.State() != pool.Idle || hasStatistics(t)
	})
	if s.backend.shared() || s.registry.markers.Incident() {
		tables = nil
	}
	err := s.cleaner.emptyTables(ctx, batch, tables, true)
	if ended {
		err = nil
	}
	return st.Finish(err)
}
