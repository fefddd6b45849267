package session

import (
	"context"
	"fmt"
	"time"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

const catalogSQL = `SELECT relname, oid, pg_relation_size(oid), ` + toastSizeSQL + `, reltuples::int8, relpages, ` + markedSQL + `, ` + definitionSQL + `
FROM pg_class c WHERE relname = ANY ($1::name[]) AND relnamespace = pg_my_temp_schema()`

const whereAreWeSQL = "SELECT coalesce(pg_current_xact_id_if_assigned()::text, ''), " + backendIDSQL

// catalogEntry is what the catalog says of a table.
type catalogEntry struct {
	tableCheck
	statRows, statPages int
	marked              bool
}

// refreshAll asks the catalog about every table.
func (r *registry) refreshAll(ctx context.Context) error {
	return r.refreshFromCatalog(ctx, r.pool.Tables())
}

// refreshFromCatalog asks the catalog about the tables. It forgets those that are gone,
// loses their leases, and retires those that have been altered.
func (r *registry) refreshFromCatalog(ctx context.Context, tables []*table) error {
	if len(tables) == 0 {
		r.markers.Resolve()
		return nil
	}
	var (
		name     string
		entry    catalogEntry
		entries  = make(map[string]catalogEntry)
		xid      string
		sharedID uint64
	)
	err := r.send(ctx, pipeline.Batch{Guarded: []pipeline.Statement{{
		SQL: catalogSQL, Prepare: true, Args: pipeline.Text(pipeline.Array(namesOf(tables))),
		Scan: []any{&name, &entry.oid, &entry.bytes, &entry.toastBytes, &entry.statRows, &entry.statPages, &entry.marked, &entry.definition},
		Row:  func() { entries[name] = entry },
	}, {
		SQL: whereAreWeSQL, Prepare: true, Scan: []any{&xid, &sharedID},
	}}})
	if err != nil {
		return fmt.Errorf("pgtemp: checking the temp tables: %w", err)
	}
	if !r.backend.inTx() {
		xid = ""
	}
	if r.backend.shared() {
		r.backend.id = sharedID
	}

	dead := 0
	for _, t := range tables {
		r.markers.Clear(t.Name())
		if r.backend.shared() && t.Shape().Backend != sharedID && t.State() != pool.Retired {
			continue // it is on another backend
		}
		expected := t.Data.presence == present && !r.backend.shared()
		entry, found := entries[t.Name()]
		// The user may have put a table of their own in the place of one that they named.
		found = found && (!isNamed(t) || entry.marked || entry.oid == t.Data.oid)
		if found {
			r.noteFound(t, &entry, xid)
			continue
		}
		r.noteMissing(t, xid)
		if expected {
			dead++
		}
	}
	r.markers.Resolve()
	if dead > 0 {
		r.log.Emit(events.Event{Kind: events.Heal, Detail: fmt.Sprintf("%d of %d tables were gone", dead, len(tables))})
	}
	return nil
}

func namesOf(tables []*table) []string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name()
	}
	return names
}

func (r *registry) noteFound(t *table, entry *catalogEntry, xid string) {
	r.noteSeen(t, true, xid)
	entry.noteSize(t)
	size := &t.Data.size
	size.statRows = entry.statRows
	size.statPages = entry.statPages
	if size.emptiedAt.IsZero() {
		size.emptiedAt = time.Now()
	}
	switch t.Data.definition {
	case "":
		entry.declare(t)
	case entry.definition:
	default:
		t.Retire()
	}
}

func (r *registry) noteMissing(t *table, xid string) {
	committed := r.noteSeen(t, false, xid)
	if l := holder(t); l != nil {
		r.lose(l, CauseDrop, nil)
	}
	shared := r.backend.shared()
	if holder(t) != nil || !committed && (!shared || t.State() != pool.Retired) {
		return
	}
	if xid != "" && !shared && !t.Shape().DropOnCommit {
		r.owed.sweep = true // two transactions may each have dropped it, and both roll back
	}
	r.forget(t)
}

// noteSeen records whether a table exists, and reports whether no rollback can change that.
func (r *registry) noteSeen(t *table, exists bool, xid string) (committed bool) {
	if t.Data.seen(exists, xid) {
		return true
	}
	r.tx.levels.Note(t, record{Changed: true})
	if !r.tx.isWatched() {
		t.Data.doubtUntilNextTx()
	}
	return false
}

// refreshAltered follows statements of the user's that may have dropped, reshaped or resized the tables.
func (r *registry) refreshAltered(ctx context.Context, tables []*table) {
	for _, t := range tables {
		t.Data.doubt()
	}
	backendIsGone := r.backend.shared() && !r.backend.inTx()
	if len(tables) > 0 && r.backend.status() != pipeline.Aborted && !backendIsGone {
		r.runMaintenance(ctx, func(ctx context.Context) error { return r.refreshFromCatalog(ctx, tables) })
	}
}

// tablesOnServer returns the names of our tables. The pool knows one whose owner has
// replaced its comment, and the comment marks one that the pool has lost track of.
func (r *registry) tablesOnServer(ctx context.Context) (names []string, err error) {
	if err := r.refreshAll(ctx); err != nil {
		return nil, err
	}
	for _, t := range r.pool.Tables() {
		if t.Data.exists() {
			names = append(names, t.Name())
		}
	}
	var name string
	err = r.query(ctx, pipeline.Statement{SQL: markedTablesSQL, Scan: []any{&name, nil}, Row: func() { names = append(names, name) }})
	return names, err
}
