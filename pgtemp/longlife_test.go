package pgtemp_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// tempBytes returns the size of the backend's temp tables, with their indexes and TOAST tables.
func tempBytes(t *testing.T, on db) int {
	t.Helper()
	return value[int](t, on, "SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::int8 FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'")
}

func TestWarmLeasesLeaveTheCatalogAndTheDiskFlat(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	rows := keys(upTo(10)...)
	attributes := func() []string {
		return column[string](t, conn, `SELECT a.ctid || ' ' || a.xmin FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
			WHERE relnamespace = pg_my_temp_schema() ORDER BY 1`)
	}
	loadRows(t, conn, rows).Release()
	before := attributes()
	for i := range pgtest.ShortOrSoak(6000, 100_000) {
		table, err := pgtemp.Load(ctx, conn, rows)
		require.NoError(t, err)
		exec(t, conn, "SELECT FROM "+table.SQL())
		table.Release()
		if i%997 == 0 {
			require.Less(t, tempBytes(t, conn), 1<<20)
		}
	}
	require.Equal(t, before, attributes())
	require.EqualValues(t, 1, conn.Stats().Misses)
}

func TestWideRowsGoByCopyAndStayBounded(t *testing.T) {
	t.Parallel()
	config, tracer := parse(t, pgtest.URL(t)), new(tracer)
	config.Tracer = tracer
	conn := connectConfig(t, config)
	rows := make([]struct{ A, B, C, D, E int64 }, 2000)
	for i := range 60 {
		table := loadRows(t, conn, rows)
		require.Equal(t, len(rows), value[int](t, conn, "SELECT count(*) FROM "+table.SQL()))
		require.Less(t, tempBytes(t, conn), 5<<20)
		if i == 30 {
			exec(t, conn, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 300000)")
		}
		table.Release()
	}
	require.NotContains(t, tracer.sql(), "unnest")
	require.Less(t, conn.Stats().Resets, int64(15))
}

func TestToastedValuesStayBounded(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	noise := value[string](t, conn, "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 8000) n")
	for range 150 {
		table := loadRows(t, conn, []string{noise})
		require.Less(t, value[int](t, conn, "SELECT pg_total_relation_size($1::text::regclass)", table.Name()), 12<<20)
		table.Release()

		table, err := pgtemp.LoadQuery(ctx, conn, "SELECT $1::text AS result", []any{noise})
		require.NoError(t, err)
		table.Release()
		require.Less(t, value[int](t, conn, "SELECT pg_total_relation_size($1::text::regclass)", table.Name()), 12<<20)
	}
}

func TestTransactionsThatAlwaysRollBackStayBounded(t *testing.T) {
	t.Parallel()
	rows := keys(upTo(30)...)
	for name, wrapped := range map[string]bool{"watched": true, "unwatched": false} {
		t.Run(name, func(t *testing.T) {
			raw := plain(t, pgtest.URL(t))
			var conn db = pgtemp.Wrap(raw)
			names := make(map[string]bool)
			use := func(tx pgx.Tx, table *pgtemp.Table) error {
				names[table.Name()] = true
				return execErr(tx, "SELECT FROM "+table.SQL()+" WHERE id = $1", 1)
			}
			rounds := pgtest.ShortOrSoak(1500, 10_000)
			if !wrapped {
				conn, rounds = raw, 1500
				require.NoError(t, pgtemp.With(ctx, conn, rows, use))
			}
			for range rounds {
				tx, err := conn.Begin(ctx)
				require.NoError(t, err)
				require.NoError(t, pgtemp.With(ctx, tx, rows, use))
				require.NoError(t, tx.Rollback(ctx))
			}
			require.Len(t, names, 1)
			require.Less(t, tempBytes(t, conn), 1<<20)
			require.Less(t, value[int](t, conn, "SELECT count(*) FROM pg_prepared_statements"), 20)
			require.LessOrEqual(t, pgtemp.Wrap(raw).Stats().Misses, int64(2), "the table is made outside the transaction")
		})
	}
}

