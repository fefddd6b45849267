package session

import (
	"context"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// tracker follows commits and rollbacks, and applies them to leases and tables.
type tracker struct {
	backend  *backend
	tx       *openTx
	registry *registry
}

// mayMissRollback reports whether one can be sent around the session, so that only a token shows it.
func (tr *tracker) mayMissRollback() bool { return !tr.tx.isWatched() || tr.backend.userHasConn }

// shouldCheckTokens reports whether that is so now, and the server can be asked.
func (tr *tracker) shouldCheckTokens() bool {
	return tr.mayMissRollback() && tr.backend.status() == pipeline.InTx && !tr.backend.wire.Busy()
}

// catchUp notices a transaction that began or ended around the session, and a dead connection.
func (tr *tracker) catchUp(ctx context.Context) {
	switch {
	case tr.backend.closed():
		tr.registry.loseAll(CauseDead, nil)
	case tr.backend.inTx() && !tr.tx.isOpen():
		tr.tx.levels.Begin()
		tr.tx.visibility = begunElsewhere
	case !tr.backend.inTx() && tr.tx.isOpen():
		tr.tx.markUnwatched()
		tr.askServer(ctx)
	}
}

// follow applies the control statements among those that were just sent. statusBefore is
// the transaction's before them, and several is set if more than one statement was sent.
func (tr *tracker) follow(ctx context.Context, sent []sqltext.Statement, statusBefore byte, several bool, err error) {
	switch {
	case err == nil:
		tr.applyAll(sent, statusBefore == pipeline.Aborted)
	case several || pipeline.ServerError(err).Code == "":
		tr.tx.markUnwatched() // there is no telling how far they got
	case !tr.backend.inTx() && tr.tx.isWatched():
		tr.undo(tr.tx.end()) // a COMMIT that failed
	}
	if tr.backend.inTx() != tr.tx.isOpen() {
		tr.tx.levels.Begin()
		tr.tx.markUnwatched()
	}
	ended := slices.ContainsFunc(sent, func(st sqltext.Statement) bool { return st.Verb == sqltext.Commit || st.Verb == sqltext.Rollback })
	tr.tx.chained = tr.backend.inTx() && (tr.tx.chained || ended)
	if !tr.tx.isWatched() {
		tr.askServer(ctx)
	}
}

// applyAll plays statements that succeeded on the levels, for as long as those are exact.
func (tr *tracker) applyAll(sent []sqltext.Statement, aborted bool) {
	levels := &tr.tx.levels
	for _, st := range sent {
		if !tr.tx.isWatched() {
			return
		}
		known := true
		switch st.Verb {
		case sqltext.Begin:
			levels.Begin()
		case sqltext.Savepoint:
			levels.Savepoint(st.Name)
		case sqltext.Release:
			known = levels.Release(st.Name)
		case sqltext.RollbackTo:
			var undone records
			undone, known = levels.RollbackTo(st.Name)
			tr.undo(undone)
			aborted = false
		case sqltext.Commit, sqltext.Rollback:
			if st.Verb == sqltext.Commit && !aborted {
				tr.keep(levels.End())
			} else {
				tr.undo(levels.End())
			}
			aborted = false
			if st.Chain {
				levels.Begin()
			}
		default:
			known = st.Verb != sqltext.Opaque
		}
		if !known {
			tr.tx.markUnwatched()
		}
	}
}

// askServer finds out what became of the leases of a transaction that is not watched.
func (tr *tracker) askServer(ctx context.Context) {
	if tr.backend.status() == pipeline.Aborted {
		return // it can say nothing before the next rollback
	}
	pending := tr.tx.levels.Pending()
	leases := liveLeases(pending)
	for t := range pending {
		tr.registry.noteEnded(t)
	}
	if tr.backend.inTx() {
		tr.checkTokens(ctx, leases...)
		return
	}

	tr.tx.end()
	for _, l := range leases {
		// A lease with no token was loaded just before its scope began this transaction.
		if tr.backend.shared() || l.loadToken == "" {
			tr.registry.lose(l, CauseTxEnd, nil)
		}
	}
	for _, r := range pending {
		if r.Changed {
			tr.registry.owed.truncate = true
		}
	}
	tr.checkTokens(ctx, leases...)
	tr.keep(pending)
}

// maxOwedShapes bounds the count of creations that were rolled back.
const maxOwedShapes = 256

// undo takes back what a rollback did.
func (tr *tracker) undo(undone records) {
	for _, l := range liveLeases(undone) {
		tr.registry.lose(l, CauseRollback, nil)
	}
	owed := &tr.registry.owed
	for t, r := range undone {
		switch {
		case r.Created && t.Shape().DropOnCommit && !isNamed(t):
			tr.registry.forget(t)
		case r.Created && !isNamed(t):
			tr.registry.forget(t)
			if len(owed.create) >= maxOwedShapes {
				clear(owed.create)
			}
			owed.create[t.Shape()]++
		case r.Changed:
			t.Data.doubt()
			tr.registry.noteEnded(t)
			owed.truncate = true
		}
	}
}

// keep notes what has committed: leases that no rollback can undo, and tables that are gone for good.
func (tr *tracker) keep(kept records) {
	for _, l := range liveLeases(kept) {
		l.loadToken = ""
		if l.table().Shape().DropOnCommit {
			tr.registry.lose(l, CauseTxEnd, nil)
		}
	}
	for t, r := range kept {
		if t.Shape().DropOnCommit && !isNamed(t) {
			t.Data.dropped()
		}
		if r.Changed && t.Data.presence == absent && holder(t) == nil {
			tr.registry.forget(t)
		}
	}
}
