package pgtemp_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

var execModes = []pgx.QueryExecMode{
	pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
	pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
}

const unusualSettings = `SET array_nulls = off; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
	SET TimeZone = 'Asia/Kathmandu'; SET extra_float_digits = -15; SET bytea_output = escape`

// pennies prints as another number than it is.
type pennies int64

func (p pennies) String() string { return fmt.Sprint(int64(p) / 100) }

// storedAs checks that v is stored as the SQL expression want by every road. With a column
// of arrays beside it, a value travels as text in arrays and in binary in a COPY.
func storedAs[V any](t *testing.T, conn *pgtemp.Conn, v V, sqlType, want string) {
	t.Helper()
	type row struct {
		ID   int64
		V    V
		Tags []string
		Pad  string
	}
	one := []row{{V: v}}
	heavy := slices.Repeat([]row{{V: v, Pad: strings.Repeat("x", 600_000)}}, 3)
	typed := pgtemp.Type("v", sqlType)
	same := "SELECT bool_and(v IS NOT DISTINCT FROM (" + want + ")::" + sqlType + ") FROM "
	anyColumns := []pgtemp.Column{{Name: "v", Type: sqlType}}

	for road, lease := range map[string]func() (*pgtemp.Table, error){
		"arrays":       func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, one, typed) },
		"COPY":         func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, slices.Repeat(one, 2100), typed) },
		"heavy slice":  func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, heavy, typed) },
		"heavy stream": func() (*pgtemp.Table, error) { return pgtemp.LoadSeq(ctx, conn, once(t, heavy), typed) },
		"one column":   func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, []struct{ V V }{{v}}, typed) },
		"pgx source": func() (*pgtemp.Table, error) {
			return pgtemp.LoadFrom(ctx, conn, anyColumns, pgx.CopyFromRows([][]any{{v}}))
		},
	} {
		table, err := lease()
		require.NoError(t, err, road)
		require.True(t, value[bool](t, conn, same+table.SQL()), road)
		if road == "arrays" {
			require.NoError(t, pgtemp.Append(ctx, table, one))
			require.NoError(t, pgtemp.Append(ctx, table, heavy))
			require.True(t, value[bool](t, conn, same+table.SQL()), "Append")
		}
		table.Release()
	}
	for _, mode := range execModes {
		if mode == pgx.QueryExecModeSimpleProtocol && value[string](t, conn, "SHOW standard_conforming_strings") == "off" {
			continue // pgx refuses it
		}
		got, err := collect[bool](pgtemp.Query(ctx, conn, one, same+pgtemp.Input, mode, typed))
		require.NoError(t, err, mode)
		require.Equal(t, []bool{true}, got, mode)
	}
	exec(t, conn, "DROP TABLE IF EXISTS target; CREATE TABLE target (id int PRIMARY KEY, v "+sqlType+", tags text[], pad text)")
	upsert(t, conn, "target", one)
	require.True(t, value[bool](t, conn, same+"target"), "Upsert")
}

func TestStoredValuesDependOnNoSetting(t *testing.T) {
	t.Parallel()
	word := "NULL"
	moment := time.Date(2024, 3, 2, 23, 30, 0, 0, time.UTC)
	mixed := pgtype.Interval{Months: -1, Days: 2, Microseconds: 3_000_000, Valid: true}
	const mixedSQL = "make_interval(months => -1, days => 2, secs => 3)"
	for name, test := range map[string]func(*testing.T, *pgtemp.Conn){
		"NULL":          func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, (*string)(nil), "text", "NULL") },
		"the word NULL": func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, word, "text", "'NULL'") },
		"NULL element": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, []*string{nil, &word}, "text[]", "ARRAY[NULL, 'NULL']")
		},
		"NULL in two dimensions": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, [][]*int32{{nil}, {new(int32)}}, "int[]", "ARRAY[[NULL::int], [0]]")
		},
		"NULL beside a length": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, []*string{nil, &word}, "varchar(4)[]", "ARRAY[NULL, 'NULL']")
		},
		"NULL beside a domain": func(t *testing.T, c *pgtemp.Conn) {
			exec(t, c, "CREATE DOMAIN code AS varchar(3)")
			storedAs(t, c, []*string{nil, new(string)}, "code[]", "ARRAY[NULL, '']")
			_, err := pgtemp.Load(ctx, c, [][]*string{{nil, &word}}, pgtemp.Type("value", "code[]"))
			requireCode(t, err, "22001")
		},
		"NULL beside JSON": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, []map[string]int{nil, {"a": 1}}, "jsonb[]", `ARRAY[NULL, '{"a": 1}']`)
		},
		"interval": func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, mixed, "interval", mixedSQL) },
		"intervals": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, []pgtype.Interval{mixed}, "interval[]", "ARRAY["+mixedSQL+"]")
		},
		"duration": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, -25*time.Hour-time.Second, "interval", "make_interval(secs => -90001)")
		},
		"date":      func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, moment, "date", "make_date(2024, 3, 2)") },
		"timestamp": func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, moment, "timestamptz", "'2024-03-02 23:30Z'") },
		"float":     func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, 0.1234567890123, "float8", "0.1234567890123") },
		"number with a String method": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, pennies(150), "int8", "150")
			storedAs(t, c, []pennies{150}, "numeric[]", "ARRAY[150]")
		},
		"money": func(t *testing.T, c *pgtemp.Conn) { storedAs(t, c, 12.5, "money", "12.5") },
		"backslashes": func(t *testing.T, c *pgtemp.Conn) {
			exec(t, c, "SET standard_conforming_strings = off")
			storedAs(t, c, []byte{0, '\\'}, "bytea", "decode('005c', 'hex')")
			storedAs(t, c, []string{`\`}, "text[]", "ARRAY[chr(92)]")
		},
		"the user's own date": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, "02/03/2024", "date", "make_date(2024, 3, 2)")
		},
		"the user's own time": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, "2024-03-02 05:45:00", "timestamptz", "'2024-03-02 00:00Z'")
		},
		"the user's own interval": func(t *testing.T, c *pgtemp.Conn) {
			storedAs(t, c, "-1 2:00:00", "interval", "make_interval(days => -1, hours => -2)")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			exec(t, conn, unusualSettings)
			test(t, conn)
		})
	}
}

func TestCopyLeavesArrayNullsAsItWas(t *testing.T) {
	t.Parallel()
	tx := begin(t, connect(t))
	exec(t, tx, "SET LOCAL array_nulls = off")
	_, err := pgtemp.LoadSeq(ctx, tx, once(t, make([][]*string, large)))
	require.NoError(t, err)
	require.Equal(t, "off", value[string](t, tx, "SHOW array_nulls"))
}

func TestClientEncodingAppliesAsToAPlainParameter(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "SET client_encoding = SJIS")
	const table = "\x95\x5c" // its second byte is a backslash in ASCII
	for _, size := range []int{1, large} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			loaded := loadRows(t, conn, slices.Repeat([]string{table}, size))
			require.True(t, value[bool](t, conn, "SELECT bool_and(value = $1) FROM "+loaded.SQL(), table))
			_, err := pgtemp.Load(ctx, conn, slices.Repeat([]struct {
				Text string
				Tags []string
			}{{Text: table}}, size))
			require.ErrorContains(t, err, "client_encoding")
		})
	}
}
