package pgtemp_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// locksToDropAll measures the locks that dropping every temp table takes, as a backend does when it ends.
func locksToDropAll(t *testing.T, c anyClient) int {
	t.Helper()
	names := textsOn(t, c, "SELECT relname::text FROM "+ownTempTables)
	require.NotEmpty(t, names, "no table was kept warm")
	execOn(t, c, "BEGIN; DROP TABLE "+strings.Join(names, ", "))
	defer execOn(t, c, "ROLLBACK")
	return countOn(t, c, "pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock'")
}

// useShapes takes and ends a lease on each of n shapes.
func useShapes[T any](on pgtemp.DB, n int, row T, options func(column string) []pgtemp.Option) error {
	for i := range n {
		name := fmt.Sprint("c", i)
		opts := append(options(name), pgtemp.As(name))
		err := pgtemp.With(ctx, on, []T{row}, func(pgx.Tx, *pgtemp.Table) error { return nil }, opts...)
		if err != nil {
			return err
		}
	}
	return nil
}

func withoutKey(string) []pgtemp.Option { return nil }

func withKey(column string) []pgtemp.Option { return []pgtemp.Option{pgtemp.PrimaryKey(column)} }

func withKeyAndIndexes(column string) []pgtemp.Option {
	return append(withKey(column), pgtemp.Index(column), pgtemp.Index(column, column))
}

func TestIdleTablesFitTheLocksOfOneTransaction(t *testing.T) {
	t.Parallel()
	url := pgtest.Own(pgtest.NewServer("max_locks_per_transaction=64"))(t).URL()
	for name, use := range map[string]func(pgtemp.DB) error{
		"bigint":       func(on pgtemp.DB) error { return useShapes(on, 30, 1, withoutKey) },
		"text":         func(on pgtemp.DB) error { return useShapes(on, 30, "a", withoutKey) },
		"keyed bigint": func(on pgtemp.DB) error { return useShapes(on, 30, 1, withKey) },
		"indexed text": func(on pgtemp.DB) error { return useShapes(on, 30, "a", withKeyAndIndexes) },
	} {
		t.Run(name, func(t *testing.T) {
			conn := plain(t, url)
			require.NoError(t, use(conn))
			locks := locksToDropAll(t, pgxClient{conn})
			require.LessOrEqual(t, locks, 64)
			require.Greater(t, locks, 32, "more tables could have stayed warm")
		})
	}
}

func TestIdleLimitIsAtMost64UnlessMaxIdleSetsIt(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		maxLocks int
		opts     []pgtemp.ConnOption
		want     int
	}{
		"plenty of locks":          {maxLocks: 512, want: 64},
		"few locks":                {maxLocks: 32, want: 10},
		"MaxIdle beyond the locks": {maxLocks: 64, opts: []pgtemp.ConnOption{pgtemp.MaxIdle(66)}, want: 66},
	} {
		t.Run(name, func(t *testing.T) {
			server := pgtest.Own(pgtest.NewServer(fmt.Sprint("max_locks_per_transaction=", tc.maxLocks)))(t)
			conn := connectTo(t, server.URL(), tc.opts...)
			require.NoError(t, useShapes(conn, 70, 1, withoutKey))
			require.Len(t, tempTables(t, conn), tc.want)
		})
	}
}

func TestSurplusTablesAreDroppedBeforeAConnectionGoesBack(t *testing.T) {
	t.Parallel()
	const leases = 25
	const fit = 64 / 5 // a table of memos takes five locks
	server := newClientServer(t)
	server.onEveryClient(t, func(t *testing.T, c *clientCase) {
		var nest func(c anyClient, depth int) error
		nest = func(c anyClient, depth int) error {
			if depth == 0 {
				return nil
			}
			return c.with(memos(1, "", 0), func(tx anyClient, _ *pgtemp.Table) error { return nest(tx, depth-1) })
		}
		c.use(t, func(c anyClient) { require.NoError(t, nest(c, leases)) })
		require.LessOrEqual(t, countOn(t, c, ownTempTables), fit)
	})
	t.Run("Close after Acquire", func(t *testing.T) {
		pool := newPool(t, server.URL(), 1)
		conn, err := pgtemp.Acquire(ctx, pool)
		require.NoError(t, err)
		defer conn.Close(ctx)
		for range leases {
			loadRows(t, conn, memos(1, "", 0))
		}
		require.NoError(t, conn.Close(ctx))
		require.LessOrEqual(t, len(tempTables(t, pool)), fit)
	})
}

// requireNoOrphans waits for every other backend to end, and looks for their tables.
func requireNoOrphans(t *testing.T, watcher *pgx.Conn) {
	t.Helper()
	const others = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var n int
		require.NoError(t, watcher.QueryRow(ctx, others).Scan(&n))
		require.Zero(t, n)
	}, time.Minute, 10*time.Millisecond)
	require.Zero(t, value[int](t, watcher, "SELECT count(*) FROM pg_class WHERE relpersistence = 't' AND relkind = 'r'"))
}

func TestConnectionsThatCloseAtOnceLeaveNoOrphanTable(t *testing.T) {
	t.Parallel()
	const shapes = 64
	// The soak has a default server. The short form has a quarter of the connections, and a far smaller lock table.
	connections := pgtest.ShortOrSoak(20, 80)
	settings := pgtest.ShortOrSoak([]string{"max_connections=25", "max_locks_per_transaction=16"}, nil)
	// Either half alone has tables enough to overflow the server's lock table.
	for _, inPool := range pgtest.ShortOrSoak([]int{connections / 2}, []int{0, connections / 2, connections}) {
		t.Run(fmt.Sprint(inPool, " of them in a pgxpool"), func(t *testing.T) {
			url := pgtest.Own(pgtest.NewServer(settings...))(t).URL()
			watcher := plain(t, url)
			pool := newPool(t, url, int32(connections))
			var using sync.WaitGroup
			defer using.Wait()
			use := func(conn pgtemp.DB) {
				using.Go(func() { assert.NoError(t, useShapes(conn, shapes, "a", withKey)) })
			}
			var borrowed []*pgxpool.Conn
			for range inPool {
				conn, err := pool.Acquire(ctx)
				require.NoError(t, err)
				t.Cleanup(conn.Release)
				borrowed = append(borrowed, conn)
				use(conn)
			}
			var own []*pgtemp.Conn
			for range connections - inPool {
				conn := connectTo(t, url)
				own = append(own, conn)
				use(conn)
			}
			using.Wait()
			for _, conn := range borrowed {
				conn.Release()
			}

			var closing sync.WaitGroup
			closing.Go(pool.Close)
			for _, conn := range own {
				closing.Go(func() { assert.NoError(t, conn.Close(ctx)) })
			}
			closing.Wait()
			requireNoOrphans(t, watcher)
		})
	}
}

func TestCloseDropsMoreTablesThanTheServerCanLock(t *testing.T) {
	t.Parallel()
	const tables = 300
	url := pgtest.Own(pgtest.NewServer("max_locks_per_transaction=32", "max_connections=5", "autovacuum=off", "max_wal_senders=0"))(t).URL()
	watcher := plain(t, url)
	conn := connectTo(t, url, pgtemp.MaxIdle(tables))
	require.NoError(t, useShapes(conn, tables, "a", withKeyAndIndexes))
	require.NoError(t, conn.Close(ctx))
	requireNoOrphans(t, watcher)
}
