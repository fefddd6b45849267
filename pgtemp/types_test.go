package pgtemp_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type (
	mood   string
	cents  int64
	uuid   [16]byte
	level  int      // stored as a word
	labels []string // stored as an array literal, like pq.StringArray
	secret struct{ text string }
	ulid   [16]byte // stored as its bytes
	stamp  struct{ text string }
	bag    []string // stored as JSON
	csv    []string // stored with commas between
	words  []byte   // stored as a string
	blob   []byte   // stored as bytes
	doc    []byte   // JSON stored as a string, like GORM's
	tagSet struct{ tags labels }
	prefs  struct {
		Theme string `json:",omitempty"`
	}
)

func (u ulid) Value() (driver.Value, error)  { return u[:], nil }
func (s stamp) Value() (driver.Value, error) { return s.text, nil }
func (b bag) Value() (driver.Value, error)   { return json.Marshal([]string(b)) }

func (s tagSet) Value() (driver.Value, error) { return s.tags.Value() }
func (c csv) Value() (driver.Value, error)    { return strings.Join(c, ","), nil }
func (b blob) Value() (driver.Value, error)   { return []byte(b), nil }
func (p prefs) Value() (driver.Value, error)  { return json.Marshal(p) }
func (d doc) Value() (driver.Value, error)    { return words(d).Value() }
func (d doc) MarshalJSON() ([]byte, error)    { return d, nil }

func (w words) Value() (driver.Value, error) {
	if len(w) == 0 {
		return sql.NullString{}.Value()
	}
	return string(w), nil
}

func (c cents) Value() (driver.Value, error)   { return fmt.Sprintf("%d.%02d", c/100, c%100), nil }
func (u uuid) Value() (driver.Value, error)    { return fmt.Sprintf("%x", u[:]), nil }
func (l level) Value() (driver.Value, error)   { return []string{"low", "high"}[l], nil }
func (l labels) Value() (driver.Value, error)  { return "{" + strings.Join(l, ",") + "}", nil }
func (s *secret) Value() (driver.Value, error) { return s.text, nil }

const userTypes = `SET TIME ZONE 'UTC'; CREATE TYPE mood AS ENUM ('calm', 'it''s "wild"'); CREATE TYPE point2 AS (x int, y text);
	CREATE DOMAIN price AS numeric(6,2) NOT NULL CHECK (VALUE >= 0); CREATE DOMAIN code AS varchar(3); CREATE DOMAIN happy AS mood`

// travels checks that a value arrives as want, with the type, by every road: arrays, COPY,
// a stream, an append, Query and Upsert. An empty sqlType leaves the type to inference.
func travels[V any](t *testing.T, conn *pgtemp.Conn, v V, sqlType, wantType, want string) {
	t.Helper()
	type row struct{ V V }
	one, many := []row{{v}}, slices.Repeat([]row{{v}}, large)
	var opts []pgtemp.Option
	if sqlType != "" {
		opts = append(opts, pgtemp.Type("v", sqlType))
	}
	const show = "SELECT DISTINCT pg_typeof(v)::text || ' ' || coalesce(v::text, 'NULL') FROM "
	wanted := []string{wantType + " " + want}

	streamed, err := pgtemp.LoadSeq(ctx, conn, once(t, many), opts...)
	require.NoError(t, err, wanted)
	require.NoError(t, pgtemp.Append(ctx, streamed, one))
	tables := []*pgtemp.Table{streamed, loadRows(t, conn, one, opts...), loadRows(t, conn, many, opts...)}
	for i, table := range tables {
		require.Equal(t, wanted, column[string](t, conn, show+table.SQL()), i)
		table.Release()
	}
	if sqlType == "" {
		got, err := collect[string](pgtemp.Query(ctx, conn, one, show+pgtemp.Input))
		require.NoError(t, err, wanted)
		require.Equal(t, wanted, got, "Query")
		sqlType = wantType
	}
	type keyed struct {
		ID int64
		V  V
	}
	exec(t, conn, "DROP TABLE IF EXISTS target; CREATE TABLE target (id int PRIMARY KEY, v "+sqlType+")")
	upsert(t, conn, "target", []keyed{{1, v}}, pgtemp.SkipUnchanged())
	require.Equal(t, wanted, column[string](t, conn, show+"target"), "Upsert")
}

