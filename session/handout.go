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

	cannotReset bool
	plan        plan // of the latest try
	created     bool
}

// loadRows takes a table and fills it: in one round trip from arrays, or by COPY in a second.
func (h *handout) loadRows(ctx context.Context, source rowset.Source) error {
	return relation.Use(ctx, h.loader.backend.catalog, source, func(layout *relation.Layout) error {
		h.lease.layout = layout
		rows, err := layout.Read(ctx, source, relation.Options{Limit: loadLimit, Table: func() (*relation.Table, error) {
			count := source.Len()
			if count < 0 {
				count = pool.SmallRows + 1
			}
			return h.startCopy(ctx, pool.ClassOf(count), loadSize{count, count * len(layout.Names) * valueBytes})
		}})
		if err != nil {
			return h.explain(err)
		}
		defer rows.Close()
		if !rows.Copied {
			err = h.loadArrays(ctx, rows)
		}
		if err == nil {
			h.finish(loadSize{rows.Count, rows.Bytes})
		}
		return err
	})
}

func (h *handout) loadArrays(ctx context.Context, rows *relation.Rows) error {
	n := loadSize{rows.Count, rows.Bytes}
	err := h.place(ctx, pool.ClassOf(n.rows), n, func(t *table) []pipeline.Statement {
		if n.rows == 0 {
			return h.withEnding(t, nil)
		}
		return h.withEnding(t, []pipeline.Statement{insertArrays(t, h.lease.layout, rows)})
	})
	if err == nil || !refusedValue(err) || h.loader.backend.inTx() {
		return err
	}
	// Only COPY says in which row and column the server found fault.
	target, err := h.startCopy(ctx, pool.ClassOf(n.rows), n)
	if err != nil {
		return err
	}
	return h.explain(rows.CopyInto(ctx, target))
}

func insertArrays(t *table, layout *relation.Layout, rows *relation.Rows) pipeline.Statement {
	sql := &t.Data.sql
	if sql.layout != layout {
		sql.layout = layout
		sql.insert = layout.InsertSQL(qualified(t.Name()))
	}
	return pipeline.Statement{SQL: sql.insert, Args: rows.Arrays(), Binary: true, Prepare: !isNamed(t)}
}

// startCopy takes an empty table for a COPY. A stream cannot be read twice, so whatever
// might have to be tried again comes first.
func (h *handout) startCopy(ctx context.Context, class pool.Class, expected loadSize) (*relation.Table, error) {
	if err := h.place(ctx, class, expected, nil); err != nil {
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

// maxTries allows for a dead name, an altered table and one that cannot be reset, in turn.
const maxTries = 5

// place takes a table for a load of about the given size, and empties it. If fill is not nil,
// its statements go in the same round trip. A failure that is the table's fault is tried again.
func (h *handout) place(ctx context.Context, class pool.Class, n loadSize, fill func(*table) []pipeline.Statement) error {
	ld := h.loader
	for try := 1; ; try++ {
		t, err := ld.take(ctx, h.lease, class)
		if err != nil {
			return err
		}
		h.plan = planLoad(situation{
			exists: t.Data.exists(), hasStatistics: hasStatistics(t), size: t.Data.size, class: class, load: n,
			inTx: ld.backend.inTx(), cannotReset: h.cannotReset, now: time.Now(), maxAge: ld.config.MaxTableAge,
		})
		err = h.send(ctx, t, fill)
		if err == nil {
			h.placed(ctx, t)
			return nil
		}
		again, err := h.handleLoadError(t, err)
		if !again || try == maxTries || ld.backend.status() == pipeline.Aborted {
			return err
		}
	}
}

// errBloated makes a hand-out start again, with a reset.
var errBloated = errors.New("pgtemp: the table's last owner left it far bigger than expected")

// send makes the table right, empties it and fills it. A table is never trusted to be empty,
// because a rollback brings rows back.
func (h *handout) send(ctx context.Context, t *table, fill func(*table) []pipeline.Statement) error {
	ld := h.loader
	h.lease.loadToken = ""
	if ld.backend.inTx() {
		h.lease.loadToken = newLoadToken()
	}
	var check tableCheck
	batch := pipeline.Batch{Guarded: h.lease.layout.Check()}
	if h.plan.create {
		batch.Guarded = append(batch.Guarded, h.create(ctx, t)...)
		t.Data.definition = ""
	}
	batch.Guarded = append(batch.Guarded, check.statement(t, t.Data.definition, h.lease.loadToken))
	switch {
	case h.plan.reset:
		if err := ld.cleaner.addTruncates(ctx, &batch, t); err != nil {
			return err
		}
	case !h.plan.create:
		batch.Body = append(batch.Body, deleteAll(t))
	}
	if fill != nil {
		batch.Control = h.opening()
		batch.Body = append(batch.Body, fill(t)...)
	} else if h.plan.create || h.plan.reset {
		batch.Body = ld.backend.committing(batch.Body)
	}

	t.Data.mayHoldRows = true
	if err := ld.registry.send(ctx, batch); err != nil {
		return err
	}
	check.declare(t)
	t.Data.size.pages = check.pages()
	if h.plan.create || h.plan.reset || h.cannotReset || check.pages() <= 2*h.plan.budget {
		return nil
	}
	if batch.Control != nil {
		ld.backend.wire.RollBack(ctx)
	}
	return errBloated
}

// create returns the statements that make a table.
func (h *handout) create(ctx context.Context, t *table) (statements []pipeline.Statement) {
	ld := h.loader
	if ld.backend.leases == 0 {
		ld.registry.inBackground(ctx, func(ctx context.Context) error { return ld.backend.sizeBuffers(ctx, restoreBuffersSQL) })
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
	case h.plan.reset:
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
	l.rows.Store(0)
	ld.tx.levels.Note(t, record{Lease: l})
	if l.request.Scope != nil {
		l.request.Scope.add(l)
	}
	if h.plan.create && ld.backend.shared() {
		// No client knows all the tables on a shared backend, so whoever adds one trims them.
		ld.registry.inBackground(ctx, ld.cleaner.trimShared)
	}
}

// finish records that the rows are in.
func (h *handout) finish(n loadSize) {
	ld, l := h.loader, h.lease
	t := l.table()
	l.noteAdded(n, h.plan.analyze)
	if size := t.Data.size; size.budget > 0 && size.pages > size.budget {
		ld.registry.owed.reset = true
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
	if analyzed {
		state.analyzed(int(total))
	}
}
