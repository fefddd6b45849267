package pgtemp_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// These tests back what the manual tells whoever runs the database. Each has a server to itself.

func loadAndRead(t *testing.T, on db) {
	t.Helper()
	table := load(t, on, 1, 2, 3)
	defer table.Release()
	require.Equal(t, 3, value[int](t, on, "SELECT count(*) FROM "+table.SQL()+" k"))
}

func TestTransactionIDsUsed(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, pgtest.Own(pgtest.NewServer("autovacuum=off"))(t).URL())
	for _, c := range []struct {
		name string
		want int
		job  func(t *testing.T)
	}{
		{"Query", 0, func(t *testing.T) {
			_, err := collect[int64](pgtemp.Query(ctx, conn, upTo(3), "SELECT * FROM "+pgtemp.Input+" k"))
			require.NoError(t, err)
		}},
		{"Load", 1, func(t *testing.T) { loadAndRead(t, conn) }},
		{"five leases in a transaction", 1, func(t *testing.T) {
			tx := begin(t, conn)
			for range 5 {
				loadAndRead(t, tx)
			}
			require.NoError(t, tx.Commit(ctx))
		}},
		{"With", 2, func(t *testing.T) {
			require.NoError(t, pgtemp.With(ctx, conn, keys(1, 2, 3), func(tx pgx.Tx, table *pgtemp.Table) error {
				return execErr(tx, "SELECT FROM "+table.SQL()+" LIMIT $1", 1)
			}))
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			const nextID = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int"
			c.job(t)
			c.job(t)
			before := value[int](t, conn, nextID)
			c.job(t)
			require.Equal(t, c.want, value[int](t, conn, nextID)-before)
		})
	}
}

func TestOnlyATransactionWithoutALeaseCanBePrepared(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, pgtest.Own(pgtest.NewServer("max_prepared_transactions=2"))(t).URL())
	exec(t, conn, "CREATE TABLE stored (id int8 PRIMARY KEY)")
	loadAndRead(t, conn)

	exec(t, conn, "BEGIN")
	_, err := pgtemp.Upsert(ctx, conn, "stored", keys(1, 2))
	require.NoError(t, err)
	exec(t, conn, "PREPARE TRANSACTION 'arrays'")
	exec(t, conn, "COMMIT PREPARED 'arrays'")
	require.Equal(t, 2, value[int](t, conn, "SELECT count(*) FROM stored"))

	exec(t, conn, "BEGIN")
	table := load(t, conn, 1)
	requireCode(t, execErr(conn, "PREPARE TRANSACTION 'lease'"), "0A000")
	requireLost(t, table.Err(), pgtemp.CauseRollback)
	loadAndRead(t, conn)
}

func TestStatementStatisticsGrowWithTablesAndNotWithLeases(t *testing.T) {
	t.Parallel()
	url := pgtest.Own(pgtest.NewServer("shared_preload_libraries=pg_stat_statements"))(t).URL()
	admin := plain(t, url)
	exec(t, admin, "CREATE EXTENSION pg_stat_statements")
	entries := func() int {
		return value[int](t, admin, "SELECT count(*) FROM pg_stat_statements WHERE query LIKE '%pg\\_temp.t\\_%'")
	}

	first := connectTo(t, url)
	loadAndRead(t, first)
	loadAndRead(t, first)
	warm := entries()
	for range 20 {
		loadAndRead(t, first)
	}
	require.Equal(t, warm, entries())

	second := connectTo(t, url)
	loadAndRead(t, second)
	loadAndRead(t, second)
	require.InDelta(t, 8, entries()-warm, 2, "entries for another backend's table")
}
