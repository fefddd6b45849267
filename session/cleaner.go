package session

import (
	"context"
	"errors"
	"time"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// cleaner empties and drops tables. This file decides when; empty.go and drop.go say how.
// No goroutine of ours uses the connection, so its work waits for the user's next call.
type cleaner struct {
	config   *Config
	backend  *backend
	tx       *openTx
	registry *registry
	tracker  *tracker

	nextPass time.Time // when a table may have expired
	stuck    bool      // the last pass failed, so wait for nextPass whatever else is due
}

// retryAfter parts the attempts at maintenance that fails.
const retryAfter = time.Second

// maintenanceDeadline returns when maintenance should stop so that the caller's statement keeps
// three quarters of its time. It is zero if that has no limit.
func maintenanceDeadline(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return time.Now().Add(time.Until(deadline) / 4)
}

// isDue is all that most statements pay for maintenance.
func (c *cleaner) isDue(now time.Time) bool {
	owed := &c.registry.owed
	idle := !c.backend.inTx()
	switch {
	case !now.Before(c.nextPass), idle && owed.empty.Load():
		return true
	case c.stuck:
		return false
	}
	return c.registry.pool.HasSurplus() || idle && owed.sweep
}

// runDue does the maintenance that is due.
func (c *cleaner) runDue(ctx context.Context) {
	now := time.Now()
	if !c.isDue(now) {
		return
	}
	c.reportOldLeases(now)
	c.nextPass = c.registry.pool.Evict(now)
	if c.nextPass.Sub(now) > c.config.MaxTableAge {
		c.nextPass = now.Add(c.config.MaxTableAge)
	}

	until := maintenanceDeadline(ctx)
	owed := &c.registry.owed
	var err error
	c.registry.runMaintenance(ctx, func(ctx context.Context) error {
		err = c.dropRetired(ctx, until)
		if owed.sweep {
			owed.sweep = c.backend.inTx()
			err = errors.Join(err, c.dropStrays(ctx, pool.Limits{}))
		}
		return err
	})
	if !c.backend.inTx() && owed.empty.Swap(false) {
		c.leaveClean(ctx)
	}
	// A table that something depends on has a wait of its own, and need not hold up the others.
	c.stuck = err != nil && !errors.Is(err, errDependedOn)
	if c.stuck {
		c.nextPass = now.Add(retryAfter)
	}
}

func (c *cleaner) reportOldLeases(now time.Time) {
	for _, l := range c.registry.leases() {
		if now.Sub(l.hold.Taken()) > c.config.MaxTableAge && !l.reportedOld && l.isLive() {
			l.reportedOld = true
			c.registry.emitFor(events.OldLease, l, "")
		}
	}
}

// dropEndedNames drops each table that has a name of the user's and no live lease, because
// static SQL would find it. That cannot wait for the end of a transaction.
func (c *cleaner) dropEndedNames(ctx context.Context) {
	owed := &c.registry.owed
	if !owed.dropNamed.Load() || c.backend.wire.Busy() || c.backend.closed() || c.backend.status() == pipeline.Aborted {
		return
	}
	owed.dropNamed.Store(false)
	for _, t := range c.registry.endedNames() {
		if c.backend.shared() && !c.backend.inTx() {
			c.registry.forget(t) // it went with its transaction
			continue
		}
		if !c.registry.runMaintenance(ctx, func(ctx context.Context) error { return c.dropNow(ctx, t) }) {
			owed.dropNamed.Store(true)
		}
	}
}

// endedNames returns the tables that have a name of the user's and no lease.
func (r *registry) endedNames() (tables []*table) {
	for _, t := range r.pool.Tables(pool.Retired) {
		if isNamed(t) {
			tables = append(tables, t)
		}
	}
	return tables
}

// beforeBegin does the catalog work that a rollback would undo, while no transaction is open.
// Otherwise one that always rolls back would create or truncate its table each time.
func (c *cleaner) beforeBegin(ctx context.Context) {
	owed := &c.registry.owed
	for shape, rollbacks := range owed.create {
		if rollbacks >= 2 {
			delete(owed.create, shape)
			c.registry.runMaintenance(ctx, func(ctx context.Context) error { return c.createIdle(ctx, shape) })
		}
	}
	if owed.truncate {
		owed.truncate = false
		c.registry.runMaintenance(ctx, c.truncateBloated)
	}
}

func (c *cleaner) createIdle(ctx context.Context, shape *pool.Shape) error {
	t, err := c.registry.pool.Add(shape)
	if err != nil {
		return err
	}
	c.registry.tokenSettings.assign(t)
	var check tableCheck
	statements := append(pipeline.Statements(createSQL(t, c.backend.version)...), check.statement(t, "", ""), asyncCommit)
	if err := c.registry.send(ctx, pipeline.Batch{Body: statements}); err != nil {
		t.Data.doubt()
		return err
	}
	t.Data.emptied()
	check.declare(t)
	return nil
}

func (c *cleaner) truncateBloated(ctx context.Context) error {
	if err := c.registry.refreshFromCatalog(ctx, c.registry.pool.Tables(pool.Idle)); err != nil {
		return err
	}
	for _, t := range c.registry.pool.Tables(pool.Idle) {
		if !t.Data.exists() || t.Data.size.pages <= t.Data.size.budget {
			continue
		}
		batch := pipeline.Batch{Body: []pipeline.Statement{asyncCommit}}
		if err := c.addTruncates(ctx, &batch, t); err != nil {
			return err
		}
		if err := c.registry.send(ctx, batch); err != nil {
			t.Data.doubt()
			return err
		}
		c.noteTruncated(t)
		t.Data.mayHoldRows = false
	}
	return nil
}
