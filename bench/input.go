package bench

import (
	"context"
	"fmt"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// PlainArray is the name of the contender that passes its keys as one array parameter.
const PlainArray = "array"

// InInput is "id IN Input" against "id = ANY($1)", on the million-row table.
func InInput(size int) Case {
	const query = "SELECT count(*), sum(price) FROM items WHERE id "
	return membership(fmt.Sprintf("IN Input/keys=%d", size), size, query+"IN "+pgtemp.Input, query+"= ANY($1)")
}

// NotInInput is "id NOT IN Input" over the million-row table. It has no rival, because
// "id <> ALL($1)" is quadratic on PostgreSQL 14, and in a generic plan on any version.
func NotInInput(size int) Case {
	// What the query leaves out of the whole table is the keys' rows.
	const allPrices = items / 1000 * (999 * 1000 / 2)
	query := fmt.Sprintf("SELECT %d - count(*), %d - sum(price) FROM items WHERE id NOT IN %s", items, allPrices, pgtemp.Input)
	return membership(fmt.Sprintf("NOT IN Input/keys=%d", size), size, query, "")
}

func membership(name string, size int, ours, byHand string) Case {
	keys := &rowType[int64]{span: items, row: func(id int64) int64 { return id }}
	j := newJob(keys, conditions{}, size)
	methods := []*method[int64]{{name: OursQuery, lease: func(ctx context.Context, db queryer, in *input[int64], _ int) error {
		rows, _ := pgtemp.Query(ctx, db, in.rows, ours)
		return in.check(onlyRow{rows})
	}}}
	if byHand != "" {
		methods = append(methods, &method[int64]{name: PlainArray, lease: func(ctx context.Context, db queryer, in *input[int64], _ int) error {
			return in.check(db.QueryRow(ctx, byHand, in.rows))
		}})
	}
	return j.compare(name, methods...)
}
