package pgtemp_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// A notification reaches every listener in the database, so this test runs alone.
func TestWaitForNotificationEndsWithItsContext(t *testing.T) {
	conn := connect(t)
	exec(t, conn, "LISTEN news; NOTIFY news, 'first'")
	n, err := conn.WaitForNotification(ctx)
	require.NoError(t, err)
	require.Equal(t, "first", n.Payload)

	// Were the wait to outlast its context, it would get this one.
	other, sent := plain(t, pgtest.URL(t)), make(chan error, 1)
	short, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	late := time.AfterFunc(3*time.Second, func() { sent <- execErr(other, "NOTIFY news") })
	_, err = conn.WaitForNotification(short)
	if !late.Stop() {
		require.NoError(t, <-sent)
	}
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, conn.Ping(ctx))
}

func TestRowsClosedLongAfterTheirTimeoutKeepTheConnection(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1)
	ending, cancel := context.WithCancel(ctx)
	rows, err := conn.Query(ending, "SELECT generate_series(1, 100000000)")
	require.NoError(t, err)
	cancel()
	time.Sleep(5500 * time.Millisecond) // past the time that a server has to answer a cancel
	rows.Close()
	require.ErrorIs(t, rows.Err(), context.Canceled)
	holds(t, conn, table, 1)
}

func TestTimeoutCancelsTheStatementAndKeepsTheTables(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		table, backend := load(t, conn, 1), pid(t, conn)
		for _, slow := range []func(context.Context) error{
			func(ctx context.Context) error {
				return conn.QueryRow(ctx, "SELECT pg_sleep(30) FROM "+table.SQL()).Scan(nil)
			},
			func(ctx context.Context) error {
				_, err := pgtemp.LoadSeq(ctx, conn, func(yield func(key, error) bool) {
					for yield(key{1}, nil) {
						continue
					}
				})
				return err
			},
		} {
			short, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
			require.ErrorIs(t, slow(short), context.DeadlineExceeded)
			cancel()
			holds(t, conn, table, 1)
			require.Equal(t, backend, pid(t, conn))
		}
	})
}

func TestSourceIsNotReadPastTheEndOfItsContext(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1)
	for _, last := range []int{3, large} {
		for name, send := range map[string]func(context.Context, pgx.CopyFromSource) error{
			"LoadFrom": func(ctx context.Context, source pgx.CopyFromSource) error {
				_, err := pgtemp.LoadFrom(ctx, conn, []pgtemp.Column{{Name: "id", Type: "int8"}}, source)
				return err
			},
			"CopyFrom": func(ctx context.Context, source pgx.CopyFromSource) error {
				_, err := conn.CopyFrom(ctx, table.Identifier(), []string{"id"}, source)
				return err
			},
		} {
			t.Run(fmt.Sprint(name, "/", last), func(t *testing.T) {
				ending, cancel := context.WithCancel(ctx)
				read := 0
				err := send(ending, pgx.CopyFromSlice(2*large, func(int) ([]any, error) {
					if read++; read == last {
						cancel()
					}
					return []any{read}, nil
				}))
				cancel()
				require.ErrorIs(t, err, context.Canceled, name)
				require.Equal(t, last, read, name)
				holds(t, conn, table, 1)
			})
		}
	}
}

func TestSourceThatBlocksPastItsTimeoutKeepsTheConnection(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn, watcher := connectTo(t, url), plain(t, url)
	table, backend := load(t, conn, 1), pid(t, conn)
	ending, cancel := context.WithCancel(ctx)
	defer cancel()
	waitFor := func(state string) {
		const sql = "SELECT state = $2 AND wait_event IS NOT DISTINCT FROM 'ClientRead' FROM pg_stat_activity WHERE pid = $1"
		for !value[bool](t, watcher, sql, backend, state) {
			time.Sleep(time.Millisecond)
		}
	}
	_, err := pgtemp.LoadSeq(ending, conn, func(yield func(key, error) bool) {
		for range large {
			yield(key{1}, nil)
		}
		waitFor("active")
		cancel()
		waitFor("idle") // the COPY ends while its source is still blocked
	})
	require.ErrorIs(t, err, context.Canceled)
	holds(t, conn, table, 1)
}

func TestRowsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	ending, cancel := context.WithCancel(ctx)
	defer cancel()
	rows, _ := conn.Query(ending, "SELECT generate_series(1, 100)")
	require.True(t, rows.Next())
	cancel()
	require.False(t, rows.Next())
	require.ErrorIs(t, rows.Err(), context.Canceled)
	require.NoError(t, conn.Ping(ctx))
}

// hook is a tracer that calls a function after each statement that holds the text.
type hook struct {
	text string
	call func()
	met  bool
}

func (h *hook) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	h.met = strings.Contains(data.SQL, h.text)
	return ctx
}

func (h *hook) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {
	if h.met {
		h.call()
	}
}

func TestLoadQueryKeepsWhatItsStatementHasCommitted(t *testing.T) {
	t.Parallel()
	ending, cancel := context.WithCancel(ctx)
	defer cancel()
	config := parse(t, pgtest.URL(t))
	config.Tracer = &hook{text: "DELETE FROM jobs", call: cancel}
	conn := connectConfig(t, config)
	exec(t, conn, "CREATE TABLE jobs AS SELECT 1::int8 AS id")
	table, err := pgtemp.LoadQuery(ending, conn, "DELETE FROM jobs RETURNING id", nil)
	require.NoError(t, err)
	require.Error(t, ending.Err())
	holds(t, conn, table, 1)
}

// hurried is a context that is always about to end, and never does.
type hurried struct{ context.Context }

func (hurried) Deadline() (time.Time, bool) { return time.Now().Add(time.Microsecond), true }

func TestMaintenanceLeavesAStatementItsTime(t *testing.T) {
	t.Parallel()
	conn := connect(t, pgtemp.MaxIdle(0))
	for _, table := range []*pgtemp.Table{load(t, conn, 1), load(t, conn, 2), load(t, conn, 3), loadRows(t, conn, keys(4), pgtemp.Named("wanted"))} {
		table.Release()
	}
	require.NoError(t, conn.Ping(hurried{ctx}))
	require.Contains(t, []int64{1, 2}, conn.Stats().Drops, "any one table for the pass, and then the named one if it is left")
	require.NotContains(t, tempTables(t, conn.Conn()), "wanted")
	require.Empty(t, tempTables(t, conn))

	var seen events
	conn = connect(t, pgtemp.RestartAfter(0, 1), seen.option())
	table := load(t, conn, 1)
	require.NoError(t, conn.Ping(hurried{ctx}))
	require.Zero(t, conn.Stats().Restarts)
	require.Contains(t, seen.of(pgtemp.EventFailure)[0].Detail, "deadline")
	holds(t, conn, table, 1)
}