func TestValuesAreStoredAlikeByEveryRoad(t *testing.T) {
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeSimpleProtocol} {
		config := parse(t, pgtest.URL(t))
		config.DefaultQueryExecMode = mode
		c := connectConfig(t, config)
		exec(t, c, userTypes)
		moment := time.Date(2024, 2, 29, 23, 30, 0, 123456789, time.FixedZone("", -3600))
		const awkward = "a\\b\t\"c\",{d}\n\r\\N é"
		const id = "01020000-0000-0000-0000-000000000000"

		travels(t, c, int64(math.MinInt64), "", "bigint", "-9223372036854775808")
		travels(t, c, int32(-1), "", "integer", "-1")
		travels(t, c, int16(-1), "", "smallint", "-1")
		travels(t, c, uint8(255), "", "bigint", "255")
		travels(t, c, uint64(math.MaxUint64), "numeric", "numeric", "18446744073709551615")
		travels(t, c, 0.1, "", "double precision", "0.1")
		travels(t, c, float32(math.Inf(-1)), "", "real", "-Infinity")
		travels(t, c, true, "", "boolean", "true")
		travels(t, c, awkward, "", "text", awkward)
		travels(t, c, "", "", "text", "")
		travels(t, c, "NULL", "", "text", "NULL")
		travels(t, c, []byte{0, '\\'}, "", "bytea", `\x005c`)
		travels(t, c, []byte{}, "", "bytea", `\x`)
		travels(t, c, []byte(nil), "", "bytea", "NULL")
		travels(t, c, (*int64)(nil), "", "bigint", "NULL")
		travels(t, c, &moment, "", "timestamp with time zone", "2024-03-01 00:30:00.123456+00")
		travels(t, c, moment, "timestamp(0)", "timestamp without time zone", "2024-02-29 23:30:00")
		travels(t, c, moment, "date", "date", "2024-02-29")
		travels(t, c, "Feb 29, 2024", "date", "date", "2024-02-29")
		travels(t, c, "10:00+02", "timetz", "time with time zone", "10:00:00+02")
		travels(t, c, 90*time.Minute, "", "interval", "01:30:00")
		travels(t, c, netip.MustParseAddr("::1"), "", "inet", "::1/128")
		travels(t, c, [16]byte{1, 2}, "", "uuid", id)
		travels(t, c, uuid{1, 2}, "", "uuid", id)
		travels(t, c, id, "uuid", "uuid", id)
		travels(t, c, "1.495", "numeric(4,2)", "numeric", "1.50")
		travels(t, c, pgtype.Numeric{Int: big.NewInt(150), Exp: -2, Valid: true}, "", "numeric", "1.50")
		travels(t, c, cents(150), "numeric", "numeric", "1.50")
		travels(t, c, pgtype.Bits{Valid: true}, "varbit", "bit varying", "")
		travels(t, c, "ab", "char(3)", "character", "ab")
		travels(t, c, json.RawMessage(`{"a":1.10}`), "", "jsonb", `{"a": 1.10}`)
		travels(t, c, map[string]int{"a": 1}, "", "jsonb", `{"a": 1}`)
		travels(t, c, struct{ A []int }{[]int{1}}, "jsonb", "jsonb", `{"A": [1]}`)
		travels(t, c, sql.NullString{}, "", "text", "NULL")
		travels(t, c, sql.NullInt32{Int32: 3, Valid: true}, "", "integer", "3")
		travels(t, c, sql.NullTime{Time: moment, Valid: true}, "", "timestamp with time zone", "2024-03-01 00:30:00.123456+00")
		travels(t, c, sql.Null[float64]{V: 2.5, Valid: true}, "", "double precision", "2.5")
		travels(t, c, level(1), "", "text", "high")
		travels(t, c, secret{"x"}, "", "text", "x")
		travels(t, c, labels{"a", "b"}, "", "text[]", "{a,b}")
		travels(t, c, []string{`a"`, "NULL", ""}, "", "text[]", `{"a\"","NULL",""}`)
		travels(t, c, [][]int32{{1, 2}, {3, 4}}, "", "integer[]", "{{1,2},{3,4}}")
		travels(t, c, []*float64{nil}, "", "double precision[]", "{NULL}")
		travels(t, c, []time.Time{moment}, "", "timestamp with time zone[]", `{"2024-03-01 00:30:00.123456+00"}`)
		travels(t, c, []string{id}, "uuid[]", "uuid[]", "{"+id+"}")
		travels(t, c, mood(`it's "wild"`), "mood", "mood", `it's "wild"`)
		travels(t, c, []mood{"calm"}, "mood[]", "mood[]", "{calm}")
		travels(t, c, "calm", "happy", "happy", "calm")
		travels(t, c, 1.495, "price", "price", "1.50")
		travels(t, c, []float64{1.495}, "price[]", "price[]", "{1.50}")
		travels(t, c, "(1,a)", "point2", "point2", "(1,a)")
		travels(t, c, uint(7), "", "bigint", "7")
		travels(t, c, ulid{1, 2}, "", "uuid", id)
		travels(t, c, [2]byte{1, 2}, "", "bytea", `\x0102`)
		travels(t, c, bag{"a"}, "", "jsonb", `["a"]`)
		travels(t, c, tagSet{labels{"a", "b"}}, "", "text", "{a,b}")
		travels(t, c, csv{"a", "b"}, "", "text", "a,b")
		travels(t, c, words(`a\\b`), "", "text", `a\\b`)
		travels(t, c, blob(`\\`), "", "bytea", `\x5c5c`)
		travels(t, c, doc(`["a\\b\n"]`), "", "jsonb", `["a\\b\n"]`)
		travels(t, c, prefs{"dark"}, "", "jsonb", `{"Theme": "dark"}`)
		travels(t, c, []json.RawMessage{[]byte("1")}, "", "jsonb[]", "{1}")
		travels(t, c, sql.Null[time.Duration]{V: time.Hour, Valid: true}, "", "interval", "01:00:00")
		travels(t, c, &sql.Null[[16]byte]{V: [16]byte{1, 2}, Valid: true}, "", "uuid", id)
		travels(t, c, (*sql.NullInt64)(nil), "", "bigint", "NULL")
		travels(t, c, &[2]byte{1, 2}, "", "bytea", `\x0102`)
		travels(t, c, []*int32{nil}, "", "integer[]", "{NULL}")
		travels(t, c, [][]int32{{5}, {6}}, "", "integer[]", "{{5},{6}}") // after other slices for that type
		travels(t, c, new(map[string]int), "", "jsonb", "null")
		travels(t, c, big.NewInt(5), "numeric", "numeric", "5")
		travels(t, c, stamp{"1h30m"}, "interval", "interval", "01:30:00")
		travels(t, c, any("2024-02-29T00:00:00Z"), "timestamptz", "timestamp with time zone", "2024-02-29 00:00:00+00")
		travels(t, c, any("12"), "int", "integer", "12")
	}
}

