package pgtemp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestInputFollowsAChangedType(t *testing.T) {
	t.Parallel()
	rows := []time.Time{lateEvening}
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		exec(t, conn, "SET TIME ZONE 'Europe/Berlin'; CREATE TABLE line (at date, n int)") // a built-in type has that name too
		alter := func(to string) { exec(t, conn, "TRUNCATE line; ALTER TABLE line ALTER at TYPE "+to) }
		const insert = "INSERT INTO line SELECT * FROM INPUT RETURNING extract(hour FROM at::timestamp)::int"
		require.Equal(t, []int{0}, ask[int](t, conn, rows, insert))
		alter("timestamp")
		require.Equal(t, []int{23}, ask[int](t, conn, rows, insert))

		alter("date")
		require.Equal(t, []int{0}, ask[int](t, conn, rows, insert))
		alter("timestamp")
		tx := begin(t, conn)
		_, err := pgtemp.Exec(ctx, tx, rows, spell(insert))
		require.ErrorContains(t, err, "the next call will use the new ones")
		require.NoError(t, tx.Rollback(ctx))
		require.Equal(t, []int{23}, ask[int](t, conn, rows, insert))

		const find = "SELECT 1 FROM line WHERE n IN INPUT"
		require.Empty(t, ask[int](t, conn, []int64{1}, find))
		exec(t, conn, "ALTER TABLE line ALTER n TYPE int8; UPDATE line SET n = 1::int8 << 40")
		require.Len(t, ask[int](t, conn, []int64{1 << 40}, find), 1)
	})
}

func TestInputFollowsTheSearchPath(t *testing.T) {
	t.Parallel()
	conn, elsewhere := connect(t), connect(t)
	exec(t, conn, "CREATE TABLE visits AS SELECT date '2024-03-02' AS at")
	exec(t, elsewhere, "CREATE TABLE visits AS SELECT timestamptz '2024-03-02 23:30Z' AS at")
	paths := []string{value[string](t, conn, "SHOW search_path"), value[string](t, elsewhere, "SHOW search_path")}
	for i := range 4 {
		exec(t, conn, "SET search_path = "+paths[i%2])
		require.Len(t, ask[int](t, conn, []time.Time{lateEvening}, "SELECT 1 FROM visits WHERE at IN INPUT"), 1)
	}
}

func TestWarmInputIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	exec(t, conn, "CREATE TYPE plan AS ENUM ('paid'); CREATE DOMAIN short AS varchar(4); CREATE TABLE t (plan plan, s short)")
	for name, call := range map[string]func(){
		"IN":    func() { ask[int](t, conn, []string{"paid"}, "SELECT 1 FROM t WHERE plan IN INPUT") },
		"USING": func() { ask[int](t, conn, []string{"a"}, "SELECT 1 FROM t JOIN INPUT k(s) USING (s)") },
		"Like":  func() { ask[string](t, conn, []string{"a"}, "TABLE INPUT", pgtemp.As("s"), pgtemp.Like("t")) },
		"Like on a lease": func() {
			loadRows(t, conn, []string{"a"}, pgtemp.As("s"), pgtemp.Like("t")).Release()
		},
	} {
		t.Run(name, func(t *testing.T) {
			call()
			call()
			require.Equal(t, 1, wire.Trips(call))
		})
	}
}

func TestNotInIsHashedInEveryPlan(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE t AS SELECT generate_series(1, 5001) id; SET work_mem = 64; SET array_nulls = off")
	ids := upTo(5000)
	for _, test := range []string{"id NOT IN INPUT", "id NOT IN (SELECT value FROM INPUT)", "id NOT IN INPUT AND EXISTS (TABLE INPUT)"} {
		t.Run(test, func(t *testing.T) {
			for _, mode := range []string{"force_generic_plan", "force_custom_plan"} {
				exec(t, conn, "SET plan_cache_mode = "+mode)
				require.Contains(t, strings.Join(ask[string](t, conn, ids, "EXPLAIN SELECT id FROM t WHERE "+test), ""), "hashed SubPlan")
				require.Equal(t, []int{5001}, ask[int](t, conn, ids, "SELECT id FROM t WHERE "+test))
			}
		})
	}
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeExec} {
		t.Run(fmt.Sprint("NULL and no rows, ", mode), func(t *testing.T) {
			const count = "SELECT count(*) FROM t WHERE id NOT IN INPUT"
			require.Equal(t, []int{5001}, ask[int](t, conn, []*int{}, count, mode))
			require.Equal(t, []int{0}, ask[int](t, conn, make([]*int, 1), count, mode))
			require.Equal(t, []int{0}, ask[int](t, conn, make([]*int, 100), count, mode))
		})
	}
	t.Run("IN is ANY", func(t *testing.T) {
		require.Contains(t, strings.Join(ask[string](t, conn, ids[:2], "EXPLAIN SELECT id FROM t WHERE id IN INPUT"), ""), "= ANY ('{1,2}'::integer[])")
		require.Equal(t, []int{2}, ask[int](t, conn, ids[:2], "SELECT count(*) FROM t WHERE true = id IN INPUT"))
	})
}
