package pgtempgorm_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempgorm"
)

// cell is a model with one field of any type, whose zero leaves the value to the database.
type cell[V any] struct {
	ID int64
	V  V `gorm:"type:any;default:(-)"`
	// Day is a string for a date, which makes the whole row travel as text.
	Day string
}

// level is a number in Go and a word in the database.
type level int

var levels = []string{"", "low", "high"}

func (l level) Value() (driver.Value, error) { return levels[l], nil }

func (l *level) Scan(stored any) error {
	*l = level(slices.Index(levels, fmt.Sprint(stored)))
	return nil
}

// shouted is in upper case only in the database.
type shouted string

func (s shouted) Value() (driver.Value, error) { return strings.ToUpper(string(s)), nil }

func (s *shouted) Scan(stored any) error {
	*s = shouted(strings.ToLower(fmt.Sprint(stored)))
	return nil
}

// sealed is its own serializer.
type sealed string

func (s sealed) Value(context.Context, *schema.Field, reflect.Value, any) (any, error) {
	return "sealed:" + string(s), nil
}

func (s *sealed) Scan(_ context.Context, _ *schema.Field, _ reflect.Value, stored any) error {
	*s = sealed(strings.TrimPrefix(fmt.Sprint(stored), "sealed:"))
	return nil
}

// byAddress has a Value method that GORM never reaches, since it passes the field by value.
type byAddress int64

func (b *byAddress) Value() (driver.Value, error) { return -int64(*b), nil }

// token is a UUID as the usual packages have it.
type token [16]byte

func (k token) Value() (driver.Value, error) {
	return fmt.Sprintf("%x-%x-%x-%x-%x", k[:4], k[4:6], k[6:8], k[8:10], k[10:]), nil
}

func (k *token) Scan(stored any) error {
	var raw []byte
	_, err := fmt.Sscanf(strings.ReplaceAll(fmt.Sprint(stored), "-", ""), "%x", &raw)
	copy(k[:], raw)
	return err
}

// evening is on another day in UTC.
var evening = time.Date(2030, 1, 2, 23, 4, 5, 6000, time.FixedZone("west", -5*60*60))

func ptrTo[T any](v T) *T { return &v }

// sameAsGORM inserts the values and a zero into a column of that definition, as GORM does and as the verb does.
func sameAsGORM[V any](definition string, values ...V) func(*testing.T, *gorm.DB) {
	return func(t *testing.T, db *gorm.DB) {
		table := strings.ReplaceAll(path.Base(t.Name()), "_", "")
		require.NoError(t, db.Exec("CREATE UNLOGGED TABLE ? (id int8, day date, v "+definition+")", clause.Table{Name: table}).Error)
		drain := `WITH gone AS (DELETE FROM "` + table + `" RETURNING *) SELECT gone::text FROM gone ORDER BY id`
		for _, omitted := range []string{"Day", "nothing"} {
			cells := db.Table(table).Omit(omitted).Session(&gorm.Session{})
			want := []cell[V]{{ID: 1, Day: "2030-01-02"}}
			for _, value := range values {
				want = append(want, cell[V]{ID: int64(len(want) + 1), V: value, Day: "2030-01-02"})
			}
			got := slices.Clone(want)

			require.NoError(t, cells.Create(&want).Error)
			stored := column(t, db, drain)
			require.NoError(t, errOf(pgtempgorm.Insert(cells, got)), "omitting "+omitted)
			require.Equal(t, stored, column(t, db, drain), "omitting "+omitted)
			require.Equal(t, want, got, "omitting "+omitted)
		}
	}
}