func TestQueryAppliesModifiersAndDomainsLikeATable(t *testing.T) {
	type row struct {
		Price float64  `pgtemp:"price"`
		Rate  string   `pgtemp:"numeric(3,1)"`
		Code  string   `pgtemp:"code"`
		Short string   `pgtemp:"char(2)"`
		Tags  []string `pgtemp:"varchar(1)[]"`
		Mood  mood     `pgtemp:"mood"`
	}
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		exec(t, conn, userTypes)
		both := func(r row) (errs [2]error) {
			var got [2][]string
			got[0], errs[0] = collect[string](pgtemp.Query(ctx, conn, []row{r}, "SELECT t::text FROM "+pgtemp.Input+" t"))
			errs[1] = pgtemp.With(ctx, conn, []row{r}, func(tx pgx.Tx, table *pgtemp.Table) (err error) {
				got[1], err = collect[string](tx.Query(ctx, "SELECT t::text FROM "+table.SQL()+" t"))
				return err
			})
			require.Equal(t, got[0], got[1])
			return errs
		}
		good := row{1.495, "1.25", "abc", "a", []string{"x"}, "calm"}
		require.Equal(t, [2]error{}, both(good))
		for code, spoil := range map[string][]func(*row){
			"22001": {func(r *row) { r.Code = "abcd" }, func(r *row) { r.Short = "abc" }, func(r *row) { r.Tags = []string{"xy"} }},
			"23514": {func(r *row) { r.Price = -1 }},
			"22P02": {func(r *row) { r.Mood = "?" }},
		} {
			for _, fn := range spoil {
				bad := good
				fn(&bad)
				for _, err := range both(bad) {
					requireCode(t, err, code)
				}
			}
		}
	})
}

