package pgtempbun_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// user has a field of every kind that Bun treats in a way of its own.
type user struct {
	bun.BaseModel `bun:"table:users,alias:u"`

	ID      int64  `bun:",pk,autoincrement"`
	Email   string `bun:"mail"`
	Scratch string `bun:"-"`
	Shout   string `bun:",scanonly"`
	Origin  string `bun:",skipupdate"`
	Role    string `bun:",default:'member'"`
	Rank    int    `bun:",nullzero"`
	Nick    *string
	Age     *uint8
	Ratio   float32
	Active  bool
	Score   sql.NullFloat64
	Tags    []string `bun:",array"`
	Colors  []string `bun:",array,nullzero"`
	Labels  map[string]int
	Title   string     `bun:"type:jsonb"`
	Packed  address    `bun:"type:bytea,msgpack"`
	Host    netip.Addr `bun:"type:inet"`
	Mood    mood       `bun:"type:mood"`
	Photo   []byte
	Born    time.Time `bun:"type:date"`
	Home    address   `bun:"embed:home_"`
	Work    *address  `bun:"embed:work_"`
	Slug    string
	Pets    []pet `bun:"rel:has-many,join:id=user_id"`
	stamps
}

type stamps struct {
	CreatedAt time.Time `bun:",nullzero,default:make_date(2020, 1, 1)"`
	DeletedAt time.Time `bun:",soft_delete,nullzero"`
}

type address struct {
	City string
	Zip  int32
}

type pet struct {
	ID     int64 `bun:",pk"`
	UserID int64
}

type mood int

func (m mood) Value() (driver.Value, error) { return []string{"calm", "cross"}[m], nil }

func (u *user) BeforeAppendModel(_ context.Context, query bun.Query) error {
	if u != nil {
		u.Slug = fmt.Sprintf("%T of %s", query, u.Email)
	}
	return nil
}

const tables = `
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE UNLOGGED TABLE users (
	id bigserial PRIMARY KEY, mail text UNIQUE, shout text GENERATED ALWAYS AS (upper(mail)) STORED, origin text,
	role text DEFAULT 'member', rank int, nick text DEFAULT 'anon', age int2, ratio float4, active bool, score numeric,
	tags text[], colors text[] DEFAULT '{red}', labels jsonb, title jsonb, packed bytea, host inet, mood mood, photo bytea,
	born date, home_city text, home_zip int, work_city text, work_zip int, slug text,
	created_at timestamptz DEFAULT make_date(2020, 1, 1), deleted_at timestamptz
)`

// evening is on another day in UTC.
var evening = time.Date(2030, 1, 2, 23, 4, 5, 6789, time.FixedZone("west", -5*60*60))

// newUser returns a user whose fields, zero or not, vary with n.
func newUser(n, padding int) user {
	u := user{Email: fmt.Sprintf("User%d@example.com", n), Scratch: "x", Mood: mood(n % 2), Born: evening}
	u.Origin = fmt.Sprint("origin ", n)
	u.Host = netip.AddrFrom4([4]byte{192, 0, 2, byte(n)})
	u.Home = address{City: "L'Aquila" + strings.Repeat(".", padding), Zip: int32(n)}
	if n%2 == 0 {
		u.Role = "admin"
		u.Rank = n
		u.Ratio = -0.1
		u.Active = true
		u.Tags = []string{"it's", `"b\`, "NULL"}
		u.Labels = map[string]int{"o'clock": n}
		u.Work = &address{City: "Oslo"}
	}
	if n%3 == 0 {
		u.CreatedAt = evening
		u.Shout = "not written"
		u.Nick = new(string)
		u.Age = new(uint8)
		u.Score = sql.NullFloat64{Float64: 1.25, Valid: true}
		u.Colors = []string{"blue"}
		u.Title = "not JSON"
		u.Packed = address{City: "Bern"}
		u.Photo = []byte{0, 1, 255}
		u.Pets = []pet{{ID: 1}}
	}
	return u
}

// open returns a database with the tables in a schema of its own.
func open(t *testing.T, stdlib bool) *bun.DB {
	t.Helper()
	openSQL := func(url string) (*sql.DB, error) { return pgtempsql.Open(url) }
	if stdlib {
		openSQL = func(url string) (*sql.DB, error) { return sql.Open("pgx", url) }
	}
	sqlDB, err := openSQL(pgtest.URL(t))
	require.NoError(t, err)
	t.Cleanup(func() { sqlDB.Close() })
	_, err = sqlDB.ExecContext(t.Context(), tables)
	require.NoError(t, err)
	return bun.NewDB(sqlDB, pgdialect.New())
}

// column returns the first column of a query's rows.
func column(t *testing.T, db bun.IDB, query string) []string {
	t.Helper()
	var values []string
	require.NoError(t, db.NewRaw(query).Scan(t.Context(), &values))
	return values
}

// dump returns every stored user. Long text is cut to a hash, and the time of deletion to whether it is recent.
func dump(t *testing.T, db bun.IDB) []string {
	t.Helper()
	return column(t, db, `SELECT (to_jsonb(u) || jsonb_build_object(
		'home_city', md5(home_city), 'deleted_at', deleted_at > now() - interval '1 hour'))::text FROM users u ORDER BY id`)
}

func errOf[T any](_ T, err error) error { return err }
