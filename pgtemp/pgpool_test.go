package pgtemp_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// pgpoolConnections is enough that each node all but surely serves the reads of some.
const pgpoolConnections = 20

func TestBehindPgpool(t *testing.T) {
	t.Parallel()
	primary := pgtest.Own(pgtest.NewServer("fsync=off"))(t)
	// Pgpool-II reuses no backend of the postgres database.
	exec(t, plain(t, primary.URL()), "CREATE DATABASE shop")
	direct := plain(t, pgtest.WithParam(primary.URL(), "dbname", "shop"))
	exec(t, direct, "CREATE TABLE products (id int8 PRIMARY KEY, name text); CREATE ROLE app")
	standby := pgtest.Own(primary.NewStandby())(t)
	// From here the standby lags, so a catalog query that goes there gets a wrong answer.
	exec(t, plain(t, standby.URL()), "SELECT pg_wal_replay_pause()")
	exec(t, direct, "CREATE DOMAIN recent AS int8")

	// A client gets the process ID of the last node if its backends are new, and else of the first.
	t.Run("primary first", func(t *testing.T) {
		t.Parallel()
		pgpool := pgtest.Own(pgtest.NewPgpool([]*pgtest.Server{primary, standby}, "num_init_children = 8"))(t)
		onManyConnections(t, pgtest.WithParam(pgpool.URL(), "dbname", "shop"), map[string]func(*testing.T, string){
			"Load":         loadBehindPgpool,
			"LoadQuery":    loadQueryBehindPgpool,
			"With":         withBehindPgpool,
			"Query":        queryBehindPgpool,
			"Upsert":       upsertBehindPgpool,
			"Restart":      restartBehindPgpool,
			"rollback":     rollbackBehindPgpool,
			"hidden drop":  hiddenDropBehindPgpool,
			"database/sql": sqlBehindPgpool,
		})
	})
	t.Run("standby first, comments ignored", func(t *testing.T) {
		t.Parallel()
		pgpool := pgtest.Own(pgtest.NewPgpool([]*pgtest.Server{standby, primary}, "num_init_children = 8", "allow_sql_comments = on"))(t)
		onManyConnections(t, pgtest.WithParam(pgpool.URL(), "dbname", "shop"), map[string]func(*testing.T, string){
			"rollback":     rollbackBehindPgpool,
			"database/sql": sqlBehindPgpool,
		})
	})
}

func onManyConnections(t *testing.T, url string, tests map[string]func(t *testing.T, url string)) {
	t.Helper()
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			for i := range pgpoolConnections {
				t.Run(fmt.Sprint("connection ", i), func(t *testing.T) { test(t, url) })
			}
		})
	}
}

// The failed load must leave the transaction healthy on both nodes.
func hiddenDropBehindPgpool(t *testing.T, url string) {
	conn := connectTo(t, url)
	for _, size := range []int{2, large} {
		warm := load(t, conn, upTo(size)...)
		name := warm.Name()
		warm.Release()
		behindOurBack(t, conn, "DROP TABLE "+name)
		tx := begin(t, conn)
		table := load(t, tx, upTo(size)...)
		require.NoError(t, begin(t, tx).Commit(ctx))
		require.NoError(t, tx.Commit(ctx))
		holds(t, conn, table, upTo(size)...)
		table.Release()
	}
}

func loadBehindPgpool(t *testing.T, url string) {
	conn := connectTo(t, url)
	for _, size := range []int{2, 3, 4, large, large + 1} {
		table := load(t, conn, upTo(size)...)
		holds(t, conn, table, upTo(size)...)
		table.Release()
	}
	named := loadRows(t, conn, keys(1), pgtemp.Named("wanted"))
	require.Equal(t, []int64{1}, column[int64](t, conn, "TABLE wanted"))
	named.Release()

	typed, err := pgtemp.LoadFrom(ctx, conn, []pgtemp.Column{{Name: "id", Type: "recent"}}, pgx.CopyFromRows([][]any{{7}}))
	require.NoError(t, err)
	holds(t, conn, typed, 7)
	typed.Release()

	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Empty(t, tempTables(t, conn))
}

