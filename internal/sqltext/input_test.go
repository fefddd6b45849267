package sqltext_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// everyTableHas says that every table has the same columns.
type everyTableHas []string

func (everyTableHas) StandIn(int) string        { return "SELECT NULL AS a" }
func (e everyTableHas) Columns(string) []string { return e }

func parseInput(sql string, columns ...string) (*sqltext.InputStatement, error) {
	sql = strings.ReplaceAll(sql, "INPUT", sqltext.Input)
	return sqltext.ParseInputs(sql, []sqltext.InputRows{{Columns: columns, Times: columns}}, sqltext.LastParam(sql, false), false)
}

func TestReplaceKeepsTheRestOfTheText(t *testing.T) {
	for sql, want := range map[string]string{
		"/* INPUT */ SELECT 'INPUT' FROM INPUT k -- end": "/* pgtemp_input */ SELECT 'pgtemp_input' FROM (Q) k -- end",
		"SELECT(x)IN(INPUT)OR y NOT IN INPUT;":           "SELECT(x) = ANY(A)OR y <> ALL(A);",
		"SELECT a<>b IN INPUT":                           "SELECT a<>b IN (Q)",
	} {
		t.Run(sql, func(t *testing.T) {
			statement, err := parseInput(sql, "a")
			require.NoError(t, err)
			require.Equal(t, want, statement.Replace([]sqltext.Replacement{{Query: "Q", Array: "A"}}))
		})
	}
}

// FuzzInputs checks that no text, however malformed, makes the analysis panic or loop.
func FuzzInputs(f *testing.F) {
	for _, sql := range []string{
		"WITH RECURSIVE k(v) AS (TABLE INPUT), m AS MATERIALIZED (SELECT DISTINCT ON (a) * FROM t) SELECT k.* FROM m NATURAL JOIN k, LATERAL f(v) WITH ORDINALITY g(x)",
		"INSERT INTO s.t AS x (a, b) OVERRIDING USER VALUE SELECT a, CAST(a AS date) FROM INPUT UNION ALL (TABLE t) ON CONFLICT DO UPDATE SET a = $1 RETURNING *",
		"UPDATE ONLY t SET (a, b) = (k.a, coalesce(k.a, t.b[1])) FROM (u JOIN INPUT k USING (a) AS j) WHERE (a, b) NOT IN (SELECT a, a FROM INPUT)",
		"MERGE INTO t USING INPUT k ON k.a BETWEEN t.a AND t.b WHEN NOT MATCHED THEN INSERT (a) VALUES (CASE WHEN x THEN k.a ELSE t.a END)",
		"WITH RECURSIVE r AS (SELECT * FROM INPUT UNION SELECT max(a) OVER w FROM (r JOIN t USING (a)) j) VALUES (CASE (a)::date WHEN a THEN ARRAY[a] END)",
		"EXPLAIN DELETE FROM t USING INPUT WHERE x IS NOT DISTINCT FROM a AND y = ANY(INPUT) AND z IN INPUT; (SELECT 1)",
	} {
		words := strings.Fields(strings.NewReplacer("(", " ( ", ")", " ) ", ",", " , ").Replace(sql))
		f.Add(sql)
		for i := 0; i < len(words); i += 3 {
			f.Add(strings.Join(words[:i], " ") + " INPUT")
		}
	}
	f.Fuzz(func(t *testing.T, sql string) {
		statement, err := parseInput(sql, "a")
		if err != nil {
			return
		}
		require.Contains(t, statement.Replace([]sqltext.Replacement{{Query: "\x00"}}), "\x00")
		uses := statement.FindUses(everyTableHas{"a", "b"}, false)
		uses.StandIns()
		for _, operands := range uses.Operands {
			uses.Probe(operands.Uses, sqltext.SharedParams)
		}
		for _, use := range uses.All {
			if use.Query == "" {
				uses.Probe([]sqltext.Use{use}, sqltext.NullOperands)
			}
		}
	})
}
