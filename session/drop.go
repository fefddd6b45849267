package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// dependedOnFor is how long a table is left alone after something of the user's kept it from being dropped.
const dependedOnFor = time.Minute

var errDependedOn = errors.New("data would go with it")

// dropSurplus drops the tables that are retired, expired or past the limits.
func (c *cleaner) dropSurplus(ctx context.Context) error {
	if !c.registry.pool.HasSurplus() {
		return nil
	}
	c.registry.pool.Evict(time.Now())
	return c.dropRetired(ctx, time.Time{})
}

// dropRetired drops the tables that are retired as it starts, each on its own so that one
// cannot hold up the rest. Once until has passed, unless it is zero, the rest wait for the next pass.
func (c *cleaner) dropRetired(ctx context.Context, until time.Time) error {
	now := time.Now()
	retired := slices.DeleteFunc(c.registry.pool.Tables(pool.Retired), func(t *table) bool { return now.Before(t.Data.nextDrop) })
	if len(retired) == 0 {
		return nil
	}
	err := c.registry.refreshFromCatalog(ctx, retired)
	if err != nil {
		return err
	}
	for _, t := range retired {
		if !t.Data.exists() {
			continue
		}
		err = errors.Join(err, c.dropTable(ctx, t))
		if !until.IsZero() && time.Now().After(until) {
			break
		}
	}
	return err
}

// dropNow drops one table, if the catalog has it.
func (c *cleaner) dropNow(ctx context.Context, t *table) error {
	if err := c.registry.refreshFromCatalog(ctx, []*table{t}); err != nil || !t.Data.exists() {
		return err
	}
	return c.dropTable(ctx, t)
}

// dropTable drops a table that exists. Its name is forgotten only once the drop has committed.
func (c *cleaner) dropTable(ctx context.Context, t *table) error {
	if err := c.drop(ctx, t.Name()); err != nil {
		t.Data.doubt()
		if errors.Is(err, errDependedOn) {
			t.Data.nextDrop = time.Now().Add(dependedOnFor)
		}
		return err
	}
	t.Data.dropped()
	c.tx.noteDDL(t)
	if !c.backend.inTx() || c.backend.shared() {
		c.registry.forget(t)
	}
	return nil
}

// drop drops a table of ours with the views on it, unless data of the user's would go too.
func (c *cleaner) drop(ctx context.Context, name string) error {
	send := func(sqls ...string) error {
		return c.registry.send(ctx, pipeline.Batch{Guarded: c.backend.committing(asOwner(name, sqls...))})
	}
	sql := "DROP TABLE " + qualified(name)
	err := send(sql)
	if pipeline.ServerError(err).Code == pgerrcode.DependentObjectsStillExist {
		var detach []string
		detach, err = c.beforeCascade(ctx, name)
		if err == nil {
			err = send(append(detach, sql+" CASCADE")...)
		}
	}
	if err != nil {
		return fmt.Errorf("pgtemp: dropping %s: %w", name, err)
	}
	c.registry.log.Emit(events.Event{Kind: events.Drop, Table: name})
	return nil
}

const childrenSQL = `SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass)
FROM pg_inherits WHERE inhparent = $1::text::regclass`

// cascadeSQL follows pg_depend as CASCADE would, and finds the columns of other tables
// that would go. A part takes its owner with it, as a view's rule does the view.
const cascadeSQL = `WITH RECURSIVE dropped(classid, objid, objsubid) AS (
  SELECT 'pg_class'::regclass::oid, $1::text::regclass::oid, 0
  UNION SELECT next.* FROM dropped d, LATERAL (
    SELECT classid, objid, objsubid FROM pg_depend WHERE (refclassid, refobjid) = (d.classid, d.objid)
      AND (classid, objsubid, deptype) <> ('pg_class'::regclass, 0, 'n') -- a table that inherits
    UNION ALL SELECT refclassid, refobjid, refobjsubid FROM pg_depend WHERE (classid, objid, deptype) = (d.classid, d.objid, 'i')
  ) next WHERE d.objsubid = 0)
SELECT pg_describe_object(classid, objid, objsubid), CASE WHEN relnamespace = pg_my_temp_schema() THEN relname ELSE '' END
FROM dropped JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
WHERE relkind IN ('r', 'p', 'm') AND c.oid <> $1::text::regclass`

