package bulk

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// If the planner takes a table for tiny, it compares each stored row with each input row. Where it is
// wrong, that takes quadratic time. This file has the guards that the form of a statement cannot give.
const (
	// minRowsToReplan is the size from which a join is planned anew, at a cost that no longer shows.
	// A cached plan may date from when the table was empty.
	minRowsToReplan = 16384
	// minRowsToAsk is the size from which a write asks the planner what it expects of a filtered table.
	minRowsToAsk = 256
	// maxRowsToHash is the most that the planner may expect for nested loops to be ruled out. To hash so few costs little.
	maxRowsToHash = 1000
)

// joinsTable reports whether the statement joins rows to the stored ones. ON CONFLICT alone is no join.
func (p *plan) joinsTable() bool {
	return p.key != nil && (!p.usesOnConflict() || p.spec.Verb == Sync || p.reusesSerials() || len(p.returned) > 0)
}

// prepares reports whether the server may keep the statement's plan.
func (p *plan) prepares(v variant, rows int) bool {
	isLargeJoin := p.joinsTable() && rows >= minRowsToReplan
	return !v.inTable && !isLargeJoin && v.restore == ""
}

// withoutNestedLoops is sent just before a statement that must be planned so. Before PostgreSQL 18
// a loop that cannot be avoided then gets a cost that would set off JIT.
var withoutNestedLoops = "SELECT " + and(setTo("enable_nestloop", "'off'"), setTo("jit", "'off'"))

// askPlanner finds out whether the planner expects a policy, a view or a partial index to leave almost no rows, as it
// does for a tenant newer than the statistics. If so, it returns a query that undoes withoutNestedLoops, and otherwise "".
func (w *write) askPlanner(ctx context.Context, rows int) (restore string, err error) {
	p := w.plan
	mayBeLarge := rows >= minRowsToAsk || p.spec.Verb == Sync // however short a feed is, much may be missing
	isFiltered := p.joinsTable() && (p.table.Filtered || p.key.Predicate != "")
	if !isFiltered || !mayBeLarge {
		return "", nil
	}
	var explained, nestloop, jit string
	err = w.conn.Send(ctx, pipeline.Batch{Guarded: []pipeline.Statement{
		{SQL: "EXPLAIN (FORMAT JSON) SELECT FROM " + p.table.Name + " t WHERE " + and(p.indexed(storedRow)), Scan: []any{&explained}},
		{SQL: "SELECT " + setting("enable_nestloop") + ", " + setting("jit"), Scan: []any{&nestloop, &jit}},
	}})
	if err != nil {
		return "", err
	}
	var queries [1]struct {
		Plan struct {
			Rows float64 `json:"Plan Rows"`
		}
	}
	if err := json.Unmarshal([]byte(explained), &queries); err != nil {
		return "", fmt.Errorf("reading the table's plan: %w", err)
	}
	if queries[0].Plan.Rows > maxRowsToHash {
		return "", nil
	}
	return "SELECT " + and(setTo("enable_nestloop", sqltext.Literal(nestloop)), setTo("jit", sqltext.Literal(jit))), nil
}
