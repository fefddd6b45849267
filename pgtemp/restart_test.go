package pgtemp_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func pid(t *testing.T, on db) int {
	t.Helper()
	return value[int](t, on, "SELECT pg_backend_pid()")
}

func restart(t *testing.T, conn *pgtemp.Conn) {
	t.Helper()
	before := conn.Conn().PgConn().PID()
	require.NoError(t, conn.Restart(ctx))
	require.NotEqualValues(t, before, pid(t, conn))
}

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

func TestFailedRestartLeavesTheOldBackendInUse(t *testing.T) {
	var hook func(*pgx.Conn) error
	var opened *pgx.Conn
	conn := connect(t, pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		if opened = conn; hook == nil {
			return nil
		}
		return hook(conn)
	}))
	table, backend := load(t, conn, upTo(50_000)...), pid(t, conn)
	for _, hook = range []func(*pgx.Conn) error{
		func(*pgx.Conn) error { return errors.New("no") },
		func(conn *pgx.Conn) error { return execErr(conn, "BEGIN") },
		func(conn *pgx.Conn) error { return execErr(conn, "CREATE TEMP TABLE "+table.Name()+" ()") },
	} {
		require.Error(t, conn.Restart(ctx))
		require.True(t, opened.IsClosed())
		require.Equal(t, backend, pid(t, conn))
		holds(t, conn, table, upTo(50_000)...)
	}
}

func TestRestartNamesItsObstacle(t *testing.T) {
	for obstacle, sql := range map[string][2]string{
		"transaction":   {"BEGIN", "COMMIT"},
		"advisory lock": {"SELECT pg_advisory_lock(pg_backend_pid())", "SELECT pg_advisory_unlock_all()"},
		"LISTEN news":   {"LISTEN news", "UNLISTEN *"},
		"cursor held":   {"DECLARE held CURSOR WITH HOLD FOR SELECT 1", "CLOSE held"},
		"table mine":    {"CREATE TEMP TABLE mine ()", "DROP TABLE mine"},
		"function":      {"CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1", "DROP FUNCTION pg_temp.f"},
		"app.tenant":    {"set App.Tenant = 'a'", "RESET app.tenant"},
		"a.b.c.d.e":     {"SET SESSION a.b.c.d.e = 'a'", "RESET a.b.c.d.e"},
		"app.Ü":         {"SET app.Ü = 'a'", "RESET App.Ü"},
		"app.user":      {"SELECT set_config('app.user', 'a', false)", "RESET ALL"},
	} {
		conn := connect(t)
		table := load(t, conn, 1)
		exec(t, conn, sql[0])
		err := conn.Restart(ctx)
		require.ErrorIs(t, err, pgtemp.ErrCannotRestart)
		require.ErrorContains(t, err, obstacle)
		exec(t, conn, sql[1])
		restart(t, conn)
		holds(t, conn, table, 1)
	}
	require.ErrorIs(t, pgtemp.Wrap(plain(t, pgtest.URL(t))).Restart(ctx), pgtemp.ErrCannotRestart)
}

func TestCustomSettingsStopARestartUnlessTheHookRestoresThem(t *testing.T) {
	conn := connect(t, pgtemp.HookRestores("app.tenant"), pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		return execErr(conn, "SET app.tenant = 'a'")
	}))
	exec(t, conn, "SET app.tenant = 'a'")
	exec(t, conn, "BEGIN; SET LOCAL app.x = 1; SELECT set_config('app.y', '1', true); COMMIT; BEGIN; SET app.z = 1; ROLLBACK")
	restart(t, conn)
	require.Equal(t, "a", value[string](t, conn, "SHOW app.tenant"))

	exec(t, conn, "SELECT set_config($1, $2, false)", "app.other", "b")
	require.ErrorContains(t, conn.Restart(ctx), "app.other")
	exec(t, conn, "RESET app.other; SELECT set_config('app.' || 'third', 'c', false)")
	require.ErrorContains(t, conn.Restart(ctx), "computed")
	exec(t, conn, "RESET ALL")
	restart(t, conn)
}

