package pgtemp_test

import (
	"context"
	"iter"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestMain(m *testing.M) { pgtest.Main(m, func() error { return goleak.Find() }) }

var ctx = context.Background()

// large is a row count that goes by COPY.
const large = 5000

type key struct {
	ID int64 `db:"id"`
}

func keys(ids ...int64) []key {
	rows := make([]key, len(ids))
	for i, id := range ids {
		rows[i].ID = id
	}
	return rows
}

// upTo returns 1 to n.
func upTo(n int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = int64(i + 1)
	}
	return ids
}

// once returns a stream that fails the test if it is read twice.
func once[T any](t *testing.T, rows []T) iter.Seq2[T, error] {
	read := false
	return func(yield func(T, error) bool) {
		require.False(t, read, "the stream was read twice")
		read = true
		for _, row := range rows {
			if !yield(row, nil) {
				return
			}
		}
	}
}

// db is what all the handles have in common.
type db interface {
	pgtemp.DB
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
}

func parse(t *testing.T, url string) *pgx.ConnConfig {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	require.NoError(t, err)
	return config
}

func connectConfig(t *testing.T, config *pgx.ConnConfig, opts ...pgtemp.ConnOption) *pgtemp.Conn {
	t.Helper()
	conn, err := pgtemp.ConnectConfig(ctx, config, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(ctx) })
	return conn
}

func connectTo(t *testing.T, url string, opts ...pgtemp.ConnOption) *pgtemp.Conn {
	t.Helper()
	return connectConfig(t, parse(t, url), opts...)
}

func connect(t *testing.T, opts ...pgtemp.ConnOption) *pgtemp.Conn {
	t.Helper()
	return connectTo(t, pgtest.URL(t), opts...)
}

func wired(t *testing.T, url string) (*pgtemp.Conn, *pgtest.Wire) {
	t.Helper()
	config, wire := parse(t, url), new(pgtest.Wire)
	wire.Attach(&config.Config)
	return connectConfig(t, config), wire
}

func plain(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(ctx) })
	return conn
}

func newPool(t *testing.T, url string, size int32, adjust ...func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	config.MaxConns = size
	for _, fn := range adjust {
		fn(config)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// ownServer is for tests that need a superuser or that disturb the server.
func ownServer(t *testing.T) *pgtest.Server {
	t.Helper()
	return pgtest.Own(pgtest.NewServer())(t)
}

func inEveryMode(t *testing.T, test func(t *testing.T, conn *pgtemp.Conn)) {
	t.Helper()
	for _, mode := range []pgx.QueryExecMode{
		pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
	} {
		t.Run(mode.String(), func(t *testing.T) {
			config := parse(t, pgtest.URL(t))
			config.DefaultQueryExecMode = mode
			test(t, connectConfig(t, config))
		})
	}
}

// onEveryHandle gives the test each kind of handle, all on a single backend.
func onEveryHandle(t *testing.T, test func(t *testing.T, handle db)) {
	t.Helper()
	acquired := func(t *testing.T, url string) *pgxpool.Conn {
		conn, err := newPool(t, url, 1).Acquire(ctx)
		require.NoError(t, err)
		t.Cleanup(conn.Release)
		return conn
	}
	for name, open := range map[string]func(*testing.T, string) db{
		"pgtemp.Conn":  func(t *testing.T, url string) db { return connectTo(t, url) },
		"pgtemp tx":    func(t *testing.T, url string) db { return begin(t, connectTo(t, url)) },
		"pgx.Conn":     func(t *testing.T, url string) db { return plain(t, url) },
		"pgx.Tx":       func(t *testing.T, url string) db { return begin(t, plain(t, url)) },
		"pgxpool.Pool": func(t *testing.T, url string) db { return newPool(t, url, 1) },
		"pgxpool.Conn": func(t *testing.T, url string) db { return acquired(t, url) },
		"pgxpool.Tx":   func(t *testing.T, url string) db { return begin(t, newPool(t, url, 1)) },
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t, pgtest.URL(t))) })
	}
}

func begin(t *testing.T, on pgtemp.DB) pgx.Tx {
	t.Helper()
	tx, err := on.Begin(ctx)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback(ctx) })
	return tx
}

func exec(t *testing.T, on db, sql string, args ...any) {
	t.Helper()
	_, err := on.Exec(ctx, sql, args...)
	require.NoError(t, err, sql)
}

func execErr(on db, sql string, args ...any) error {
	_, err := on.Exec(ctx, sql, args...)
	return err
}

func value[T any](t *testing.T, on db, sql string, args ...any) (v T) {
	t.Helper()
	require.NoError(t, on.QueryRow(ctx, sql, args...).Scan(&v), sql)
	return v
}

func collect[T any](rows pgx.Rows, _ error) ([]T, error) { return pgx.CollectRows(rows, pgx.RowTo[T]) }

func column[T any](t *testing.T, on db, sql string, args ...any) []T {
	t.Helper()
	values, err := collect[T](on.Query(ctx, sql, args...))
	require.NoError(t, err, sql)
	return values
}

func load(t *testing.T, on pgtemp.DB, ids ...int64) *pgtemp.Table {
	t.Helper()
	return loadRows(t, on, keys(ids...))
}

// loadRows keeps the handle to the end of the test, so that the collector reclaims nothing.
func loadRows[T any](t *testing.T, on pgtemp.DB, rows []T, opts ...pgtemp.Option) *pgtemp.Table {
	t.Helper()
	table, err := pgtemp.Load(ctx, on, rows, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = table.Err() })
	return table
}

// holds checks that the lease is live and has exactly the ids.
func holds(t *testing.T, on db, table *pgtemp.Table, ids ...int64) {
	t.Helper()
	got := column[int64](t, on, "SELECT id FROM "+table.SQL()+" ORDER BY id")
	require.True(t, slices.Equal(ids, got), "want %.20v, got %.20v", ids, got)
	require.NoError(t, table.Err())
}

// tempTables asks the catalog which temp tables the backend has.
func tempTables(t *testing.T, on db) []string {
	t.Helper()
	return column[string](t, on, "SELECT relname::text FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r' ORDER BY 1")
}

// tempRows counts the rows in all of them.
func tempRows(t *testing.T, on db) (n int) {
	t.Helper()
	for _, name := range tempTables(t, on) {
		n += value[int](t, on, "SELECT count(*) FROM "+pgx.Identifier{"pg_temp", name}.Sanitize())
	}
	return n
}

// behindOurBack runs SQL in a way that the wrapper cannot read.
func behindOurBack(t *testing.T, on db, sql string) {
	t.Helper()
	exec(t, on, "DO $do$ BEGIN EXECUTE $sql$"+sql+"$sql$; END $do$")
}

func requireCode(t *testing.T, err error, code string) {
	t.Helper()
	var pgErr *pgconn.PgError
	require.ErrorAs(t, err, &pgErr)
	require.Equal(t, code, pgErr.Code, err)
}

func requireLost(t *testing.T, err error, cause pgtemp.Cause) {
	t.Helper()
	require.ErrorIs(t, err, pgtemp.ErrLost)
	var lost *pgtemp.LostError
	require.ErrorAs(t, err, &lost)
	require.Equal(t, cause, lost.Cause)
}

// events records what a connection reports.
type events struct {
	mu  sync.Mutex
	all []pgtemp.Event
}

func (e *events) option() pgtemp.ConnOption {
	return pgtemp.OnEvent(func(event pgtemp.Event) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.all = append(e.all, event)
	})
}

func (e *events) of(kind pgtemp.EventKind) []pgtemp.Event {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(e.all), func(event pgtemp.Event) bool { return event.Kind != kind })
}
