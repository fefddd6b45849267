package pgtemp_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestNoTwoBackendsHaveATableOfOneName(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	for way, get := range ways {
		for _, size := range []int{3, large} {
			t.Run(fmt.Sprint(way, "/", size), func(t *testing.T) {
				names := make(map[string]bool)
				for range 3 {
					table, err := get(t, connectTo(t, url), upTo(size))
					require.NoError(t, err)
					names[table.Name()] = true
					table.Release()
				}
				require.Len(t, names, 3)
			})
		}
	}
}

func TestRealNameSentOnAnotherBackendIsAnError(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	admin := plain(t, server.URL())
	exec(t, admin, "CREATE TABLE items (id int8)")
	routes := map[string]func(*testing.T) string{
		"direct": func(*testing.T) string { return server.URL() },
		"PgBouncer": func(t *testing.T) string {
			bouncer := pgtest.Own(server.NewBouncer("transaction", 2))(t)
			return pgtest.WithParam(bouncer.URL(), "default_query_exec_mode", "exec")
		},
	}
	pools := map[string]func(*testing.T, string) anyClient{
		"pgxpool.Pool": func(t *testing.T, url string) anyClient { return pgxClient{newPool(t, url, 2)} },
		"sql.DB": func(t *testing.T, url string) anyClient {
			db, err := sql.Open("pgx", url)
			require.NoError(t, err)
			t.Cleanup(func() { db.Close() })
			return stdlibClient{db}
		},
	}
	for route, start := range routes {
		for handle, open := range pools {
			for _, size := range []int{3, large} {
				t.Run(fmt.Sprint(route, "/", handle, "/", size), func(t *testing.T) {
					exec(t, admin, "TRUNCATE items; INSERT INTO items VALUES (1), (2), (3)")
					pool := open(t, start(t))
					rows := memos(size, "", 0)
					warmTheOtherBackend := func(anyClient, *pgtemp.Table) error { return pool.with(rows, ignoreLease) }
					require.NoError(t, pool.with(rows, warmTheOtherBackend))

					require.NoError(t, pool.with(rows, func(_ anyClient, table *pgtemp.Table) error {
						for _, name := range []string{"pg_temp." + table.Name(), table.Name(), table.SQL()} {
							requireCode(t, pool.exec("DELETE FROM items WHERE id NOT IN (SELECT id FROM "+name+")"), "42P01")
						}
						return nil
					}))
					require.Equal(t, 3, value[int](t, admin, "SELECT count(*) FROM items"))
				})
			}
		}
	}
}

func TestClientsOfOneBackendShareItsTables(t *testing.T) {
	t.Parallel()
	url := pooler(t, 1, "exec")
	names := make(map[string]bool)
	for range 3 {
		require.NoError(t, pgtemp.With(ctx, connectTo(t, url), keys(1), func(_ pgx.Tx, table *pgtemp.Table) error {
			names[table.Name()] = true
			return nil
		}))
	}
	require.Len(t, names, 1)
	require.Len(t, tempTables(t, plain(t, url)), 1)
}

func TestLeaseSentThroughThePoolGetsAnErrorThatNamesTheFix(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 2)
	err := pgtemp.With(ctx, pool, keys(1), func(_ pgx.Tx, table *pgtemp.Table) error {
		return execErr(pool, "TABLE "+table.SQL())
	})
	requireCode(t, err, "42P01")
	require.ErrorContains(t, err, "through the callback's tx")
}
