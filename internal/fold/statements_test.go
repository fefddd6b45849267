package fold_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const tables = `CREATE TABLE t (id serial PRIMARY KEY, a int UNIQUE, b int DEFAULT 7, s varchar(3), at date);
INSERT INTO t (a, b) VALUES (1, 2), (3, NULL), (NULL, 4), (5, 5), (-1, -1);
CREATE TABLE generated (id int GENERATED ALWAYS AS IDENTITY, a int, twice int GENERATED ALWAYS AS (2 * a) STORED);
CREATE VIEW v AS SELECT a, b FROM t;
CREATE TABLE audited (a int, seen text);
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
  $$BEGIN NEW.seen := nextval('t_id_seq') || '/' || (SELECT count(*) FROM audited); RETURN NEW; END$$;
CREATE TRIGGER audit BEFORE INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();`

func TestStatementsDoWhatTheyDoUnfolded(t *testing.T) {
	t.Parallel()
	list := "(" + repeat("?", long) + ")"
	pairs := "(" + repeat("(?,?)", long/2) + ")"
	rows := repeat("(?,?)", long/2)
	const upsert = ` ON CONFLICT ("a") DO UPDATE SET "b"="excluded"."b" RETURNING "id", a, b`
	const insert = "INSERT INTO t (a, b) VALUES "

	tests := []struct {
		name, sql string
		folds     bool
		code      string
	}{
		{"GORM's Preload", `SELECT * FROM "t" WHERE "t"."a" IN ` + list + ` AND "t"."at" IS NULL ORDER BY id`, true, ""},
		{"GORM's composite keys", `SELECT * FROM "t" WHERE ("t"."a","t"."b") IN ` + pairs + " ORDER BY id", true, ""},
		{"GORM's upsert", `INSERT INTO "t" ("a","b") VALUES ` + rows + upsert, true, ""},
		{"ent's NULLs", insert + "(?, NULL), " + repeat("(?, ?), (NULL, ?)", long/2) + upsert, true, ""},
		{"sqlx's expressions", "INSERT INTO t (a, s, at, b) VALUES " + repeat("(-?::int -- )\n, 'a,)', '2024-01-01', length(CAST(?::int AS text)) + 1)", long) + upsert, true, ""},
		{"parameters around", "SELECT id + ? FROM t WHERE a IN " + list + " OR (a, b) IN " + pairs + " OR b = ? ORDER BY id LIMIT ?", true, ""},
		{"NOT IN with a NULL", "SELECT a NOT IN (NULL, " + list[1:] + " FROM t ORDER BY id", true, ""},
		{"tuples with NULLs", "SELECT (a, b) NOT IN ((NULL,?), " + pairs[1:] + " FROM t ORDER BY id", true, ""},
		{"tighter operators", "SELECT NOT -a + 2 IN" + list + "IS TRUE, a IN " + list + " = false FROM t ORDER BY id", true, ""},
		{"an explicit collation", `SELECT s COLLATE "C" IN ` + list + " FROM t ORDER BY id", true, ""},
		{"FOR UPDATE", "SELECT id FROM t WHERE (a, b) IN " + pairs + " AND a IN " + list + " ORDER BY id FOR UPDATE", true, ""},
		{"DELETE", "DELETE FROM t WHERE a IN " + list + ";", true, ""},
		{"operators around a subplan", "UPDATE t SET s = (NOT false = (a, b) IN " + pairs + " IS TRUE)::int WHERE (a, b) IN " + pairs + " IS NOT FALSE RETURNING id, s", true, ""},
		{"HAVING", "SELECT b FROM t GROUP BY b HAVING count(a) IN " + list + " ORDER BY b", true, ""},
		{"INSERT in WITH", "WITH i AS (" + insert + rows + upsert + ") SELECT * FROM i WHERE a IN " + list, true, ""},
		{"no column names", "INSERT INTO audited AS x VALUES " + repeat("(?)", long) + " RETURNING x.*", true, ""},
		{"a volatile item", insert + repeat("(?, nextval('t_id_seq'))", long) + upsert, true, ""},
		{"DEFAULT in all rows", "INSERT INTO generated (id, a, twice) VALUES " + repeat("(DEFAULT, ?, default)", long) + " RETURNING *", true, ""},
		{"DEFAULT through a view", "INSERT INTO v (a, b) VALUES " + repeat("(1000 + ?, DEFAULT)", long) + " RETURNING *", true, ""},
		{"OVERRIDING", "INSERT INTO generated (id, a) OVERRIDING SYSTEM VALUE VALUES " + rows + " RETURNING *", true, ""},
		{"a cast that cuts", "INSERT INTO t (s) VALUES " + repeat("(?::varchar(1))", long) + " RETURNING s", true, ""},
		{"a key that exists", insert + rows, true, "23505"},
		{"a key twice in an upsert", insert + repeat("(1, ?)", long) + upsert, true, "21000"},
		{"one list of two", "SELECT a IN " + list + ", (a, b) IN (" + repeat("(?::int,?)", long/2) + ") FROM t ORDER BY id", true, ""},

		{"a short list", "SELECT a IN (" + repeat("?", long-1) + "), ?::int FROM t ORDER BY id", false, ""},
		{"after a comparison", "SELECT true = a IN " + list + " FROM t ORDER BY id", false, ""},
		{"casts in IN", "SELECT a IN (" + repeat("?::numeric", long) + ") FROM t ORDER BY id", false, ""},
		{"a constant in IN", "SELECT a IN (-1, " + list[1:] + " FROM t ORDER BY id", false, ""},
		{"a parameter used twice", "SELECT a IN " + list + ", $2 FROM t ORDER BY id", false, ""},
		{"a volatile left side", "SELECT (nextval('t_id_seq') - 99, 2) IN " + pairs, false, ""},
		{"a whole row on the left", "SELECT (v) IN " + pairs + " FROM v", false, "42P18"},
		{"DEFAULT in some rows", insert + rows + ", (?, DEFAULT)" + upsert, false, ""},
		{"DEFAULT and no column names", "INSERT INTO generated VALUES " + repeat("(DEFAULT, ?)", long) + " RETURNING *", false, ""},
		{"constants that differ", insert + repeat("(?, 1), (?, 2)", long/2) + upsert, false, ""},
		{"a minus sign that starts a comment", insert + repeat("(-?::int,1),(---\n?::int,1)", long/2) + upsert, false, ""},
		{"a subquery", insert + repeat("(?, (SELECT nextval('t_id_seq')))", long) + upsert, false, ""},
		{"LIMIT", "INSERT INTO t (s) VALUES " + repeat("(?)", long) + " LIMIT 2 RETURNING s", false, ""},
		{"UNION", "INSERT INTO t (s) SELECT 'x' UNION VALUES " + repeat("(?)", long), false, ""},
		{"no such table", "SELECT 1 FROM missing WHERE a IN " + list, false, "42P01"},
	}
	conn := connect(t, tables)
	for i, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			for _, mode := range []any{modes[0], modes[1+i%4]} {
				args := []any{mode}
				for n := range strings.Count(test.sql, "?") {
					args = append(args, fmt.Sprint(n+1))
				}
				want, folded := compare(t, conn, "SELECT setval('t_id_seq', 100), setval('generated_id_seq', 100)", number(test.sql), args)
				require.Equal(t, test.folds, folded, mode)
				require.Equal(t, test.code != "", want.Failed, mode)
				require.Equal(t, test.code, want.Code, mode)
			}
		})
	}
}
