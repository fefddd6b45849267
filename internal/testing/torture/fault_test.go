package torture_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type row struct {
	Value int64
	Note  string
}

func rows(n, width int) []row {
	all := make([]row, n)
	for i := range all {
		all[i] = row{int64(i + 1), strings.Repeat("x", width)}
	}
	return all
}

// operation prepares a connection, and returns the call to break. If that call
// writes to the table target, it writes the given number of rows.
type operation struct {
	writes  int
	stored  int // rows that are there beforehand
	prepare func(t *testing.T, conn *pgtemp.Conn) func(context.Context) error
}

func cycle(ctx context.Context, db leaser, n int) error {
	table, err := pgtemp.Load(ctx, db, rows(n, 0))
	if err != nil {
		return err
	}
	defer table.Release()
	counted, _ := db.Query(ctx, "SELECT count(*) FROM "+table.SQL())
	count, err := pgx.CollectOneRow(counted, pgx.RowTo[int])
	if err == nil && count != n {
		return fmt.Errorf("the lease has %d rows, not %d", count, n)
	}
	return err
}

type leaser interface {
	pgtemp.DB
	querier
}

func loading(warm, n int, inTx bool) operation {
	return operation{prepare: func(t *testing.T, conn *pgtemp.Conn) func(context.Context) error {
		for round := 0; warm > 0 && round < 2; round++ { // the second prepares the query to carry a load
			require.NoError(t, cycle(ctx, conn, warm))
		}
		if inTx {
			must[int](t, conn, "BEGIN")
		}
		return func(ctx context.Context) error { return cycle(ctx, conn, n) }
	}}
}

type verb func(context.Context, pgtemp.DB, string, []row, ...pgtemp.WriteOption) (pgtemp.WriteResult, error)

// writing calls a verb on a target that has the given number of rows already, each with the note "old".
func writing(write verb, stored int, input []row, opts ...pgtemp.WriteOption) operation {
	return operation{writes: max(len(input), stored), stored: stored, prepare: func(t *testing.T, conn *pgtemp.Conn) func(context.Context) error {
		must[int](t, conn, "INSERT INTO target SELECT generate_series(1, $1::int), 'old'", stored)
		return func(ctx context.Context) error {
			_, err := write(ctx, conn, "target", slices.Clone(input), opts...) // Returning writes to the rows
			return err
		}
	}}
}

// writtenSQL empties the target, and gives a row for each that was inserted, updated or deleted since it had $1 old ones.
const writtenSQL = `WITH found AS (DELETE FROM target RETURNING *)
SELECT value FROM found FULL JOIN generate_series(1, $1::int8) old (value) USING (value) WHERE note IS DISTINCT FROM 'old'`

var operations = map[string]operation{
	"cold load":                   loading(0, 3, false),
	"warm load":                   loading(3, 3, false),
	"warm load in a transaction":  loading(3, 3, true),
	"cold load in a transaction":  loading(0, 3, true),
	"reset and COPY":              loading(5000, 9000, false),
	"reset and COPY, transaction": loading(5000, 9000, true),
	"small upsert":                writing(pgtemp.Upsert[row], 0, rows(3, 0)),
	"insert":                      writing(pgtemp.Insert[row], 0, rows(3, 0), pgtemp.Returning("value")),
	"update":                      writing(pgtemp.Update[row], 3, rows(3, 0)),
	"delete":                      writing(pgtemp.Delete[row], 3, rows(3, 0)),
	"sync":                        writing(pgtemp.Sync[row], 4, rows(3, 0), pgtemp.Within("t.value > $1", 0)),
	"large upsert":                writing(pgtemp.Upsert[row], 0, rows(5, 900_000)),
	"drop": {prepare: func(t *testing.T, conn *pgtemp.Conn) func(context.Context) error {
		require.NoError(t, errors.Join(cycle(ctx, conn, 3), cycle(ctx, conn, 30)))
		return func(ctx context.Context) error { return pgtemp.Purge(ctx, conn) }
	}},
	"commit": {writes: 3, prepare: func(t *testing.T, conn *pgtemp.Conn) func(context.Context) error {
		tx, err := conn.Begin(ctx)
		require.NoError(t, err)
		require.NoError(t, cycle(ctx, tx, 3))
		must[int](t, tx, "INSERT INTO target SELECT generate_series(1, 3)")
		return tx.Commit
	}},
	"with": {writes: 3, prepare: func(t *testing.T, conn *pgtemp.Conn) func(context.Context) error {
		with := func(ctx context.Context) error {
			return pgtemp.With(ctx, conn, rows(3, 0), func(tx pgx.Tx, table *pgtemp.Table) error {
				_, err := tx.Exec(ctx, "INSERT INTO target TABLE "+table.SQL())
				return err
			})
		}
		for range 3 { // until the statement carries the load and the BEGIN
			require.NoError(t, with(ctx))
			must[int](t, conn, "DELETE FROM target")
		}
		return with
	}},
	"restart": {prepare: func(_ *testing.T, conn *pgtemp.Conn) func(context.Context) error { return conn.Restart }},
}

