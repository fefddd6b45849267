package sqltext_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const (
	table     = "t_000000000000000000420"
	leaseName = table + "_l7"
)

func TestVerbs(t *testing.T) {
	for sql, want := range map[string]sqltext.Statement{
		"Start Transaction Read Only":          {Verb: sqltext.Begin},
		"END WORK AND CHAIN":                   {Verb: sqltext.Commit, Chain: true},
		"abort and no chain":                   {Verb: sqltext.Rollback},
		"PREPARE TRANSACTION 'x'":              {Verb: sqltext.Commit},
		"PREPARE transaction AS SELECT":        {Verb: sqltext.Prepare, Name: "transaction"},
		"ROLLBACK PREPARED 'x'":                {},
		"ROLLBACK WORK TO SAVEPOINT É_A":       {Verb: sqltext.RollbackTo, Name: "É_a"},
		`RELEASE "a""B"`:                       {Verb: sqltext.Release, Name: `a"B`},
		"RELEASE savepoint":                    {Verb: sqltext.Release, Name: "savepoint"},
		"SAVEPOINT " + strings.Repeat("é", 40): {Verb: sqltext.Savepoint, Name: strings.Repeat("é", 31)},
		`SAVEPOINT U&"a"`:                      {Verb: sqltext.Opaque},
		"DEALLOCATE PREPARE ALL":               {Verb: sqltext.Deallocate},
		"RESET a.b.c.d.E.f":                    {Verb: sqltext.Reset, Name: "a.b.c.d.e.f"},
		"DISCARD PLANS":                        {},
		`"commit"`:                             {},
		"CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)": {Verb: sqltext.Define},
	} {
		got := sqltext.Scan(sql, false)
		want.End = len(sql)
		require.Equal(t, []sqltext.Statement{want}, got, sql)
	}
}

func TestSettingsThatOutlastTheTransaction(t *testing.T) {
	for sql, want := range map[string]string{
		"SET SESSION App.\"Tenant\" TO 1":                          "[{app.tenant 0}]",
		"SET local.x = 1":                                          "[{local.x 0}]",
		"SET TIME ZONE 'UTC'":                                      "[{timezone 0}]",
		"SET SESSION AUTHORIZATION x":                              "[{session_authorization 0} {role 0}]",
		"SET LOCAL a.b = 1":                                        "[]",
		"SET SESSION request.jwt.claim.a.b.c = 1":                  "[{request.jwt.claim.a.b.c 0}]",
		"UPDATE t SET a = 1":                                       "[]",
		"SELECT pg_catalog.SET_CONFIG('a.b', f(1, true), false)":   "[{a.b 0}]",
		"SELECT set_config($2::text, $1, $3)":                      "[{ 2}]",
		"SELECT set_config(('a' || '.b'), 'x', false)":             "[{ 0}]",
		"SELECT set_config('a.b', (1), TRUE), 'set_config(1,2,3)'": "[]",
	} {
		require.Equal(t, want, fmt.Sprint(sqltext.Scan(sql, false)[0].Settings), sql)
		require.True(t, want == "[]" || !sqltext.Plain(sql), sql)
	}
}

// server says how PostgreSQL itself reads a text.
type server struct{ conn *pgconn.PgConn }

func newServer(tb testing.TB) server {
	tb.Helper()
	conn, err := pgconn.Connect(tb.Context(), os.Getenv("DATABASE_URL"))
	require.NoError(tb, err)
	tb.Cleanup(func() { conn.Close(context.Background()) })
	return server{conn}
}

// agrees runs a query whose columns are the fragments, and reports whether it was valid.
// The lease name is a column of the FROM clause, so the server must take for a reference
// exactly what Scan does: renaming those, and the column, must not change the answer.
func (s server) agrees(t require.TestingT, fragments string, backslashes bool) bool {
	run := func(sql string) (answer []string, err error) {
		setUp := fmt.Sprintf("ROLLBACK; SET standard_conforming_strings = %t; BEGIN READ ONLY; SET LOCAL statement_timeout = 2000", !backslashes)
		require.NoError(t, s.conn.Exec(context.Background(), setUp).Close())
		results, err := s.conn.Exec(context.Background(), sql).ReadAll()
		for _, r := range results {
			answer = append(answer, fmt.Sprintf("%s %q", r.CommandTag, r.Rows))
		}
		return answer, err
	}
	sql := "SELECT " + fragments + "\nFROM (SELECT 42) t(" + leaseName + ")"
	want, err := run(sql)
	if err != nil {
		return false
	}
	statements := sqltext.Scan(sql, backslashes)
	require.Len(t, statements, len(want), sql)
	renamed, copied := "", 0
	for i, st := range statements {
		tag := map[sqltext.Verb]string{sqltext.Commit: "COMMIT", sqltext.Rollback: "ROLLBACK", sqltext.Begin: "BEGIN", sqltext.Other: "SELECT"}[st.Verb]
		require.True(t, strings.HasPrefix(want[i], tag), "%s: statement %d is %s", sql, i, want[i])
		for _, ref := range st.Refs {
			if ref.Table == table && ref.Lease == 7 {
				renamed, copied = renamed+sql[copied:ref.Start]+` "renamed" `, ref.End
			}
		}
	}
	got, err := run(renamed + sql[copied:])
	require.NoError(t, err, sql)
	require.Equal(t, want, got, sql)
	return true
}

