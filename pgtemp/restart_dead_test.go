package pgtemp_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestRestartAfterTheBackendDied(t *testing.T) {
	t.Parallel()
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
			before := pid(t, conn)
			tx := begin(t, conn)

			disaster(t, primary, standby, conn)
			require.NoError(t, conn.Restart(ctx))
			require.NotEqual(t, before, pid(t, conn))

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

func TestDeadBackendWhoseSettingsMayHaveChangedUnseenIsNotReplaced(t *testing.T) {
	t.Parallel()
	newDatabase := databases(t)
	const unknown = `HookRestores("*", "role", "search_path")`
	for name, test := range map[string]struct {
		function, call, wayOut string
		raw                    bool
	}{
		"DO sets the role":           {call: "DO $$ BEGIN SET ROLE tenant; END $$", wayOut: `HookRestores("role")`},
		"DO with dynamic SQL":        {call: "DO $$ BEGIN EXECUTE 'SE' || 'T ROLE tenant'; END $$", wayOut: unknown},
		"function sets the role":     {function: plpgsql("SET ROLE tenant"), wayOut: `HookRestores("role")`},
		"standard body":              {function: "RETURN set_config('role', 'tenant', false)", wayOut: `HookRestores("role")`},
		"function sets the user":     {function: plpgsql("SET SESSION AUTHORIZATION tenant"), wayOut: `HookRestores("role")`},
		"function sets the path":     {function: plpgsql("SET search_path = secret"), wayOut: `HookRestores("search_path")`},
		"function sets the tenant":   {function: plpgsql("SET app.tenant = secret"), wayOut: `HookRestores("app.tenant")`},
		"function resets everything": {function: plpgsql("RESET ALL"), wayOut: unknown},
		"temporary function": {
			call:   "CREATE FUNCTION pg_temp.f() RETURNS text " + plpgsql("SET search_path = secret") + "; SELECT pg_temp.f()",
			wayOut: `HookRestores("search_path")`,
		},
		"UPDATE of pg_settings": {call: "UPDATE pg_settings SET setting = 'secret' WHERE name = 'search_path'", wayOut: unknown},
		"COMMIT AND CHAIN":      {call: "BEGIN; SET ROLE tenant; COMMIT AND CHAIN", wayOut: `HookRestores("role")`},
		"through Conn":          {call: "SET app.tenant = secret", raw: true, wayOut: unknown},
	} {
		t.Run(name, func(t *testing.T) {
			url := newDatabase(t)
			conn := connectTo(t, url)
			switch {
			case test.function != "":
				exec(t, plain(t, url), "CREATE FUNCTION f() RETURNS text "+test.function)
				exec(t, conn, "SELECT f()")
			case test.raw:
				exec(t, conn.Conn(), test.call)
			default:
				exec(t, conn, test.call)
			}
			kill(t, url, conn)
			refused(t, conn, test.wayOut)
			require.True(t, conn.IsClosed())
		})
	}
}

func TestDeadBackendIsReplacedWhereItsRoleIsKnown(t *testing.T) {
	t.Parallel()
	newDatabase := databases(t)
	replace := func(t *testing.T, url string, conn *pgtemp.Conn, wantRole string) {
		t.Helper()
		kill(t, url, conn)
		require.NoError(t, conn.Restart(ctx))
		require.Equal(t, wantRole, currentUser(t, conn))
	}

	t.Run("the hook restores it", func(t *testing.T) {
		url := newDatabase(t)
		role := "NONE"
		conn := connectTo(t, url, pgtemp.HookRestores("role"), pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error {
			return execErr(conn, "SET ROLE "+role)
		}))
		exec(t, conn, "SET work_mem = '9MB'")
		exec(t, conn, "DO $$ BEGIN SET ROLE tenant; END $$")
		role = "tenant"
		replace(t, url, conn, "tenant")
		require.Equal(t, "9MB", value[string](t, conn, "SHOW work_mem"))
	})
	t.Run("everything is declared", func(t *testing.T) {
		url := newDatabase(t)
		conn := connectTo(t, url, pgtemp.HookRestores("*", "role", "search_path"))
		exec(t, conn, "SET ROLE tenant")
		exec(t, conn.Conn(), "SELECT")
		replace(t, url, conn, "tenant")
	})
	t.Run("an earlier restart read it", func(t *testing.T) {
		url := newDatabase(t)
		conn := connectTo(t, url)
		exec(t, conn.Conn(), "SET ROLE tenant")
		restart(t, conn)
		replace(t, url, conn, "tenant")
	})
	t.Run("the change was not committed", func(t *testing.T) {
		url := newDatabase(t)
		conn := connectTo(t, url)
		exec(t, conn, "SET SESSION AUTHORIZATION tenant")
		exec(t, conn, "BEGIN; RESET SESSION AUTHORIZATION")
		replace(t, url, conn, "tenant")
	})
	t.Run("code changes nothing that lasts", func(t *testing.T) {
		url := newDatabase(t)
		conn := connectTo(t, url)
		exec(t, conn, "CREATE FUNCTION f() RETURNS text SET search_path = public "+plpgsql(
			"UPDATE users SET role = 'x'; SET LOCAL ROLE tenant; PERFORM set_config('app.tenant', lower('X'), true)"))
		replace(t, url, conn, "postgres")
	})
}

func TestDeadBackendIsNotReplacedAfterRowsGaveOutItsConnection(t *testing.T) {
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	rows, err := conn.Query(ctx, "SELECT")
	require.NoError(t, err)
	rows.Close()
	exec(t, rows.Conn(), "SET search_path = secret")
	kill(t, url, conn)
	refused(t, conn, "Conn()")
}

func TestDeclaringCustomSettingsDoesNotDeclareTheRole(t *testing.T) {
	t.Parallel()
	url := databases(t)(t)
	conn := connectTo(t, url, pgtemp.HookRestores("*"))
	exec(t, conn, "DO $$ BEGIN SET ROLE tenant; END $$")
	kill(t, url, conn)
	refused(t, conn, `HookRestores("role")`)
}

func TestRestartPolicyLeavesADeadBackendDead(t *testing.T) {
	url := pgtest.URL(t)
	conn := connectTo(t, url, pgtemp.RestartAfter(0, 1))
	backend := pid(t, conn)
	exec(t, conn, "SELECT pg_advisory_lock(pg_backend_pid())")
	load(t, conn, 1)
	require.True(t, value[bool](t, plain(t, url), "SELECT pg_terminate_backend($1, 10000)", backend))

	require.Error(t, execErr(conn, "SELECT"), "the statement would run without the lock")
	require.Zero(t, conn.Stats().Restarts)
}