func TestResetsInOneTransactionShareAFile(t *testing.T) {
	t.Parallel()
	rows := keys(upTo(large)...)
	const show = "SELECT DISTINCT pg_relation_filenode(tableoid)::text FROM "
	for name, lease := range map[string]func(t *testing.T, tx pgx.Tx) string{
		"Load": func(t *testing.T, tx pgx.Tx) string {
			table := loadRows(t, tx, rows)
			defer table.Release()
			return value[string](t, tx, show+table.SQL())
		},
		"LoadQuery": func(t *testing.T, tx pgx.Tx) string {
			table, err := pgtemp.LoadQuery(ctx, tx, "SELECT generate_series(1, $1::int) AS id", []any{large})
			require.NoError(t, err)
			defer table.Release()
			return value[string](t, tx, show+table.SQL())
		},
		"With": func(t *testing.T, tx pgx.Tx) (file string) {
			require.NoError(t, pgtemp.With(ctx, tx, rows, func(tx pgx.Tx, table *pgtemp.Table) error {
				return tx.QueryRow(ctx, show+table.SQL()).Scan(&file)
			}))
			return file
		},
	} {
		t.Run(name, func(t *testing.T) {
			tx := begin(t, connect(t))
			first := lease(t, tx)
			for range 3 {
				require.Equal(t, first, lease(t, tx), name)
			}
		})
	}
}

func TestDistinctShapesAreEvictedLeastRecentlyUsedFirst(t *testing.T) {
	t.Parallel()
	conn := connect(t, pgtemp.MaxIdle(64))
	favourite := load(t, conn, 1)
	favourite.Release()
	shapes := pgtest.ShortOrSoak(500, 10_000)
	var names []string
	for i := range shapes {
		table, err := pgtemp.Load(ctx, conn, []int{1}, pgtemp.As(fmt.Sprint("c", i)))
		require.NoError(t, err)
		table.Release()
		names = append(names, table.Name())
		if i%50 == 0 {
			load(t, conn, 1).Release()
		}
	}
	require.ElementsMatch(t, append(names[len(names)-63:], favourite.Name()), tempTables(t, conn))
	require.EqualValues(t, shapes+1, conn.Stats().Misses)
	require.Less(t, value[int](t, conn, "SELECT count(*) FROM pg_prepared_statements"), 400)
}

func TestIdleTablesAreEvictedOnAConnectionThatIsAlwaysInATransaction(t *testing.T) {
	t.Parallel()
	raw := plain(t, pgtest.URL(t))
	conn := pgtemp.Wrap(raw, pgtemp.MaxIdle(3))
	for i := range 40 {
		tx := begin(t, raw)
		require.NoError(t, pgtemp.With(ctx, tx, []int{1}, func(pgx.Tx, *pgtemp.Table) error { return nil }, pgtemp.As(fmt.Sprint("c", i))))
		if i%3 == 0 {
			require.NoError(t, tx.Rollback(ctx))
		} else {
			require.NoError(t, tx.Commit(ctx))
		}
		require.LessOrEqual(t, len(tempTables(t, raw)), 5)
	}
	require.LessOrEqual(t, conn.Stats().Idle, 4)
}

func TestIdleTablesAreEvictedFromAChainOfTransactions(t *testing.T) {
	t.Parallel()
	conn := connect(t, pgtemp.MaxIdle(3))
	exec(t, conn, "BEGIN")
	for i := range 20 {
		loadRows(t, conn, []int{1}, pgtemp.As(fmt.Sprint("c", i))).Release()
		exec(t, conn, "COMMIT AND CHAIN")
	}
	require.Len(t, tempTables(t, conn), 4)
}

func TestOldTablesExpireOrAreResetAndOldLeasesAreReported(t *testing.T) {
	t.Parallel()
	var seen events
	conn := connectTo(t, ownServer(t).URL(), seen.option()) // any open transaction on the server holds relfrozenxid back
	old, reused := load(t, conn, 1), load(t, conn, 2)
	frozen := func() string {
		return value[string](t, conn, "SELECT relfrozenxid::text FROM pg_class WHERE oid = $1::text::regclass", reused.Name())
	}
	before := frozen()
	reused.Release()
	load(t, conn, 3).Release()
	require.Equal(t, before, frozen())
	require.Empty(t, seen.of(pgtemp.EventOldLease))

	pgtemp.Wrap(conn.Conn(), pgtemp.MaxTableAge(time.Nanosecond))
	load(t, conn, 4).Release()
	require.NotEqual(t, before, frozen())
	require.Len(t, seen.of(pgtemp.EventOldLease), 1)
	require.Equal(t, old.Name(), seen.of(pgtemp.EventOldLease)[0].Table)

	pgtemp.Wrap(conn.Conn(), pgtemp.IdleTimeout(time.Nanosecond))
	require.Equal(t, []string{old.Name()}, tempTables(t, conn))
}

