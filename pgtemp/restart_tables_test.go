package pgtemp_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// allocated returns the bytes that fn allocates, which bounds what it can hold.
func allocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestRestartCarriesLiveLeases(t *testing.T) {
	conn := connect(t)
	exec(t, conn, "CREATE TYPE mood AS ENUM ('calm', 'wild')")
	type rich struct {
		ID    int64
		Mood  string   `pgtemp:"mood"`
		Moods []string `pgtemp:"mood[]"`
		Grid  [][]int32
	}
	var million *pgtemp.Table
	require.Less(t, allocated(func() {
		var err error
		million, err = pgtemp.LoadSeq(ctx, conn, func(yield func(key, error) bool) {
			for id := int64(1); id <= 1_000_000 && yield(key{id}, nil); id++ {
				continue
			}
		})
		require.NoError(t, err)
	}), uint64(4<<20), "the rows alone are 14 MB")
	defer million.Release()
	typed := loadRows(t, conn, []rich{{1, "calm", []string{"wild", "calm"}, [][]int32{{1}, {2}}}}, pgtemp.PrimaryKey("id"), pgtemp.Index("mood"))
	changed := load(t, conn, 1, 2)
	exec(t, conn, fmt.Sprintf(`UPDATE %s SET id = id * 10; CREATE INDEX ON %[1]s ((-id));
		ALTER TABLE %[1]s ADD note text COLLATE "C" NOT NULL DEFAULT 'x' CHECK (note <> ''), ADD twice int8 GENERATED ALWAYS AS (id * 2) STORED`, changed.SQL()))
	load(t, conn, 9).Release()
	describe := func() []string {
		return column[string](t, conn, `SELECT regexp_replace(indexdef, 'pg_temp_\d+', '') FROM pg_indexes WHERE schemaname = pg_my_temp_schema()::regnamespace::text
			UNION ALL SELECT t::text FROM `+typed.SQL()+` t UNION ALL SELECT t::text FROM `+changed.SQL()+` t ORDER BY 1`)
	}
	before := describe()

	require.Less(t, allocated(func() { restart(t, conn) }), uint64(4<<20))

	require.Equal(t, before, describe())
	require.Len(t, before, 6)
	require.EqualValues(t, 500_000_500_000, value[int64](t, conn, "SELECT sum(id)::int8 FROM "+million.SQL()))
	require.InEpsilon(t, 1e6, value[float64](t, conn, "SELECT reltuples FROM pg_class WHERE oid = $1::text::regclass", million.Name()), 0.05)
	require.ElementsMatch(t, []string{million.Name(), typed.Name(), changed.Name()}, tempTables(t, conn))
	requireCode(t, execErr(conn, "INSERT INTO "+changed.SQL()+" VALUES (1, '')"), "23514")
	require.NoError(t, pgtemp.Append(ctx, typed, []rich{{ID: 2, Mood: "wild"}}))

	million.Release()
	require.Equal(t, million.Name(), load(t, conn, upTo(large)...).Name(), "a moved table is pooled like any other")
}

func TestLeasesReleasedDuringARestart(t *testing.T) {
	conn := connect(t)
	var tables []*pgtemp.Table
	for i := range int64(30) {
		tables = append(tables, load(t, conn, i))
	}
	var timers sync.WaitGroup
	for i := 0; i < len(tables); i += 2 {
		timers.Add(1)
		time.AfterFunc(time.Duration(i)*3*time.Millisecond, func() {
			defer timers.Done()
			tables[i].Release()
		})
	}
	restart(t, conn)
	timers.Wait()

	for i := range 15 {
		load(t, conn, int64(100+i))
	}
	for i := 1; i < len(tables); i += 2 {
		holds(t, conn, tables[i], int64(i))
	}
	require.Len(t, conn.Leases(), 30)
	require.Len(t, tempTables(t, conn), 30)
}

func TestRestartMovesRowsWithoutTheUsersStatementTimeout(t *testing.T) {
	conn := connect(t)
	exec(t, conn, fmt.Sprintf(`SET statement_timeout = '1h';
		CREATE DOMAIN unhurried AS int8 CHECK (pg_backend_pid() = %d OR current_setting('statement_timeout') = '0')`, pid(t, conn)))
	table := loadRows(t, conn, keys(1), pgtemp.Type("id", "unhurried"))
	restart(t, conn)
	holds(t, conn, table, 1)
	require.Equal(t, "1h", value[string](t, conn, "SHOW statement_timeout"))
}

