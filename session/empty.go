package session

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// tablesToEmpty returns the tables without an owner that may hold rows.
func (c *cleaner) tablesToEmpty() []*table {
	return slices.DeleteFunc(c.registry.pool.Tables(pool.Idle, pool.Retired), func(t *table) bool {
		return !t.Data.mayHoldRows || t.Data.presence == absent
	})
}

// emptyTables sends the batch, followed by what checks and empties the tables.
func (c *cleaner) emptyTables(ctx context.Context, batch pipeline.Batch, tables []*table, mayTruncate bool) error {
	commits := batch.EndsTx || !c.backend.inTx()
	var bloated, miscounted []*table
	var deletes []pipeline.Statement
	for _, t := range tables {
		size := t.Data.size
		switch {
		case mayTruncate && size.pages > allowance(max(size.budget, minBudget), !commits):
			batch.Guarded = append(batch.Guarded, c.checkBeforeEmptying(t))
			bloated = append(bloated, t)
		case commits && c.canCountRows(t):
			deletes = append(deletes, deleteCounted(t, func() { miscounted = append(miscounted, t) }))
		default:
			batch.Guarded = append(batch.Guarded, c.checkBeforeEmptying(t))
			deletes = append(deletes, deleteAll(t))
		}
	}
	if err := c.addTruncates(ctx, &batch, bloated...); err != nil {
		return err
	}
	batch.Body = append(batch.Body, deletes...)
	if commits && len(bloated) > 0 {
		batch.Body = append(batch.Body, asyncCommit)
	}
	if err := c.registry.send(ctx, batch); err != nil {
		return err
	}
	for _, t := range bloated {
		c.noteTruncated(t)
	}
	for _, t := range tables {
		t.Data.mayHoldRows = !commits // a rollback would bring back whatever they held before
	}
	if len(miscounted) == 0 {
		return nil
	}
	for _, t := range miscounted {
		t.Data.mayHoldRows = true
		t.Data.ownersWrite = true
	}
	return c.emptyTables(ctx, pipeline.Batch{}, miscounted, false)
}

// checkBeforeEmptying fails if the table has a rule or a trigger that we did not see, which could keep the rows.
func (c *cleaner) checkBeforeEmptying(t *table) pipeline.Statement {
	check := new(tableCheck)
	statement := check.statement(t, t.Data.definition, "")
	if l := holder(t); l != nil {
		statement.Row = func() { c.tracker.checkToken(l, check.token) }
	}
	return statement
}

// canCountRows reports whether the DELETE's own count can stand in for that check, which costs
// more than the DELETE does. The table's next hand-out checks it in any case.
func (c *cleaner) canCountRows(t *table) bool {
	return t.Data.givenRows > 0 && !t.Data.ownersWrite && t.State() == pool.Idle && !c.backend.userHasConn
}

// deleteCounted calls miscounted unless it deletes as many rows as the table was given.
func deleteCounted(t *table, miscounted func()) pipeline.Statement {
	statement := deleteAll(t)
	statement.Done = func(_ []pgconn.FieldDescription, tag pgconn.CommandTag) {
		if tag.RowsAffected() != t.Data.givenRows {
			miscounted()
		}
	}
	return statement
}

// truncatableSQL looks for what stops a TRUNCATE of a table that is as we made it.
const truncatableSQL = "SELECT NOT current_setting('transaction_read_only')::bool AND NOT EXISTS (SELECT FROM pg_cursors WHERE name <> '')"

// addTruncates adds a TRUNCATE of each table to a batch that checks them.
//
// In a savepoint, each TRUNCATE keeps the table's old file until the transaction ends. Outside
// one, all but the first reuse theirs. So they go in the body if nothing would make them fail.
func (c *cleaner) addTruncates(ctx context.Context, batch *pipeline.Batch, tables ...*table) error {
	cannotFail := false
	if len(tables) > 0 && c.backend.inTx() && !batch.EndsTx {
		if err := c.registry.query(ctx, pipeline.Statement{SQL: truncatableSQL, Scan: []any{&cannotFail}}); err != nil {
			return err
		}
	}
	for _, t := range tables {
		truncate := pipeline.Statement{SQL: "TRUNCATE ONLY " + qualified(t.Name())}
		if cannotFail {
			batch.Body = append(batch.Body, truncate)
		} else {
			batch.Guarded = append(batch.Guarded, truncate)
		}
	}
	return nil
}

func (c *cleaner) noteTruncated(t *table) {
	t.Data.emptied()
	if c.backend.inTx() {
		c.tx.noteDDL(t)
	}
	c.registry.log.Emit(events.Event{Kind: events.Reset, Table: t.Name()})
}

