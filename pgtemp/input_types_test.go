package pgtemp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

const (
	annToken = "01020000-0000-0000-0000-000000000000"
	members  = `CREATE EXTENSION citext; CREATE TYPE plan AS ENUM ('free', 'paid'); CREATE DOMAIN mail AS citext;
		CREATE TABLE members (id int PRIMARY KEY, email citext, token uuid, plan plan, day date, score real, code char(3), other mail, seen timestamptz);
		INSERT INTO members VALUES (1, 'Ann@x', '` + annToken + `', 'paid', '2024-03-02', 0.1, 'a', 'Ann@y'),
			(2, 'Bob@x', gen_random_uuid(), 'free', '2024-03-01', 0.2, 'b', 'Bob@y')`
)

// lateEvening is on 2 March where it is written, and on 3 March in Berlin.
var lateEvening = time.Date(2024, 3, 2, 23, 30, 0, 0, time.UTC)

func inBerlin(url string) string { return pgtest.WithParam(url, "timezone", "Europe/Berlin") }

func spell(sql string) string { return strings.ReplaceAll(sql, "INPUT", pgtemp.Input) }

func ask[V, T any](t *testing.T, on pgtemp.DB, rows []T, sql string, args ...any) []V {
	t.Helper()
	got, err := collect[V](pgtemp.Query(ctx, on, rows, spell(sql), args...))
	require.NoError(t, err, sql)
	return got
}

// findsAnn has statements that select only the first member, given her value of the column COL.
var findsAnn = []string{
	"SELECT id FROM members WHERE COL IN INPUT",
	"SELECT 3 - id FROM members WHERE COL NOT IN INPUT",
	"SELECT id FROM members WHERE COL = ANY(INPUT) AND COL IN (TABLE INPUT)",
	"SELECT id FROM members WHERE COL IN (SELECT DISTINCT value FROM INPUT)",
	"SELECT m.id FROM members m JOIN INPUT k ON k.value = m.COL",
	"SELECT id FROM members, INPUT WHERE COL IS NOT DISTINCT FROM value AND id > 0",
	"SELECT id FROM members m, INPUT k(v) WHERE m.COL >= k.v AND (v) >= m.COL",
	"SELECT id FROM members m, INPUT k WHERE k.value BETWEEN m.COL AND m.COL",
	"SELECT m.id FROM members m JOIN INPUT AS k(COL) USING (COL)",
	"SELECT m.id FROM INPUT k(COL) NATURAL JOIN members m",
	"SELECT id FROM members m JOIN INPUT k ON (m.COL, 1) = (k.value, 1)",
	"SELECT id FROM members WHERE (1, COL) IN (SELECT 1, value FROM INPUT)",
	"SELECT id FROM members m WHERE EXISTS (SELECT FROM INPUT k WHERE k.value = m.COL)",
	"SELECT 1 FROM INPUT WHERE EXISTS (SELECT FROM members WHERE COL = value AND id = 1)",
	"SELECT 1 FROM INPUT k(COL) WHERE EXISTS (SELECT FROM members WHERE COL = k.COL AND id = 1)",
	"SELECT 1 FROM INPUT WHERE value IN (SELECT COL FROM members WHERE id = 1)",
	"WITH k(v) AS (SELECT * FROM INPUT), m AS (TABLE members) SELECT id FROM m JOIN (SELECT v AS COL FROM k) j(COL) ON j.COL = m.COL",
	"WITH m AS (TABLE members) SELECT m.id FROM m JOIN (SELECT value \"COL\" FROM INPUT) k USING (COL)",
	"SELECT count(*) FROM (SELECT value FROM INPUT INTERSECT SELECT COL FROM members WHERE id = 1) both_sides",
}

func findsAnnBy[V any](t *testing.T, on pgtemp.DB, column string, v V) {
	t.Run(column, func(t *testing.T) {
		for _, sql := range findsAnn {
			sql = strings.ReplaceAll(sql, "COL", column)
			require.Equal(t, []int{1}, ask[int](t, on, []V{v}, sql), sql)
		}
	})
}

type change struct {
	ID    int64
	Email string
	Token string
	Plan  string
	Day   time.Time
}

