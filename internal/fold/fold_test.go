package fold_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

const pastLimit = 1 << 16

func TestOtherStatementsNeedNoConnectionOrMemory(t *testing.T) {
	args := series(fold.MinParams - 1)
	for name, sql := range map[string]string{
		"a short one":        "SELECT",
		"a few long tuples":  "SELECT (a, b) IN (" + repeat("(1, 'a long literal')", long/4) + ")",
		"keys as literals":   "SELECT FROM t WHERE ((a IN (" + repeat("1", 3*pastWritten) + ")))",
		"VALUES of literals": "INSERT INTO t VALUES " + repeat("(1, 'a')", pastWritten),
	} {
		t.Run(name, func(t *testing.T) {
			allocs := testing.AllocsPerRun(10, func() { _, _, _ = fold.Fold(t.Context(), nil, sql, args) })
			require.Zero(t, allocs)
		})
	}
}

func TestListsPastTheParameterLimit(t *testing.T) {
	t.Parallel()
	keys := pgtest.ShortOrSoak(pastLimit, 1_000_000)
	rows := pgtest.ShortOrSoak(pastLimit/2, 100_000)
	conn := connect(t, "CREATE UNLOGGED TABLE t (id serial, a int, b int); SET work_mem = '64kB'")
	one := func(n int) []string { return []string{fmt.Sprintf(`["%d"]`, n)} }

	t.Run("VALUES", func(t *testing.T) {
		sql := "WITH i AS (INSERT INTO t (a, b) VALUES " + repeat("(?,?)", rows) + " RETURNING *) SELECT count(*)::text FROM i WHERE b = 2 * id"
		got, _ := mustFold(t, conn, number(sql), series(2*rows))
		require.Equal(t, one(rows), got.Rows)
	})
	for _, test := range []struct {
		name, where string
		args, want  int
	}{
		{"IN", "a IN (" + repeat("?", keys) + ")", keys, rows},
		// PostgreSQL 14 does not hash NOT IN, folded or not.
		{"NOT IN", "id <= 100 AND a NOT IN (" + repeat("?", keys) + ")", keys, 0},
		{"tuples", "(a, b) IN (" + repeat("(?,?)", rows) + ")", 2 * rows, rows},
		{"NOT IN tuples", "(a, b) NOT IN (" + repeat("(?,?)", rows) + ")", 2 * rows, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, _ := mustFold(t, conn, number("SELECT count(*)::text FROM t WHERE "+test.where), series(test.args))
			require.Equal(t, one(test.want), got.Rows)
		})
	}
}

func TestErrorsPastTheLimitNameTheCause(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t (a int, b int, list int[], small smallint)")
	list := "(" + repeat("?", pastLimit) + ")"
	for cause, sql := range map[string]string{
		"DEFAULT stands in only some rows": "INSERT INTO t (a, b) VALUES " + repeat("(?,?)", pastLimit/2-1) + ",(?,DEFAULT),(?,DEFAULT)",
		"with no casts":                    "SELECT a IN (1, 2), a IN (?::int," + list[3:] + " FROM t",
		"used twice":                       "SELECT $1::int, a IN " + list + " FROM t",
		"pg_catalog._int4":                 "SELECT list IN " + list + " FROM t",
		"maximum value for int2":           "SELECT small IN " + list + " FROM t",
		"SQLSTATE 42703":                   "SELECT missing IN " + list + " FROM t",
		"not in a long list":               "SELECT ARRAY[" + repeat("?", pastLimit) + "]",
	} {
		t.Run(cause, func(t *testing.T) {
			_, _, err := fold.Fold(t.Context(), conn, number(sql), series(pastLimit))
			require.ErrorContains(t, err, "65536 parameters")
			require.ErrorContains(t, err, cause)
		})
	}
}

func TestTextDoesNotDependOnLength(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t (a int, b int)")
	for name, form := range map[string][2]string{
		"IN":     {"SELECT FROM t WHERE a IN (%s) AND b > ?", "?,?"},
		"tuples": {"SELECT FROM t WHERE (a, b) IN (%s) AND b > ?", "(?,?)"},
		"VALUES": {"INSERT INTO t VALUES %s RETURNING a + ?", "(?,?)"},
	} {
		t.Run(name, func(t *testing.T) {
			_, shorter := mustFold(t, conn, number(fmt.Sprintf(form[0], repeat(form[1], 600))), series(1201))
			_, longer := mustFold(t, conn, number(fmt.Sprintf(form[0], repeat(form[1], 900))), series(1801))
			require.Equal(t, shorter, longer)
		})
	}
}

