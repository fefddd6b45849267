package pgtempsql_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

var columnsOfManyTypes = []string{
	"true", "1::int2", "2::int4", "3::int8", "1.1::float4", "'NaN'::float8", "1.1::float8",
	"1.50::numeric", "1.5::numeric(10,2)", "'NaN'::numeric", "1::money",
	"'a'::text", "''::text", "'a'::varchar", "'a'::varchar(5)", "'a'::char(3)", "'a'::bpchar", "'a'::name", `'a'::"char"`,
	`'\x00ff'::bytea`, "''::bytea", "B'101'::bit(3)", "B'101'::varbit", "B'101'::varbit(8)",
	"'2020-01-02'::date", "'infinity'::date", "'2020-01-02 03:04:05.678'::timestamp", "'-infinity'::timestamp(3)",
	"'2020-01-02 03:04:05+02'::timestamptz", "'2020-01-02'::timestamptz(0)", "'03:04'::time", "'03:04'::time(2)", "'03:04+02'::timetz",
	"'1 day'::interval", "'1 day'::interval(3)", "'1 day'::interval day", "'1 day'::interval day to second(2)",
	`'{"a": 1}'::json`, `'{"a": 1}'::jsonb`, "'null'::jsonb", `'"s"'::json`, "'<a/>'::xml",
	"'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", "'10.0.0.1'::inet", "'10.0.0.0/8'::cidr", "'08:00:2b:01:02:03'::macaddr",
	"7::oid", "'7'::xid", "'7'::cid", "'(1,2)'::tid", "'int4'::regtype", "point(1, 2)", "'a b'::tsvector",
	"ARRAY[1, NULL]", "ARRAY['a b']", "int4range(1, 5)", "ROW(1, 'a')", "'calm'::mood", "5::small",
	"NULL::int4", "NULL::text", "NULL::bytea", "NULL::jsonb", "NULL::timestamptz",
}

// described returns all that database/sql tells of a query's result.
func described(t *testing.T, db pgtempsql.DB, query string) (lines []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err)
	defer rows.Close()
	types, err := rows.ColumnTypes()
	require.NoError(t, err)
	dest := make([]any, len(types))
	for i, c := range types {
		dest[i] = new(any)
		lines = append(lines, fmt.Sprintln(columnsOfManyTypes[i], c.Name(), c.DatabaseTypeName(), c.ScanType(),
			fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable())))
	}
	for rows.Next() {
		require.NoError(t, rows.Scan(dest...))
		for i, value := range dest {
			lines = append(lines, fmt.Sprintf("%s: %[2]T %#[2]v", columnsOfManyTypes[i], *value.(*any)))
		}
	}
	return append(lines, fmt.Sprint(rows.Err()))
}

func TestQueryThatCarriesALoadGivesWhatStdlibGives(t *testing.T) {
	t.Parallel()
	selectFrom := "SELECT " + strings.Join(columnsOfManyTypes, ", ") + " FROM "
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			url := pgtest.WithParam(pgtest.URL(t), "default_query_exec_mode", mode)
			plain := openOneConn(t, url)
			run(t, plain, "CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN small AS numeric(4,1)")
			db, err := pgtempsql.Open(url)
			require.NoError(t, err)
			defer db.Close()

			for _, where := range []string{"value > 0", "value < 0", "1/(2 - value) > 0"} {
				want := described(t, plain, selectFrom+"generate_series(1, 2) value WHERE "+where)
				for range 3 { // a new table, a new statement, and then both warm
					require.NoError(t, pgtempsql.BeginTxFunc(t.Context(), db, nil, func(tx *sql.Tx) error {
						run(t, tx, "SAVEPOINT a")
						table := load(t, tx, 1, 2)
						require.Equal(t, want, described(t, tx, selectFrom+table.SQL()+" WHERE "+where))
						if strings.Contains(where, "/") {
							run(t, tx, "ROLLBACK TO a")
						}
						return nil
					}))
				}
			}
		})
	}
}