func TestInputIsTypedLikeAParameter(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	conn := connectTo(t, inBerlin(server.URL()))
	exec(t, conn, members)

	findsAnnBy(t, conn, "email", "ann@X")
	findsAnnBy(t, conn, "token", annToken)
	findsAnnBy(t, conn, "plan", "paid")
	findsAnnBy(t, conn, "day", lateEvening)
	findsAnnBy(t, conn, "score", 0.1)
	findsAnnBy(t, conn, "code", "a ")
	findsAnnBy(t, conn, "other", "ann@Y")
	t.Run("in a transaction", func(t *testing.T) {
		tx := begin(t, connectTo(t, inBerlin(server.URL())))
		findsAnnBy(t, tx, "token", any(annToken))
		require.NoError(t, tx.Commit(ctx))
	})

	ann := []change{{1, "ann@X", annToken, "paid", lateEvening}}
	for _, mode := range execModes {
		t.Run(mode.String(), func(t *testing.T) {
			require.Equal(t, []int{1}, ask[int](t, conn, ann, "SELECT id FROM members NATURAL JOIN INPUT WHERE id < $1", mode, 5))
			require.Equal(t, []int{1}, ask[int](t, conn, ann, "SELECT id FROM members WHERE (id, email, token, plan, day) IN INPUT", mode))
			require.Equal(t, []int{1}, ask[int](t, conn, []*string{nil, &ann[0].Email}, "SELECT id FROM members WHERE email IN INPUT", mode))
			require.Equal(t, []int{1}, ask[int](t, conn, []string{annToken}, "SELECT id FROM members WHERE token IN INPUT", mode))
		})
	}

	writes := []string{
		"UPDATE members m SET token = k.token, plan = k.plan, day = k.day FROM INPUT k WHERE m.id = k.id",
		"UPDATE members m SET (token, plan, day) = (k.token, k.plan, k.day) FROM INPUT k WHERE m.id = k.id",
		"UPDATE members m SET token = coalesce(k.token, m.token), plan = CASE WHEN m.id > 0 THEN k.plan ELSE m.plan END, day = k.day::date FROM INPUT k WHERE m.id = k.id",
		"INSERT INTO members SELECT * FROM INPUT ON CONFLICT (id) DO UPDATE SET token = excluded.token, plan = excluded.plan, day = excluded.day",
		"WITH gone AS (DELETE FROM members m USING INPUT k WHERE m.id = k.id RETURNING 1) " +
			"INSERT INTO members (day, plan, token, id) SELECT DISTINCT day, plan, token, id FROM INPUT, gone ORDER BY 1",
	}
	if value[int](t, conn, "SELECT current_setting('server_version_num')::int") >= 150000 {
		writes = append(writes, "MERGE INTO members m USING INPUT k ON m.id = k.id WHEN MATCHED THEN UPDATE SET token = k.token, plan = k.plan, day = k.day "+
			"WHEN NOT MATCHED THEN INSERT (id, token) VALUES (k.id, k.token)")
	}
	for i, sql := range writes {
		t.Run(fmt.Sprint("write ", i), func(t *testing.T) {
			tx := begin(t, conn)
			tag, err := pgtemp.Exec(ctx, tx, []change{{2, "", annToken, "paid", lateEvening}}, spell(sql))
			require.NoError(t, err, sql)
			require.EqualValues(t, 1, tag.RowsAffected())
			require.Equal(t, annToken+" paid 2024-03-02", value[string](t, tx, "SELECT concat_ws(' ', token, plan, day) FROM members WHERE id = 2"), sql)
		})
	}

	t.Run("a tag or an option wins", func(t *testing.T) {
		type tagged struct {
			Email string `pgtemp:"text"`
		}
		require.Empty(t, ask[int](t, conn, []tagged{{"ann@X"}}, "SELECT id FROM members JOIN INPUT USING (email)"))
		require.Empty(t, ask[int](t, conn, []string{"ann@X"}, "SELECT id FROM members WHERE email IN INPUT", pgtemp.Type("value", "text")))
	})
	t.Run("another input that has a type", func(t *testing.T) {
		typed := pgtemp.Rows(ann, pgtemp.Like("members"))
		for _, sql := range []string{"JOIN $1 b USING (email)", "JOIN $1 b ON a.email = b.email", ", $1 b WHERE a.email IN (SELECT email FROM $1)"} {
			require.Equal(t, []int{1}, ask[int](t, conn, []string{"ANN@x"}, "SELECT id FROM INPUT a(email) "+sql, typed), sql)
		}
	})
	t.Run("a lease", func(t *testing.T) {
		for range 2 {
			lease := loadRows(t, conn, ann, pgtemp.Like("members"))
			require.Equal(t, []int{1}, ask[int](t, conn, []string{"ANN@x"}, "SELECT id FROM "+lease.SQL()+" WHERE email IN INPUT"))
			lease.Release()
		}
	})
	t.Run("through a table", func(t *testing.T) {
		type padded struct{ Email, Pad string }
		rows := []padded{{"ann@X", strings.Repeat("x", 33<<20)}}
		require.Equal(t, []int{1}, ask[int](t, conn, rows, "SELECT id FROM members JOIN INPUT USING (email)"))
	})
	t.Run("behind PgBouncer", func(t *testing.T) {
		url := pgtest.WithParam(pgtest.Own(server.NewBouncer("transaction", 2))(t).URL(), "default_query_exec_mode", "exec")
		findsAnnBy(t, newPool(t, url, 1), "email", "ann@X")
		findsAnnBy(t, begin(t, plain(t, url)), "token", annToken)
	})
	t.Run("text becomes citext", func(t *testing.T) {
		exec(t, conn, "CREATE TABLE names AS SELECT 'Ann'::varchar(9) AS name")
		const sql = "SELECT 1 FROM names WHERE name IN INPUT"
		require.Empty(t, ask[int](t, conn, []string{"ann"}, sql))
		exec(t, plain(t, server.URL()), "ALTER TABLE names ALTER name TYPE citext")
		require.Len(t, ask[int](t, conn, []string{"ann"}, sql), 1)
	})
}

