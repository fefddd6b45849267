package fold_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

const bunsTime = "'2024-02-29 23:30:00.123456+00:00'"

var huge = "1" + strings.Repeat("0", 400)

// literalTypes has literals that each type can store, and odd ones that it may not.
var literalTypes = []struct {
	name       string
	usual, odd []any
}{
	{"smallint", []any{"1", "-32768", "'2'", "003"}, []any{"65537", "'65537'", "1.0", "'1.0'", "TRUE"}},
	{"int", []any{"1", "-1", "-0", "2147483647", "-2147483648", "1.5", "2.0", "' 3 '"}, []any{"4294967297", huge, "'x'", "'NaN'", "'4294967297'"}},
	{"bigint", []any{"9007199254740992", "9007199254740993", "-9223372036854775808", "9223372036854775807", "0.5", "'1'"},
		[]any{"9223372036854775808", "18446744073709551615", "9007199254740993.0"}},
	{"numeric(5,2)", []any{"1", "1.00", "1.005", "-2.5", "'1.005'", "'NaN'"}, []any{"1000", huge, "'Infinity'", "'x'"}},
	{"real", []any{"0.1", "'0.1'", "0.5", "16777216", "16777217", "'16777217'", "-0.0", "'NaN'", "'-Infinity'"},
		[]any{"0.10000000149011612", huge[:60], huge, "'1e60'"}},
	{"float8", []any{"0.1", "'0.1'", "9007199254740993", "9007199254740992", "-1", "'NaN'", "'Infinity'"}, []any{huge, "0." + huge[1:] + "1"}},
	{"oid", []any{"'1'", "'4294967295'"}, []any{"-1", "4294967296"}},
	{"bool", []any{"TRUE", "false", "'yes'"}, []any{"1", "'maybe'"}},
	{"text", []any{"''", "'1'", "'true'", "'NULL'", `'"{,}\'`, "' é '", "'it''s'", "''''", "'$1), (--'"}, []any{"1", "TRUE", "'it'\n'''s'", `E'\x31'`}},
	{`text COLLATE "C"`, []any{"'a'", "'A'"}, []any{"'é'"}},
	{"varchar(3)", []any{"'a'", "'abc'", "'abc  '"}, []any{"'abcd'"}},
	{"char(3)", []any{"'a'", "'a '", "'abc'", "'abc  '"}, []any{"'abcd'"}},
	{"name", []any{"'a'", "'" + strings.Repeat("n", 70) + "'"}, []any{"1"}},
	{"bit(3)", []any{"'101'", "'100'"}, []any{"'1'", "'1010'", "B'101'"}},
	{"bytea", []any{`'\x'`, `'\x005cff'`, "'a'", `'\141'`}, []any{`'\xz'`, "1"}},
	{"uuid", []any{"'0a000000-0000-0000-0000-000000000000'", "'{0A000000000000000000000000000001}'"}, []any{"'x'"}},
	{"date", []any{bunsTime, "'2024-03-01'", "'infinity'"}, []any{"'2023-02-29'", "20240301"}},
	{"timestamp(0)", []any{bunsTime, "'2024-02-29 23:30:00+05:00'", "'2024-03-01'"}, []any{"'x'"}},
	{"timestamptz", []any{bunsTime, "'0001-01-01 00:00:00+00:00'", "'2024-03-01'"}, []any{"1"}},
	{"interval hour", []any{"'1'", "'1 hour'", "'90 minutes'"}, []any{"3600000000000"}},
	{"jsonb", []any{`'{"a": "\"\\"}'`, "'null'", "'2'"}, []any{"'{'", "2", "TRUE"}},
	{"json", []any{"'2'"}, []any{"'{'"}},
	{"int[]", []any{"'{1,2}'", "'{}'", "'{{1},{NULL}}'"}, []any{"'{x}'", "1"}},
	{"mood", []any{"'sad'", "'NULL'"}, []any{"'glad'", "1"}},
	{"pair", []any{"'(1,a)'"}, []any{"'x'"}},
	{"code", []any{"'a'", "'abc '"}, []any{"'abcd'", "'bad'"}},
	{"positive", []any{"1", "'2'", "2.5"}, []any{"0", "'-1'"}},
}

