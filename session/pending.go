package session

import (
	"context"
	"errors"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// A load that the server cannot refuse is not sent at once. It is pending, and goes in the
// round trip of the user's next statement. Whatever cannot carry it sends it first.

// maxPending bounds the memory that pending loads hold.
const maxPending = 16

// postpone points the lease at a table and leaves its load pending. It reports false if the
// load must be sent now: if the server could refuse it, or has catalog work to do for it.
func (h *handout) postpone() bool {
	ld, l := h.loader, h.lease
	ld.dropEndedPending()
	req := &l.request
	mayBeRefused := req.Key != nil || req.Indexes != nil || req.Name != "" || h.rows != nil && !h.rows.Accepted()
	// A BEGIN, a savepoint or a write that goes around the session would overtake the load.
	mayBeOvertaken := l.exposed || ld.backend.userHasConn
	if mayBeRefused || mayBeOvertaken || l.hold != nil || len(ld.pending) >= maxPending || !ld.backend.wire.CanCarry(nil) {
		return false
	}
	shape, err := ld.shapeFor(l, h.class)
	if err != nil {
		return false // place reports it
	}
	t, err := ld.assign(l, shape)
	if err != nil {
		return false
	}
	// An empty table always needs a TRUNCATE, unless its owner first appends to it.
	awaitsAppend := h.rows != nil && h.rows.Count == 0 && !h.thenBegin && t.Data.presence == present
	if !h.planForCarrying() && !awaitsAppend {
		return false
	}
	l.pending = true
	l.rows.Store(int64(h.size.rows))
	if req.Scope != nil {
		req.Scope.add(l)
	}
	ld.pending = append(ld.pending, h)
	return true
}

// planForCarrying plans the load, and reports whether it can go with a statement of the user's.
// Catalog work cannot, because it turns off synchronous_commit.
func (h *handout) planForCarrying() bool {
	t := h.lease.table()
	h.makePlan(t)
	isReady := t.Data.presence == present && t.State() == pool.Leased && t.Data.handOuts >= t.Data.carriedFrom
	return isReady && !h.plan.writesCatalog() && !h.loader.registry.markers.Incident()
}

// aloneAfterBloat is how many loads go on their own after a carried one has found its table
// bloated. That is an error in the server's log, and the next owners may bloat it too.
const aloneAfterBloat = 100

// noteBloat follows a check that found one of the pending loads' tables bloated. The catalog says which.
func (ld *loader) noteBloat() {
	for _, h := range ld.pending {
		state := &h.lease.table().Data
		state.doubt()
		state.carriedFrom = state.handOuts + aloneAfterBloat
	}
}

// addToPending makes appended rows the load of a lease whose empty one is still pending.
func (ld *loader) addToPending(l *Lease, rows *relation.Rows) bool {
	i := slices.IndexFunc(ld.pending, func(h *handout) bool { return h.lease == l })
	if i < 0 || ld.pending[i].size.rows > 0 || !l.isLive() || !rows.Accepted() {
		return false
	}
	h := ld.pending[i]
	h.rows.Close()
	h.rows = rows
	h.size = loadSize{rows.Count, rows.Bytes}
	l.rows.Store(int64(rows.Count))
	return true
}

// beginIsPending reports whether a scope's BEGIN is waiting with its load. The server then
// says that no transaction is open, while the user is inside one.
func (ld *loader) beginIsPending() bool { return len(ld.pending) > 0 && ld.pending[0].thenBegin }

// cancelBegin reports whether a BEGIN was pending, and sees that it is never sent.
func (ld *loader) cancelBegin() bool {
	if !ld.beginIsPending() {
		return false
	}
	ld.pending[0].thenBegin = false
	return true
}

// undoPending loses the pending loads, unsent, as a rollback is about to go. Every other
// statement sends them first, so they belong to the innermost level.
func (ld *loader) undoPending() {
	if ld.backend.wire.Busy() {
		return
	}
	for len(ld.pending) > 0 && ld.backend.inTx() {
		ld.losePending(ld.pending[0], CauseRollback, nil)
	}
}

// dropEndedPending forgets the loads of leases that have ended. A BEGIN is still to be sent.
func (ld *loader) dropEndedPending() {
	for _, h := range slices.Clone(ld.pending) {
		if !h.lease.isLive() && (!h.thenBegin || ld.backend.closed()) {
			ld.removePending(h)
		}
	}
}

func (ld *loader) removePending(h *handout) {
	ld.pending = slices.DeleteFunc(ld.pending, func(other *handout) bool { return other == h })
	h.lease.pending = false
	if h.rows != nil {
		h.rows.Close()
	}
}

// sendPending sends the pending loads on their own.
func (ld *loader) sendPending(ctx context.Context) error {
	if len(ld.pending) == 0 {
		return nil
	}
	if ld.backend.wire.Busy() {
		return pipeline.ErrBusy
	}
	ld.dropEndedPending()
	for len(ld.pending) > 0 {
		if err := ld.sendAlone(ctx, ld.pending[0]); err != nil {
			return err
		}
	}
	return nil
}

// sendAlone sends one pending load. If that fails for good, its lease is lost.
func (ld *loader) sendAlone(ctx context.Context, h *handout) error {
	l := h.lease
	if ld.backend.status() == pipeline.Aborted {
		// Only a rollback can follow, and it would have undone the load.
		ld.losePending(h, CauseRollback, nil)
		return nil
	}
	err := h.place(ctx)
	switch {
	case err == nil:
		ld.finishPending(h)
		return nil
	case ctx.Err() != nil && !ld.backend.closed():
		return err // it stays pending
	case errors.Is(err, pool.ErrReleased):
		err = nil
	}
	ld.losePending(h, CauseLoad, err)
	if h.thenBegin && !ld.backend.closed() {
		ld.beginWithoutLoad(ctx)
	}
	if err == nil || h.fromQuery {
		return err
	}
	return lossOf([]*Lease{l}, err)
}

func (ld *loader) losePending(h *handout, cause Cause, err error) {
	ld.removePending(h)
	// A query's lease has yet to be handed out, and is tried again.
	h.lease.loaded = !h.fromQuery
	ld.registry.lose(h.lease, cause, err)
}

// beginWithoutLoad begins a scope's transaction all the same, or else its statements would each commit on their own.
func (ld *loader) beginWithoutLoad(ctx context.Context) {
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	if err := ld.registry.send(ctx, pipeline.Batch{Control: pipeline.Statements("BEGIN")}); err != nil {
		ld.registry.disconnect(ctx, CauseDead, err)
		return
	}
	ld.tx.levels.Begin()
}

// canCarryPending reports whether there are pending loads, and all can go with the next statement.
func (ld *loader) canCarryPending() bool {
	if len(ld.pending) == 0 || ld.backend.wire.Busy() || ld.backend.status() == pipeline.Aborted {
		return false
	}
	ld.dropEndedPending()
	return len(ld.pending) > 0 && !slices.ContainsFunc(ld.pending, func(h *handout) bool { return !h.lease.isLive() || !h.planForCarrying() })
}

// pendingBatch returns the statements of the pending loads.
func (ld *loader) pendingBatch(ctx context.Context) (batch pipeline.Batch, err error) {
	for _, h := range ld.pending {
		h.check.maxPages = h.maxPages()
		if err := h.addTo(ctx, &batch, h.lease.table()); err != nil {
			return batch, err
		}
	}
	return batch, nil
}

// pendingSent records that the server has the loads of pendingBatch.
func (ld *loader) pendingSent(ctx context.Context) {
	for len(ld.pending) > 0 {
		h := ld.pending[0]
		h.placed(ctx, h.lease.table())
		ld.finishPending(h)
	}
}

func (ld *loader) finishPending(h *handout) {
	if !h.fromQuery {
		h.finish()
	}
	ld.removePending(h)
}
