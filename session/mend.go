package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// mend decides what a failed hand-out says about its table. It reports whether another
// try may succeed, and returns the error to give up with.
func (h *handout) mend(ctx context.Context, t *table, p plan, err error) (again bool, _ error) {
	if errors.Is(err, errBloated) {
		h.regroup(ctx, h.statusBefore(), false)
		return true, err
	}
	if notBloated.failed(err) {
		t.Data.doubted = true // the survey will find its size
		return true, err
	}
	if p.create || p.reset {
		h.changed(t, p.create && h.status() == aborted)
		t.Data.doubted = true
	}

	pgErr := serverError(err)
	switch code := pgErr.Code; {
	case code == "" || h.conn.IsClosed() || typesUnchanged.failed(err):
	case h.markers.Marked(t.Name()):
		return true, err
	case code == pgerrcode.DuplicateTable:
		return true, err // a rollback brought it back; the doubt has it surveyed
	case nameIsOurs.failed(err):
		t.Retire() // ours must not go on shadowing the other
		err = fmt.Errorf("%w: %q is a relation that pgtemp did not make; choose another name", pool.ErrNameTaken, t.Name())
	case p.reset && (code == pgerrcode.ObjectInUse || code == pgerrcode.ReadOnlySQLTransaction):
		h.keepFile = true // a cursor is open on it, or the transaction allows DELETE but no DDL
		return true, err
	case p.create && code == pgerrcode.ReadOnlySQLTransaction:
		err = fmt.Errorf("%w: the transaction is read-only or the server is a hot standby; Query works on both: %w", ErrUnavailable, err)
	case p.create && code == pgerrcode.InsufficientPrivilege:
		err = fmt.Errorf("%w: the role lacks a privilege; Query needs none: %w", ErrUnavailable, err)
	case !p.create && tampered(t.Shape(), err):
		t.Retire()
		return true, err
	}
	if p.create && h.status() != aborted && pgErr.Code != "" && pgErr.Code != pgerrcode.QueryCanceled && !t.Data.foreign {
		h.forget(t) // it was never created
	}
	if pgErr.Code != "" {
		err = h.explain(err)
	}
	return false, err
}

func (h *handout) explain(err error) error {
	return explain("loading "+h.lease.Table().Name()+" for "+h.lease.Owner().Name(), err)
}

func (h *handout) statusBefore() byte {
	if h.req.begin {
		return idle
	}
	return h.status()
}

// badData reports whether the server refused a value or a row.
func badData(err error) bool {
	code := serverError(err).Code
	return (pgerrcode.IsDataException(code) || pgerrcode.IsIntegrityConstraintViolation(code)) &&
		!typesUnchanged.failed(err) && !errors.Is(err, pool.ErrNameTaken)
}

// tampered reports whether a table made to the shape could not have given the error,
// so that someone has altered it.
func tampered(shape *pool.Shape, err error) bool {
	pgErr := serverError(err)
	switch code := pgErr.Code; {
	case code == pgerrcode.UniqueViolation:
		return len(shape.Key) == 0 || !strings.Contains(pgErr.ConstraintName, "_pkey")
	case pgerrcode.IsIntegrityConstraintViolation(code):
		return pgErr.DataTypeName == "" && !slices.Contains(shape.Key, pgErr.ColumnName)
	default:
		return pgerrcode.IsSyntaxErrororAccessRuleViolation(code) || pgerrcode.IsFeatureNotSupported(code) || pgerrcode.IsPLpgSQLError(code)
	}
}
