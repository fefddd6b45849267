package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// rewriter checks the leases that the user's SQL names, and finds their tables.
type rewriter struct {
	backend  *backend
	tx       *openTx
	registry *registry
	tracker  *tracker
	// refill returns nil if the lease is live, or could be made so.
	refill func(context.Context, *Lease) error

	prepared map[string]prepared // by the protocol's Prepare
	declared map[string]prepared // by SQL's PREPARE
}

func newRewriter(b *backend, tx *openTx, r *registry, tr *tracker, refill func(context.Context, *Lease) error) *rewriter {
	return &rewriter{
		backend: b, tx: tx, registry: r, tracker: tr, refill: refill,
		prepared: make(map[string]prepared), declared: make(map[string]prepared),
	}
}

// script is what the rewriter has read of statements that are sent together.
type script struct {
	statusBefore byte
	onlyPrepared bool // the SQL is not about to run
	count        int
	leases       []*Lease
	// unchecked are those of them whose tokens are to be checked in the same round trip, if checksLater is set.
	unchecked   []*Lease
	checksLater bool
	// parts are the statements that matter once they have run.
	parts []sqltext.Statement
	// declares has an entry for each PREPARE among them.
	declares []prepared
	// altered are the tables that they may drop, reshape or resize.
	altered   []*table
	rollbacks rollbacks
}

// check refuses a statement of sql that names a lease which has ended. It returns the table
// for each lease name in it.
func (rw *rewriter) check(ctx context.Context, sc *script, sql string, part *sqltext.Statement) (tables []string, err error) {
	if err := rw.checkExecute(ctx, sc, part.Executes); err != nil {
		return nil, err
	}
	for _, ref := range part.Refs {
		t, err := rw.resolve(ctx, sc, ref)
		if err != nil {
			return nil, err
		}
		if t == nil {
			continue
		}
		if ref.Lease != 0 {
			tables = append(tables, t.Name())
		}
		if part.Verb == sqltext.Define || part.Verb == sqltext.Drop || part.Verb == sqltext.Prepare {
			t.Retire()
		}
		if part.Verb == sqltext.Define || part.Verb == sqltext.Drop || part.Verb == sqltext.Maintain {
			sc.altered = append(sc.altered, t)
		}
	}

	sc.count++
	if sc.onlyPrepared || part.Verb == sqltext.Other && len(part.Settings) == 0 {
		return tables, nil
	}
	sc.parts = append(sc.parts, *part)
	sc.rollbacks.add(rw.tx, part, sc.statusBefore == pipeline.Aborted)
	if part.Verb == sqltext.Prepare {
		text := replaceLeaseNames(sql, part.Start, part.End, []sqltext.Statement{*part}, tables)
		sc.declares = append(sc.declares, prepared{text: text, tables: tablesOf(sc.leases, part.Refs)})
	}
	return tables, nil
}

// resolve returns the table that an identifier stands for, which is nil for a name that is not ours.
func (rw *rewriter) resolve(ctx context.Context, sc *script, ref sqltext.Ref) (*table, error) {
	if ref.Lease != 0 {
		hold, err := rw.registry.pool.Lease(ref.Lease)
		if err != nil {
			return nil, err
		}
		err = rw.checkLease(ctx, sc, hold.Data)
		return hold.Table(), err
	}
	t := rw.registry.pool.Table(ref.Table)
	if t == nil {
		return nil, nil
	}
	if ref.Glued {
		// The server's answer would read just like the table's death.
		return nil, fmt.Errorf("pgtemp: table %s and its schema are quoted as one name; write SQL() as it is, or quote the parts of Identifier()", ref.Table)
	}
	l := holder(t)
	if l == nil || !l.exposed {
		return t, nil
	}
	if err := l.Err(); errors.Is(err, pool.ErrLost) {
		return nil, err
	}
	return t, sc.rollbacks.refuse(l)
}