func TestTypeNameFollowsTheSearchPath(t *testing.T) {
	type row struct {
		Amount float64 `pgtemp:"amount"`
	}
	conn, elsewhere := connect(t), connect(t)
	exec(t, conn, "CREATE DOMAIN amount AS numeric(9,0)")
	exec(t, elsewhere, "CREATE DOMAIN amount AS float8")
	paths := map[string]string{"1": value[string](t, conn, "SHOW search_path"), "1.49": value[string](t, elsewhere, "SHOW search_path")}
	rows := []row{{1.49}}
	for road, get := range map[string]func(db) (*pgtemp.Table, error){
		"arrays": func(on db) (*pgtemp.Table, error) { return pgtemp.Load(ctx, on, rows) },
		"copy":   func(on db) (*pgtemp.Table, error) { return pgtemp.Load(ctx, on, slices.Repeat(rows, large)) },
		"stream": func(on db) (*pgtemp.Table, error) { return pgtemp.LoadSeq(ctx, on, once(t, rows)) },
		"query":  nil,
	} {
		for _, want := range []string{"1", "1.49", "1"} {
			tx := begin(t, conn)
			exec(t, tx, "SET LOCAL search_path = "+paths[want])
			if get == nil {
				got, err := collect[string](pgtemp.Query(ctx, tx, rows, "SELECT amount::text FROM "+pgtemp.Input))
				require.NoError(t, err)
				require.Equal(t, []string{want}, got)
			} else {
				table, err := get(tx)
				require.NoError(t, err, road)
				require.Equal(t, want, value[string](t, tx, "SELECT amount::text FROM "+table.SQL()), road)
				table.Release()
			}
			require.NoError(t, tx.Commit(ctx))
		}
	}
}

func TestFieldsBecomeColumns(t *testing.T) {
	type (
		audit struct {
			CreatedBy string
			ID        string // hidden by the outer field
		}
		Extra struct{ Note string }
		row   struct {
			audit
			*Extra
			ID         int32 `db:",omitempty"`
			HTTPStatus int16
			TagIDs     []int64
			Renamed    bool   `db:"Other"`
			Skipped    func() `db:"-"`
			hidden     chan int
		}
	)
	conn := connect(t)
	table := loadRows(t, conn, []*row{{audit: audit{"me", "no"}, ID: 1, hidden: nil}, {Extra: &Extra{"n"}, ID: 2}})
	require.Equal(t, []string{
		`{"created_by":"me","note":null,"id":1,"http_status":0,"tag_ids":null,"Other":false}`,
		`{"created_by":"","note":"n","id":2,"http_status":0,"tag_ids":null,"Other":false}`,
	}, column[string](t, conn, "SELECT to_json(t)::text FROM "+table.SQL()+" t ORDER BY id"))

	_, err := pgtemp.Load(ctx, conn, []*row{{}, nil})
	require.ErrorContains(t, err, "row 2 is a nil pointer")
	times := loadRows(t, conn, []*time.Time{nil, {}})
	require.Equal(t, 1, value[int](t, conn, "SELECT count(value) FROM "+times.SQL()))
}