func TestCustomSettingsInOtherSpellings(t *testing.T) {
	config := parse(t, pgtest.URL(t))
	config.RuntimeParams["app.region"] = "north"
	conn := connectConfig(t, config, pgtemp.HookRestores("app.tenantId"))
	exec(t, conn, "SET app.tenantId = 1; SET app.region = 'south'; RESET App.Region")
	restart(t, conn)
	require.Equal(t, "north", value[string](t, conn, "SHOW app.region"))

	exec(t, conn, "SET app.region = ''")
	restart(t, conn)
	require.Empty(t, value[string](t, conn, "SHOW app.region"))

	exec(t, conn, "PREPARE become AS SELECT set_config('app.who', $1, false)")
	exec(t, conn, "EXECUTE become('me')")
	require.ErrorContains(t, conn.Restart(ctx), "app.who")
}

func TestCustomSettingsMadeByServerCodeStopARestart(t *testing.T) {
	plpgsql := func(sql string) string { return "LANGUAGE plpgsql AS $$ BEGIN " + sql + "; RETURN ''; END $$" }
	for name, test := range map[string]struct{ body, call string }{
		"set_config":     {`LANGUAGE sql AS $$ SELECT pg_catalog.SET_CONFIG ('App.Tenant', $1, false) $$`, "SELECT f('secret')"},
		"standard body":  {`RETURN set_config('app.tenant', $1, false)`, "SELECT f('secret')"},
		"SET":            {plpgsql(`SET SESSION "app"."tenant"='secret'`), "SELECT f('')"},
		"EXECUTE":        {plpgsql(`EXECUTE format('SET app.tenant TO %L', $1)`), "SELECT f('secret')"},
		"in a string":    {plpgsql(`EXECUTE 'SELECT set_config(''app.tenant'', ''secret'', false)'`), "SELECT f('')"},
		"DO":             {`RETURN ''`, `DO $$ BEGIN SET app.tenant = 'secret'; END $$`},
		"DO in a string": {`RETURN ''`, `DO 'BEGIN EXECUTE ''SET app.tenant = secret''; END'`},
		"quoted call":    {plpgsql(`PERFORM "set_config"(E'app.tenant', $1, false)`), "SELECT f('secret')"},
		"only read":      {`RETURN current_setting('app.tenant')`, `DO $$ BEGIN EXECUTE 'SET app.' || 'tenant = secret'; END $$`},
	} {
		t.Run(name, func(t *testing.T) {
			url := pgtest.URL(t)
			exec(t, plain(t, url), "CREATE FUNCTION f(text) RETURNS text "+test.body)
			conn := connectTo(t, url)
			table := load(t, conn, 1)
			exec(t, conn, test.call)
			err := conn.Restart(ctx)
			require.ErrorIs(t, err, pgtemp.ErrCannotRestart)
			require.ErrorContains(t, err, "the custom setting app.tenant (")
			require.NotContains(t, err.Error(), "secret")
			require.Equal(t, "secret", value[string](t, conn, "SHOW app.tenant"))

			exec(t, conn, "RESET app.tenant")
			restart(t, conn)
			holds(t, conn, table, 1)
		})
	}
}

func TestCustomSettingsThatPoliciesReadStopARestart(t *testing.T) {
	url := pgtest.URL(t)
	conn, migration := connectTo(t, url), plain(t, url)
	exec(t, migration, `CREATE TABLE orders (tenant text); CREATE POLICY own ON orders
		USING (current_setting(tenant, true) = 'x' AND current_setting(tenant)::int > 1 AND tenant = current_setting('app.Größe', true))
		WITH CHECK ((SELECT current_setting('app.writer'::varchar)::bool FROM orders))`)
	exec(t, migration, "BEGIN; DROP TABLE orders") // which the search must not wait for
	for _, name := range []string{"app.größe", "app.writer"} {
		exec(t, conn.Conn(), "SET "+name+" = true")
		require.ErrorContains(t, conn.Restart(ctx), "the custom setting "+name+" (")
		exec(t, conn.Conn(), "RESET "+name)
	}
	restart(t, conn)
	exec(t, migration, "COMMIT")
}

func TestCustomSettingsOfTheHookStopARestartOnceCleared(t *testing.T) {
	hook := pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error { return execErr(conn, "SET app.tenant = 'acme'") })
	url := pgtest.URL(t)
	exec(t, plain(t, url), "CREATE FUNCTION log_out() RETURNS text RETURN set_config('app.tenant', '', false)")
	conn, declared := connectTo(t, url, hook), connectTo(t, url, hook, pgtemp.HookRestores("*"))
	restart(t, conn)
	exec(t, conn, "SELECT log_out()")
	require.ErrorContains(t, conn.Restart(ctx), "the custom setting app.tenant (")
	exec(t, declared, "SELECT log_out()")
	restart(t, declared)
}

