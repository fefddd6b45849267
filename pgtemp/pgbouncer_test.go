package pgtemp_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// pooler starts PgBouncer in transaction mode. The exec mode is pgx's own need there.
func pooler(t *testing.T, backends int, mode string) string {
	t.Helper()
	bouncer := pgtest.Own(ownServer(t).NewBouncer("transaction", backends))(t)
	return pgtest.WithParam(bouncer.URL(), "default_query_exec_mode", mode)
}

func TestClientsShareABackendBehindPgBouncer(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"exec", "simple_protocol", "cache_describe"} {
		t.Run(mode, func(t *testing.T) {
			url := pooler(t, 1, mode)
			a, b, onlooker := connectTo(t, url), newPool(t, url, 1), plain(t, url)
			exec(t, a, "CREATE TABLE products (id int8 PRIMARY KEY, name text)")
			for round := range pgtest.ShortOrSoak(2, 3) {
				for _, client := range []db{a, b} {
					for _, size := range []int{2 + round, large + round} {
						for _, opt := range []pgtemp.Option{pgtemp.Owner("x"), pgtemp.Named("wanted")} {
							require.NoError(t, pgtemp.With(ctx, client, keys(upTo(size)...), func(tx pgx.Tx, table *pgtemp.Table) error {
								holds(t, tx, table, upTo(size)...)
								return nil
							}, opt))
						}
					}
					countPairs(t, client, pairs(100))
					upsert(t, client, "products", []product{{1, "a"}})
					upsert(t, client, "products", padded())
					require.Zero(t, tempRows(t, onlooker))
				}
			}
			if mode == "exec" || pgtest.Soak() {
				countPairs(t, b, pairs(pastArrays))
			}
			counts, err := collect[int](pgtemp.Query(ctx, b, heavyPairs(), "SELECT count(*) FROM "+pgtemp.Input+" WHERE a % 7 = b AND a >= $1", 1))
			require.NoError(t, err)
			require.Equal(t, []int{large - 1}, counts)
			require.Zero(t, tempRows(t, onlooker))
			require.NoError(t, pgtemp.Purge(ctx, b))
			require.Empty(t, tempTables(t, onlooker))
		})
	}
}

func TestLeaseBehindPgBouncerLivesInItsTransaction(t *testing.T) {
	t.Parallel()
	url := pooler(t, 1, "exec")
	conn, onlooker := connectTo(t, url), plain(t, url)
	_, err := pgtemp.Load(ctx, conn, keys(1))
	require.ErrorIs(t, err, pgtemp.ErrUnavailable)
	require.ErrorContains(t, err, "PinnedBackend")

	for way, commit := range map[string]func(pgx.Tx) error{
		"Commit":         func(tx pgx.Tx) error { return tx.Commit(ctx) },
		"COMMIT as text": func(tx pgx.Tx) error { return execErr(tx, "commit") },
	} {
		t.Run(way, func(t *testing.T) {
			tx := begin(t, conn)
			table, spied := load(t, tx, 1), load(t, tx, 2)
			load(t, tx, 3).Release()
			inner := begin(t, tx)
			load(t, inner, 4)
			require.NoError(t, inner.Rollback(ctx))
			exec(t, tx, "CREATE TEMP VIEW spy AS TABLE "+spied.SQL())
			holds(t, tx, table, 1)
			require.ErrorContains(t, execErr(tx, "TABLE "+table.SQL()+"; COMMIT"), "COMMIT on its own")
			require.NoError(t, commit(tx))

			requireLost(t, table.Err(), pgtemp.CauseTxEnd)
			require.Zero(t, tempRows(t, onlooker))
			requireCode(t, execErr(onlooker, "TABLE spy"), "42P01")
		})
	}

	exec(t, conn.Conn(), "BEGIN")
	_, err = pgtemp.Load(ctx, conn, keys(1))
	require.ErrorIs(t, err, pgtemp.ErrUnavailable, "its COMMIT would go unseen")
}

func TestTransactionsHopBetweenBackends(t *testing.T) {
	t.Parallel()
	url := pooler(t, 3, "exec")
	var clients sync.WaitGroup
	for client := range int64(8) {
		pool := newPool(t, url, 1)
		clients.Go(func() {
			for round := range int64(25) {
				err := pgtemp.With(ctx, pool, keys(client, round), func(tx pgx.Tx, table *pgtemp.Table) error {
					got, err := collect[int64](tx.Query(ctx, "TABLE "+table.SQL()))
					assert.ElementsMatch(t, []int64{client, round}, got)
					if err == nil && round%5 == 0 {
						return errCallback
					}
					return err
				})
				assert.Equal(t, map[bool]error{true: errCallback}[round%5 == 0], err)
			}
		})
	}
	clients.Wait()
}

func TestSharedBackendKeepsABoundedNumberOfTables(t *testing.T) {
	t.Parallel()
	url := pooler(t, 1, "exec")
	for client := range 12 {
		conn := connectTo(t, url, pgtemp.MaxIdle(3))
		require.NoError(t, pgtemp.With(ctx, conn, []int{1}, func(pgx.Tx, *pgtemp.Table) error { return nil }, pgtemp.As(fmt.Sprint("c", client))))
		require.LessOrEqual(t, len(tempTables(t, conn)), 4)
	}
}

func TestPgBouncerInSessionMode(t *testing.T) {
	t.Parallel()
	url := pgtest.Own(ownServer(t).NewBouncer("session", 1))(t).URL()
	for id := range int64(2) {
		conn := connectTo(t, url, pgtemp.PinnedBackend())
		table := load(t, conn, id)
		require.NoError(t, begin(t, conn).Commit(ctx))
		holds(t, conn, table, id)
		require.NoError(t, conn.Close(ctx))
	}
	undeclared := connectTo(t, url)
	_, err := pgtemp.Load(ctx, undeclared, keys(1))
	require.ErrorIs(t, err, pgtemp.ErrUnavailable)
	require.NoError(t, pgtemp.With(ctx, undeclared, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
		holds(t, tx, table, 1)
		return nil
	}))
}

func TestCommitOfWithEmptiesEveryTableBehindPgBouncer(t *testing.T) {
	t.Parallel()
	url := pooler(t, 1, "exec")
	onlooker := plain(t, url)
	for name, callback := range map[string]func(t *testing.T, conn *pgtemp.Conn, tx pgx.Tx){
		"a lease on the connection": func(t *testing.T, conn *pgtemp.Conn, _ pgx.Tx) {
			t.Cleanup(load(t, conn, 2).Release)
		},
		"a released lease on the connection": func(t *testing.T, conn *pgtemp.Conn, _ pgx.Tx) {
			load(t, conn, upTo(large)...).Release()
		},
		"a commit inside an inner With": func(t *testing.T, _ *pgtemp.Conn, outer pgx.Tx) {
			err := pgtemp.With(ctx, outer, keys(2), func(pgx.Tx, *pgtemp.Table) error { return outer.Commit(ctx) })
			require.ErrorIs(t, err, pgtemp.ErrLost)
		},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectTo(t, url)
			require.NoError(t, pgtemp.With(ctx, conn, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
				callback(t, conn, tx)
				return nil
			}))
			require.Zero(t, tempRows(t, onlooker))
			require.NoError(t, pgtemp.Purge(ctx, conn))
		})
	}
}
