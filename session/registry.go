package session

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"go.uber.org/atomic"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/heal"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// registry knows which tables exist and which leases are live, and learns from errors that they are not.
type registry struct {
	backend *backend
	tx      *openTx

	pool          *pool.Pool[tableState, *Lease]
	markers       heal.Markers
	log           events.Log
	tokenSettings tokenSettings
	owed          owedWork
}

// owedWork is what the cleaner has to do, and could not do when the need arose.
type owedWork struct {
	// dropNamed is set when a table with a name of the user's may have outlived its lease.
	dropNamed atomic.Bool
	// empty is set when a scope could not reach the connection to empty its tables.
	empty atomic.Bool
	// truncate is set when a table may be bloated, and a rollback would undo a TRUNCATE.
	truncate bool
	// sweep is set when a rollback may bring back a table that has been forgotten.
	sweep bool
	// create counts, for each shape, the creations that were rolled back.
	create map[*pool.Shape]int
}

func newRegistry(b *backend, tx *openTx, limits pool.Limits) *registry {
	r := &registry{backend: b, tx: tx, pool: pool.New[tableState, *Lease](limits)}
	r.owed.create = make(map[*pool.Shape]int)
	return r
}

// leases returns the unreleased leases, live or lost, oldest first.
func (r *registry) leases() (leases []*Lease) {
	for _, hold := range r.pool.Leases() {
		leases = append(leases, hold.Data)
	}
	return leases
}

func (r *registry) emitFor(kind events.Kind, l *Lease, detail string) {
	r.log.Emit(events.Event{Kind: kind, Table: l.TableName(), Lease: l.hold.ID(), Owner: l.hold.Owner(), Detail: detail})
}

// send sends a batch of ours.
func (r *registry) send(ctx context.Context, batch pipeline.Batch) error {
	return r.observe(ctx, r.backend.wire.Send(ctx, batch))
}

// query sends one statement of ours, whose failure aborts no transaction.
func (r *registry) query(ctx context.Context, st pipeline.Statement) error {
	return r.observe(ctx, r.backend.wire.Query(ctx, st))
}

// runMaintenance runs work that the user did not ask for, and so gets no error from.
// It reports whether the work succeeded.
func (r *registry) runMaintenance(ctx context.Context, work func(context.Context) error) bool {
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	err := work(ctx)
	if err != nil {
		r.log.Emit(events.Event{Kind: events.Failure, Detail: err.Error()})
	}
	return err == nil
}

// observe learns what it can from an error, without I/O, and returns it with what the user
// should know added. Every error from the connection passes through here. If the connection
// died, the error speaks of the first of the leases in use.
func (r *registry) observe(ctx context.Context, err error, inUse ...*Lease) error {
	if err == nil || errors.Is(err, pool.ErrLost) {
		return err
	}
	interrupted := pipeline.ServerError(err).Code == pgerrcode.QueryCanceled || r.backend.closed()
	if ended := ctx.Err(); interrupted && ended != nil && !errors.Is(err, ended) {
		err = fmt.Errorf("%w: %w", ended, err)
	}
	if r.backend.closed() {
		r.loseAll(CauseDead, err)
		return lossOf(inUse, err)
	}

	dead := r.deadTables(err)
	if len(dead) == 0 {
		return err
	}
	affected := slices.DeleteFunc(slices.Clone(inUse), func(l *Lease) bool { return !slices.Contains(dead, l.table()) })
	for _, t := range dead {
		r.markers.Mark(t.Name())
		if l := holder(t); l != nil {
			r.lose(l, CauseDrop, err)
			affected = append(affected, l)
		}
	}
	return lossOf(affected, err)
}

// deadTables returns the tables that an error shows to be gone.
func (r *registry) deadTables(err error) []*table {
	death := heal.Parse(err, func(name string) bool { return r.pool.Table(name) != nil })
	switch {
	case death.All:
		return r.pool.Tables()
	case death.Name != "":
		return []*table{r.pool.Table(death.Name)}
	}
	return nil
}

// release ends a lease, and reports whether this call did so. It is safe from any goroutine.
func (r *registry) release(l *Lease) bool {
	if !l.hold.Release() {
		return false
	}
	r.noteEnded(l.table())
	r.emitFor(events.Release, l, "")
	return true
}

// noteEnded is called when a table may exist without a live lease.
func (r *registry) noteEnded(t *table) {
	if isNamed(t) {
		r.owed.dropNamed.Store(true)
	}
}

// lose ends a lease whose rows are gone. One that is still being handed out has none yet.
func (r *registry) lose(l *Lease, cause Cause, err error) {
	if !l.loaded || !l.isLive() {
		return
	}
	lost := &LostError{
		Table:         l.TableName(),
		Owner:         l.hold.Owner().Name(),
		Site:          l.hold.Owner().Site(),
		Cause:         cause,
		InTransaction: r.backend.inTx() || r.tx.isOpen() || cause == CauseRollback || cause == CauseTxEnd,
		History:       r.log.History(l.TableName()),
		Err:           err,
	}
	if !l.hold.Lose(lost) {
		return
	}
	// An owner who knows a pooled table's real name could go on to read the next owner's rows.
	if !l.exposed || isNamed(l.table()) {
		l.hold.Vacate()
	}
	r.noteEnded(l.table())
	r.emitFor(events.Lost, l, lost.summary())
}

// loseAll writes off every lease and table, because the backend is gone.
func (r *registry) loseAll(cause Cause, err error) {
	for _, l := range r.leases() {
		l.loaded = l.loaded || l.pending
		r.lose(l, cause, err)
	}
	for _, t := range r.pool.Tables() {
		r.forget(t)
	}
	r.tx.end()
	r.markers.Reset()
}

// disconnect closes a connection that is in no state to go on.
func (r *registry) disconnect(ctx context.Context, cause Cause, err error) {
	r.backend.wire.Close(ctx)
	r.loseAll(cause, err)
}

// forget takes a table out of the pool.
func (r *registry) forget(t *table) {
	if t.Remove() {
		r.markers.Clear(t.Name())
		r.tokenSettings.free(t)
	}
}
