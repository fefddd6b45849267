package pgtemp_test

import (
	"context"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// alsoFindsAnn is findsAnn in spellings that pass the column on, or that hide the comparison.
var alsoFindsAnn = []string{
	"SELECT id FROM (SELECT id, m.COL = k.value same FROM members m, INPUT k) s WHERE same",
	"SELECT id FROM members m, INPUT k ORDER BY m.COL <> k.value NULLS LAST, id DESC LIMIT 1",
	"SELECT id FROM members m, INPUT k WHERE CASE m.COL WHEN k.value THEN true END",
	"SELECT id FROM members m, INPUT k WHERE array_position(ARRAY[m.COL], k.value) = 1",
	"SELECT min(id) FROM members m, INPUT k GROUP BY m.COL = k.value HAVING m.COL = k.value",
	"SELECT id FROM members m WHERE COL = coalesce((SELECT value FROM INPUT), m.COL)",
	"SELECT id FROM members m WHERE COL IN (SELECT (k.value) FROM INPUT k)",
	"SELECT id FROM members m WHERE COL IN (SELECT (SELECT value FROM INPUT))",
	"SELECT id FROM members m WHERE COL IN (TABLE INPUT UNION SELECT value FROM INPUT)",
	"SELECT id FROM members m WHERE COL IN ((SELECT value FROM INPUT))",
	"SELECT id FROM members m WHERE (COL, id) IN (SELECT k.*, one.* FROM INPUT k, one)",
	"SELECT id FROM members m WHERE (id, COL) IN (SELECT * FROM one, INPUT)",
	"SELECT id FROM members m JOIN (SELECT * FROM one, INPUT) k(n, v) ON k.v = m.COL",
	"SELECT id FROM members m JOIN (one CROSS JOIN INPUT) j ON j.value = m.COL",
	"SELECT id FROM INPUT a JOIN INPUT b USING (value) JOIN members m ON m.COL = value",
	"SELECT id FROM members m, LATERAL (SELECT m.COL AS value) l JOIN INPUT k USING (value)",
	"SELECT id FROM members m, unnest(ARRAY[m.COL]) l(value) JOIN INPUT k USING (value)",
	"SELECT id FROM members m WHERE EXISTS (SELECT m.COL INTERSECT SELECT value FROM INPUT)",
	"SELECT id FROM (SELECT id, COL AS value FROM members WHERE COL IN INPUT) m JOIN INPUT k USING (value)",
	"WITH u AS (UPDATE one SET n = 1 FROM INPUT k RETURNING k.value) SELECT id FROM members JOIN u ON u.value = COL",
	"WITH RECURSIVE r(v, n) AS (SELECT value, 0 FROM INPUT UNION SELECT m.COL, id FROM members m JOIN r ON m.COL = r.v) SELECT n FROM r WHERE n > 0",
	"SELECT id FROM members m, (SELECT k.value::text FROM INPUT k) s WHERE s.value > '' AND COL IN INPUT",
	"SELECT id FROM members m, INPUT k WHERE k.value IN (NULL, m.COL);;",
	"SELECT id FROM members m, INPUT k WHERE (k.value BETWEEN NULL AND m.COL) IS NOT FALSE AND (k.value BETWEEN m.COL AND NULL) IS NOT FALSE",
}

func inEverySpelling[V any](t *testing.T, conn *pgtemp.Conn, column string, v V) {
	for _, sql := range alsoFindsAnn {
		sql = strings.ReplaceAll(sql, "COL", column)
		t.Run(sql, func(t *testing.T) { require.Equal(t, []int{1}, ask[int](t, conn, []V{v}, sql)) })
	}
	t.Run(column+" meets another input", func(t *testing.T) {
		for _, join := range []string{"JOIN $1 b ON a.value = b.value", "JOIN $1 b USING (value)", "WHERE a.value IN $1", "WHERE a.value IN (TABLE INPUT INTERSECT TABLE $1)"} {
			sql := "SELECT id FROM members m JOIN INPUT a ON a.value = m." + column + " " + join
			require.Equal(t, []int{1}, ask[int](t, conn, []V{v}, sql, pgtemp.Rows([]V{v})), sql)
		}
	})
}

// likeAParameter compares an expression of k.value with the same of $1.
func likeAParameter[V any](t *testing.T, conn *pgtemp.Conn, v V, expressions ...string) {
	for _, expression := range expressions {
		t.Run(expression, func(t *testing.T) {
			want := column[string](t, conn, "SELECT ("+strings.ReplaceAll(expression, "k.value", "$1")+")::text FROM members m ORDER BY id", v)
			for _, from := range []string{"INPUT k", "(SELECT * FROM INPUT) k"} {
				require.Equal(t, want, ask[string](t, conn, []V{v}, "SELECT ("+expression+")::text FROM members m, "+from+" ORDER BY id"), from)
			}
		})
	}
}

func TestSpellingsOfAStatementAgree(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, inBerlin(ownServer(t).URL()))
	exec(t, conn, members+`; CREATE TABLE one AS SELECT 1 AS n;
		ALTER TABLE members ADD stamp timestamp DEFAULT '2024-03-02 23:30', ADD balance numeric DEFAULT 12345678901234567.89, ADD doc jsonb DEFAULT '{"a": 1}';
		CREATE FUNCTION is_paid(plan) RETURNS bool LANGUAGE sql AS $$SELECT $1 = 'paid'$$`)

	inEverySpelling(t, conn, "email", "ann@X")
	inEverySpelling(t, conn, "token", annToken)
	inEverySpelling(t, conn, "day", lateEvening)

	likeAParameter(t, conn, lateEvening, "k.value::date", "(k.value)::date", "date(k.value)", "m.stamp - k.value", "age(k.value, m.stamp)",
		"(m.stamp, m.stamp) OVERLAPS (k.value, k.value)", "daterange(m.day, k.value)", "k.value AT TIME ZONE 'UTC'")
	likeAParameter(t, conn, "ann@X", "k.value LIKE m.email", `m.email = k.value COLLATE "C"`, "upper(k.value)")
	likeAParameter(t, conn, "paid", "is_paid(k.value)")
	likeAParameter(t, conn, `{"a": 1}`, "m.doc @> k.value")
	likeAParameter(t, conn, 0.1, "m.balance + k.value", "round(k.value, 2)")
	likeAParameter(t, conn, 2, "substr(m.email, k.value)", "make_interval(days => k.value)")

	for _, picked := range []string{
		"coalesce(k.value, '2020-01-01')", "nullif(k.value, '0001-01-01')", "CASE WHEN id > 0 THEN k.value END", "ANY (ARRAY[k.value])",
		"ANY (VALUES (k.value))", "(SELECT s.max FROM (SELECT max(value) FROM INPUT) s)", "(SELECT lag(value, 0) OVER () FROM INPUT)",
	} {
		t.Run(picked, func(t *testing.T) {
			require.Equal(t, []int{1}, ask[int](t, conn, []time.Time{lateEvening}, "SELECT id FROM members m, INPUT k WHERE m.day = "+picked))
		})
	}
	t.Run("one question needs the answer to another", func(t *testing.T) {
		const sql = "SELECT m.id FROM members m, INPUT k WHERE (k.token, k.id) IN (SELECT m.token, j.id FROM INPUT j) " +
			"AND daterange(k.day, k.day, '[]') @> m.day GROUP BY m.id HAVING sum(k.id) > 0"
		require.Equal(t, []int{1}, ask[int](t, conn, []change{{1, "", annToken, "paid", lateEvening}}, sql))
	})
	t.Run("a lease that is refilled", func(t *testing.T) {
		ann := []change{{1, "Ann@x", annToken, "paid", lateEvening}}
		refill := func(ctx context.Context, lease *pgtemp.Table) error { return pgtemp.Append(ctx, lease, ann) }
		lease := loadRows(t, conn, ann, pgtemp.Like("members"), pgtemp.Refill(refill))
		exec(t, conn, "DISCARD TEMP")
		require.Equal(t, []int{1}, ask[int](t, conn, []string{"ANN@x"}, "SELECT id FROM "+lease.SQL()+" WHERE email IN INPUT"))
	})
	t.Run("a column that must keep its inferred type", func(t *testing.T) {
		ann := []change{{1, "ann@X", annToken, "paid", lateEvening}}
		const join = "SELECT id FROM members m JOIN INPUT k USING (id, email, day) WHERE "
		require.Equal(t, []int{1}, ask[int](t, conn, ann, join+"ARRAY[k.id] <@ '{1}'::int8[]"))
		_, err := pgtemp.Exec(ctx, conn, ann, spell(join+"tstzrange(seen, seen) @> k.day"))
		require.ErrorContains(t, err, "meets both date and timestamptz")
	})
	t.Run("an operand's type changes", func(t *testing.T) {
		exec(t, conn, "CREATE TABLE sums AS SELECT 0.2::float8 AS total")
		const sql = "SELECT (total + value)::text FROM sums, INPUT"
		require.Equal(t, []string{"0.30000000000000004"}, ask[string](t, conn, []float64{0.1}, sql))
		exec(t, conn, "ALTER TABLE sums ALTER total TYPE numeric")
		require.Equal(t, []string{"0.3"}, ask[string](t, conn, []float64{0.1}, sql))
	})
	t.Run("only the columns that need it take a function's type", func(t *testing.T) {
		rows := []struct {
			Token    string
			Big, Len int64
		}{{annToken, 1 << 40, 2}}
		const sql = "SELECT left(m.email, k.len) || k.big + 1 FROM members m JOIN INPUT k ON k.token = m.token"
		require.Equal(t, []string{"An1099511627777"}, ask[string](t, conn, rows, sql))
	})
	t.Run("an operator that takes the inferred type keeps it", func(t *testing.T) {
		require.Equal(t, []string{"{a,b}"}, ask[string](t, conn, []string{"b"}, "SELECT (ARRAY['a'] || value)::text FROM INPUT"))
	})
	t.Run("a cast beside the whole row", func(t *testing.T) {
		const sql = "SELECT to_jsonb(k) ->> 'value' FROM (TABLE INPUT) k WHERE value::date IS NOT NULL"
		require.Equal(t, []string{"2024-03-03T00:30:00+01:00"}, ask[string](t, conn, []time.Time{lateEvening}, sql))
	})
	t.Run("a star with USING is inserted", func(t *testing.T) {
		rows := []struct {
			Day time.Time
			N   int
		}{{lateEvening, 1}}
		const sql = "INSERT INTO members (score, day, id) SELECT *, 3 FROM INPUT JOIN one USING (n) RETURNING day::text"
		require.Equal(t, []string{"2024-03-02"}, ask[string](t, begin(t, conn), rows, sql))
	})
	t.Run("a parameter that only the simple protocol allows", func(t *testing.T) {
		const sql = "SELECT id FROM members WHERE email IN INPUT AND $1 IS NULL"
		require.Equal(t, []int{1}, ask[int](t, conn, []string{"ann@X"}, sql, pgx.QueryExecModeSimpleProtocol, nil))
	})
	t.Run("two statements", func(t *testing.T) {
		_, err := pgtemp.Exec(ctx, conn, []string{"ann@X"}, spell("SELECT 1; SELECT FROM members WHERE email IN INPUT"), pgx.QueryExecModeSimpleProtocol)
		require.ErrorContains(t, err, "one statement")
	})
	t.Run("BETWEEN a constant and a column", func(t *testing.T) {
		require.Equal(t, []int{1}, ask[int](t, conn, []time.Time{lateEvening}, "SELECT id FROM members m, INPUT k WHERE k.value BETWEEN '2024-01-01' AND m.day"))
	})
	t.Run("a cast keeps its column's name", func(t *testing.T) {
		const sql = "SELECT id FROM members m JOIN (SELECT k.value::date FROM INPUT k) s ON s.value = m.day"
		require.Equal(t, []int{1}, ask[int](t, conn, []time.Time{lateEvening}, sql))
	})
	t.Run("the server cannot tell", func(t *testing.T) {
		const sql = "SELECT CASE k.value WHEN m.day THEN 1 END FROM members m, INPUT k"
		_, err := pgtemp.Exec(ctx, conn, []time.Time{lateEvening}, spell(sql))
		require.ErrorContains(t, err, "cannot tell which type")
	})
}

func TestInputStoresTheTextThatAParameterWould(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE notes (month text, host text, doc text)")
	rows := []struct {
		Month time.Month
		Host  netip.Addr
		Doc   json.RawMessage
	}{{time.March, netip.IPv6Loopback(), json.RawMessage(`{"b":1,"a":2}`)}}
	want := column[string](t, conn, "INSERT INTO notes VALUES ($1, $2, $3) RETURNING notes::text", rows[0].Month, rows[0].Host, rows[0].Doc)
	require.Equal(t, want, ask[string](t, conn, rows, "INSERT INTO notes TABLE INPUT RETURNING notes::text"))
}
