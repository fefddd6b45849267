package fold

import (
	"context"
	"errors"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// maxWrittenTuples is the most tuples that the server is trusted to take as written. It nests
// one OR for each, and runs out of its default stack at about twice as many.
const maxWrittenTuples = 5000

var errBetterAsWritten = errors.New("the list cannot be a join, and as written it can use an index")

// worksAsWritten reports whether the server can take the list unfolded, in a statement with these arguments.
func (f folder) worksAsWritten(list *sqltext.ParamList, args []any) bool {
	return f.fits(args) && (list.Kind != sqltext.InTuples || list.Rows <= maxWrittenTuples)
}

// becomesJoin reports whether the planner may make a join of the folded list.
func becomesJoin(list *sqltext.ParamList, rows *relation.Params) bool {
	_, isOneArray := rows.Array()
	return list.Kind != sqltext.InsertValues && !list.Not && (list.Kind != sqltext.InValues || !isOneArray)
}

// joinMayDiffer reports whether a join with values of these types could find other rows than their list.
func (f folder) joinMayDiffer(ctx context.Context, outline sqltext.Outline, types []catalog.ParamType) (bool, error) {
	// After waiting for a locked row, READ COMMITTED tests its new version against the whole of a
	// list, but only against the one row that a join had matched.
	if outline.MayLockRows() {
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
	err := f.catalog.Conn.Query(ctx, pipeline.Statement{SQL: sql, Scan: []any{&exists}})
	return exists, err
}
