package fold_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

// valuer is a driver.Valuer that gives its value, or fails with it if that is an error.
type valuer struct{ value driver.Value }

func (v valuer) Value() (driver.Value, error) {
	if err, ok := v.value.(error); ok {
		return nil, err
	}
	return v.value, nil
}

type label string

var noon = time.Date(2024, 2, 29, 23, 30, 0, 123456789, time.FixedZone("", -7*3600))

const userTypes = `CREATE TYPE mood AS ENUM ('sad', 'ok', 'NULL');
CREATE TYPE pair AS (n int, s varchar(3));
CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'bad');
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE DOMAIN numbers AS int[];`

// columnTypes has values that each type takes, and odd ones that it may refuse.
var columnTypes = []struct {
	name       string
	usual, odd []any
}{
	{"int", []any{1, int64(2), uint8(3), "4", " 5 ", new(int), valuer{int64(6)}, valuer{"7"}, sql.NullInt64{Int64: 8, Valid: true}, 9.0},
		[]any{int64(1) << 40, "x", "99999999999", 1.5, true, valuer{errors.New("no")}}},
	{"bigint", []any{1, uint(1) << 62, int64(math.MinInt64), uint(3), int32(4), uint64(5)}, []any{uint64(math.MaxUint64), uint(math.MaxUint), "6", label("7")}},
	{"numeric(5,2)", []any{1, 1.005, "2.345", valuer{"3.14159"}, float32(0.1), "NaN"}, []any{1000, "1e9", math.Inf(1)}},
	{"real", []any{0.1, float32(0.1), "0.1", 16777217, math.NaN()}, []any{1e300, "1e300", 1e-300}},
	{"bool", []any{true, false, "yes", sql.NullBool{Valid: true}}, []any{1, "maybe"}},
	{"text", []any{"", "a", "NULL", `"{,}\`, " é ", "it's", []byte("b"), label("c"), valuer{"d"}}, []any{1, "\x00", "\xff", noon}},
	{`text COLLATE "C"`, []any{"a", "A", "b"}, []any{"é"}},
	{"varchar(3)", []any{"a", "abc", "abc  ", "ééé"}, []any{"abcd"}},
	{"char(3)", []any{"a", "a ", "abc", "abc  "}, []any{"abcd"}},
	{"name", []any{"a", strings.Repeat("n", 70)}, []any{[]byte(strings.Repeat("n", 70))}},
	{"bit(3)", []any{"101", "000"}, []any{"1", "1010"}},
	{"bytea", []any{[]byte{}, []byte{0, '\\', 255}, `\x01`, "a", valuer{[]byte{2}}}, []any{`\xz`, 1}},
	{"uuid", []any{[16]byte{1}, "02000000-0000-0000-0000-000000000000", valuer{"03000000-0000-0000-0000-000000000000"}}, []any{make([]byte, 16), "x"}},
	{"date", []any{noon, "2024-03-01", "infinity", &noon}, []any{"2023-02-29", time.Time{}}},
	{"timestamp(0)", []any{noon, noon.UTC(), "2024-03-01 01:02:03.6+05", sql.NullTime{Time: noon, Valid: true}}, []any{"x"}},
	{"timestamptz", []any{noon, time.Time{}, "2024-03-01", valuer{noon}}, []any{1}},
	{"interval hour", []any{time.Hour, "1", "90 minutes"}, []any{"x"}},
	{"inet", []any{netip.MustParseAddr("10.0.0.1"), "10.0.0.0/8"}, []any{"x"}},
	{"jsonb", []any{`{"a": "\"\\"}`, []byte(`[1]`), "null", valuer{`2`}}, []any{"{", map[string]any{"a": 1}, 3}},
	{"json", []any{`{"a":  1}`, []byte(`[1]`)}, []any{"{"}},
	{"box", []any{"(1,1),(0,0)", "(2,2),(0,0)"}, []any{"x"}},
	{"int[]", []any{[]int32{1, 2}, []int64{}, "{{1},{2}}", "[0:0]={1}", valuer{"{3,NULL}"}}, []any{"{x}", [][]int32{{1}, {2}}}},
	{"varchar(3)[]", []any{[]string{"a", `"`, "{,"}, "{b}"}, []any{[]string{"abcd"}}},
	{"timestamp[]", []any{[]time.Time{noon}, []*time.Time{nil, &noon}}, []any{[]string{"2024-01-01"}, []any{noon, "x"}}},
	{"real[]", []any{[]float32{0.1}, []float64{0.1, math.NaN()}}, []any{[]float64{1e300}, []int{1}}},
	{"uuid[]", []any{[][16]byte{{1}}, "{}"}, []any{[][]byte{make([]byte, 16)}}},
	{"bytea[]", []any{[][]byte{{0, '"'}, nil, {}}, "{}"}, []any{[]string{"a"}}},
	{"mood", []any{"sad", "NULL", label("ok"), valuer{"ok"}}, []any{"glad", 1}},
	{"mood[]", []any{"{sad,ok}", "{}"}, []any{"{glad}", []string{"ok"}}},
	{"pair", []any{"(1,a)", "(,)", `(2,"""")`}, []any{"(1,abcd)", "x"}},
	{"code", []any{"a", "abc ", label("b")}, []any{"abcd", "bad"}},
	{"positive", []any{1, "2", int64(3)}, []any{0, 1.5}},
	{"numbers", []any{"{1,2}", "{}"}, []any{[]int32{1}, "x"}},
}

var nulls = []any{nil, (*int)(nil), sql.NullString{}, valuer{}, []byte(nil)}

// draw returns a list's values. At most one is NULL or odd, so that only one error is possible.
func draw(r *rand.Rand, usual, odd []any) []any {
	pool := []any{usual[r.IntN(len(usual))]}
	for range r.IntN(4) {
		pool = append(pool, usual[r.IntN(len(usual))])
	}
	values := make([]any, long+r.IntN(8))
	for i := range values {
		values[i] = pool[r.IntN(len(pool))]
	}
	switch r.IntN(3) {
	case 0:
		values[r.IntN(len(values))] = odd[r.IntN(len(odd))]
	case 1:
		values[r.IntN(len(values))] = nulls[r.IntN(len(nulls))]
	}
	return values
}

func TestValuesMeanWhatTheyDoToPgx(t *testing.T) {
	t.Parallel()
	conn := connect(t, userTypes)
	statements, folded := 0, 0
	for seed, column := range columnTypes {
		t.Run(column.name, func(t *testing.T) {
			table := fmt.Sprint("t", seed)
			exec(t, conn, "CREATE TABLE "+table+" (id serial, v "+column.name+", w "+column.name+")")
			for _, value := range column.usual {
				_, err := conn.Exec(t.Context(), "INSERT INTO "+table+" (v, w) VALUES ($1, $2)", value, column.usual[0])
				require.NoError(t, err)
			}
			r := rand.New(rand.NewPCG(1, uint64(seed)))
			for round := range pgtest.ShortOrSoak(len(modes), 500) {
				values := draw(r, column.usual, column.odd)
				pairs := len(values) / 2
				sql := "SELECT id, v IN (" + repeat("?", len(values)) + ") FROM " + table + " ORDER BY id"
				switch r.IntN(5) {
				case 0:
					sql = strings.Replace(sql, " IN ", " NOT IN ", 1)
				case 1:
					values = values[:2*pairs]
					sql = "SELECT id, (v, w) IN (" + repeat("(?,?)", pairs) + ") FROM " + table + " ORDER BY id"
				case 2, 3:
					values = values[:2*pairs]
					sql = "INSERT INTO " + table + " (v, w) VALUES " + repeat("(?,?)", pairs) + " RETURNING id, v::text, w::text"
				}
				args := append([]any{modes[round%len(modes)]}, values...)
				_, wasFolded := compare(t, conn, "SELECT setval('"+table+"_id_seq', 100)", number(sql), args)
				statements++
				if wasFolded {
					folded++
				}
			}
		})
	}
	require.GreaterOrEqual(t, folded, statements*3/4)
}

func TestRegisteredTypesAreFolded(t *testing.T) {
	t.Parallel()
	conn := connect(t, userTypes+"CREATE TABLE t (m mood, p pair, n positive)")
	for _, name := range []string{"mood", "_mood", "pair", "_pair", "positive"} {
		loaded, err := conn.LoadType(t.Context(), name)
		require.NoError(t, err)
		conn.TypeMap().RegisterType(loaded)
	}
	type pair struct {
		N int
		S *string
	}
	quote := `",`
	args := []any{pgx.QueryExecModeCacheStatement}
	for i := range long / 2 {
		args = append(args, label("ok"), pair{i, &quote}, i+1, nil, pair{}, "1")
	}
	want, folded := compare(t, conn, "", number("INSERT INTO t VALUES "+repeat("(?,?,?)", long)+" RETURNING t::text"), args)
	require.True(t, folded)
	require.Len(t, want.Rows, long)
}
