package session

import (
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// handleLoadError decides what a failed hand-out says about its table. It reports whether
// another try may succeed, and returns the error to give up with.
func (h *handout) handleLoadError(t *table, err error) (again bool, _ error) {
	ld := h.loader
	if errors.Is(err, errBloated) {
		return true, err
	}
	aborted := ld.backend.status() == pipeline.Aborted
	if h.plan.create || h.plan.truncate {
		if h.plan.create && aborted {
			ld.tx.noteCreate(t)
		} else {
			ld.tx.noteDDL(t)
		}
		t.Data.doubt()
	}

	code := pipeline.ServerError(err).Code
	switch {
	case code == "" || ld.backend.closed():
		return false, err
	case ld.registry.markers.Marked(t.Name()):
		return true, err
	case code == pgerrcode.DuplicateTable:
		return true, err // a rollback brought it back, and the doubt has the catalog asked
	case definitionUnchanged.Failed(err):
		t.Retire()
		return true, err
	case h.plan.truncate && (code == pgerrcode.ObjectInUse || code == pgerrcode.ReadOnlySQLTransaction):
		h.cannotTruncate = true // a cursor is open on it, or the transaction allows DELETE but no DDL
		return true, err
	}
	// Forgetting the table of a pending load would end its lease before it is told the cause.
	if h.plan.create && !aborted && code != pgerrcode.QueryCanceled && !isNamed(t) && !h.lease.pending {
		ld.registry.forget(t) // it was never created
	}
	if h.plan.create {
		err = whyNotCreated(t, err)
	}
	return false, h.explain(err)
}

// whyNotCreated puts the cause in front of an error from a hand-out that had to create its table.
func whyNotCreated(t *table, err error) error {
	pgErr := pipeline.ServerError(err)
	switch {
	case nameIsFree.Failed(err):
		return fmt.Errorf("%w: %q is a relation that pgtemp did not make; choose another name", pool.ErrNameTaken, t.Name())
	case pgErr.Code == pgerrcode.ReadOnlySQLTransaction:
		return fmt.Errorf("%w: the transaction is read-only or the server is a hot standby; Query works on both: %w", ErrUnavailable, err)
	case pgErr.Code == pgerrcode.InsufficientPrivilege:
		return fmt.Errorf("%w: the role lacks a privilege; Query needs none: %w", ErrUnavailable, err)
	case errors.Is(err, pipeline.ErrInGuard) && pgErr.Where != "" && pgErr.Code != pgerrcode.QueryCanceled && !catalog.Unchanged.Failed(err):
		// An event trigger can raise any code. Our DDL calls no other function, which is what Where names.
		return fmt.Errorf("%w: an event trigger refuses to create it; Query needs no DDL: %w", ErrUnavailable, err)
	}
	return err
}

// explain names the table and the owner in an error that the server gave for a load.
func (h *handout) explain(err error) error {
	var explained *loadError
	if err == nil || h.lease.hold == nil || errors.As(err, &explained) || pipeline.ServerError(err).Code == "" {
		return err
	}
	return &loadError{table: h.lease.TableName(), owner: h.lease.hold.Owner().Name(), err: err}
}

// refusedValue reports whether the server found fault with a value or a row.
func refusedValue(err error) bool {
	code := pipeline.ServerError(err).Code
	return !errors.Is(err, pipeline.ErrInGuard) && (pgerrcode.IsDataException(code) || pgerrcode.IsIntegrityConstraintViolation(code))
}
