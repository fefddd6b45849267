package pgtempgorm_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// user has a field of every kind that GORM treats in a way of its own.
type user struct {
	gorm.Model
	Email    string `gorm:"column:mail"`
	Scratch  string `gorm:"-"`
	Shout    string `gorm:"->;default:(-)"`
	Origin   string `gorm:"<-:create"`
	Editor   string `gorm:"<-:update"`
	Role     string `gorm:"default:member"`
	Rank     int    `gorm:"default:(6 * 7)"`
	Note     string `gorm:"default:null"`
	Nick     *string
	Score    sql.NullFloat64
	Tags     []string `gorm:"serializer:json"`
	Colors   []string `gorm:"serializer:json;default:(-)"`
	Settings document
	Mood     mood
	Photo    []byte
	SeenAt   int64    `gorm:"autoUpdateTime:milli"`
	Home     address  `gorm:"embedded;embeddedPrefix:home_"`
	Work     *address `gorm:"embedded;embeddedPrefix:work_"`
	Slug     string
	Pets     []pet

	Hooks []string `gorm:"-"`
}

type address struct {
	City string
	Zip  int32
}

type pet struct {
	ID     uint
	UserID uint
}

// document goes through GormValue, as the JSON of gorm.io/datatypes does.
type document string

func (d document) GormValue(context.Context, *gorm.DB) clause.Expr {
	if d == "" {
		return gorm.Expr("NULL")
	}
	return gorm.Expr("?", string(d))
}

type mood int

func (m mood) Value() (driver.Value, error) { return []string{"calm", "cross"}[m], nil }

func (u *user) ran(hook string) error {
	u.Hooks = append(u.Hooks, fmt.Sprint(hook, " ", u.ID))
	return nil
}

func (u *user) BeforeCreate(tx *gorm.DB) error {
	tx.Statement.SetColumn("Slug", strings.ToLower(u.Email))
	return u.ran("BeforeCreate")
}

func (u *user) BeforeUpdate(tx *gorm.DB) error {
	u.Slug = fmt.Sprint("changed: ", tx.Statement.Changed("Email"))
	return u.ran("BeforeUpdate")
}

func (u *user) BeforeSave(*gorm.DB) error  { return u.ran("BeforeSave") }
func (u *user) AfterCreate(*gorm.DB) error { return u.ran("AfterCreate") }
func (u *user) AfterUpdate(*gorm.DB) error { return u.ran("AfterUpdate") }
func (u *user) AfterSave(*gorm.DB) error   { return u.ran("AfterSave") }

const tables = `
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE UNLOGGED TABLE users (
	id bigserial PRIMARY KEY, created_at timestamptz, updated_at timestamptz, deleted_at timestamptz,
	mail text UNIQUE, shout text GENERATED ALWAYS AS (upper(mail)) STORED, origin text, editor text DEFAULT 'nobody',
	role text DEFAULT 'other', rank int DEFAULT 42, note text, nick text DEFAULT 'unused', score numeric,
	tags jsonb, colors jsonb DEFAULT '["red"]', settings jsonb, mood mood, photo bytea, seen_at bigint,
	home_city text, home_zip int, work_city text, work_zip int, slug text
)`

// newUser returns a user whose fields, zero or not, vary with n.
func newUser(n, padding int) user {
	u := user{Email: fmt.Sprintf("User%d@example.com", n), Scratch: "x", Mood: mood(n % 2)}
	u.Origin = fmt.Sprint("origin ", n)
	u.Home = address{City: "L'Aquila" + strings.Repeat(".", padding), Zip: int32(n)}
	if n%2 == 0 {
		u.Editor = "ann"
		u.Role = "admin"
		u.Rank = n
		u.Tags = []string{"a", `"b"`}
		u.Settings = `{"dark": true}`
		u.Work = &address{City: "Oslo"}
	}
	if n%3 == 0 {
		u.CreatedAt = clock.Add(-time.Hour)
		u.UpdatedAt = clock.Add(-time.Minute)
		u.Shout = "not written"
		u.Note = "a note"
		u.Nick = new(string)
		u.Score = sql.NullFloat64{Float64: 1.25, Valid: true}
		u.Colors = []string{"blue"}
		u.Photo = []byte{0, 1, 255}
		u.Pets = []pet{}
	}
	return u
}

var clock = time.Date(2030, 1, 2, 3, 4, 5, 6000, time.UTC)

// setup is a way to open a database.
type setup struct {
	stdlib, prepare bool
}

// open returns a database with the tables in a schema of its own.
func (s setup) open(t *testing.T) *gorm.DB {
	t.Helper()
	openSQL := func(url string) (*sql.DB, error) { return pgtempsql.Open(url) }
	if s.stdlib {
		openSQL = func(url string) (*sql.DB, error) { return sql.Open("pgx", url) }
	}
	sqlDB, err := openSQL(pgtest.URL(t))
	require.NoError(t, err)
	t.Cleanup(func() { sqlDB.Close() })
	_, err = sqlDB.ExecContext(t.Context(), tables)
	require.NoError(t, err)
	config := &gorm.Config{Logger: logger.Discard, PrepareStmt: s.prepare, NowFunc: func() time.Time { return clock }}
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), config)
	require.NoError(t, err)
	return db
}

// column returns the first column of a query's rows.
func column(t *testing.T, db *gorm.DB, query string) []string {
	t.Helper()
	var values []string
	require.NoError(t, db.Raw(query).Scan(&values).Error)
	return values
}

// dump returns every stored user, with long text cut to a hash.
func dump(t *testing.T, db *gorm.DB) []string {
	t.Helper()
	return column(t, db, "SELECT (to_jsonb(u) || jsonb_build_object('home_city', md5(home_city)))::text FROM users u ORDER BY id")
}
