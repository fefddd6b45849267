package pgtemp_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type pair struct {
	A int32
	B int32
}

// pastArrays is enough pairs for Query to want a table.
const pastArrays = 530_000

func pairs(n int) []pair {
	rows := make([]pair, n)
	for i := range rows {
		rows[i] = pair{int32(i), int32(i % 7)}
	}
	return rows
}

func countPairs(t *testing.T, on pgtemp.DB, rows []pair) {
	t.Helper()
	got, err := collect[int](pgtemp.Query(ctx, on, rows, "SELECT count(*) FROM "+pgtemp.Input+" WHERE a % 7 = b AND a >= $1", 1))
	require.NoError(t, err)
	require.Equal(t, []int{max(len(rows)-1, 0)}, got)
}

func TestQueryGivesTheSameAnswerAtEverySize(t *testing.T) {
	t.Parallel()
	all := pairs(pastArrays)
	onEveryHandle(t, func(t *testing.T, handle db) {
		_, isPool := handle.(*pgxpool.Pool)
		everySize := isPool || pgtest.Soak()
		sizes := []int{0, 1, 31, 32, 33, 1000, large}
		if everySize {
			sizes = append(sizes, 200_000)
		}
		for _, n := range sizes {
			countPairs(t, handle, all[:n])
		}
		require.Empty(t, tempTables(t, handle))
		countThroughATable(t, handle, heavyPairs())
		if everySize {
			countThroughATable(t, handle, all)
		}
	})
}

type heavyPair struct {
	pair
	Pad string
}

// heavyPairs makes Query want a table by weight, which is quicker than by count.
func heavyPairs() []heavyPair {
	pad := strings.Repeat("x", 7000)
	rows := make([]heavyPair, large)
	for i, p := range pairs(large) {
		rows[i] = heavyPair{p, pad}
	}
	return rows
}

func countThroughATable[T any](t *testing.T, on db, rows []T) {
	t.Helper()
	earlier := len(tempTables(t, on)) // in a transaction, an emptied table stays until the commit
	got, err := collect[[]int](pgtemp.Query(ctx, on, rows,
		"SELECT ARRAY[count(*), (SELECT count(*) FROM "+ownTempTables+")] FROM "+pgtemp.Input+" WHERE a % 7 = b AND a >= $1", 1))
	require.NoError(t, err)
	require.Equal(t, [][]int{{len(rows) - 1, earlier + 1}}, got, "the rows, and the table that holds them")
	require.Zero(t, tempRows(t, on))
}

func TestQuerySendsHeavyRowsThroughATable(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("x", 1<<20)
	type nested struct {
		ID  int64
		Doc map[string]any
	}
	for name, send := range map[string]func(on db, n int, sql string) (pgx.Rows, error){
		"pointers": func(on db, n int, sql string) (pgx.Rows, error) {
			return pgtemp.Query(ctx, on, slices.Repeat([]*string{&text}, n), sql)
		},
		"maps": func(on db, n int, sql string) (pgx.Rows, error) {
			return pgtemp.Query(ctx, on, slices.Repeat([]nested{{1, map[string]any{"a": []string{text}}}}, n), sql)
		},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t)
			for tables, n := range []int{2, 33} {
				got, err := collect[[]int](send(conn, n, "SELECT ARRAY[count(*), (SELECT count(*) FROM "+ownTempTables+")] FROM "+pgtemp.Input))
				require.NoError(t, err)
				require.Equal(t, [][]int{{n, tables}}, got)
			}
		})
	}
}

func TestQueryTakesColumnNamesThatNoTableCanHave(t *testing.T) {
	t.Parallel()
	type box struct{ Xmin, Xmax int32 }
	got, err := collect[int](pgtemp.Query(ctx, connect(t), make([]box, pastArrays), "SELECT count(xmin) FROM "+pgtemp.Input))
	require.NoError(t, err)
	require.Equal(t, []int{pastArrays}, got)
}

func TestQueryThroughATableCleansUpAfterAnError(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	for _, sql := range []string{"SELECT nothing FROM " + pgtemp.Input, "SELECT 1/(4999 - a) FROM " + pgtemp.Input, "SELECT 1"} {
		t.Run(sql, func(t *testing.T) {
			_, err := collect[int](pgtemp.Query(ctx, pool, heavyPairs(), sql))
			require.Error(t, err)
			require.Zero(t, pool.Stat().AcquiredConns())
			require.Zero(t, tempRows(t, pool))
		})
	}
}

