package pgtemp_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// tempBytes returns the size of the backend's temp tables, with their indexes and TOAST tables.
func tempBytes(t *testing.T, on db) int {
	t.Helper()
	return value[int](t, on, "SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::int8 FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'")
}

func TestWarmLeasesLeaveTheCatalogAndTheDiskFlat(t *testing.T) {
	conn := connect(t)
	rows := keys(upTo(10)...)
	attributes := func() []string {
		return column[string](t, conn, `SELECT a.ctid || ' ' || a.xmin FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
			WHERE relnamespace = pg_my_temp_schema() ORDER BY 1`)
	}
	loadRows(t, conn, rows).Release()
	before := attributes()
	for i := range 100_000 {
		table, err := pgtemp.Load(ctx, conn, rows)
		require.NoError(t, err)
		table.Release()
		if i%997 == 0 {
			require.Less(t, tempBytes(t, conn), 1<<20)
		}
	}
	require.Equal(t, before, attributes())
	require.EqualValues(t, 1, conn.Stats().Misses)
}

func TestWideRowsGoByCopyAndStayBounded(t *testing.T) {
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
	conn := connect(t)
	noise := value[string](t, conn, "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 8000) n")
	for range 150 {
		loadRows(t, conn, []string{noise}).Release()
		require.Less(t, tempBytes(t, conn), 12<<20)
	}
}

func TestTransactionsThatAlwaysRollBackStayBounded(t *testing.T) {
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
			rounds := 10_000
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
	rows := keys(upTo(large)...)
	const show = "SELECT DISTINCT pg_relation_filenode(tableoid)::text FROM "
	for name, lease := range map[string]func(tx pgx.Tx) string{
		"Load": func(tx pgx.Tx) string {
			table := loadRows(t, tx, rows)
			defer table.Release()
			return value[string](t, tx, show+table.SQL())
		},
		"LoadQuery": func(tx pgx.Tx) string {
			table, err := pgtemp.LoadQuery(ctx, tx, "SELECT 1 AS id", nil)
			require.NoError(t, err)
			defer table.Release()
			return value[string](t, tx, show+table.SQL())
		},
	} {
		tx := begin(t, connect(t))
		first := lease(tx)
		for range 3 {
			require.Equal(t, first, lease(tx), name)
		}
	}
}

func TestLeaseThatGrowsLargeGetsColumnStatistics(t *testing.T) {
	var conn *pgtemp.Conn
	for name, grow := range map[string]func(*pgtemp.Table) error{
		"Append": func(table *pgtemp.Table) error { return pgtemp.Append(ctx, table, keys(upTo(large)...)) },
		"Analyze": func(table *pgtemp.Table) error {
			exec(t, conn, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 5000)")
			return table.Analyze(ctx)
		},
	} {
		const distinct = "SELECT n_distinct FROM pg_stats WHERE tablename = $1"
		conn = connect(t)
		exec(t, conn, "BEGIN")
		for range 3 {
			table := load(t, conn, 7, 7)
			require.Subset(t, []float32{-0.5}, column[float32](t, conn, distinct, table.Name()), "none, or those of these rows")
			require.NoError(t, grow(table))
			require.InDelta(t, -1, value[float32](t, conn, distinct, table.Name()), 0.01, name)
			table.Release()
		}
		require.Len(t, tempTables(t, conn), 1, name)
		exec(t, conn, "COMMIT")

		for range 100 {
			load(t, conn, 1).Release()
		}
		require.Empty(t, column[float32](t, conn, distinct, load(t, conn, 1).Name()), "small loads go back to a table with none")
	}
}

