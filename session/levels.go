package session

import (
	"context"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// sight is how much of the open transaction the session can follow.
type sight uint8

const (
	// watched: every statement went through the wrapper, so the levels are exact.
	watched sight = iota
	// blurred: some may not have. Witnesses and surveys take the place of the levels.
	blurred
	// foreign: not even its BEGIN did, so it may end and another begin unnoticed.
	foreign
)

// catchUp notices what happened to the connection since it was last ours, and does
// the housekeeping that is due if no transaction is open.
func (s *Session) catchUp(ctx context.Context) {
	switch {
	case s.conn.IsClosed():
		s.bury(CauseDead, nil)
	case s.status() != idle && s.levels.Depth() == 0:
		s.levels.Begin()
		s.sight = foreign
	default:
		s.noticeEnd(ctx)
	}
	if s.status() != idle || !s.started || ctx.Err() != nil {
		return
	}
	if s.dial != nil {
		s.restartIfDue(ctx)
	}
	if !s.roaming() && !s.conn.IsClosed() {
		s.tend(ctx)
	}
}

// noticeEnd settles a transaction that has ended around the wrapper, if one has.
func (s *Session) noticeEnd(ctx context.Context) {
	if s.status() == idle && s.levels.Depth() > 0 {
		s.Blur()
		s.reconcile(ctx)
	}
}

// Blur notes that statements may go around the wrapper until the transaction ends.
func (s *Session) Blur() {
	if s.sight != watched || s.levels.Depth() == 0 {
		return
	}
	s.sight = blurred
	for t, r := range s.levels.Pending() {
		t.Data.doubted = t.Data.doubted || r.Changed
	}
}

// changed notes DDL of ours on a table, which a rollback would undo.
func (s *Session) changed(t *table, created bool) {
	s.levels.Note(t, record{Created: created, Changed: true})
	t.Data.doubted, t.Data.seenIn = s.sight != watched, ""
}

// leasesIn returns the live leases among the records.
func leasesIn(rs records) (leases []*Lease) {
	for t, r := range rs {
		if r.Lease != nil && r.Lease.Live() && r.Lease.Table() == t {
			leases = append(leases, r.Lease)
		}
	}
	return leases
}

// reconcile asks the server what became of the leases of a transaction that is not watched.
func (s *Session) reconcile(ctx context.Context) {
	if s.status() == aborted {
		return // it can say nothing before the next rollback
	}
	pending := s.levels.Pending()
	leases := leasesIn(pending)
	if s.status() == idle {
		s.levels.End()
		s.sight = watched
		for _, l := range leases {
			if s.roaming() || l.Data.witness == "" {
				s.lose(l, CauseTxEnd, nil)
			}
		}
		for _, r := range pending {
			s.chores.resetOwed = s.chores.resetOwed || r.Changed
		}
	}
	if s.verify(ctx, leases); s.status() == idle {
		s.keep(pending)
	}
}

// effect is what one control statement does to the levels.
type effect struct {
	undone, kept records
	unknown      bool
}

// apply plays a statement on the levels. failed tracks whether the transaction is aborted.
func apply(stack *levels, st *sqltext.Statement, failed *bool) (e effect) {
	known := true
	switch st.Verb {
	case sqltext.Begin:
		stack.Begin()
	case sqltext.Savepoint:
		stack.Savepoint(st.Name)
	case sqltext.Release:
		known = stack.Release(st.Name)
	case sqltext.RollbackTo:
		e.undone, known = stack.RollbackTo(st.Name)
		*failed = false
	case sqltext.Commit, sqltext.Rollback:
		if st.Verb == sqltext.Commit && !*failed {
			e.kept = stack.End()
		} else {
			e.undone = stack.End()
		}
		if *failed = false; st.Chain {
			stack.Begin()
		}
	default:
		known = st.Verb != sqltext.Opaque
	}
	e.unknown = !known
	return e
}

// track follows the control statements among those that were sent.
func (s *Session) track(ctx context.Context, st *Statement, err error) {
	switch {
	case err != nil && (st.count > 1 || serverError(err).Code == ""):
		s.Blur() // there is no telling how far they got
	case err != nil && s.status() == idle && s.sight == watched:
		s.undo(s.levels.End()) // a COMMIT that failed
	case err == nil:
		failed := st.status == aborted
		for i := 0; i < len(st.parts) && s.sight == watched; i++ {
			e := apply(&s.levels, &st.parts[i], &failed)
			s.undo(e.undone)
			if s.keep(e.kept); e.unknown {
				s.Blur()
			}
		}
	}
	if open := s.status() != idle; open && s.levels.Depth() == 0 {
		s.levels.Begin()
		s.Blur()
	} else if !open {
		s.Blur()
	}
	s.chores.chained = s.status() != idle && (s.chores.chained || slices.ContainsFunc(st.parts, func(part sqltext.Statement) bool {
		return part.Verb == sqltext.Commit || part.Verb == sqltext.Rollback
	}))
	if s.sight != watched {
		s.reconcile(ctx)
	}
}

// undo takes back what a rollback did.
func (s *Session) undo(undone records) {
	for _, l := range leasesIn(undone) {
		s.lose(l, CauseRollback, nil)
	}
	for t, r := range undone {
		if r.Created && !t.Data.revivable && t.Shape().Name == "" {
			s.forget(t)
			remember(&s.chores.undone, t.Name(), undoneTable{t.Shape(), s.chores.undone[t.Name()].times + 1})
		} else if r.Changed {
			t.Data.doubted, t.Data.seenIn = true, ""
			s.chores.resetOwed = true
		}
	}
}

// keep notes what has committed: leases that no rollback can undo, and tables that are gone for good.
func (s *Session) keep(kept records) {
	for _, l := range leasesIn(kept) {
		l.Data.witness = ""
	}
	for t, r := range kept {
		if r.Changed && !t.Data.present && !t.Data.doubted && t.Lease() == nil {
			s.forget(t)
		}
	}
}