func TestKeysNeverMeetAGenericPlan(t *testing.T) {
	t.Parallel()
	// A generic plan expects one row of any tenant, and would search the array for each of tenant 0's.
	conn := connect(t, `CREATE TABLE t AS SELECT n, greatest(n - 2000, 0) AS tenant FROM generate_series(1, 5000) n;
		CREATE INDEX ON t (tenant); ANALYZE t`)
	sql := number("SELECT FROM t WHERE n IN (" + repeat("?", long) + ") AND tenant = ?")
	for range 8 {
		got, _ := mustFold(t, conn, sql, append(series(long), 0))
		require.Len(t, got.Rows, long)
	}
	var generic int
	err := conn.QueryRow(t.Context(), "SELECT count(*) FROM pg_prepared_statements WHERE generic_plans > 0 AND statement ~ '^SELECT FROM t '").Scan(&generic)
	require.NoError(t, err)
	require.Zero(t, generic)
}

func TestListsKeepTheirIndex(t *testing.T) {
	t.Parallel()
	conn := connect(t, `CREATE TABLE t AS SELECT n AS a, n AS b FROM generate_series(1, 100000) n; CREATE INDEX ON t (a, b); ANALYZE t;
		CREATE VIEW totals AS SELECT a, b, count(*) FROM t GROUP BY a, b; SET enable_seqscan = off`)
	for name, list := range map[string]struct {
		where string
		args  []any
	}{
		"keys":                {"a IN (" + repeat("?", long) + ")", series(long)},
		"keys of mixed types": {"a IN (" + repeat("?", long) + ")", append(series(long-1), "0")},
		"pairs":               {"(a, b) IN (" + repeat("(?, ?)", long/2) + ")", series(long)},
		"pairs of literals":   {"(a, b) IN (" + repeat("(1, 2), (3, 4)", long/4) + ")", nil},
	} {
		for place, form := range map[string]string{
			"under OR":            "SELECT FROM t WHERE %s OR a = 0",
			"on a view of totals": "SELECT FROM totals WHERE %s",
			"in a DELETE":         "DELETE FROM t WHERE %s",
		} {
			t.Run(name+" "+place, func(t *testing.T) {
				sql, args, err := fold.Fold(t.Context(), conn, number(fmt.Sprintf(form, list.where)), list.args)
				require.NoError(t, err)
				plan := strings.Join(query(t.Context(), conn, "EXPLAIN "+sql, args).Rows, "\n")
				require.True(t, strings.Contains(plan, "Index Cond"), "%.500s", plan)
				require.False(t, strings.Contains(plan, "ProjectSet"), "%.500s", plan)
			})
		}
	}
}

func TestTuplesAreFoldedWhereTheyCostAProbeEach(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t AS SELECT n AS a, n + 1 AS b FROM generate_series(1, 100000) n; CREATE INDEX ON t (a); ANALYZE t")
	pairs := "(a, b) IN (" + repeat("(?, ?)", long/2) + ")"
	for name, test := range map[string]struct {
		sql   string
		folds bool
	}{
		"a join by an index":   {"SELECT a FROM t WHERE " + pairs + " AND a > ?", true},
		"a scan of the table":  {"SELECT a FROM t WHERE " + pairs + " OR a < ?", false},
		"a scan below a LIMIT": {"SELECT a FROM t WHERE " + pairs + " OR a < ? LIMIT 1", false},
		"not a query":          {"EXPLAIN SELECT a FROM t WHERE " + pairs + " AND a > ?", false},
	} {
		for _, mode := range modes {
			t.Run(name+"/"+mode.String(), func(t *testing.T) {
				exec(t, conn, "BEGIN")
				defer exec(t, conn, "ROLLBACK")
				written := number(test.sql)
				given := slices.Concat([]any{mode}, series(long), []any{0})
				sql, args, err := fold.Fold(t.Context(), conn, written, given)
				require.NoError(t, err)
				require.Equal(t, test.folds, sql != written)
				got := query(t.Context(), conn, sql, args)
				require.False(t, got.Failed, got.Code)
				if test.folds {
					require.Len(t, got.Rows, long/2)
				}
			})
		}
	}
}

func TestMigrationsCostNoError(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"a new column":          "ALTER TABLE t ADD c int",
		"a result's type":       "ALTER TABLE t ALTER n TYPE text",
		"a result's collation":  `ALTER TABLE t ALTER s TYPE text COLLATE "C"`,
		"another argument type": "ALTER TABLE t ALTER b TYPE text",
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, "CREATE TABLE t AS SELECT 1 AS a, 2 AS b, 3 AS n, 'x' AS s")
			find := func(keys int) {
				sql := number("SELECT * FROM t WHERE a IN (" + repeat("?", keys) + ") AND b = ?")
				want, folded := compare(t, conn, "", sql, append(series(keys), "2"))
				require.True(t, folded)
				require.Len(t, want.Rows, 1)
			}
			find(long)
			exec(t, conn, change)
			find(long + 1)
		})
	}
}