func TestLiveLeasesAreLimited(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, ownServer(t).URL()) // so many tables take a large share of a server's locks
	var last *pgtemp.Table
	for range 1000 {
		last = load(t, conn, 1)
	}
	require.Zero(t, wire.Trips(func() {
		_, err := pgtemp.Load(ctx, conn, keys(1))
		require.ErrorIs(t, err, pgtemp.ErrTooManyLeases)
	}))
	last.Release()
	holds(t, conn, load(t, conn, 2), 2)
}

func TestTempBuffersAreSetBeforeFirstUse(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	for _, conn := range []*pgtemp.Conn{connectTo(t, url, pgtemp.TempBuffers("16MB")), pgtemp.Wrap(plain(t, url), pgtemp.TempBuffers("16MB"))} {
		load(t, conn, 1)
		require.Equal(t, "16MB", value[string](t, conn, "SHOW temp_buffers"))
	}
	for _, undo := range []string{"ROLLBACK", "COMMIT; RESET ALL"} {
		t.Run(undo, func(t *testing.T) {
			conn := pgtemp.Wrap(plain(t, url), pgtemp.TempBuffers("16MB"))
			exec(t, conn, "BEGIN")
			require.NoError(t, pgtemp.Sweep(ctx, conn))
			exec(t, conn, undo)
			load(t, conn, 1)
			require.Equal(t, "16MB", value[string](t, conn, "SHOW temp_buffers"), undo)
		})
	}
	own := connectTo(t, url, pgtemp.TempBuffers("16MB"))
	exec(t, own, "SET temp_buffers = '32MB'")
	load(t, own, 1)
	require.Equal(t, "32MB", value[string](t, own, "SHOW temp_buffers"))

	_, err := pgtemp.Connect(ctx, url, pgtemp.TempBuffers("plenty"))
	require.ErrorContains(t, err, "temp_buffers")
}

// Some of a backend's caches never drop an entry, such as the one for a table's row type.
func TestDroppedTablesDoNotFillTheBackendsCaches(t *testing.T) {
	t.Parallel()
	server := ownServer(t) // only a superuser may look
	for name, lease := range map[string]func(conn *pgtemp.Conn, column string) (*pgtemp.Table, error){
		"arrays": func(conn *pgtemp.Conn, column string) (*pgtemp.Table, error) {
			return pgtemp.Load(ctx, conn, []int64{1}, pgtemp.As(column))
		},
		"COPY": func(conn *pgtemp.Conn, column string) (*pgtemp.Table, error) {
			return pgtemp.Load(ctx, conn, upTo(large), pgtemp.As(column))
		},
		"query": func(conn *pgtemp.Conn, column string) (*pgtemp.Table, error) {
			return pgtemp.LoadQuery(ctx, conn, "SELECT 1::int8 AS "+column, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			conn, made := connectTo(t, server.URL()), 0
			memoryAfter := func(tables int) int {
				for range tables {
					made++
					for range 2 { // cold, then warm
						table, err := lease(conn, fmt.Sprint("c", made))
						require.NoError(t, err)
						require.NoError(t, pgtemp.Append(ctx, table, []int64{0}))
						table.Release()
					}
					require.NoError(t, pgtemp.Purge(ctx, conn))
				}
				exec(t, conn, "DEALLOCATE ALL")
				// Left out are temp_buffers, and the catalog cache, where any temp table leaves its lack of statistics.
				// So are PostgreSQL 14's unsent counters, which grow with the tables that one half second has used.
				return value[int](t, conn, `SELECT sum(used_bytes)::int8 FROM pg_backend_memory_contexts
					WHERE name NOT IN ('LocalBufferContext', 'CacheMemoryContext')
					AND NOT (current_setting('server_version_num')::int < 150000 AND name ~ '^(TopMemoryContext|pgstat)')`)
			}
			tables := pgtest.ShortOrSoak(100, 200)
			before := memoryAfter(tables) // as many, so that the server's hash tables reach their full size
			require.Less(t, memoryAfter(tables)-before, 250*tables)
		})
	}
}