func TestInputNeverTakesATypeThatChangesItsValue(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, inBerlin(pgtest.URL(t)))
	exec(t, conn, "CREATE TABLE t (n int, small int2, day date, at timestamptz, note text); INSERT INTO t VALUES (1, 1, '2024-03-02')")
	big := []int64{1 << 40}

	t.Run("a fraction meets an integer", func(t *testing.T) {
		require.Empty(t, ask[int](t, conn, []float64{1.5}, "SELECT n FROM t WHERE n IN INPUT"))
	})
	t.Run("too wide for the column", func(t *testing.T) {
		require.Error(t, execErr(conn, "SELECT FROM t WHERE n = ANY($1)", big))
		_, err := pgtemp.Exec(ctx, conn, big, spell("SELECT FROM t WHERE n IN INPUT"))
		require.ErrorContains(t, err, `row 1, column "value"`)
	})
	t.Run("constants and parameters say nothing", func(t *testing.T) {
		require.Equal(t, big, ask[int64](t, conn, big, "SELECT coalesce(value, 0) FROM INPUT WHERE value > 0 AND value <> $1 AND value NOT IN (1, 2)", 7))
	})
	t.Run("two kinds of number", func(t *testing.T) {
		require.Equal(t, big, ask[int64](t, conn, big, "SELECT value FROM INPUT, t WHERE value > n AND value > small"))
	})
	t.Run("a cast beside the whole value", func(t *testing.T) {
		got := ask[time.Time](t, conn, []time.Time{lateEvening}, "SELECT value FROM INPUT WHERE value::date IS NOT NULL")
		require.True(t, lateEvening.Equal(got[0]))
	})
	t.Run("a cast of some rows", func(t *testing.T) {
		require.Equal(t, []int{1, 0}, ask[int](t, conn, []struct {
			IsNumber bool
			V        string
		}{{true, "1"}, {false, "x"}}, "SELECT CASE WHEN is_number THEN v::int ELSE 0 END FROM INPUT"))
	})
	t.Run("a number is assigned to text", func(t *testing.T) {
		require.Equal(t, []string{"7"}, ask[string](t, conn, []int{7}, "UPDATE t SET note = value FROM INPUT RETURNING note"))
	})
	t.Run("an inner table has the name", func(t *testing.T) {
		require.Equal(t, big, ask[int64](t, conn, big, "SELECT n FROM INPUT k(n) WHERE EXISTS (SELECT FROM t WHERE n = small)"))
	})
	t.Run("a date and a time", func(t *testing.T) {
		_, err := pgtemp.Exec(ctx, conn, []time.Time{lateEvening}, spell("INSERT INTO t (day, at) SELECT value, value FROM INPUT"))
		require.ErrorContains(t, err, "meets both date and timestamptz")
	})
	t.Run("a question that fails aborts nothing", func(t *testing.T) {
		tx := begin(t, conn)
		require.Equal(t, []int{1}, ask[int](t, tx, []int{1}, "SELECT n FROM t, LATERAL (SELECT t.n AS m) l JOIN INPUT k(m) USING (m)"))
		require.NoError(t, tx.Commit(ctx))
	})
}