// literalPairs writes values from draw as a list of pairs.
func literalPairs(values []any) string {
	literals := make([]string, len(values))
	for i, value := range values {
		literals[i] = "NULL"
		if text, ok := value.(string); ok {
			literals[i] = text
		}
	}
	pairs := make([]string, len(values)/2)
	for i := range pairs {
		pairs[i] = "(" + literals[2*i] + ", " + literals[2*i+1] + ")"
	}
	return "(" + strings.Join(pairs, ", ") + ")"
}

func TestLiteralsMeanWhatTheyDoUnfolded(t *testing.T) {
	t.Parallel()
	forms := []string{
		"SELECT id FROM %s WHERE (v, w) IN %s ORDER BY id",
		"SELECT id, (v, w) IN %[2]s FROM %[1]s ORDER BY id",
		"SELECT id, (v, w) NOT IN %[2]s FROM %[1]s ORDER BY id",
	}
	conn := connect(t, userTypes)
	statements, folded := 0, 0
	for seed, column := range literalTypes {
		t.Run(column.name, func(t *testing.T) {
			table := fmt.Sprint("t", seed)
			exec(t, conn, "CREATE TABLE "+table+" (id serial, v "+column.name+", w "+column.name+")")
			for _, value := range column.usual {
				exec(t, conn, fmt.Sprintf("INSERT INTO %s (v, w) VALUES (%s, %[2]s), (%[2]s, %s)", table, value, column.usual[0]))
			}
			if column.name != "positive" {
				exec(t, conn, fmt.Sprintf("INSERT INTO %s (v, w) VALUES (NULL, NULL), (NULL, %s)", table, column.usual[0]))
			}
			r := rand.New(rand.NewPCG(2, uint64(seed)))
			for round := range pgtest.ShortOrSoak(len(modes), 500) {
				list := literalPairs(draw(r, column.usual, column.odd))
				sql := fmt.Sprintf(forms[round%len(forms)], table, list)
				_, wasFolded := compare(t, conn, "", sql, []any{modes[round%len(modes)]})
				statements++
				if wasFolded {
					folded++
				}
			}
		})
	}
	require.GreaterOrEqual(t, folded, statements*2/3)
}

func TestNumbersKeepTheirOwnType(t *testing.T) {
	t.Parallel()
	conn := connect(t, "")
	for _, test := range []struct {
		left, literals string
		want           string
	}{
		{"0.1::real", "(0.1, 1), ('NaN', 1)", "false"},
		{"0.1::real", "(0.2, 1), ('0.1', 1)", "true"},
		{"16777216::real", "(16777217, 1)", "false"},
		{"2", "(1.5, 1), (2.4, 1)", "false"},
		{"2", "(2.0, 1), (99999999999999999999, 1)", "true"},
		{"1::int2", "(65537, 1), (-4294967295, 1)", "false"},
		{"9007199254740993", "(9007199254740992, 1), (0.5, 1)", "false"},
	} {
		t.Run(test.left+" in "+test.literals, func(t *testing.T) {
			want, folded := compare(t, conn, "", "SELECT (("+test.left+", 1) IN ("+repeat(test.literals, long/2)+"))::text", nil)
			require.True(t, folded)
			require.Equal(t, []string{`["` + test.want + `"]`}, want.Rows)
		})
	}
}