func TestRoleThatCannotNameTheTypeSendsItsListAsWritten(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, pgtest.Own(pgtest.NewServer())(t).URL(), `CREATE SCHEMA hidden; CREATE TYPE hidden.e AS ENUM ('a');
		CREATE TABLE t AS SELECT 'a'::hidden.e AS v; CREATE ROLE reader; GRANT SELECT ON t TO reader`)
	sql := number("SELECT FROM t WHERE v IN (" + repeat("?", long) + ")")
	args := slices.Repeat([]any{"a"}, long)
	mustFold(t, conn, sql, args)
	want, folded := compare(t, conn, "SET LOCAL ROLE reader", sql, args)
	require.False(t, folded)
	require.Len(t, want.Rows, 1)
}

func TestChangedTypesAreSeenAtOnce(t *testing.T) {
	t.Parallel()
	evening := time.Date(2024, 1, 1, 20, 0, 0, 0, time.FixedZone("", 3600))
	const enum = "CREATE TYPE e AS ENUM ('a'); CREATE TABLE t (v e)"
	for name, test := range map[string]struct {
		setUp, change string
		value         any
		want          string
	}{
		"a wider float":   {"CREATE TABLE t (v real)", "ALTER TABLE t ALTER v TYPE float8", 0.1, "0.1"},
		"a time zone":     {"SET timezone = 'UTC'; CREATE TABLE t (v timestamp)", "ALTER TABLE t ALTER v TYPE timestamptz", evening, "2024-01-01 19:00:00+00"},
		"a renamed type":  {enum, "ALTER TYPE e RENAME TO f", "a", "a"},
		"a replaced type": {enum, "DROP TABLE t; DROP TYPE e;" + enum, "a", "a"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t, test.setUp)
			sql := number("INSERT INTO t VALUES " + repeat("(?)", long) + " RETURNING v::text")
			args := slices.Repeat([]any{test.value}, long)
			mustFold(t, conn, sql, args)
			exec(t, conn, test.change)
			got, _ := mustFold(t, conn, sql, args)
			require.Equal(t, slices.Repeat([]string{`["` + test.want + `"]`}, long), got.Rows)
		})
	}
}

// countingRewriter puts a list where the statement says LIST.
type countingRewriter struct{ calls int }

func (r *countingRewriter) RewriteQuery(_ context.Context, _ *pgx.Conn, sql string, args []any) (string, []any, error) {
	r.calls++
	return number(strings.Replace(sql, "LIST", repeat("?", len(args)), 1)), args, nil
}

func TestOptionsStayAndRewritersRunOnce(t *testing.T) {
	t.Parallel()
	conn := connect(t, "")
	for name, sql := range map[string]string{"folded": "SELECT 1 IN (LIST)", "left alone": "SELECT 1 IN (0, LIST)"} {
		t.Run(name, func(t *testing.T) {
			rewriter := &countingRewriter{}
			options := []any{pgx.QueryResultFormats{pgx.TextFormatCode}, rewriter, pgx.QueryExecModeCacheDescribe}
			sql, args, err := fold.Fold(t.Context(), conn, sql, append(options, series(long)...))
			require.NoError(t, err)
			require.Equal(t, name == "folded", len(args) == 3)
			require.Equal(t, []string{`["t"]`}, query(t.Context(), conn, sql, args).Rows)
			require.Equal(t, 1, rewriter.calls)
		})
	}
}

func TestNullsSurviveWithArrayNullsOff(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t (v text); SET array_nulls = off")
	sql := number("INSERT INTO t VALUES " + repeat("(?)", long) + " RETURNING v IS NULL")
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			want, _ := compare(t, conn, "", sql, append([]any{mode}, make([]any, long)...))
			require.Len(t, want.Rows, long)
		})
	}
}

func TestWrongArgumentCountsAreLeftToPgx(t *testing.T) {
	t.Parallel()
	conn := connect(t, "")
	sql := number("SELECT 1 IN (" + repeat("?", long+1) + ")")
	for name, args := range map[string]int{"too few": long, "too many": long + 2} {
		t.Run(name, func(t *testing.T) {
			want, folded := compare(t, conn, "", sql, series(args))
			require.True(t, want.Failed)
			require.False(t, folded)
		})
	}
}

func TestInterruptionsAreReported(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t (a int)")
	sql := number("SELECT FROM t WHERE a IN (" + repeat("?", long) + ")")

	t.Run("a cancelled context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, _, err := fold.Fold(ctx, conn, sql, series(long))
		require.ErrorIs(t, err, context.Canceled)
		require.False(t, conn.IsClosed())
	})
	t.Run("a lock timeout", func(t *testing.T) {
		other, err := pgx.ConnectConfig(t.Context(), conn.Config())
		require.NoError(t, err)
		defer other.Close(t.Context())
		exec(t, other, "BEGIN; LOCK t")
		exec(t, conn, "BEGIN; SET LOCAL lock_timeout = 1")
		defer exec(t, conn, "ROLLBACK")
		_, _, err = fold.Fold(t.Context(), conn, sql, series(long))
		require.Equal(t, pgerrcode.LockNotAvailable, pipeline.ServerError(err).Code)
		require.EqualValues(t, pipeline.InTx, conn.PgConn().TxStatus())
	})
}
