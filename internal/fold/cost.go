package fold

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Folded tuples are a subquery. That spares the server planning each tuple, which takes far longer
// than finding its row. But a subquery uses no index under OR, and is not pushed down into a view
// that groups its rows. The text does not show a view, so the planner is asked.

// maxCostPerItem is a little more than the planner charges for one probe of an index.
const maxCostPerItem = 10

var errBetterAsWritten = errors.New("as a subquery, the list would read many more rows than it names")

// checkCost fails unless the planner expects the folded statement to cost about a probe for each item of its lists.
func (f folder) checkCost(ctx context.Context, folded foldedStatement, lists []*sqltext.ParamList) error {
	if !sqltext.OneQuery(folded.sql) {
		return errBetterAsWritten // EXPLAIN may not take it
	}
	var params pgx.ExtendedQueryBuilder
	if err := params.Build(f.catalog.Conn.Pgx().TypeMap(), folded.description, folded.args); err != nil {
		return err
	}
	var explained [1]struct{ Plan planNode }
	err := f.catalog.Conn.Query(ctx, pipeline.Statement{
		SQL:     "EXPLAIN (FORMAT JSON) " + folded.sql,
		Args:    params.ParamValues,
		Formats: params.ParamFormats,
		Scan:    []any{&explained},
	})
	if err != nil {
		return err
	}
	items := 0
	for _, list := range lists {
		items += list.Rows
	}
	if explained[0].Plan.highestCost() > float64(maxCostPerItem*items) {
		return errBetterAsWritten
	}
	return nil
}

type planNode struct {
	Cost  float64 `json:"Total Cost"`
	Plans []planNode
}

// highestCost looks below the top, where a LIMIT hides a scan that may have to run to its end.
func (n planNode) highestCost() float64 {
	highest := n.Cost
	for _, child := range n.Plans {
		highest = max(highest, child.highestCost())
	}
	return highest
}