func TestStatementsWithLiterals(t *testing.T) {
	t.Parallel()
	conn := connect(t, `CREATE TABLE t AS SELECT 1 AS a, 'x' AS s UNION SELECT 2, E'\\x78'`)
	pairs := repeat("(1, 'x')", long/2)
	where := " FROM t WHERE (a, s) IN (" + pairs + ")"
	const backslashes = "SET LOCAL standard_conforming_strings = off"
	escapes := "SELECT a FROM t WHERE (a, s) IN (" + repeat(`(1, '\x78'), (2, '\x78')`, long/2) + ")"
	for _, test := range []struct {
		name, prepare, sql string
		args               []any
		folds              bool
	}{
		{"beside parameters", "", "SELECT a + $2" + where + " AND a IN ($1, 2)", []any{1, 5}, true},
		{"on many lines", "", "SELECT a FROM t WHERE (a, s) in (\n\t" + repeat("(1, 'x')\n", long/2) + ");", nil, true},
		{"NULLs first", "", "SELECT a FROM t WHERE (a, s) IN ((NULL, NULL), " + pairs + ")", nil, true},
		{"CREATE TABLE AS", "", "CREATE TABLE u AS SELECT a" + where, nil, true},
		{"backslashes that are plain", "", escapes, nil, true},
		{"no backslashes to escape", backslashes, "SELECT a" + where, nil, true},

		{"backslashes that escape", backslashes, escapes, nil, false},
		{"a short list", "", "SELECT a FROM t WHERE (a, s) IN (" + repeat("(1, 'x')", long/2-1) + ")", nil, false},
		{"a parameter among them", "", "SELECT a FROM t WHERE (a, s) IN (" + pairs + ", (2, $1))", []any{`\x78`}, false},
		{"a parameter before them", "", "SELECT a FROM t WHERE (a, s) IN ((2, $1), " + pairs + ")", []any{`\x78`}, false},
		{"an exponent", "", "SELECT a FROM t WHERE (a, s) IN (" + repeat("(1e1, 'x')", long) + ")", nil, false},
		{"a literal on the left", "", "SELECT ('01', 'x') IN (" + pairs + ")", nil, false},
		{"inside a string", "", "SELECT $$" + where + "$$", nil, false},
		{"a view", "", "CREATE VIEW v AS SELECT a" + where, nil, false},
		{"a materialized view", "", "CREATE MATERIALIZED VIEW v AS SELECT a" + where, nil, false},
		{"a partial index", "", "CREATE INDEX ON t (a) WHERE (a, s) IN (" + pairs + ")", nil, false},
		{"a constraint", "", "ALTER TABLE t ADD CHECK ((a, s) IN (" + pairs + ")) NOT VALID", nil, false},
		{"a policy", "", "CREATE POLICY p ON t USING ((a, s) IN (" + pairs + "))", nil, false},
		{"a function's body", "", "CREATE FUNCTION f(a int, s text) RETURNS bool RETURN (a, s) IN (" + pairs + ")", nil, false},
		{"COPY", "", "COPY (SELECT a" + where + ") TO STDOUT", nil, false},
		{"several statements", "", "SELECT a" + where + "; DELETE FROM t", []any{pgx.QueryExecModeSimpleProtocol}, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			want, folded := compare(t, conn, test.prepare, test.sql, test.args)
			require.False(t, want.Failed, want.Code)
			require.Equal(t, test.folds, folded)
		})
	}

	t.Run("a failed transaction", func(t *testing.T) {
		require.Error(t, conn.PgConn().Exec(t.Context(), "BEGIN; SELECT 1/0").Close())
		defer exec(t, conn, "ROLLBACK")
		sql, args, err := fold.WithShortTuples(t.Context(), conn, "SELECT a"+where, nil)
		require.NoError(t, err)
		require.Equal(t, pgerrcode.InFailedSQLTransaction, query(t.Context(), conn, sql, args).Code)
	})
	for _, setting := range []string{backslashes, "SET LOCAL client_encoding = LATIN1"} {
		t.Run("the simple protocol after "+setting, func(t *testing.T) {
			exec(t, conn, "BEGIN;"+setting)
			defer exec(t, conn, "ROLLBACK")
			sql, args, err := fold.WithShortTuples(t.Context(), conn, "SELECT a"+where, []any{pgx.QueryExecModeSimpleProtocol})
			require.NoError(t, err)
			_, err = conn.Exec(t.Context(), sql, args...)
			require.NoError(t, err)
		})
	}
}

func TestSeveralStatementsPutNoErrorInTheServersLog(t *testing.T) {
	t.Parallel()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	var refusals []string
	config.OnPgError = func(_ *pgconn.PgConn, err *pgconn.PgError) bool {
		refusals = append(refusals, err.Message)
		return true
	}
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	defer conn.Close(t.Context())

	one := "SELECT FROM pg_class WHERE (relpages, relname) IN (" + repeat("(1, 'x')", long) + ")"
	for sql, folds := range map[string]bool{one + "; SELECT 1": false, "SELECT 1; " + one: false, one + "; -- alone": true} {
		sent, _, err := fold.WithShortTuples(t.Context(), conn, sql, nil)
		require.NoError(t, err)
		require.Equal(t, folds, sent != sql)
	}
	require.Empty(t, refusals)
}
