package pgtemp_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func pid(t *testing.T, on db) int {
	t.Helper()
	return value[int](t, on, "SELECT pg_backend_pid()")
}

// restart moves a connection whose backend is alive.
func restart(t *testing.T, conn *pgtemp.Conn) {
	t.Helper()
	before := conn.Conn().PgConn().PID()
	require.NoError(t, conn.Restart(ctx))
	require.NotEqualValues(t, before, pid(t, conn))
}

// refused checks that Restart names the obstacle.
func refused(t *testing.T, conn *pgtemp.Conn, obstacle string) {
	t.Helper()
	err := conn.Restart(ctx)
	require.ErrorIs(t, err, pgtemp.ErrCannotRestart)
	require.ErrorContains(t, err, obstacle)
	require.NotContains(t, err.Error(), "secret")
}

// hookSQL runs sql on each new backend.
func hookSQL(sql string) pgtemp.ConnOption {
	return pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error { return execErr(conn, sql) })
}

// databases starts a server with the role tenant, and returns a function that makes a database
// on it. A restart reads all the code in its database, so a schema would not keep tests apart.
func databases(t *testing.T) func(t *testing.T) (url string) {
	t.Helper()
	server := ownServer(t)
	exec(t, plain(t, server.URL()), "CREATE ROLE tenant")
	var count atomic.Int32
	return func(t *testing.T) string {
		t.Helper()
		name := fmt.Sprint("db", count.Add(1))
		exec(t, plain(t, server.URL()), "CREATE DATABASE "+name)
		return strings.Replace(server.URL(), "/postgres?", "/"+name+"?", 1)
	}
}

// kill ends the backend without a call of Conn, after which a dead backend's settings are unknown.
func kill(t *testing.T, url string, conn *pgtemp.Conn) {
	t.Helper()
	require.True(t, value[bool](t, plain(t, url), "SELECT pg_terminate_backend($1, 10000)", pid(t, conn)))
}

func TestFailedRestartLeavesTheOldBackendInUse(t *testing.T) {
	var hook func(*pgx.Conn) error
	var opened *pgx.Conn
	conn := connect(t, pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		opened = conn
		if hook == nil {
			return nil
		}
		return hook(conn)
	}))
	table, backend := load(t, conn, upTo(50_000)...), pid(t, conn)
	for name, failing := range map[string]func(*pgx.Conn) error{
		"the hook fails":                     func(*pgx.Conn) error { return errors.New("no") },
		"the hook leaves a transaction open": func(conn *pgx.Conn) error { return execErr(conn, "BEGIN") },
		"the table cannot be made":           func(conn *pgx.Conn) error { return execErr(conn, "CREATE TEMP TABLE "+table.Name()+" ()") },
	} {
		t.Run(name, func(t *testing.T) {
			hook = failing
			require.Error(t, conn.Restart(ctx))
			require.True(t, opened.IsClosed())
			require.Equal(t, backend, pid(t, conn))
			holds(t, conn, table, upTo(50_000)...)
		})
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
		t.Run(obstacle, func(t *testing.T) {
			conn := connect(t)
			table := load(t, conn, 1)
			exec(t, conn, sql[0])
			refused(t, conn, obstacle)
			exec(t, conn, sql[1])
			restart(t, conn)
			holds(t, conn, table, 1)
		})
	}
	require.ErrorIs(t, pgtemp.Wrap(plain(t, pgtest.URL(t))).Restart(ctx), pgtemp.ErrCannotRestart)
}

func TestClosedConnectionStaysClosed(t *testing.T) {
	conn := connect(t, pgtemp.RestartAfter(0, 1))
	table := loadRows(t, conn, keys(1), pgtemp.Refill(func(context.Context, *pgtemp.Table) error { return nil }))
	require.NoError(t, conn.Close(ctx))
	requireLost(t, pgtemp.Append(ctx, table, keys(2)), pgtemp.CauseClosed)
	require.Zero(t, conn.Stats().Restarts)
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

func TestRestartBehindPgBouncerInSessionMode(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	exec(t, plain(t, server.URL()), "CREATE ROLE tenant")
	url := pgtest.Own(server.NewBouncer("session", 4))(t).URL()

	t.Run("undeclared", func(t *testing.T) {
		conn := connectTo(t, url)
		exec(t, conn, "SET ROLE tenant; LISTEN news")
		refused(t, conn, "PinnedBackend")
		require.Equal(t, "tenant", currentUser(t, conn))
		kill(t, server.URL(), conn)
		refused(t, conn, `HookRestores("role")`)
	})
	t.Run("undeclared and dead, with nothing set", func(t *testing.T) {
		conn := connectTo(t, url)
		kill(t, server.URL(), conn)
		require.NoError(t, conn.Restart(ctx))
		require.Equal(t, "postgres", currentUser(t, conn))
	})
	t.Run("pinned", func(t *testing.T) {
		conn := connectTo(t, url, pgtemp.PinnedBackend())
		table := load(t, conn, 1)
		exec(t, conn, "SET ROLE tenant; LISTEN news")
		refused(t, conn, "LISTEN news")
		exec(t, conn, "UNLISTEN news")
		restart(t, conn)
		require.Equal(t, "tenant", currentUser(t, conn))
		holds(t, conn, table, 1)
	})
}

func currentUser(t *testing.T, on db) string {
	t.Helper()
	return value[string](t, on, "SELECT current_user::text")
}

func TestRestartPolicyDoesNotGuessWhatWentAroundTheWrapper(t *testing.T) {
	var seen events
	conn := connect(t, pgtemp.RestartAfter(0, 1), seen.option())
	exec(t, conn.Conn(), "SET app.unheard = 'a'")
	load(t, conn, 1)
	require.Equal(t, "a", value[string](t, conn, "SHOW app.unheard"))
	require.Contains(t, seen.of(pgtemp.EventFailure)[0].Detail, "Conn()")

	declared := connect(t, pgtemp.RestartAfter(0, 1), pgtemp.HookRestores("*"))
	before := pid(t, declared.Conn())
	load(t, declared, 1)
	require.NotEqual(t, before, pid(t, declared))
}
