package fold_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

const (
	// pastWritten is more tuples than are ever left as written.
	pastWritten = 5001
	// pastStack is more tuples than the server can take as written.
	pastStack = 14_000
)

func TestRowThatMovesWithinTheListIsStillFound(t *testing.T) {
	t.Parallel()
	const update = "UPDATE moving SET seen = true WHERE "
	pairs := func(n int) string { return "(a, b) IN (" + repeat("(?, ?)", n) + ")" }
	keys := func(n int) string { return "a IN (" + repeat("?", n) + ")" }
	for name, test := range map[string]struct {
		sql   string
		first any // the first argument, if there are any
	}{
		"a few pairs":                      {update + pairs(long), 1},
		"one array":                        {update + keys(long), 1},
		"keys of mixed types":              {update + keys(long), "1"},
		"pairs past the server's stack":    {update + pairs(pastStack), 1},
		"pairs past the parameter limit":   {update + pairs(pastLimit/2), 1},
		"DELETE":                           {"DELETE FROM moving WHERE " + pairs(pastWritten), 1},
		"FOR SHARE":                        {"SELECT FROM moving WHERE " + pairs(pastWritten) + " FOR SHARE", 1},
		"literals past the server's stack": {update + "(a, b) IN ((1, 2), " + repeat("(3, 4)", pastStack) + ")", nil},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, "CREATE TABLE moving AS SELECT 1 AS a, 2 AS b, false AS seen")
			other, err := pgx.ConnectConfig(t.Context(), conn.Config())
			require.NoError(t, err)
			defer other.Close(t.Context())
			exec(t, other, "BEGIN; UPDATE moving SET a = 3, b = 4")

			sql := number(test.sql)
			args := series(strings.Count(test.sql, "?"))
			if test.first != nil {
				args[0] = test.first
			}
			text, args, err := fold.Fold(t.Context(), conn, sql, args)
			require.NoError(t, err)
			require.Less(t, len(text), len(sql))
			pid := conn.PgConn().PID()
			done := make(chan outcome)
			go func() { done <- query(t.Context(), conn, text, args) }()
			require.Eventually(t, func() bool {
				var waits bool
				err := other.QueryRow(t.Context(), "SELECT pg_blocking_pids($1) <> '{}'", pid).Scan(&waits)
				return err == nil && waits
			}, time.Minute, time.Millisecond)
			exec(t, other, "COMMIT")
			require.Regexp(t, " 1$", (<-done).Tag)
		})
	}
}

func TestCursorOnALongListMovesBackAndUpdates(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t AS SELECT n AS a, n AS b FROM generate_series(1, 3) n; BEGIN")
	declared, _ := mustFold(t, conn, "DECLARE c CURSOR FOR SELECT a::text FROM t WHERE (a, b) IN ((1, 1), "+repeat("(3, 3)", pastWritten)+")", nil)
	require.False(t, declared.Failed, declared.Code)
	exec(t, conn, "MOVE 2 c; MOVE BACKWARD 1 c")
	deleted := query(t.Context(), conn, "DELETE FROM t WHERE CURRENT OF c RETURNING a::text", nil)
	require.Equal(t, []string{`["1"]`}, deleted.Rows)
}

// A server without ICU has no nondeterministic collation, and must find the same rows with a plain one.
const caseless = `CREATE EXTENSION citext;
DO $$BEGIN
  CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
  CREATE COLLATION caseless FROM "C";
END$$;
CREATE TABLE t (n int PRIMARY KEY, collated text COLLATE caseless, ci citext);
INSERT INTO t SELECT n, 'a', 'a' FROM generate_series(1, 3) n;
SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off; SET jit = off`

func TestItemsThatDifferInCaseFindARowOnce(t *testing.T) {
	t.Parallel()
	// Any such collation changes how the database's lists are folded.
	conn := connectTo(t, pgtest.Own(pgtest.NewServer())(t).URL(), caseless)
	for _, column := range []string{"collated", "ci"} {
		where := "SELECT n::text FROM t WHERE (n, " + column + ") IN ("
		t.Run(column+", a few pairs", func(t *testing.T) {
			want, _ := compare(t, conn, "", where+repeat("(1, 'a'), (1, 'A'), (2, 'A')", long/2)+") ORDER BY n", nil)
			require.NotEmpty(t, want.Rows)
		})
		t.Run(column+", many", func(t *testing.T) {
			got, _ := mustFold(t, conn, where+repeat("(1, 'a'), (1, 'A')", pastWritten)+")", nil)
			require.Equal(t, []string{`["1"]`}, got.Rows)
		})
	}
}

func TestListsThatAreNoJoinAreHashed(t *testing.T) {
	t.Parallel()
	conn := connect(t, "CREATE TABLE t (a text, b text); SET work_mem = '4MB'")
	for name, test := range map[string]struct {
		sql  string
		rows int
	}{
		"under OR":  {"SELECT FROM t WHERE a = b OR (a, b) IN (%s)", 1 << 17},
		"NOT IN":    {"SELECT FROM t WHERE (a, b) NOT IN (%s)", long},
		"in DELETE": {"DELETE FROM t WHERE (a, b) IN (%s)", pastWritten},
	} {
		t.Run(name, func(t *testing.T) {
			plan, _ := mustFold(t, conn, "EXPLAIN "+fmt.Sprintf(test.sql, repeat("('','')", test.rows)), nil)
			require.Contains(t, strings.Join(plan.Rows, "\n"), "hashed SubPlan")
		})
	}
}
