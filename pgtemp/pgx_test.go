package pgtemp_test

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestUseAfterCloseIsSafeToRetry(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	acquired, err := pgtemp.Acquire(ctx, newPool(t, url, 1))
	require.NoError(t, err)
	for name, conn := range map[string]*pgtemp.Conn{"Connect": connectTo(t, url), "Wrap": pgtemp.Wrap(plain(t, url)), "Acquire": acquired} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, conn.Close(ctx))
			_, queryErr := collect[int](conn.Query(ctx, "SELECT 1"))
			_, beginErr := conn.Begin(ctx)
			_, typeErr := conn.LoadType(ctx, "int4")
			for _, err := range []error{execErr(conn, "SELECT"), conn.Ping(ctx), conn.QueryRow(ctx, "SELECT").Scan(), queryErr, beginErr, typeErr} {
				require.ErrorIs(t, err, pgconn.ErrConnClosed)
				require.True(t, pgconn.SafeToRetry(err))
			}
		})
	}
}

func TestBatchReadPastItsEndClosesCleanly(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		for _, statements := range []int{0, 1} {
			var b pgx.Batch
			for range statements {
				b.Queue("SELECT 1")
			}
			results := conn.SendBatch(ctx, &b)
			for range statements {
				_, err := results.Exec()
				require.NoError(t, err)
			}
			_, err := results.Exec()
			require.ErrorContains(t, err, "no more results")
			require.NoError(t, results.Close())
		}
	})
}

func TestTracerSeesATransactionAsThroughPgx(t *testing.T) {
	t.Parallel()
	trace := func(wrap func(*pgx.Conn) pgtemp.DB) string {
		config := parse(t, pgtest.URL(t))
		tr := new(tracer)
		config.Tracer = tr
		conn, err := pgx.ConnectConfig(ctx, config)
		require.NoError(t, err)
		defer conn.Close(ctx)
		handle := wrap(conn)
		require.NoError(t, begin(t, handle).Commit(ctx))
		require.NoError(t, begin(t, handle).Rollback(ctx))
		require.NoError(t, handle.(interface{ Ping(context.Context) error }).Ping(ctx))
		return tr.sql()
	}
	require.Equal(t, trace(func(conn *pgx.Conn) pgtemp.DB { return conn }), trace(func(conn *pgx.Conn) pgtemp.DB { return pgtemp.Wrap(conn) }))
}

func TestLargeObjectsCostNothingAndEndWithTheirTransaction(t *testing.T) {
	t.Parallel()
	use := func(t *testing.T, tx pgx.Tx) pgx.LargeObjects {
		objects := tx.LargeObjects()
		oid, err := objects.Create(ctx, 0)
		require.NoError(t, err)
		require.NoError(t, objects.Unlink(ctx, oid))
		return objects
	}
	t.Run("Begin", func(t *testing.T) {
		conn, wire := wired(t, pgtest.URL(t))
		for range 2 {
			var tx pgx.Tx
			require.Equal(t, 1, wire.Trips(func() {
				tx = begin(t, conn)
				tx.LargeObjects()
			}))
			objects := use(t, tx)
			require.NoError(t, tx.Commit(ctx))
			_, err := objects.Create(ctx, 0)
			require.ErrorIs(t, err, pgx.ErrTxClosed)
		}
	})
	onEveryHandle(t, func(t *testing.T, handle db) {
		var objects pgx.LargeObjects
		require.NoError(t, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
			objects = use(t, tx)
			return nil
		}))
		if tx, ok := handle.(pgx.Tx); ok {
			require.NoError(t, tx.Commit(ctx))
		}
		_, err := objects.Create(ctx, 0)
		require.ErrorIs(t, err, pgx.ErrTxClosed)
	})
}

func TestConnHasPgxsConfigAndTypeLoaders(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	require.Equal(t, url, conn.Config().ConnString())
	require.NoError(t, connectConfig(t, conn.Config()).Ping(ctx))

	exec(t, conn, "CREATE TYPE shade AS ENUM ('dim'); CREATE TYPE lamp AS (shade shade)")
	shade, err := conn.LoadType(ctx, "shade")
	require.NoError(t, err)
	require.Equal(t, value[uint32](t, conn, "SELECT 'shade'::regtype::oid"), shade.OID)
	types, err := conn.LoadTypes(ctx, []string{"lamp"})
	require.NoError(t, err)
	conn.TypeMap().RegisterTypes(types)
	require.Equal(t, struct{ Shade string }{"dim"}, value[struct{ Shade string }](t, conn, "SELECT ROW('dim')::lamp"))
}

