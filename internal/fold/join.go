package fold

import (
	"context"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// joinMayDiffer reports whether a join with values of these types could do otherwise than their list.
func (f folder) joinMayDiffer(ctx context.Context, outline sqltext.Outline, types []catalog.ParamType) (bool, error) {
	// After waiting for a locked row, READ COMMITTED tests its new version against the whole of a
	// list, but only against the one row that a join had matched.
	if outline.MayLockRows() {
		return true, nil
	}
	// A cursor on a join cannot go backwards, nor serve WHERE CURRENT OF.
	if outline.DeclaresCursor() {
		return true, nil
	}
	// A join may remove the list's repeats by the list's collation, and then compare by the column's.
	// If that takes 'a' and 'A' for equal, a row comes twice. A description gives no collations,
	// so any such collation in the database counts. None is built in.
	if !slices.ContainsFunc(types, func(t catalog.ParamType) bool { return t.Collatable }) {
		return false, nil
	}
	const sql = "SELECT EXISTS (SELECT FROM pg_catalog.pg_collation WHERE oid >= 16384 AND NOT collisdeterministic)"
	var exists bool
	err := f.catalog.Conn.Query(ctx, pipeline.Statement{SQL: sql, Prepare: true, Scan: []any{&exists}})
	return exists, err
}
