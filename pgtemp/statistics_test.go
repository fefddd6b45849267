package pgtemp_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// tablesThatShow lists the temp tables whose statistics show the client a value.
func tablesThatShow(t *testing.T, c anyClient, value string) []string {
	t.Helper()
	return textsOn(t, c, `SELECT tablename::text FROM pg_stats WHERE schemaname LIKE 'pg\_temp%'
		AND concat(most_common_vals::text, histogram_bounds::text) LIKE '%`+value+`%'`)
}

// analyzedLeases are the ways to get a lease that is large enough for column statistics.
var analyzedLeases = map[string]func(t *testing.T, on db, note string) (*pgtemp.Table, error){
	"Load": func(_ *testing.T, on db, note string) (*pgtemp.Table, error) {
		return pgtemp.Load(ctx, on, memos(4097, note, 0))
	},
	"key and index": func(_ *testing.T, on db, note string) (*pgtemp.Table, error) {
		return pgtemp.Load(ctx, on, memos(large, note, 0), pgtemp.PrimaryKey("id"), pgtemp.Index("note"))
	},
	"stream": func(t *testing.T, on db, note string) (*pgtemp.Table, error) {
		return pgtemp.LoadSeq(ctx, on, once(t, memos(large, note, 0)))
	},
	"LoadQuery": func(_ *testing.T, on db, note string) (*pgtemp.Table, error) {
		return pgtemp.LoadQuery(ctx, on, "SELECT id, $1::text AS note FROM generate_series(1, 5000::int8) id", []any{note})
	},
	"Create and Append": func(t *testing.T, on db, note string) (*pgtemp.Table, error) {
		table, err := pgtemp.Create(ctx, on, []pgtemp.Column{{Name: "note", Type: "text"}})
		require.NoError(t, err)
		return table, pgtemp.Append(ctx, table, slices.Repeat([]string{note}, large))
	},
	"Named": func(_ *testing.T, on db, note string) (*pgtemp.Table, error) {
		return pgtemp.Load(ctx, on, memos(large, note, 0), pgtemp.Named("wanted"))
	},
	"small lease that grows by Append": func(t *testing.T, on db, note string) (*pgtemp.Table, error) {
		table := loadRows(t, on, memos(3, note, 0))
		return table, pgtemp.Append(ctx, table, memos(large, note, 0))
	},
	"small lease that grows by SQL": func(t *testing.T, on db, note string) (*pgtemp.Table, error) {
		table := loadRows(t, on, memos(3, note, 0))
		exec(t, on, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 5000), $1::text", note)
		return table, table.Analyze(ctx)
	},
}

func TestStatisticsShowNoValueToAnotherRoleOrTheNextBorrower(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	stranger := pgxClient{plain(t, server.urlAs("stranger"))}
	for way, lease := range analyzedLeases {
		t.Run(way, func(t *testing.T) {
			pool := newPool(t, server.urlAs("app"), 1)
			conn, err := pgtemp.Acquire(ctx, pool)
			require.NoError(t, err)
			defer conn.Close(ctx)
			note := rand.Text()
			for _, state := range []string{"cold", "warm"} {
				table, err := lease(t, conn, note)
				require.NoError(t, err)
				require.Empty(t, tablesThatShow(t, stranger, note), "during a %s lease", state)
				table.Release()
				require.Empty(t, tablesThatShow(t, stranger, note), "after a %s lease", state)
			}
			require.NoError(t, conn.Close(ctx))
			require.Empty(t, tablesThatShow(t, pgxClient{pool}, note), "the next borrower")
		})
	}
}

func TestStatisticsShowNoValueAfterACommitBehindPgBouncer(t *testing.T) {
	t.Parallel()
	url := pooler(t, 1, "exec")
	next := pgxClient{plain(t, url)}
	for way, lease := range analyzedLeases {
		t.Run(way, func(t *testing.T) {
			note := rand.Text()
			tx := begin(t, connectTo(t, url))
			table, err := lease(t, tx, note)
			require.NoError(t, err)
			defer table.Release()
			require.NoError(t, tx.Commit(ctx))
			require.Empty(t, tablesThatShow(t, next, note))
		})
	}
}