func TestEstimatesFollowTheRows(t *testing.T) {
	conn := connect(t)
	exec(t, conn, "CREATE TABLE items AS SELECT generate_series(1, 20000::int8) id, '' note; ALTER TABLE items ADD PRIMARY KEY (id); ANALYZE items")
	type node struct {
		Type string  `json:"Node Type"`
		Rows float64 `json:"Plan Rows"`
	}
	plan := func(sql string) node {
		return value[[]struct{ Plan node }](t, conn, "EXPLAIN (FORMAT JSON) "+sql)[0].Plan
	}
	for _, tc := range []struct {
		rows, times int
		join        string
	}{{10, 1200, "Nested Loop"}, {100_000, 2, "Hash Join"}, {10, 2, "Nested Loop"}, {100, 300, ""}, {3000, 40, ""}} {
		for i := range tc.times {
			table := load(t, conn, upTo(tc.rows)...)
			join := "SELECT note FROM " + table.SQL() + " JOIN items USING (id)"
			require.Len(t, column[string](t, conn, join), min(tc.rows, 20_000))
			estimate := plan("TABLE " + table.SQL()).Rows
			require.True(t, estimate <= 6*float64(tc.rows) && float64(tc.rows) <= 6*estimate, "%d rows taken for %v at lease %d", tc.rows, estimate, i)
			if tc.join != "" {
				cached := value[string](t, conn, "SELECT name FROM pg_prepared_statements WHERE statement = $1", strings.Replace(join, table.SQL(), "pg_temp."+table.Name(), 1))
				require.Equal(t, tc.join, plan("EXECUTE "+cached).Type)
			}
			table.Release()
		}
	}

	// Nor does one owner's SQL mislead the planner about the next owner's rows.
	for _, ids := range [][]int64{nil, {1}} {
		table := load(t, conn, ids...)
		exec(t, conn, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 200000)")
		require.NoError(t, table.Analyze(ctx))
		require.InEpsilon(t, 200_000, plan("TABLE "+table.SQL()).Rows, 0.2)
		table.Release()
		table = load(t, conn, ids...)
		require.Less(t, plan("TABLE "+table.SQL()).Rows, 10.0)
		table.Release()
	}
}

func TestDistinctShapesAreEvictedLeastRecentlyUsedFirst(t *testing.T) {
	conn := connect(t, pgtemp.MaxIdle(64))
	favourite := load(t, conn, 1)
	favourite.Release()
	var names []string
	for i := range 10_000 {
		table, err := pgtemp.Load(ctx, conn, []int{1}, pgtemp.As(fmt.Sprint("c", i)))
		require.NoError(t, err)
		table.Release()
		if names = append(names, table.Name()); i%50 == 0 {
			load(t, conn, 1).Release()
		}
	}
	require.ElementsMatch(t, append(names[len(names)-63:], favourite.Name()), tempTables(t, conn))
	require.EqualValues(t, 10_001, conn.Stats().Misses)
	require.Less(t, value[int](t, conn, "SELECT count(*) FROM pg_prepared_statements"), 400)
}

func TestIdleTablesAreEvictedOnAConnectionThatIsAlwaysInATransaction(t *testing.T) {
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
	conn := connect(t, pgtemp.MaxIdle(3))
	exec(t, conn, "BEGIN")
	for i := range 20 {
		loadRows(t, conn, []int{1}, pgtemp.As(fmt.Sprint("c", i))).Release()
		exec(t, conn, "COMMIT AND CHAIN")
	}
	require.Len(t, tempTables(t, conn), 4)
}

func TestOldTablesExpireOrAreResetAndOldLeasesAreReported(t *testing.T) {
	var seen events
	conn := connect(t, seen.option())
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
	conn, wire := wired(t, pgtest.URL(t))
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
	url := pgtest.URL(t)
	for _, conn := range []*pgtemp.Conn{connectTo(t, url, pgtemp.TempBuffers("16MB")), pgtemp.Wrap(plain(t, url), pgtemp.TempBuffers("16MB"))} {
		load(t, conn, 1)
		require.Equal(t, "16MB", value[string](t, conn, "SHOW temp_buffers"))
	}
	for _, undo := range []string{"ROLLBACK", "COMMIT; RESET ALL"} {
		conn := pgtemp.Wrap(plain(t, url), pgtemp.TempBuffers("16MB"))
		exec(t, conn, "BEGIN")
		require.NoError(t, pgtemp.Sweep(ctx, conn))
		exec(t, conn, undo)
		load(t, conn, 1)
		require.Equal(t, "16MB", value[string](t, conn, "SHOW temp_buffers"), undo)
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
	server := pgtest.Own(pgtest.NewServer("fsync=off"))(t) // only a superuser may look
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
				return value[int](t, conn, `SELECT sum(used_bytes)::int8 FROM pg_backend_memory_contexts
					WHERE name NOT IN ('LocalBufferContext', 'CacheMemoryContext')`)
			}
			before := memoryAfter(50)
			require.Less(t, memoryAfter(200)-before, 50_000)
		})
	}
}