func TestValuesAreStoredAndReadBackAsGORMDoes(t *testing.T) {
	t.Parallel()
	db := setup{stdlib: true}.open(t)
	const noon = " DEFAULT '2020-06-01 12:00+02'"
	for name, compare := range map[string]func(*testing.T, *gorm.DB){
		"a number with a Scanner":   sameAsGORM("text DEFAULT 'low'", level(2)),
		"a string with a Scanner":   sameAsGORM("text DEFAULT 'HUSH'", shouted("hey")),
		"a pointer with a Scanner":  sameAsGORM("text DEFAULT 'low'", ptrTo(level(2))),
		"its own serializer":        sameAsGORM("text DEFAULT 'sealed:wax'", sealed("tin")),
		"Value on the pointer":      sameAsGORM("int8 DEFAULT 3", byAddress(5)),
		"uuid":                      sameAsGORM("uuid DEFAULT '00000000-0000-0000-0000-000000000007'", token{1, 2}),
		"uuid pointer":              sameAsGORM("uuid DEFAULT '00000000-0000-0000-0000-000000000007'", &token{1}),
		"string for a number":       sameAsGORM("int DEFAULT 65", "66"),
		"string pointer for number": sameAsGORM("int DEFAULT 65", ptrTo("66")),
		"string for a float":        sameAsGORM("float8 DEFAULT 1.25", "2.5"),
		"string for a date":         sameAsGORM("date"+noon, "2030-01-02"),
		"string for a boolean":      sameAsGORM("bool DEFAULT true", "false"),
		"string for JSON":           sameAsGORM("jsonb DEFAULT '{}'", `{"a": 1}`),
		"float for numeric":         sameAsGORM("numeric DEFAULT 1.25", 0.1, 1e21),
		"float pointer for numeric": sameAsGORM("numeric DEFAULT 1.25", ptrTo(0.1), ptrTo(0.0)),
		"float32":                   sameAsGORM("numeric DEFAULT 1.25", float32(0.1)),
		"integer for numeric":       sameAsGORM("numeric DEFAULT 7", ptrTo(8)),
		"large unsigned":            sameAsGORM("numeric DEFAULT 7", uint64(math.MaxUint64)),
		"boolean pointer":           sameAsGORM("bool DEFAULT true", ptrTo(false)),
		"duration":                  sameAsGORM("int8 DEFAULT 5", time.Minute),
		"number that prints":        sameAsGORM("int2 DEFAULT 5", time.March),
		"timestamptz":               sameAsGORM("timestamptz"+noon, evening),
		"timestamp":                 sameAsGORM("timestamp"+noon, evening),
		"date":                      sameAsGORM("date"+noon, &evening),
		"NullTime":                  sameAsGORM("timestamp"+noon, sql.NullTime{Time: evening, Valid: true}),
		"NullString":                sameAsGORM("text DEFAULT lower('A')", sql.NullString{Valid: true}),
		"Null":                      sameAsGORM("int DEFAULT abs(4)", sql.Null[int32]{Valid: true}),
		"bytes":                     sameAsGORM("bytea DEFAULT 'a'", []byte{}, []byte{0, 255}),
		"bytes for text":            sameAsGORM("text DEFAULT 'a'", []byte("b")),
		"raw JSON":                  sameAsGORM("jsonb DEFAULT '[]'", json.RawMessage(`{"a": 1}`)),
		"NULL":                      sameAsGORM("text", ptrTo("")),
	} {
		t.Run(name, func(t *testing.T) { compare(t, db) })
	}
}

type visit struct {
	ID        int64
	Day       time.Time      `gorm:"type:date"`
	Seen      *time.Time     `gorm:"type:timestamp"`
	Left      sql.NullTime   `gorm:"type:timestamp"`
	DeletedAt gorm.DeletedAt `gorm:"type:timestamp"`
}

func TestTimesLoseTheirZoneAsInGORM(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			sqlDB, err := sql.Open("pgx", pgtest.URL(t)+"&default_query_exec_mode="+mode)
			require.NoError(t, err)
			defer sqlDB.Close()
			db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{NowFunc: func() time.Time { return evening }})
			require.NoError(t, err)
			require.NoError(t, db.Migrator().CreateTable(&visit{}))
			visits := func() []visit {
				return []visit{{ID: 1, Day: evening, Seen: &evening, Left: sql.NullTime{Time: evening, Valid: true}}, {ID: 2}}
			}
			const drain = "WITH gone AS (DELETE FROM visits RETURNING *) SELECT gone::text FROM gone ORDER BY id"

			require.NoError(t, db.Create(visits()).Error)
			require.NoError(t, pgtempgorm.With(db, visits(), func(tx *gorm.DB, lease *pgtemp.Table) error {
				require.Empty(t, column(t, tx, "SELECT v::text FROM visits v EXCEPT SELECT l::text FROM "+lease.SQL()+" l"))
				return nil
			}))
			require.NoError(t, db.Delete(visits()).Error)
			want := column(t, db, drain)
			require.NoError(t, errOf(pgtempgorm.Insert(db, visits())))
			require.NoError(t, errOf(pgtempgorm.Delete(db, visits())))
			require.Equal(t, want, column(t, db, drain))
		})
	}
}