func TestBadShapeIsRefusedWithItsCause(t *testing.T) {
	conn := connect(t)
	tx := begin(t, conn)
	refused := func(_ *pgtemp.Table, err error) error { return err }
	wide := make([]pgtemp.Column, 1601)
	for i := range wide {
		wide[i] = pgtemp.Column{Name: fmt.Sprint("c", i), Type: "bool"}
	}
	for want, err := range map[string]error{
		"field Address (struct { City string }); tag the field": refused(pgtemp.Load(ctx, tx, []struct{ Address struct{ City string } }{})),
		`pgtemp.Type("value"`:         refused(pgtemp.Load(ctx, tx, []any{1})),
		"no exported fields":          refused(pgtemp.Load(ctx, tx, []struct{ id int }{{id: 1}})),
		`type "nope" does not exist`:  refused(pgtemp.Load(ctx, tx, keys(), pgtemp.Type("id", "nope"))),
		`"other", which is not a col`: refused(pgtemp.Load(ctx, tx, keys(), pgtemp.Type("other", "int"))),
		`index column "other"`:        refused(pgtemp.Load(ctx, tx, keys(), pgtemp.Index("other"))),
		"at least one column":         refused(pgtemp.Load(ctx, tx, keys(), pgtemp.Index())),
		"these rows have 2":           refused(pgtemp.Load(ctx, tx, pairs(1), pgtemp.As("id"))),
		"64 bytes long":               refused(pgtemp.Load(ctx, tx, []int{}, pgtemp.As(strings.Repeat("é", 32)))),
		"NUL":                         refused(pgtemp.Load(ctx, tx, keys(), pgtemp.Named("a\x00b"))),
		"system column":               refused(pgtemp.Load(ctx, tx, []int{}, pgtemp.As("ctid"))),
		"out of range":                refused(pgtemp.Load(ctx, tx, []float64{1e300}, pgtemp.Type("value", "real"))),
		`"id" has no Type`:            refused(pgtemp.Create(ctx, tx, []pgtemp.Column{{Name: "id"}})),
		`type "hstore" does not`:      refused(pgtemp.Load(ctx, tx, []pgtype.Hstore{})),
		"not 1601":                    refused(pgtemp.Create(ctx, tx, wide)),
		"not 0":                       refused(pgtemp.Create(ctx, tx, nil)),
	} {
		require.ErrorContains(t, err, want)
	}
	widest, err := pgtemp.Create(ctx, tx, wide[:1600])
	require.NoError(t, err)
	widest.Release()
	require.NoError(t, tx.Commit(ctx))
	require.Equal(t, pgtemp.Stats{Idle: 1, Misses: 1}, conn.Stats())
}

func TestMalformedValueIsRefusedAndNeverMended(t *testing.T) {
	conn := connect(t)
	_, err := pgtemp.Load(ctx, conn, [][][]int32{{{1, 2}, {3, 4}}, {{1}, {2, 3}}})
	assert.ErrorContains(t, err, `row 2, column "value"`, "a ragged array")
	_, err = pgtemp.Load(ctx, conn, []struct{ V [][][]int32 }{{[][][]int32{{{1}, {2}}, {{3, 4}, {5, 6}}}}})
	assert.ErrorContains(t, err, `row 1, column "v"`, "ragged in its third dimension")
	_, err = pgtemp.Load(ctx, conn, []any{"01020000x0000x0000x0000x000000000000"}, pgtemp.Type("value", "uuid"))
	assert.ErrorContains(t, err, `row 1, column "value"`, "a UUID without its hyphens")
	const notUUID = "bob@example.com!" // as long as one
	_, err = pgtemp.Load(ctx, conn, []sql.NullString{{String: notUUID, Valid: true}}, pgtemp.Type("value", "uuid"))
	assert.ErrorContains(t, err, "uuid")
	_, err = pgtemp.Load(ctx, conn, []pgtype.Text{{String: notUUID, Valid: true}}, pgtemp.Type("value", "uuid"))
	assert.ErrorContains(t, err, "uuid")
	_, err = pgtemp.Load(ctx, conn, [][]float64{{1e300}}, pgtemp.Type("value", "real[]"))
	assert.ErrorContains(t, err, "out of range")
	_, err = pgtemp.Load(ctx, conn, []sql.NullFloat64{{Float64: 1e300, Valid: true}}, pgtemp.Type("value", "real"))
	assert.ErrorContains(t, err, "out of range")
	require.Empty(t, conn.Leases())
}