func TestCustomSettingsThatARestartKeepsDoNotStopIt(t *testing.T) {
	server := ownServer(t)
	admin := plain(t, server.URL())
	exec(t, admin, `CREATE ROLE tenant; ALTER DATABASE postgres SET app.region = 'north';
		CREATE FUNCTION read() RETURNS text LANGUAGE sql AS $$ SELECT concat_ws(' ', current_setting('app.region'),
			current_setting('app.hooked'), current_setting('app.declared'), current_setting('plpgsql.extra_errors', true)) $$;
		CREATE FUNCTION write() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
			SET plpgsql.extra_errors = 'all'; RETURN set_config('app.brief', 'x', true); END $$;
		CREATE FUNCTION unused() RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.never', 'x', false) $$`)
	backends := 0
	conn := connectTo(t, server.URL(), pgtemp.HookRestores("app.declared"), pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		backends++
		return execErr(conn, fmt.Sprint("SET app.hooked = 'same'; SET app.declared = ", backends))
	}))
	exec(t, conn, "SELECT write()")
	exec(t, conn, "DO $$ BEGIN ALTER DATABASE postgres SET app.region = 'south'; ALTER DATABASE postgres SET app.fresh = 'new'; END $$")
	restart(t, conn)
	require.Equal(t, "new", value[string](t, conn, "SHOW app.fresh"))
	require.Equal(t, "south same 2 all", value[string](t, conn, "SELECT read()"))

	// Nor does a setting that the role may not change, or code that it may not read.
	exec(t, admin, `CREATE FUNCTION hidden() RETURNS text RETURN current_setting('plpgsql.variable_conflict')`)
	exec(t, conn, "DO 'BEGIN END'; SET ROLE tenant")
	restart(t, conn)
	exec(t, admin, "REVOKE SELECT ON pg_proc FROM PUBLIC")
	restart(t, conn)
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

func TestClosedConnectionStaysClosed(t *testing.T) {
	conn := connect(t, pgtemp.RestartAfter(0, 1))
	table := loadRows(t, conn, keys(1), pgtemp.Refill(func(context.Context, *pgtemp.Table) error { return nil }))
	require.NoError(t, conn.Close(ctx))
	requireLost(t, pgtemp.Append(ctx, table, keys(2)), pgtemp.CauseClosed)
	require.Zero(t, conn.Stats().Restarts)
}

func kill(t *testing.T, url string, conn *pgtemp.Conn) {
	t.Helper()
	require.True(t, value[bool](t, plain(t, url), "SELECT pg_terminate_backend($1, 10000)", conn.Conn().PgConn().PID()))
}

func TestRestartKeepsSettingsRoleAndPreparedStatements(t *testing.T) {
	server := ownServer(t)
	exec(t, plain(t, server.URL()), "CREATE ROLE tenant; CREATE SCHEMA shop AUTHORIZATION tenant")
	for _, killed := range []bool{false, true} {
		conn := connectTo(t, server.URL(), pgtemp.TempBuffers("16MB"))
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "mine", OID: 999_999, Codec: pgtype.TextCodec{}})
		exec(t, conn, `SET search_path = shop, "odd, name"; SET TIME ZONE 'Asia/Tokyo'; SET ROLE tenant; PREPARE seven AS SELECT 7`)
		exec(t, conn, "BEGIN; SET work_mem = '9MB'; COMMIT; BEGIN; SET work_mem = '1MB'; ROLLBACK")
		_, err := conn.Prepare(ctx, "double", "SELECT $1::int * 2")
		require.NoError(t, err)
		load(t, conn, 1)
		if killed {
			kill(t, server.URL(), conn)
		}
		restart(t, conn)

		require.Equal(t, []string{`shop, "odd, name"`, "Asia/Tokyo", "tenant", "9MB", "16MB"},
			column[string](t, conn, "SELECT current_setting(unnest('{search_path,timezone,role,work_mem,temp_buffers}'::text[]))"))
		require.Equal(t, 6, value[int](t, conn, "double", 3))
		require.Equal(t, 7, value[int](t, conn, "EXECUTE seven"))
		_, registered := conn.TypeMap().TypeForName("mine")
		require.True(t, registered)
	}
}