func TestRestartMovesALeaseWithItsOwnersComment(t *testing.T) {
	conn := connect(t)
	table := load(t, conn, 1)
	exec(t, conn, "COMMENT ON TABLE "+table.SQL()+" IS 'mine'")
	restart(t, conn)
	holds(t, conn, table, 1)
}

func TestRestartKeepsValuesUnderAnyOutputSettings(t *testing.T) {
	// aclitem has no binary form, so a table with such a column moves as text.
	for format, extra := range map[string]string{"binary": "int", "text": "aclitem"} {
		for _, setting := range []string{
			"extra_float_digits = -10", "DateStyle = 'SQL, DMY'; SET TIME ZONE 'Asia/Shanghai'", "IntervalStyle = sql_standard",
			"array_nulls = off", "client_encoding = LATIN1", "xmloption = document", "standard_conforming_strings = off",
			"default_transaction_read_only = on",
		} {
			t.Run(format+"/"+setting, func(t *testing.T) {
				conn := connect(t)
				table := load(t, conn, 1)
				exec(t, conn, "ALTER TABLE "+table.SQL()+" ADD extra "+extra+`,
					ADD f float8 DEFAULT '0.1234567890123456'::float8, ADD at timestamptz DEFAULT '2020-03-04 05:06:07+00',
					ADD span interval DEFAULT '-1 day +2 hours', ADD list text[] DEFAULT '{a,NULL}',
					ADD word text DEFAULT '日本\', ADD fragment xml DEFAULT 'a<b/>'`)
				rows := "SELECT t::text FROM " + table.SQL() + " t"
				want := value[string](t, conn, rows)

				exec(t, conn, "SET "+setting)
				restart(t, conn)
				exec(t, conn, "RESET ALL")

				exec(t, conn, "INSERT INTO "+table.SQL()+" (id) VALUES (1)")
				require.Equal(t, []string{want, want}, column[string](t, conn, rows), "the moved row, and one made of the defaults")
			})
		}
	}
}

func TestRestartNamesWhatIsAttachedToALease(t *testing.T) {
	for name, test := range map[string]struct{ sql, obstacle string }{
		"policy":             {"CREATE POLICY mine ON %s USING (true)", "policy"},
		"restrictive policy": {"CREATE POLICY pgtemp ON %s AS RESTRICTIVE USING (true)", "policy"},
		"no policy":          {"ALTER TABLE %s ENABLE ROW LEVEL SECURITY", "row-level security"},
		"forced":             {"ALTER TABLE %s FORCE ROW LEVEL SECURITY", "row-level security"},
		"rule":               {"CREATE RULE quiet AS ON DELETE TO %s DO INSTEAD NOTHING", "rule"},
		"parent":             {"CREATE TABLE parent (); ALTER TABLE %s INHERIT parent", "parent"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t)
			exec(t, conn, fmt.Sprintf(test.sql, load(t, conn, 1).SQL()))
			refused(t, conn, test.obstacle)
		})
	}
}

func TestRestartCopiesRowsAsTheTablesOwner(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, databases(t)(t))
	table := load(t, conn, 1, 2)
	exec(t, conn, fmt.Sprintf("ALTER TABLE %s ENABLE ROW LEVEL SECURITY; CREATE POLICY pgtemp ON %[1]s USING (false)", table.SQL()))

	exec(t, conn, "SET SESSION AUTHORIZATION tenant")
	refused(t, conn, "cannot become the owner")

	exec(t, conn, "RESET SESSION AUTHORIZATION; SET ROLE tenant")
	restart(t, conn)
	require.Equal(t, "tenant", currentUser(t, conn))
	exec(t, conn, "RESET ROLE")
	holds(t, conn, table, 1, 2)
	require.Equal(t, "postgres", value[string](t, conn, "SELECT relowner::regrole::text FROM pg_class WHERE oid = $1::text::regclass", table.Name()))
}

func TestMovedLeaseTakesAppendsOfEverySize(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := loadRows(t, conn, upTo(1))
	require.NoError(t, pgtemp.Append(ctx, table, upTo(2)))
	require.NoError(t, conn.Restart(ctx))
	require.NoError(t, pgtemp.Append(ctx, table, upTo(2)))
	require.NoError(t, pgtemp.Append(ctx, table, upTo(large)))
	require.Equal(t, 5+large, value[int](t, conn, "SELECT count(*) FROM "+table.SQL()))
}