func TestPgConnCountsAsGoingAroundTheWrapper(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 666).Release()
	exec(t, conn, "BEGIN; SAVEPOINT a")
	table := load(t, conn, 1)
	require.NoError(t, conn.PgConn().Exec(ctx, "ROLLBACK TO a").Close())
	requireLost(t, execErr(conn, "TABLE "+table.SQL()), pgtemp.CauseRollback)
}

// endingContext ends with a chosen error when the test says so.
type endingContext struct {
	context.Context
	done  chan struct{}
	cause error
}

func (c endingContext) Done() <-chan struct{} { return c.done }

func (c endingContext) Err() error {
	select {
	case <-c.done:
		return c.cause
	default:
		return nil
	}
}

func TestDeadlineAfterConnectIsAPgconnTimeout(t *testing.T) {
	t.Parallel()
	const slow = "SELECT stall()"
	for name, send := range map[string]func(context.Context, *pgtemp.Conn) error{
		"Exec": func(ctx context.Context, conn *pgtemp.Conn) error {
			_, err := conn.Exec(ctx, slow)
			return err
		},
		"QueryRow": func(ctx context.Context, conn *pgtemp.Conn) error { return conn.QueryRow(ctx, slow).Scan(nil) },
		"SendBatch": func(ctx context.Context, conn *pgtemp.Conn) error {
			var b pgx.Batch
			b.Queue(slow)
			return conn.SendBatch(ctx, &b).Close()
		},
		"LoadQuery": func(ctx context.Context, conn *pgtemp.Conn) error {
			_, err := pgtemp.LoadQuery(ctx, conn, slow, nil)
			return err
		},
		"Upsert": func(ctx context.Context, conn *pgtemp.Conn) error {
			_, err := pgtemp.Upsert(ctx, conn, "stalling", keys(1))
			return err
		},
	} {
		for cause, isTimeout := range map[error]bool{context.DeadlineExceeded: true, context.Canceled: false} {
			t.Run(name+"/"+cause.Error(), func(t *testing.T) {
				ending := endingContext{ctx, make(chan struct{}), cause}
				end := sync.OnceFunc(func() { close(ending.done) })
				config := parse(t, pgtest.URL(t))
				config.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { end() }
				conn := connectConfig(t, config)
				exec(t, conn, `
					CREATE FUNCTION stall() RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''now''; PERFORM pg_sleep(60); RETURN 1; END';
					CREATE TABLE stalling (id int8 PRIMARY KEY, n int DEFAULT stall())`)

				err := send(ending, conn)
				require.ErrorIs(t, err, cause)
				requireCode(t, err, "57014")
				require.Equal(t, isTimeout, pgconn.Timeout(err))
				require.False(t, pgconn.SafeToRetry(err))
				require.NoError(t, conn.Ping(ctx))
			})
		}
	}
}

// AllocsPerRun counts the whole process, so this test is not parallel.
func TestWrapperAddsAtMostOneAllocationToAStatement(t *testing.T) {
	raw := plain(t, pgtest.URL(t))
	conn := pgtemp.Wrap(raw)
	var n int
	for name, tc := range map[string]struct {
		plain, wrapped func()
		extra          float64
	}{
		"Exec": {
			func() { _, _ = raw.Exec(ctx, "SELECT $1::int", 1) },
			func() { _, _ = conn.Exec(ctx, "SELECT $1::int", 1) }, 0,
		},
		"QueryRow": {
			func() { _ = raw.QueryRow(ctx, "SELECT $1::int", 1).Scan(&n) },
			func() { _ = conn.QueryRow(ctx, "SELECT $1::int", 1).Scan(&n) }, 1,
		},
		"Query": {
			func() { _, _ = collect[int](raw.Query(ctx, "SELECT $1::int", 1)) },
			func() { _, _ = collect[int](conn.Query(ctx, "SELECT $1::int", 1)) }, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			require.LessOrEqual(t, testing.AllocsPerRun(100, tc.wrapped), testing.AllocsPerRun(100, tc.plain)+tc.extra)
		})
	}
}