func TestFaultAtEveryMessage(t *testing.T) {
	earlier := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, earlier) })
	for name, op := range operations {
		for _, fault := range []string{"cut", "cancel"} {
			t.Run(name+"/"+fault, func(t *testing.T) {
				t.Parallel()
				url := pgtest.URL(t)
				observer, err := pgx.Connect(ctx, url)
				require.NoError(t, err)
				defer observer.Close(ctx)
				must[int](t, observer, "CREATE TABLE target (value int8 PRIMARY KEY, note text)")
				url = pgtest.WithParam(url, "application_name", rand.Text()) // tells its backends from those of other tests
				n := 0
				for strike(t, url, observer, op, fault == "cut", n) {
					n = nextMessage(n)
				}
				require.Greater(t, n, 2)
			})
		}
	}
}

// nextMessage returns the message to strike after the nth. The short form passes over some. A
// statement takes 4 or 5 messages to send, so a step of 7 comes to each kind in turn.
func nextMessage(n int) int {
	if pgtest.Soak() || n < 3 {
		return n + 1
	}
	return n + 7
}

// strike breaks the operation at its nth message, checks what is left, and reports whether it had so many.
func strike(t *testing.T, url string, observer *pgx.Conn, op operation, cut bool, n int) bool {
	t.Helper()
	at := fmt.Sprintf("at message %d", n)
	config, err := pgx.ParseConfig(url)
	require.NoError(t, err)
	wire := new(pgtest.Wire)
	wire.Attach(&config.Config)
	conn, err := pgtemp.ConnectConfig(ctx, config)
	require.NoError(t, err)
	defer conn.Close(ctx)
	kept, err := pgtemp.Load(ctx, conn, []int64{1, 2})
	require.NoError(t, err)
	defer kept.Release()

	run := op.prepare(t, conn)
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	wire.Arm(n, func(line net.Conn) {
		if cut {
			line.Close()
			return
		}
		cancel()
		time.Sleep(time.Millisecond) // lets the cancel request overtake the message
	})
	err = run(limited)
	struck := wire.Disarm()
	require.True(t, struck || err == nil, "%s: %v", at, err)
	require.True(t, cut || err == nil || errors.Is(err, context.Canceled), "%s: %v", at, err)

	if _, endErr := conn.Exec(ctx, "COMMIT"); endErr != nil {
		require.True(t, cut, "%s: %v", at, endErr)
		require.ErrorIs(t, kept.Err(), pgtemp.ErrLost, at)
		require.NoError(t, conn.Restart(ctx), at)
	} else if !cut || kept.Err() == nil { // a restart goes on without the old backend
		require.Equal(t, []int64{1, 2}, must[int64](t, conn, "TABLE "+kept.SQL()), at)
	}
	deadline := time.Now().Add(time.Minute)
	application := config.RuntimeParams["application_name"]
	for len(must[int](t, observer, "SELECT pid FROM pg_stat_activity WHERE application_name = $1", application)) != 1 {
		require.True(t, time.Now().Before(deadline), "%s: a backend that was cut off or abandoned is still there", at)
		time.Sleep(2 * time.Millisecond)
	}

	written := len(must[int64](t, observer, writtenSQL, op.stored))
	require.True(t, written == op.writes || written == 0 && err != nil, "%s: %d rows written; %v", at, written, err)
	require.True(t, cut || err == nil || written == 0, "%s: written despite %v", at, err)

	for _, size := range []int{2, 20, 5000} { // no stale name
		table, err := pgtemp.Load(ctx, conn, rows(size, 0))
		require.NoError(t, err, at)
		require.True(t, slices.Equal(series(1, size), must[int64](t, conn, "SELECT value FROM "+table.SQL()+" ORDER BY 1")), at)
		table.Release()
	}
	stats := conn.Stats()
	require.Len(t, must[string](t, conn, tempTablesSQL), stats.Live+stats.Idle, "%s: an orphan", at)
	require.LessOrEqual(t, stats.Live, 1, at)
	return struck
}