func withBehindPgpool(t *testing.T, url string) {
	pool := newPool(t, url, 1)
	for _, size := range []int{2, 3, large, large + 1} {
		require.NoError(t, pgtemp.With(ctx, pool, keys(upTo(size)...), func(tx pgx.Tx, table *pgtemp.Table) error {
			holds(t, tx, table, upTo(size)...)
			require.NoError(t, begin(t, tx).Rollback(ctx))
			holds(t, tx, table, upTo(size)...)
			return nil
		}))
	}
	require.Zero(t, tempRows(t, pool))
}

func queryBehindPgpool(t *testing.T, url string) {
	pool := newPool(t, url, 1)
	countPairs(t, pool, pairs(100))
	countPairs(t, begin(t, pool), pairs(100))
}

func upsertBehindPgpool(t *testing.T, url string) {
	conn := connectTo(t, url)
	for _, rows := range [][]product{{{1, "a"}}, padded()} {
		exec(t, conn, "TRUNCATE products")
		upsert(t, conn, "products", rows)
		require.Equal(t, len(rows), value[int](t, conn, "/*NO LOAD BALANCE*/ SELECT count(*) FROM products"))
	}
}

func rollbackBehindPgpool(t *testing.T, url string) {
	conn := connectTo(t, url)
	kept := load(t, conn, 1)
	for _, size := range []int{2, 3, large} {
		tx := begin(t, conn)
		outer := load(t, tx, upTo(size)...)
		inner := begin(t, tx)
		undone := load(t, inner, upTo(size)...)
		require.NoError(t, inner.Rollback(ctx))
		requireLost(t, undone.Err(), pgtemp.CauseRollback)
		holds(t, tx, outer, upTo(size)...)
		require.NoError(t, tx.Rollback(ctx))
		requireLost(t, outer.Err(), pgtemp.CauseRollback)
		undone.Release()
		outer.Release()
	}
	holds(t, conn, kept, 1)

	// Only the load's token tells how a transaction ended out of pgtemp's sight.
	exec(t, conn.Conn(), "BEGIN")
	committed := load(t, conn, 2)
	exec(t, conn.Conn(), "COMMIT")
	holds(t, conn, committed, 2)
	exec(t, conn.Conn(), "BEGIN")
	undone := load(t, conn, 3)
	exec(t, conn.Conn(), "ROLLBACK")
	requireLost(t, execErr(conn, "TABLE "+undone.SQL()), pgtemp.CauseRollback)
}

func loadQueryBehindPgpool(t *testing.T, url string) {
	conn := connectTo(t, url)
	table, err := pgtemp.LoadQuery(ctx, conn, "SELECT 5::recent AS id, 'a'::text AS name", nil)
	require.NoError(t, err)
	defer table.Release()
	holds(t, conn, table, 5)
}

func sqlBehindPgpool(t *testing.T, url string) {
	db := stdlib.OpenDB(*parse(t, url))
	defer db.Close()
	for _, size := range []int{2, 3, large} {
		tx, err := db.BeginTx(ctx, nil)
		require.NoError(t, err)
		defer tx.Rollback()
		var count int
		require.NoError(t, pgtempsql.WithTx(ctx, tx, upTo(size), func(table *pgtemp.Table) error {
			return tx.QueryRowContext(ctx, "SELECT count(*) FROM "+table.SQL()).Scan(&count)
		}))
		require.Equal(t, size, count)
		require.NoError(t, tx.Commit())
	}
	err := pgtempsql.With(ctx, db, upTo(2), func(tx *sql.Tx, _ *pgtemp.Table) error {
		_, err := tx.ExecContext(ctx, "ROLLBACK")
		return err
	})
	requireLost(t, err, pgtemp.CauseRollback)
}

// A read that goes to the standby must have the role and settings from before the restart.
func restartBehindPgpool(t *testing.T, url string) {
	conn := connectTo(t, url)
	exec(t, conn, `SET search_path TO "Odd, ""name""", public`)
	exec(t, conn, "SET work_mem TO '7MB'")
	exec(t, conn, "SET ROLE app")
	table := load(t, conn, 1)
	require.NoError(t, conn.Restart(ctx))
	holds(t, conn, table, 1)
	const settingsSQL = "SELECT ARRAY[current_user::text, current_setting('work_mem'), current_setting('search_path')]"
	require.Equal(t, []string{"app", "7MB", `"Odd, ""name""", public`}, value[[]string](t, conn, settingsSQL))
}