func TestRestartKeepsWhatTheNewBackendCannotSeeYet(t *testing.T) {
	conn := connect(t)
	exec(t, conn, "DO 'BEGIN END'; SET plpgsql.print_strict_params = on")
	table := loadRows(t, conn, keys(1), pgtemp.Named("wanted"))
	_, err := conn.Prepare(ctx, "ids", "TABLE wanted")
	require.NoError(t, err)
	table.Release()
	restart(t, conn)
	restart(t, conn)
	require.Equal(t, "on", value[string](t, conn, "SHOW plpgsql.print_strict_params"))
	loadRows(t, conn, keys(2), pgtemp.Named("wanted"))
	require.Equal(t, 2, value[int](t, conn, "ids"))
}

func TestRestartAfterTheBackendDied(t *testing.T) {
	for name, disaster := range map[string]func(t *testing.T, primary, standby *pgtest.Server, conn *pgtemp.Conn){
		"killed": func(t *testing.T, primary, _ *pgtest.Server, conn *pgtemp.Conn) { kill(t, primary.URL(), conn) },
		"server restarted": func(t *testing.T, primary, _ *pgtest.Server, conn *pgtemp.Conn) {
			require.NoError(t, primary.Stop())
			require.Error(t, conn.Restart(ctx))
			require.NoError(t, primary.Start())
		},
		"standby promoted": func(t *testing.T, primary, standby *pgtest.Server, _ *pgtemp.Conn) {
			require.NoError(t, primary.Stop())
			require.NoError(t, standby.Promote())
		},
	} {
		t.Run(name, func(t *testing.T) {
			primary := ownServer(t)
			standby := pgtest.Own(primary.NewStandby())(t)
			conn := connectTo(t, strings.Replace(primary.URL(), primary.Addr(), standby.Addr()+","+primary.Addr(), 1)+"&target_session_attrs=read-write")
			doomed := load(t, conn, 1)
			rebuilt := loadRows(t, conn, keys(2), pgtemp.Refill(func(ctx context.Context, table *pgtemp.Table) error {
				return pgtemp.Append(ctx, table, keys(2))
			}))
			tx := begin(t, conn)

			disaster(t, primary, standby, conn)
			restart(t, conn)

			require.NoError(t, rebuilt.Err())
			holds(t, conn, rebuilt, 2)
			requireLost(t, doomed.Err(), pgtemp.CauseRestart)
			require.ErrorIs(t, execErr(tx, "SELECT 1"), pgx.ErrTxClosed, "the old transaction must not run on the new backend")
			holds(t, conn, load(t, conn, 3), 3)
		})
	}
}

func TestDeadConnectionLosesItsLeases(t *testing.T) {
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	used, other := load(t, conn, 1), load(t, conn, 2)
	kill(t, url, conn)
	requireLost(t, execErr(conn, "TABLE "+used.SQL()), pgtemp.CauseDead)
	requireLost(t, other.Err(), pgtemp.CauseDead)
	require.True(t, conn.IsClosed())
	require.Zero(t, conn.Stats().Idle)
}

func TestRestartPolicyWaitsForASafePoint(t *testing.T) {
	var seen events
	conn := connect(t, pgtemp.RestartAfter(0, 10), seen.option())
	kept, first := load(t, conn, 1), pid(t, conn)
	tx := begin(t, conn)
	for range 20 {
		load(t, tx, 2).Release()
	}
	require.Equal(t, first, pid(t, tx))
	require.NoError(t, tx.Commit(ctx))
	second := pid(t, conn)
	require.NotEqual(t, first, second)
	holds(t, conn, kept, 1)

	exec(t, conn, "LISTEN news")
	for range 20 {
		load(t, conn, 2).Release()
	}
	require.Equal(t, second, pid(t, conn))
	require.Len(t, seen.of(pgtemp.EventFailure), 1, "a refusal is reported, and not tried again at once")

	aged := connect(t, pgtemp.RestartAfter(time.Nanosecond, 0))
	require.NotEqual(t, pid(t, aged), pid(t, aged)) //nolint:testifylint // each call restarts
	require.NoError(t, pgtemp.With(ctx, aged, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
		holds(t, tx, table, 1)
		return nil
	}))
}