// pieces cannot spell a function call, so whatever they make is safe to run.
var pieces = []string{
	leaseName, strings.ToUpper(leaseName), `"` + leaseName + `"`, ";", "; COMMIT; SELECT ", ";rollback;select ", ",", " ", "\n", "\r", "\f", "1", " AS ", "x$a$",
	"'", "''", "E'", `\`, `\'`, "'\n'", `"`, "$$", "$a$", "$A$", "$1", "--", "/*", "*/", "/", "*", "-", "é", "N'", "U&'",
}

func TestScanAgreesWithTheServer(t *testing.T) {
	s, valid := newServer(t), 0
	noise := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 4), func(parts []string) string { return strings.Join(parts, "") })
	column := rapid.Custom(func(t *rapid.T) string {
		form := rapid.SampledFrom([]string{"'%s'", "E'%s'", "E'a'\n'%s'", "$a$%s$a$", "$$%s$$", `1 AS "x%s"`, "1 /*%s*/", "1 --%s\n", leaseName + "%s", "1%s"})
		return fmt.Sprintf(form.Draw(t, "form"), noise.Draw(t, "noise"))
	})
	for i := range 8000 {
		if s.agrees(t, strings.Join(rapid.SliceOfN(column, 1, 3).Example(i), ", "), i%4 == 0) {
			valid++
		}
	}
	require.Greater(t, valid, 2000)
}

func FuzzScanAgainstTheServer(f *testing.F) {
	s := newServer(f)
	f.Add([]byte{0, 6, 14, 1, 3, 14, 6, 22, 2, 4, 22}, false)
	f.Add([]byte{16, 18, 19, 18, 0, 14, 26, 26, 27, 0, 27}, true)
	f.Fuzz(func(t *testing.T, choices []byte, backslashes bool) {
		var text strings.Builder
		for _, c := range choices {
			text.WriteString(pieces[int(c)%len(pieces)])
		}
		s.agrees(t, text.String(), backslashes)
	})
}

func FuzzScan(f *testing.F) {
	f.Add("BEGIN; SAVEPOINT \"a; DO $x$ "+leaseName+" $x$", false)
	f.Add("select set_config('a.b', E'\\'', true) from "+sqltext.Input+" k; -- x", true)
	f.Add("DO $$", false)
	f.Fuzz(func(t *testing.T, sql string, backslashes bool) {
		end, notable := 0, false
		for i, st := range sqltext.Scan(sql, backslashes) {
			require.True(t, end <= st.Start && st.Start < st.End && st.End <= len(sql))
			end = st.Start
			for _, ref := range st.Refs {
				require.True(t, end <= ref.Start && ref.End <= st.End)
				require.Contains(t, strings.ToLower(sql[ref.Start:ref.End]), ref.Table)
				end = ref.End
			}
			end = st.End
			notable = notable || i > 0 || st.Verb != sqltext.Other || len(st.Refs)+len(st.Settings) > 0
		}
		require.False(t, notable && sqltext.Plain(sql))
	})
}

// BenchmarkScan shows that the rate holds from 100 kB to 10 MB, on text built to make a scanner go back.
func BenchmarkScan(b *testing.B) {
	for name, unit := range map[string]string{
		"values": "(1, 'a'), ", "lease names": leaseName + ", ", "comments": "/* ", "tags": "$a ", "calls": "set_config(", "statements": "SAVEPOINT a;", "continued": "'' --\n",
	} {
		for _, size := range []int{100 << 10, 10 << 20} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				sql := "SELECT " + strings.Repeat(unit, size/len(unit))
				b.SetBytes(int64(len(sql)))
				for b.Loop() {
					sqltext.Plain(sql)
					sqltext.Scan(sql, false)
				}
			})
		}
	}
}
