package pgtempbun_test

import (
	"database/sql"
	"encoding/json"
	"math"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempbun"
)

// cell is a model with one field of any type, whose zero leaves the value to the database.
type cell[V any] struct {
	bun.BaseModel `bun:"table:cells"`

	ID int64 `bun:",pk"`
	V  V     `bun:",nullzero"`
}

func ptrTo[T any](v T) *T { return &v }

// sameAsBun inserts the values and a zero into a column of that definition, as Bun does and as the verb does.
func sameAsBun[V any](definition string, values ...V) func(*testing.T, *bun.DB) {
	return func(t *testing.T, db *bun.DB) {
		ctx := t.Context()
		require.NoError(t, errOf(db.ExecContext(ctx, "DROP TABLE IF EXISTS cells; CREATE UNLOGGED TABLE cells (id int8, v "+definition+")")))
		want := []cell[V]{{ID: 1}}
		for _, value := range values {
			want = append(want, cell[V]{ID: int64(len(want) + 1), V: value})
		}
		got := slices.Clone(want)
		const drain = "WITH gone AS (DELETE FROM cells RETURNING *) SELECT gone::text FROM gone ORDER BY id"

		var leased []string
		require.NoError(t, pgtempbun.With(ctx, db, got[1:], func(tx bun.Tx, lease *pgtemp.Table) error {
			leased = column(t, tx, "SELECT l::text FROM "+lease.SQL()+" l ORDER BY id")
			return nil
		}))
		require.NoError(t, errOf(pgtempbun.Insert(ctx, db, got)))
		ours := column(t, db, drain)
		require.NoError(t, errOf(db.NewInsert().Model(&want).Comment(t.Name()).Exec(ctx)))
		require.Equal(t, column(t, db, drain), ours)
		require.Equal(t, ours[1:], leased, "With fills in no default, and otherwise holds the same")
		require.Equal(t, want, got)
	}
}

func TestValuesAreStoredAndReadBackAsBunDoes(t *testing.T) {
	t.Parallel()
	db := open(t, true)
	const noon = " DEFAULT '2020-06-01 12:00+02'"
	for name, compare := range map[string]func(*testing.T, *bun.DB){
		"string for a number":       sameAsBun("numeric DEFAULT 65", "66.50"),
		"string for a date":         sameAsBun("date"+noon, "2030-01-02"),
		"string for a uuid":         sameAsBun("uuid", "00000000-0000-0000-0000-000000000007"),
		"string for JSON":           sameAsBun("jsonb DEFAULT '{}'", `{"a": 1}`),
		"string for bytes":          sameAsBun("bytea", `a\\b`, `\x00ff`),
		"string for an array":       sameAsBun("int[] DEFAULT '{1}'", "{2,3}"),
		"string that is not UTF-8":  sameAsBun("text", "a\xffb"),
		"integer for text":          sameAsBun("text DEFAULT '7'", 8),
		"integer for numeric":       sameAsBun("numeric DEFAULT 7", ptrTo(8)),
		"large unsigned":            sameAsBun("numeric DEFAULT 7", uint64(math.MaxUint64)),
		"float for numeric":         sameAsBun("numeric DEFAULT 1.25", 0.1, 1e21, math.Inf(1)),
		"float pointer for numeric": sameAsBun("numeric(5,2) DEFAULT 1.25", ptrTo(1.005), ptrTo(0.0)),
		"float for real":            sameAsBun("real DEFAULT 0.1", 0.3),
		"float for text":            sameAsBun("text", 0.5),
		"float32":                   sameAsBun("float8 DEFAULT 1.25", float32(0.1)),
		"boolean pointer":           sameAsBun("bool DEFAULT true", ptrTo(false)),
		"boolean for text":          sameAsBun("text", true),
		"duration":                  sameAsBun("int8 DEFAULT 5", time.Minute),
		"timestamptz":               sameAsBun("timestamptz"+noon, evening),
		"timestamp":                 sameAsBun("timestamp"+noon, evening),
		"date":                      sameAsBun("date"+noon, ptrTo(evening)),
		"time of day":               sameAsBun("time", evening),
		"time of day with a zone":   sameAsBun("timetz", evening),
		"time for text":             sameAsBun("text", evening),
		"NullTime":                  sameAsBun("timestamp"+noon, bun.NullTime{Time: evening}),
		"empty NullString":          sameAsBun("text DEFAULT lower('A')", sql.NullString{Valid: true}),
		"Null":                      sameAsBun("int DEFAULT abs(4)", sql.Null[int64]{Valid: true}),
		"bytes":                     sameAsBun("bytea DEFAULT 'a'", []byte{}, []byte{0, 255}),
		"raw JSON":                  sameAsBun("jsonb DEFAULT '[]'", json.RawMessage(`{"a": 1}`)),
		"map":                       sameAsBun("json DEFAULT '{}'", map[string]any{"a": `'\`}),
		"struct":                    sameAsBun(`jsonb DEFAULT '{"Zip": 1}'`, &address{City: "Bern"}),
		"address":                   sameAsBun("inet", net.IPv4(192, 0, 2, 1)),
	} {
		t.Run(name, func(t *testing.T) { compare(t, db) })
	}
}
