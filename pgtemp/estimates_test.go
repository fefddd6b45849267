package pgtemp_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestLeaseThatGrowsLargeGetsColumnStatistics(t *testing.T) {
	t.Parallel()
	for name, grow := range map[string]func(*pgtemp.Conn, *pgtemp.Table) error{
		"Append": func(_ *pgtemp.Conn, table *pgtemp.Table) error {
			return pgtemp.Append(ctx, table, keys(upTo(large)...))
		},
		"Analyze": func(conn *pgtemp.Conn, table *pgtemp.Table) error {
			if err := execErr(conn, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 5000)"); err != nil {
				return err
			}
			return table.Analyze(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			const distinct = "SELECT n_distinct FROM pg_stats WHERE tablename = $1 AND schemaname = pg_my_temp_schema()::regnamespace::text"
			conn := connect(t)
			exec(t, conn, "BEGIN")
			for range 3 {
				table := load(t, conn, 7, 7)
				require.Subset(t, []float32{-0.5}, column[float32](t, conn, distinct, table.Name()), "none, or those of these rows")
				require.NoError(t, grow(conn, table))
				require.InDelta(t, -1, value[float32](t, conn, distinct, table.Name()), 0.01, name)
				table.Release()
			}
			require.Len(t, tempTables(t, conn), 1, name)
			exec(t, conn, "COMMIT")

			for range 100 {
				load(t, conn, 1).Release()
			}
			require.Empty(t, column[float32](t, conn, distinct, load(t, conn, 1).Name()), "small loads go back to a table with none")
		})
	}
}

func TestEstimatesFollowTheRows(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE items AS SELECT generate_series(1, 20000::int8) id, '' note; ALTER TABLE items ADD PRIMARY KEY (id); ANALYZE items")
	type node struct {
		Type string  `json:"Node Type"`
		Rows float64 `json:"Plan Rows"`
	}
	plan := func(sql string) node {
		return value[[]struct{ Plan node }](t, conn, "EXPLAIN (FORMAT JSON) "+sql)[0].Plan
	}
	for _, tc := range []struct {
		rows, times int
		join        string
	}{ // even the short form goes on until each table has been reset
		{10, pgtest.ShortOrSoak(400, 1200), "Nested Loop"},
		{100_000, 2, "Hash Join"},
		{10, 2, "Nested Loop"},
		{100, pgtest.ShortOrSoak(100, 300), ""},
		{3000, pgtest.ShortOrSoak(20, 40), ""},
	} {
		for i := range tc.times {
			table := load(t, conn, upTo(tc.rows)...)
			join := "SELECT note FROM " + table.SQL() + " JOIN items USING (id)"
			require.Len(t, column[string](t, conn, join), min(tc.rows, 20_000))
			estimate := plan("TABLE " + table.SQL()).Rows
			require.True(t, estimate <= 6*float64(tc.rows) && float64(tc.rows) <= 6*estimate, "%d rows taken for %v at lease %d", tc.rows, estimate, i)
			if tc.join != "" {
				cached := value[string](t, conn, "SELECT name FROM pg_prepared_statements WHERE statement = $1", strings.Replace(join, table.SQL(), "pg_temp."+table.Name(), 1))
				require.Equal(t, tc.join, plan("EXECUTE "+cached).Type)
			}
			table.Release()
		}
	}

	// Nor does one owner's SQL mislead the planner about the next owner's rows.
	for _, ids := range [][]int64{nil, {1}} {
		table := load(t, conn, ids...)
		exec(t, conn, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 200000)")
		require.NoError(t, table.Analyze(ctx))
		require.InEpsilon(t, 200_000, plan("TABLE "+table.SQL()).Rows, 0.2)
		table.Release()
		table = load(t, conn, ids...)
		require.Less(t, plan("TABLE "+table.SQL()).Rows, 10.0)
		table.Release()
	}
}