// leaveClean leaves no row and no statistics in any idle table, or else closes the
// connection, which has the same effect. No transaction is open.
func (c *cleaner) leaveClean(ctx context.Context) {
	if c.backend.shared() || c.backend.closed() {
		return
	}
	retireWithStatistics(c.registry.pool.Tables(pool.Idle))
	if len(c.tablesToEmpty()) == 0 && !c.registry.pool.HasSurplus() {
		return
	}
	if !c.registry.runMaintenance(ctx, c.emptyIdle) {
		c.registry.disconnect(ctx, CauseClosed, errors.New("its tables could not be emptied"))
	}
}

// retireWithStatistics retires the tables whose rows have left values in pg_stats. Nothing but a DROP removes those.
func retireWithStatistics(tables []*table) {
	for _, t := range tables {
		if hasStatistics(t) && !t.Shape().DropOnCommit {
			t.Retire()
		}
	}
}

// emptyIdle drops the tables that are surplus and empties the rest, outside a transaction.
func (c *cleaner) emptyIdle(ctx context.Context) (err error) {
	for try := range 2 {
		if try > 0 || c.registry.markers.Incident() || slices.ContainsFunc(c.tablesToEmpty(), func(t *table) bool { return t.Data.inDoubt() }) {
			if err := c.registry.refreshAll(ctx); err != nil {
				return err
			}
		}
		dropErr := c.dropSurplus(ctx)
		tables := c.tablesToEmpty()
		for _, t := range tables {
			if t.State() != pool.Retired {
				continue
			}
			if isNamed(t) || hasStatistics(t) {
				return fmt.Errorf("pgtemp: %s must not be left behind: %w", t.Name(), dropErr)
			}
			t.Data.definition = "" // it stays for the sake of what depends on it, and is emptied as it is
		}
		if len(tables) == 0 {
			return nil
		}
		err = c.emptyTables(ctx, pipeline.Batch{}, tables, try == 0)
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("pgtemp: emptying the temp tables: %w", err)
}

// emptyInTx empties the tables of leases that are ending inside a transaction, and loses
// those whose load turns out to have been rolled back.
func (c *cleaner) emptyInTx(ctx context.Context, leases map[*table]*Lease) (err error) {
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	for try := 0; try < 2 && c.backend.status() == pipeline.InTx; try++ {
		var batch pipeline.Batch
		var tables []*table
		for t, l := range leases {
			if other := holder(t); other != nil && other != l || !t.Data.exists() || t.State() == pool.Removed {
				continue
			}
			if t.Data.inDoubt() || willBeDropped(t) {
				// If a rollback has taken the table too, that is the cause to report.
				batch.Guarded = append(batch.Guarded, c.tracker.readToken(l))
			}
			if !willBeDropped(t) {
				tables = append(tables, t)
			}
		}
		if len(tables) == 0 && len(batch.Guarded) == 0 {
			return nil
		}
		err = c.emptyTables(ctx, batch, tables, try == 0)
		if err == nil {
			return nil
		}
		if c.backend.status() == pipeline.InTx && !c.backend.closed() {
			c.tracker.checkTokens(ctx, slices.Collect(maps.Values(leases))...)
			if err := c.registry.refreshAll(ctx); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("pgtemp: emptying the temp tables: %w", err)
}

func willBeDropped(t *table) bool {
	state := t.State()
	return state == pool.RetireOnRelease || state == pool.Retired
}

// dropBeforeCommit follows emptyInTx, once the leases have ended. It drops what must not
// outlast them, and empties a table that cannot be dropped.
func (c *cleaner) dropBeforeCommit(ctx context.Context, leases map[*table]*Lease) {
	tables := slices.Collect(maps.Keys(leases))
	retireWithStatistics(slices.DeleteFunc(slices.Clone(tables), func(t *table) bool { return t.State() != pool.Idle }))
	if !c.registry.pool.HasSurplus() {
		return
	}
	if c.registry.runMaintenance(ctx, c.dropSurplus) {
		return
	}
	left := slices.DeleteFunc(tables, func(t *table) bool { return t.State() != pool.Retired || !t.Data.exists() })
	var batch pipeline.Batch
	for _, t := range left {
		batch.Guarded = append(batch.Guarded, asOwner(t.Name(), deleteAll(t).SQL)...)
	}
	if len(left) > 0 {
		c.registry.runMaintenance(ctx, func(ctx context.Context) error { return c.registry.send(ctx, batch) })
	}
}

// leaveBackend comes before a COMMIT behind a pooler, after which the backend and its
// tables serve another client.
func (c *cleaner) leaveBackend(ctx context.Context) error {
	leases := make(map[*table]*Lease)
	for t, r := range c.tx.levels.Pending() {
		if r.Lease != nil {
			c.registry.lose(r.Lease, CauseTxEnd, nil)
			leases[t] = r.Lease
		}
	}
	err := c.emptyInTx(ctx, leases)
	if err == nil {
		c.dropBeforeCommit(ctx, leases)
	}
	return err
}