func TestStatisticsShowNoValueAfterAHelper(t *testing.T) {
	t.Parallel()
	with := func(size int, opts ...pgtemp.Option) func(*testing.T, anyClient, string) error {
		return func(_ *testing.T, c anyClient, note string) error {
			return c.with(memos(size, note, 0), ignoreLease, opts...)
		}
	}
	helpers := map[string]func(t *testing.T, c anyClient, note string) error{
		"With, the largest small lease":  with(4096),
		"With, the smallest large lease": with(4097),
		"With, Named and small":          with(3, pgtemp.Named("few")),
		"With, Named and large":          with(large, pgtemp.Named("many")),
		"With, a small lease that grows": func(_ *testing.T, c anyClient, note string) error {
			return c.with(memos(3, note, 0), func(_ anyClient, table *pgtemp.Table) error {
				return pgtemp.Append(ctx, table, memos(large, note, 0))
			})
		},
		"Upsert": func(_ *testing.T, c anyClient, note string) error {
			_, err := c.upsert(memosPastUpsertArrays(note))
			return err
		},
		"UpsertSeq": func(t *testing.T, c anyClient, note string) error {
			_, err := c.upsertSeq(once(t, memosPastUpsertArrays(note)))
			return err
		},
		"Query": func(_ *testing.T, c anyClient, note string) error {
			_, err := c.query(memosPastQueryArrays(note), "SELECT count(*)::text FROM "+pgtemp.Input)
			return err
		},
	}
	heavy := map[string]bool{"Upsert": true, "UpsertSeq": true, "Query": true}
	server := newClientServer(t)
	stranger := pgxClient{plain(t, server.urlAs("stranger"))}
	for name, helper := range helpers {
		wanted := func(kind clientKind) bool { return !heavy[name] || takesHeavyInput(kind) }
		t.Run(name, func(t *testing.T) {
			server.onClients(t, wanted, func(t *testing.T, c *clientCase) {
				note := rand.Text()
				c.use(t, func(c anyClient) { require.NoError(t, helper(t, c, note)) })
				require.Empty(t, tablesThatShow(t, stranger, note), "another role")
				require.Empty(t, tablesThatShow(t, c, note), "the next borrower")
			})
		})
	}
}

// takesHeavyInput picks the clients that get megabytes of rows in a test's short form.
func takesHeavyInput(kind clientKind) bool {
	return pgtest.Soak() || kind.handle == "pgxpool.Pool" || kind == clientKind{handle: "sql.DB", inTx: true}
}

func TestStatisticsShowNoValueToTheNextRoleOfAConnection(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	for way, lease := range analyzedLeases {
		t.Run(way, func(t *testing.T) {
			conn := connectTo(t, server.urlAs("app"))
			note := rand.Text()
			exec(t, conn, "SET ROLE clerk")
			table, err := lease(t, conn, note)
			require.NoError(t, err)
			table.Release()

			exec(t, conn, "SET ROLE auditor")
			require.Empty(t, tablesThatShow(t, pgxClient{conn}, note))

			// An ANALYZE that finds no rows keeps the statistics that were there.
			empty := loadRows(t, conn, []memo{})
			require.Zero(t, countOn(t, pgxClient{conn}, empty.SQL()))
			require.Empty(t, tablesThatShow(t, pgxClient{conn}, note))
			empty.Release()

			table, err = lease(t, conn, "the auditor's own")
			require.NoError(t, err)
			defer table.Release()
			require.Positive(t, countOn(t, pgxClient{conn}, table.SQL()))
		})
	}
}

func TestAnalyzedTableIsReusedUntilItsConnectionGoesBack(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	conn, err := pgtemp.Acquire(ctx, pool)
	require.NoError(t, err)
	defer conn.Close(ctx)
	small := load(t, conn, 1)
	small.Release()
	for range 3 {
		load(t, conn, upTo(large)...).Release()
	}
	require.EqualValues(t, 2, conn.Stats().Misses)
	require.NoError(t, conn.Close(ctx))
	require.Equal(t, []string{small.Name()}, tempTables(t, pool))
}

func TestRoleMayChangeInsideWith(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	stranger := pgxClient{plain(t, server.urlAs("stranger"))}
	server.onEveryClient(t, func(t *testing.T, c *clientCase) {
		for _, size := range []int{0, 3, large} {
			t.Run(fmt.Sprint(size, " rows"), func(t *testing.T) {
				note := rand.Text()
				asRole := func(role string, appended int) {
					c.use(t, func(c anyClient) {
						require.NoError(t, c.with(memos(size, note, 0), func(tx anyClient, table *pgtemp.Table) error {
							execOn(t, tx, "SET LOCAL ROLE "+role)
							require.Equal(t, size, countOn(t, tx, table.SQL()))
							require.NoError(t, pgtemp.Append(ctx, table, memos(appended, note, 0)))
							execOn(t, tx, "INSERT INTO "+table.SQL()+" VALUES (0)")
							require.Equal(t, size+appended+1, countOn(t, tx, table.SQL()))
							require.Equal(t, []string{role}, textsOn(t, tx, "SELECT current_user::text"))
							return nil
						}))
					})
				}
				asRole("clerk", 2)
				asRole("auditor", large)
				require.Empty(t, tablesThatShow(t, stranger, note))
			})
		}
	})
}

func TestLargeLeaseGivesThePlannerTrueColumnStatistics(t *testing.T) {
	t.Parallel()
	rows := memos(large, "common", 0)
	for i := range large / 10 {
		rows[10*i].Note = "rare"
	}
	newClientServer(t).onEveryClient(t, func(t *testing.T, c *clientCase) {
		c.use(t, func(c anyClient) {
			require.NoError(t, c.with(rows, func(tx anyClient, table *pgtemp.Table) error {
				// Without statistics, the planner would expect one row in 200.
				plan := textsOn(t, tx, "EXPLAIN SELECT FROM "+table.SQL()+" WHERE note = 'common'")
				require.Regexp(t, ` rows=4\d\d\d `, plan[0])
				return nil
			}))
		})
	})
}