// checkLease returns nil if the lease will be live when the statement runs.
func (rw *rewriter) checkLease(ctx context.Context, sc *script, l *Lease) error {
	if slices.Contains(sc.leases, l) {
		return sc.rollbacks.refuse(l)
	}
	if rw.tracker.shouldCheckTokens() {
		if !sc.checksLater {
			rw.tracker.checkTokens(ctx, l)
		} else if l.loadToken != "" && l.isLive() {
			sc.unchecked = append(sc.unchecked, l)
		}
	}
	if !l.isLive() {
		if sc.rollbacks.any {
			return l.Err() // the rollback could undo a refill too
		}
		if err := rw.refill(ctx, l); err != nil {
			return err
		}
		// The refill may have taken the table of a lease that was released meanwhile.
		for _, earlier := range sc.leases {
			if err := earlier.Err(); err != nil {
				return err
			}
		}
	}
	sc.leases = append(sc.leases, l)
	return sc.rollbacks.refuse(l)
}

// refuseEndedNames refuses static SQL that would find the table of a Named lease that has
// ended. That is so if it could not be dropped, or if the SQL rolls the drop back.
func (rw *rewriter) refuseEndedNames(sc *script, sql string) error {
	if !rw.registry.owed.dropNamed.Load() && !sc.rollbacks.any {
		return nil
	}
	for _, t := range rw.registry.endedNames() {
		if sqltext.Mentions(sql, t.Name(), rw.backend.wire.Backslashes()) {
			return fmt.Errorf("%w: the lease on %q has ended, and its table cannot be dropped in this transaction", pool.ErrReleased, t.Name())
		}
	}
	return nil
}

// replaceLeaseNames returns sql[start:end] with the lease names in the parts replaced by the tables.
func replaceLeaseNames(sql string, start, end int, parts []sqltext.Statement, tables []string) string {
	if len(tables) == 0 {
		return sql[start:end]
	}
	var out strings.Builder
	out.Grow(end - start)
	for _, part := range parts {
		for _, ref := range part.Refs {
			if ref.Lease == 0 {
				continue
			}
			out.WriteString(sql[start:ref.Start])
			out.WriteString(identifier(tables[0]))
			start = ref.End
			tables = tables[1:]
		}
	}
	out.WriteString(sql[start:end])
	return out.String()
}

// rollbacks is what the statements read so far may undo. A later one must not use such a
// lease, because its table would by then hold the last owner's rows.
type rollbacks struct {
	any    bool
	undone []*Lease
	// own are savepoints that the statements made themselves, and so no load can follow.
	own []string
	// released is set once a savepoint's name may no longer mean the level that we know by it.
	released bool
	// over is set once the transaction that was open at the start has ended.
	over bool
}

func (r *rollbacks) add(tx *openTx, part *sqltext.Statement, wasAborted bool) {
	switch verb := part.Verb; {
	case r.over:
	case verb == sqltext.Savepoint:
		r.own = append(r.own, part.Name)
	case verb == sqltext.Release:
		r.own = nil
		r.released = true
	case verb == sqltext.RollbackTo && len(r.own) > 0 && r.own[len(r.own)-1] == part.Name:
	case verb == sqltext.RollbackTo && tx.isWatched() && !r.released:
		r.undo(tx.levels.Since(part.Name))
	case verb == sqltext.RollbackTo, verb == sqltext.Opaque:
		r.undo(tx.levels.Pending())
	case verb == sqltext.Rollback, verb == sqltext.Commit && wasAborted && !r.any:
		r.undo(tx.levels.Pending())
		r.over = true
	case verb == sqltext.Commit:
		r.over = true
	}
}

func (r *rollbacks) undo(undone records) {
	r.any = true
	r.own = nil
	r.released = true
	r.undone = append(r.undone, liveLeases(undone)...)
}

func (r *rollbacks) refuse(l *Lease) error {
	if slices.Contains(r.undone, l) {
		return fmt.Errorf("%w: table %s, owner %s: the SQL may roll back its load before using it; send the rollback on its own",
			pool.ErrLost, l.TableName(), l.hold.Owner())
	}
	return nil
}
