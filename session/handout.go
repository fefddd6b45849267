package session

import (
	"context"
	"errors"
	"time"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// loadLimit is the most that a load sends as array parameters. Wide rows go quicker by COPY sooner.
var loadLimit = relation.Limit{Rows: pool.SmallRows, Bytes: 1 << 20, SliceValues: 2 * pool.SmallRows}

// valueBytes is a guess at the size of a value that has not been encoded yet.
const valueBytes = 12

// handout is one lease on its way to its owner.
type handout struct {
	loader *loader
	lease  *Lease
	// thenBegin is set if a transaction is to begin once the rows are in. The load commits on
	// its own, so it neither slows the caller's commit nor dies with a rollback.
	thenBegin bool

	// What is to be loaded.
	class pool.Class
	size  loadSize       // a guess, unless rows has them
	rows  *relation.Rows // nil if they follow by COPY or from a query
	// fromQuery is set if a query is to fill the table, which is then analyzed if need be.
	// resultCheck, if there is one, fails unless the query still has the table's columns.
	fromQuery   bool
	resultCheck []pipeline.Statement

	// The latest try.
	cannotTruncate bool
	plan           plan
	check          tableCheck
	loadToken      string
	created        bool
}

// loadRows takes a table and fills it: in one round trip from arrays, or by COPY in a second.
// If the server cannot refuse the arrays, they wait for the user's next statement.
func (h *handout) loadRows(ctx context.Context, source rowset.Source) error {
	return relation.Use(ctx, h.loader.backend.catalog, source, func(layout *relation.Layout) error {
		h.lease.layout = layout
		rows, err := layout.Read(ctx, source, relation.Options{Limit: loadLimit, Table: func() (*relation.Table, error) {
			count := source.Len()
			if count < 0 {
				count = pool.SmallRows + 1
			}
			return h.startCopy(ctx, pool.ClassOf(count), guessSize(count, layout))
		}})
		if err != nil {
			return h.explain(err)
		}
		h.size = loadSize{rows.Count, rows.Bytes}
		if rows.Copied {
			rows.Close()
			h.finish()
			return nil
		}
		h.class = pool.ClassOf(rows.Count)
		h.rows = rows
		if h.postpone() {
			return nil
		}
		return h.loadArrays(ctx)
	})
}

func guessSize(rows int, layout *relation.Layout) loadSize {
	return loadSize{rows, rows * len(layout.Names) * valueBytes}
}

// loadArrays sends the rows now.
func (h *handout) loadArrays(ctx context.Context) error {
	rows := h.rows
	defer rows.Close()
	err := h.place(ctx)
	if refusedValue(err) && !h.loader.backend.inTx() {
		// Only COPY says in which row and column the server found fault.
		var target *relation.Table
		target, err = h.startCopy(ctx, h.class, h.size)
		if err == nil {
			err = h.explain(rows.CopyInto(ctx, target))
		}
	}
	if err == nil {
		h.finish()
	}
	return err
}

func insertArrays(t *table, rows *relation.Rows) pipeline.Statement {
	sql := &t.Data.sql
	if sql.layout != rows.Layout() {
		sql.layout = rows.Layout()
		sql.insert = sql.layout.InsertSQL(qualified(t.Name()))
	}
	return pipeline.Statement{SQL: sql.insert, Args: rows.Arrays(), Formats: pipeline.Binary, Prepare: !isNamed(t)}
}

// startCopy takes an empty table for a COPY. A stream cannot be read twice, so whatever
// might have to be tried again comes first.
func (h *handout) startCopy(ctx context.Context, class pool.Class, expected loadSize) (*relation.Table, error) {
	h.class = class
	h.size = expected
	h.rows = nil
	if err := h.place(ctx); err != nil {
		return nil, err
	}
	t := h.lease.table()
	return &relation.Table{Name: qualified(t.Name()), Before: h.opening(), After: h.withEnding(t, nil)}, nil
}

// opening returns what comes before the rows in their round trip.
func (h *handout) opening() []pipeline.Statement {
	if h.thenBegin {
		return pipeline.Statements("BEGIN")
	}
	return nil
}

// withEnding adds what comes after the rows.
func (h *handout) withEnding(t *table, statements []pipeline.Statement) []pipeline.Statement {
	if h.plan.analyze {
		statements = append(statements, h.loader.backend.analyze(t)...)
	}
	if h.plan.writesCatalog() {
		statements = h.loader.backend.committing(statements)
	}
	if h.thenBegin {
		statements = append(statements, pipeline.Statement{SQL: "COMMIT AND CHAIN"})
	}
	return statements
}

// maxTries allows for a dead name, an altered table and one that cannot be truncated, in turn.
const maxTries = 5

// place takes a table and empties it. Any arrays go in the same round trip.
// A failure that is the table's fault is tried again.
func (h *handout) place(ctx context.Context) error {
	ld := h.loader
	for try := 1; ; try++ {
		t, err := ld.take(ctx, h.lease, h.class)
		if err != nil {
			return err
		}
		h.makePlan(t)
		err = h.send(ctx, t)
		if err == nil {
			h.placed(ctx, t) // even if it is tried again, the scope now has rows to remove
			err = h.refuseBloated(ctx, t)
		}
		if err == nil {
			return nil
		}
		again, err := h.handleLoadError(t, err)
		if !again || try == maxTries || ld.backend.status() == pipeline.Aborted {
			return err
		}
	}
}

func (h *handout) makePlan(t *table) {
	h.plan = planLoad(situation{
		exists: t.Data.exists(), hasStatistics: hasStatistics(t), size: t.Data.size, load: h.size,
		inTx: h.loader.backend.inTx(), cannotTruncate: h.cannotTruncate, now: time.Now(), maxAge: h.loader.config.MaxTableAge,
	})
	h.plan.analyze = h.plan.analyze && !h.fromQuery
}

// errBloated makes a hand-out start again, with a TRUNCATE.
var errBloated = errors.New("pgtemp: the table's last owner left it far bigger than expected")

func (h *handout) send(ctx context.Context, t *table) error {
	var batch pipeline.Batch
	h.check.maxPages = 0 // its failure would put an error in the server's log
	if err := h.addTo(ctx, &batch, t); err != nil {
		return err
	}
	if err := h.loader.registry.send(ctx, batch); err != nil {
		return err
	}
	h.check.declare(t)
	return nil
}

// maxPages returns the size past which a table that was to be emptied by DELETE is truncated after all.
func (h *handout) maxPages() int {
	inUsersTx := h.loader.backend.inTx() && !h.thenBegin
	return 2 * allowance(h.plan.budget, inUsersTx)
}

// refuseBloated follows a load that was sent on its own.
func (h *handout) refuseBloated(ctx context.Context, t *table) error {
	sizeMatters := !h.plan.create && !h.plan.truncate && !h.cannotTruncate
	if !sizeMatters || t.Data.size.pages <= h.maxPages() {
		return nil
	}
	if h.thenBegin && h.rows != nil {
		h.loader.backend.wire.RollBack(ctx)
	}
	return errBloated
}

// addTo adds what makes the table right, empties it and fills it. A table is never trusted
// to be empty, because a rollback brings rows back.
func (h *handout) addTo(ctx context.Context, batch *pipeline.Batch, t *table) error {
	ld := h.loader
	t.Data.handOuts++
	brief := t.Data.sizeIsKnown() && t.Data.definition != "" && !h.plan.create && !ld.backend.inTx()
	t.Data.mayHoldRows = true
	t.Data.givenRows = 0
	h.loadToken = ""
	if ld.backend.inTx() {
		h.loadToken = newLoadToken()
	}
	batch.Guarded = append(batch.Guarded, h.lease.layout.Check()...)
	batch.Guarded = append(batch.Guarded, h.resultCheck...)
	if h.plan.create {
		batch.Guarded = append(batch.Guarded, h.create(ctx, t)...)
		t.Data.definition = ""
	}
	if brief {
		batch.Guarded = append(batch.Guarded, h.check.briefStatement(t))
	} else {
		batch.Guarded = append(batch.Guarded, h.check.statement(t, t.Data.definition, h.loadToken))
	}
	switch {
	case h.plan.truncate:
		if err := ld.cleaner.addTruncates(ctx, batch, t); err != nil {
			return err
		}
	case !h.plan.create:
		batch.Body = append(batch.Body, deleteAll(t))
	}

	if h.rows == nil {
		if h.plan.create || h.plan.truncate {
			batch.Body = ld.backend.committing(batch.Body)
		}
		return nil
	}
	if h.rows.Count > 0 {
		batch.Body = append(batch.Body, insertArrays(t, h.rows))
	}
	batch.Control = h.opening()
	batch.Body = h.withEnding(t, batch.Body)
	return nil
}

// create returns the statements that make a table.
func (h *handout) create(ctx context.Context, t *table) (statements []pipeline.Statement) {
	ld := h.loader
	if ld.backend.leases == 0 {
		ld.registry.runMaintenance(ctx, func(ctx context.Context) error { return ld.backend.sizeBuffers(ctx, restoreBuffersSQL) })
	}
	if isNamed(t) {
		statements = append(statements, pipeline.Statement{SQL: nameIsFreeSQL, Args: pipeline.Text(t.Name()), Prepare: true})
	}
	return append(statements, pipeline.Statements(createSQL(t, ld.backend.version)...)...)
}

// placed records that the lease has its table.
func (h *handout) placed(ctx context.Context, t *table) {
	ld, l := h.loader, h.lease
	switch {
	case h.plan.create:
		h.created = true
		t.Data.emptied()
		ld.tx.noteCreate(t)
	case h.plan.truncate:
		ld.cleaner.noteTruncated(t)
	}
	t.Data.size.budget = h.plan.budget
	if t.Data.grownLoads > 1 {
		t.Data.grownLoads--
	} else if t.Data.grownLoads == 1 {
		t.Retire()
	}
	ld.registry.markers.Clear(t.Name())
	l.loaded = true
	l.loadToken = h.loadToken
	ld.tx.levels.Note(t, record{Lease: l})
	if l.request.Scope != nil {
		l.request.Scope.add(l)
	}
	if h.plan.create && ld.backend.shared() {
		// No client knows all the tables on a shared backend, so whoever adds one trims them.
		ld.registry.runMaintenance(ctx, ld.cleaner.trimShared)
	}
}

// finish records that the rows are in.
func (h *handout) finish() {
	ld, l := h.loader, h.lease
	t := l.table()
	l.rows.Store(0)
	l.noteAdded(h.size, h.plan.analyze)
	if size := t.Data.size; size.budget > 0 && size.pages > size.budget {
		ld.registry.owed.truncate = true
	}
	if h.thenBegin {
		ld.tx.levels.Begin()
		ld.tx.levels.Note(t, record{Lease: l})
	}
}

// noteAdded records that rows were added to the lease's table, and whether it was then analyzed.
func (l *Lease) noteAdded(n loadSize, analyzed bool) {
	state := &l.table().Data
	total := l.rows.Add(int64(n.rows))
	state.filled(n)
	if !l.exposed {
		state.givenRows = total
	}
	if analyzed {
		state.analyzed(int(total))
	}
}
