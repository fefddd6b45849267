package pgtemp_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// blocker holds a lock, so that a test decides how long a statement runs.
type blocker struct {
	url    string
	holder *pgx.Conn
}

const blockedSQL = "TABLE locked"

func newBlocker(t *testing.T) *blocker {
	t.Helper()
	url := pgtest.URL(t)
	b := &blocker{url: url, holder: plain(t, url)}
	exec(t, b.holder, "CREATE TABLE locked ()")
	exec(t, b.holder, "BEGIN; LOCK locked")
	return b
}

// start runs SQL until it waits for the lock, and then ends its context. It returns a
// function that waits for the outcome.
func (b *blocker) start(t *testing.T, conn *pgtemp.Conn, sql string) (wait func() error) {
	t.Helper()
	ending, cancel := context.WithCancel(ctx)
	defer cancel()
	outcome := make(chan error, 1)
	go func() {
		_, err := conn.Exec(ending, sql)
		outcome <- err
	}()
	const waitsSQL = "SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'locked'::regclass AND NOT granted)"
	for !value[bool](t, b.holder, waitsSQL) {
		require.Empty(t, outcome, "the statement did not wait for the lock")
		time.Sleep(time.Millisecond)
	}
	return func() error { return <-outcome }
}

func (b *blocker) unlock(t *testing.T) {
	t.Helper()
	exec(t, b.holder, "COMMIT")
}

func behindProxy(t *testing.T, url string, onCancel func(forward func())) (*pgtemp.Conn, *pgtest.Proxy) {
	t.Helper()
	config := parse(t, url)
	proxy := pgtest.NewProxy(t, &config.Config, onCancel)
	return connectConfig(t, config), proxy
}

func TestCancelForwardedLateStopsOnlyItsOwnStatement(t *testing.T) {
	t.Parallel()
	b := newBlocker(t)
	conn, proxy := behindProxy(t, b.url, func(forward func()) {
		time.Sleep(70 * time.Millisecond)
		forward()
	})
	table := load(t, conn, 1)
	for round := 1; round <= 2; round++ {
		require.ErrorIs(t, b.start(t, conn, blockedSQL)(), context.Canceled)
		exec(t, conn, "SELECT pg_sleep(0.15)")
		holds(t, conn, table, 1)
		require.Equal(t, round, proxy.Cancels())
	}
}

func TestCancelStillHeldByAProxyClosesTheConnection(t *testing.T) {
	t.Parallel()
	// The server raises the last two with the code of a cancel.
	for name, test := range map[string]struct{ sql, code string }{
		"statement succeeds": {sql: blockedSQL},
		"statement fails":    {blockedSQL + "; SELECT 1/0", "22012"},
		"statement_timeout":  {blockedSQL + "; SET statement_timeout = 1; SELECT pg_sleep(30)", "57014"},
		"raised by hand":     {blockedSQL + "; DO 'BEGIN RAISE query_canceled; END'", "57014"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBlocker(t)
			held := make(chan func(), 100)
			conn, _ := behindProxy(t, b.url, func(forward func()) { held <- forward })
			table := load(t, conn, 1)

			wait := b.start(t, conn, test.sql)
			forward := <-held
			b.unlock(t)
			if test.code == "" {
				require.NoError(t, wait())
			} else {
				requireCode(t, wait(), test.code)
			}
			require.True(t, conn.Conn().IsClosed())
			requireLost(t, execErr(conn, "TABLE "+table.SQL()), pgtemp.CauseDead)

			require.NoError(t, conn.Restart(ctx))
			forward()
			holds(t, conn, load(t, conn, 2), 2)
		})
	}
}

func TestIgnoredCancelCostsFewConnections(t *testing.T) {
	t.Parallel()
	b := newBlocker(t)
	conn, proxy := behindProxy(t, b.url, func(func()) {})
	table := load(t, conn, 1)
	require.ErrorIs(t, b.start(t, conn, blockedSQL)(), context.Canceled)
	requireLost(t, table.Err(), pgtemp.CauseDead)
	<-conn.Conn().PgConn().CleanupDone()
	require.LessOrEqual(t, proxy.Cancels(), 4, "three of ours, and pgx's as it closes")
}

func TestUnreadRowsCauseNoCancel(t *testing.T) {
	t.Parallel()
	conn, proxy := behindProxy(t, pgtest.URL(t), func(forward func()) { forward() })
	table := load(t, conn, 1)
	ending, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, err := conn.Query(ending, "SELECT generate_series(1, 10)")
	require.NoError(t, err)
	require.True(t, rows.Next())
	cancel()
	time.Sleep(200 * time.Millisecond) // the time in which no request may be sent
	rows.Close()
	require.Zero(t, proxy.Cancels())
	holds(t, conn, table, 1)
}

func TestDirectConnectionOutlivesACancelThatRaisesNoError(t *testing.T) {
	t.Parallel()
	const catch = "BEGIN PERFORM FROM locked; EXCEPTION WHEN query_canceled THEN NULL; END;"
	for name, body := range map[string]string{
		"one request":    catch,
		"second request": catch + catch,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBlocker(t)
			conn := connectTo(t, b.url)
			table := load(t, conn, 1)
			require.NoError(t, b.start(t, conn, "DO 'BEGIN "+body+" END'")())
			holds(t, conn, table, 1)
		})
	}
}

func TestCancelKeepsTheHooksInTheConfig(t *testing.T) {
	t.Parallel()
	t.Run("OnPgError and AfterConnect", func(t *testing.T) {
		b := newBlocker(t)
		config := parse(t, b.url)
		var calls []string
		config.AfterConnect = func(context.Context, *pgconn.PgConn) error {
			calls = append(calls, "connected")
			return nil
		}
		config.OnPgError = func(_ *pgconn.PgConn, err *pgconn.PgError) bool {
			calls = append(calls, err.Code)
			return true
		}
		require.ErrorIs(t, b.start(t, connectConfig(t, config), blockedSQL)(), context.Canceled)
		require.Equal(t, []string{"connected", "57014"}, calls)
	})
	t.Run("context handler", func(t *testing.T) {
		type own struct{ ctxwatch.Handler }
		b := newBlocker(t)
		config := parse(t, b.url)
		config.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
			return own{&pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn()}}
		}
		conn := connectConfig(t, config)
		require.ErrorIs(t, b.start(t, conn, blockedSQL)(), context.Canceled)
		require.True(t, conn.Conn().IsClosed())
	})
}