func TestQueryTakesOrdinarySpellings(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		exec(t, conn, "CREATE TABLE items AS SELECT generate_series(1, 9) id")
		leased := load(t, conn, 2, 3)
		for _, tc := range []struct {
			sql  string
			args []any
		}{
			{sql: "SELECT value FROM INPUT ORDER BY 1"},
			{sql: "SELECT id FROM items JOIN INPUT k(id) USING (id) ORDER BY 1;"},
			{sql: "SELECT INPUT.value FROM INPUT, items WHERE id = INPUT.value /* INPUT */ ORDER BY 1"},
			{sql: `SELECT a.value FROM INPUT AS a JOIN INPUT "B" USING (value) WHERE 'INPUT' <> '' ORDER BY 1`},
			{sql: "WITH gone AS (DELETE FROM items USING INPUT WHERE id = -value) SELECT id FROM " + leased.SQL() + " WHERE id IN (SELECT value FROM INPUT) ORDER BY 1"},
			{sql: "SELECT id FROM items JOIN INPUT k(id) USING (id) ORDER BY 1 FOR UPDATE"},
			{sql: "SELECT id FROM items WHERE id IN INPUT AND id IN (INPUT) AND id = ANY(INPUT) AND id IN (TABLE INPUT) ORDER BY 1"},
			{"SELECT value FROM INPUT WHERE value > @least ORDER BY 1", []any{pgx.NamedArgs{"least": 1}}},
			{"SELECT value FROM INPUT WHERE value > $1 ORDER BY 1", []any{pgx.QueryExecModeSimpleProtocol, 1}},
			{"SELECT value FROM INPUT WHERE value > $1 ORDER BY 1", []any{pgx.QueryExecModeDescribeExec, 1}},
		} {
			t.Run(tc.sql, func(t *testing.T) {
				got, err := collect[int64](pgtemp.Query(ctx, conn, []int64{3, 2}, strings.ReplaceAll(tc.sql, "INPUT", pgtemp.Input), tc.args...))
				require.NoError(t, err, tc.sql)
				require.Equal(t, []int64{2, 3}, got, tc.sql)
			})
		}
		_, err := collect[int64](pgtemp.Query(ctx, conn, keys(1), "SELECT 1"))
		require.ErrorContains(t, err, "does not use its rows")
		_, err = collect[int64](pgtemp.Query(ctx, conn, keys(1), "SELECT id FROM "+pgtemp.Input+" WHERE id = ANY($1)"))
		require.ErrorContains(t, err, "uses $1 but has 0 arguments")
	})
}

func TestReadOnlyTransactionAndHotStandby(t *testing.T) {
	t.Parallel()
	primary := ownServer(t)
	standby := pgtest.Own(primary.NewStandby())(t)
	readOnly, err := connectTo(t, primary.URL()).BeginTx(ctx, pgx.TxOptions{AccessMode: pgx.ReadOnly})
	require.NoError(t, err)
	exec(t, plain(t, primary.URL()), "CREATE ROLE visitor; REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
	visitor := connectTo(t, primary.URL())
	exec(t, visitor, "SET ROLE visitor")

	for handle, why := range map[db]string{readOnly: "read-only", newPool(t, standby.URL(), 1): "hot standby", visitor: "privilege"} {
		t.Run(why, func(t *testing.T) {
			for _, size := range []int{3, large} {
				err := pgtemp.With(ctx, handle, keys(upTo(size)...), func(pgx.Tx, *pgtemp.Table) error { return nil })
				require.ErrorIs(t, err, pgtemp.ErrUnavailable)
				require.ErrorContains(t, err, why)
			}
			countPairs(t, handle, pairs(3))
			countPairs(t, handle, pairs(pastArrays))
		})
	}
	require.NoError(t, readOnly.Commit(ctx))

	exec(t, readOnly.Conn(), "CREATE TABLE products (id int PRIMARY KEY, name text); GRANT ALL ON products TO visitor")
	require.Len(t, padded(), int(upsert(t, visitor, "products", padded()).Inserted))
}

func TestWarmTableServesAReadOnlyTransaction(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for _, size := range []int{3, large} {
		load(t, conn, upTo(size)...).Release()
		exec(t, conn, "BEGIN READ ONLY")
		holds(t, conn, load(t, conn, upTo(size+1)...), upTo(size+1)...)
		exec(t, conn, "COMMIT")
	}
}
