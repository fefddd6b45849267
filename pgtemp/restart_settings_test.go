package pgtemp_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestRestartKeepsSettingsRoleAndPreparedStatements(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	exec(t, plain(t, server.URL()), "CREATE ROLE tenant; CREATE SCHEMA shop AUTHORIZATION tenant")
	for name, killed := range map[string]bool{"alive": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			conn := connectTo(t, server.URL(), pgtemp.TempBuffers("16MB"))
			conn.TypeMap().RegisterType(&pgtype.Type{Name: "mine", OID: 999_999, Codec: pgtype.TextCodec{}})
			exec(t, conn, `SET search_path = shop, "odd, name"; SET TIME ZONE 'Asia/Tokyo'; SET ROLE tenant; PREPARE seven AS SELECT 7`)
			exec(t, conn, "BEGIN; SET work_mem = '9MB'; COMMIT; BEGIN; SET work_mem = '1MB'; ROLLBACK")
			_, err := conn.Prepare(ctx, "double", "SELECT $1::int * 2")
			require.NoError(t, err)
			load(t, conn, 1)
			before := pid(t, conn)
			if killed {
				kill(t, server.URL(), conn)
			}
			require.NoError(t, conn.Restart(ctx))
			require.NotEqual(t, before, pid(t, conn))

			require.Equal(t, []string{`shop, "odd, name"`, "Asia/Tokyo", "tenant", "9MB", "16MB"},
				column[string](t, conn, "SELECT current_setting(unnest('{search_path,timezone,role,work_mem,temp_buffers}'::text[]))"))
			require.Equal(t, 6, value[int](t, conn, "double", 3))
			require.Equal(t, 7, value[int](t, conn, "EXECUTE seven"))
			_, registered := conn.TypeMap().TypeForName("mine")
			require.True(t, registered)
		})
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

func TestCustomSettingsOfTheHookStopARestartOnceCleared(t *testing.T) {
	t.Parallel()
	hook := hookSQL("SET app.tenant = 'acme'")
	url := ownServer(t).URL()
	exec(t, plain(t, url), "CREATE FUNCTION log_out() RETURNS text RETURN set_config('app.tenant', '', false)")
	conn, declared := connectTo(t, url, hook), connectTo(t, url, hook, pgtemp.HookRestores("*"))
	restart(t, conn)
	exec(t, conn, "SELECT log_out()")
	require.ErrorContains(t, conn.Restart(ctx), "the custom setting app.tenant (")
	exec(t, declared, "SELECT log_out()")
	restart(t, declared)
}

func TestCustomSettingsThatARestartKeepsDoNotStopIt(t *testing.T) {
	t.Parallel()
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

func TestRestartKeepsAResetOfWhatTheHookSets(t *testing.T) {
	t.Parallel()
	url := databases(t)(t)
	for name, killed := range map[string]bool{"alive": false, "killed": true} {
		t.Run(name, func(t *testing.T) {
			conn := connectTo(t, url, hookSQL("SET search_path = other; SET app.tenant = 'a'; SET ROLE tenant"))
			exec(t, conn, "RESET search_path; RESET app.tenant; RESET ROLE")
			if killed {
				kill(t, url, conn)
			}
			require.NoError(t, conn.Restart(ctx))
			require.Equal(t, []string{`"$user", public`, "", "none"},
				column[string](t, conn, "SELECT current_setting(unnest('{search_path,app.tenant,role}'::text[]))"))
		})
	}
}

func TestRestartKeepsAStatementThatReplacedTheHooks(t *testing.T) {
	conn := connect(t, hookSQL("PREPARE a AS SELECT 1; PREPARE b AS SELECT 1"))
	exec(t, conn, "DEALLOCATE a; DEALLOCATE b; PREPARE a AS SELECT 2")
	_, err := conn.Prepare(ctx, "b", "SELECT 3")
	require.NoError(t, err)
	restart(t, conn)
	require.Equal(t, 2, value[int](t, conn, "EXECUTE a"))
	require.Equal(t, 3, value[int](t, conn, "b"))
}