// beforeCascade returns the statements that part a table from those that inherit from it.
// It refuses a table whose row type is that of a column in use.
func (c *cleaner) beforeCascade(ctx context.Context, name string) (detach []string, err error) {
	var statement, column, tempTable string
	var inUse []string
	args := pipeline.Text(qualified(name))
	err = c.registry.send(ctx, pipeline.Batch{Guarded: []pipeline.Statement{
		{SQL: childrenSQL, Args: args, Scan: []any{&statement}, Row: func() { detach = append(detach, statement) }},
		{SQL: cascadeSQL, Args: args, Scan: []any{&column, &tempTable}, Row: func() {
			if ours := c.registry.pool.Table(tempTable); ours != nil && holder(ours) == nil {
				ours.Retire()
			} else {
				inUse = append(inUse, column)
			}
		}},
	}})
	if err == nil && inUse != nil {
		err = fmt.Errorf("%w: %s", errDependedOn, strings.Join(inUse, ", "))
	}
	return detach, err
}

// markedTablesSQL lists our tables, newest first, with about as many locks as each takes to drop.
// It goes through pg_depend, which has an index for the contents of a schema where pg_class has none.
const markedTablesSQL = `SELECT c.relname, 3 + 2 * (c.reltoastrelid <> 0)::int + 3 * c.relhasindex::int
FROM pg_depend d JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = pg_my_temp_schema() AND ` + markedSQL + ` ORDER BY c.oid DESC`

// dropStrays drops the tables of ours that the registry lacks, but for the newest that fit the
// limits. On a shared backend, those are all the tables that this client does not hold.
func (c *cleaner) dropStrays(ctx context.Context, keep pool.Limits) error {
	var name string
	var locks, kept, keptLocks int
	var strays []string
	err := c.registry.query(ctx, pipeline.Statement{SQL: markedTablesSQL, Scan: []any{&name, &locks}, Row: func() {
		if t := c.registry.pool.Table(name); t != nil && (!c.backend.shared() || holder(t) != nil) {
			return
		}
		kept++
		keptLocks += locks
		if kept > keep.MaxIdle || keptLocks > keep.MaxIdleLocks {
			strays = append(strays, name)
		}
	}})
	if err != nil {
		return err
	}
	for _, name := range strays {
		err = errors.Join(err, c.drop(ctx, name))
	}
	return err
}

// trimShared keeps the tables of all a shared backend's clients within the limits.
func (c *cleaner) trimShared(ctx context.Context) error { return c.dropStrays(ctx, c.backend.limits()) }

// sweep is Session.Sweep or, with purge, Session.Purge.
func (c *cleaner) sweep(ctx context.Context, purge bool) error {
	tables := c.registry.pool
	tables.Evict(time.Now())
	if purge {
		tables.EvictAll()
		c.backend.catalog.Forget()
		clear(c.registry.owed.create)
	}
	if err := c.registry.refreshAll(ctx); err != nil {
		return err
	}
	for _, t := range tables.Tables(pool.Retired) {
		t.Data.nextDrop = time.Time{}
	}
	var keep pool.Limits
	if c.backend.shared() && !purge {
		keep = c.backend.limits() // other clients' tables are not strays
	}
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	return errors.Join(c.dropRetired(ctx, time.Time{}), c.dropStrays(ctx, keep))
}

// dropBeforeClose leaves no more tables than the backend can drop as it exits. It does that in
// one transaction, and if it runs out of locks they stay in the catalog.
func (c *cleaner) dropBeforeClose(ctx context.Context) {
	tables := c.registry.pool.Tables()
	locks := 0
	for _, t := range tables {
		locks += t.Shape().Locks
	}
	b := c.backend
	if locks <= b.maxLocks || b.closed() || b.shared() || b.wire.Busy() || ctx.Err() != nil {
		return
	}
	if b.inTx() {
		b.wire.RollBack(ctx)
	}
	for _, t := range tables {
		if locks <= b.maxLocks || b.closed() || ctx.Err() != nil {
			return
		}
		locks -= t.Shape().Locks
		if t.Data.presence != absent && !isNamed(t) {
			statements := append(asOwner(t.Name(), "DROP TABLE "+qualified(t.Name())), asyncCommit)
			_ = b.wire.Send(ctx, pipeline.Batch{Body: statements}) // the backend drops what is left
		}
	}
}
