package pgtemp_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

var namedWanted = pgtemp.Named("wanted")

// requireNameIsFree asks in a way that aborts no transaction.
func requireNameIsFree(t *testing.T, c anyClient) {
	t.Helper()
	require.Equal(t, []string{"none"}, textsOn(t, c, "SELECT coalesce(to_regclass('wanted')::text, 'none')"))
}

func TestNamedTableIsGoneWhenWithEnds(t *testing.T) {
	t.Parallel()
	newClientServer(t).onEveryClient(t, func(t *testing.T, c *clientCase) {
		c.use(t, func(c anyClient) {
			for _, size := range []int{3, 0, large} {
				for _, outcome := range []error{nil, errCallback} {
					err := c.with(memos(size, "", 0), func(tx anyClient, _ *pgtemp.Table) error {
						require.Equal(t, size, countOn(t, tx, "wanted"))
						return outcome
					}, namedWanted)
					require.Equal(t, outcome, err)
					requireNameIsFree(t, c)
				}
			}
			require.Panics(t, func() {
				_ = c.with(memos(1, "", 0), func(anyClient, *pgtemp.Table) error { panic("boom") }, namedWanted)
			})
			requireNameIsFree(t, c)
		})
		requireCode(t, c.exec("TABLE wanted"), "42P01")
	})
}

func TestEndedNamedLeaseHidesNoTableOfAMigration(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	server.onEveryClient(t, func(t *testing.T, c *clientCase) {
		c.use(t, func(c anyClient) { require.NoError(t, c.with(memos(3, "", 0), ignoreLease, namedWanted)) })
		exec(t, server.admin, "CREATE TABLE wanted (id int8); GRANT ALL ON wanted TO app")
		execOn(t, c, "INSERT INTO wanted VALUES (7)")
		require.Equal(t, []int64{7}, column[int64](t, server.admin, "TABLE wanted"))
		require.ErrorIs(t, c.with(memos(3, "", 0), ignoreLease, namedWanted), pgtemp.ErrNameTaken)
	})
}

// namedLeases are the ways to get a Named lease outside With.
var namedLeases = map[string]func(t *testing.T, on pgtemp.DB) (*pgtemp.Table, error){
	"Load": func(_ *testing.T, on pgtemp.DB) (*pgtemp.Table, error) {
		return pgtemp.Load(ctx, on, keys(1), namedWanted)
	},
	"large stream": func(t *testing.T, on pgtemp.DB) (*pgtemp.Table, error) {
		return pgtemp.LoadSeq(ctx, on, once(t, keys(upTo(large)...)), namedWanted)
	},
	"LoadQuery": func(_ *testing.T, on pgtemp.DB) (*pgtemp.Table, error) {
		return pgtemp.LoadQuery(ctx, on, "SELECT 1::int8 AS id", nil, namedWanted)
	},
	"Create": func(_ *testing.T, on pgtemp.DB) (*pgtemp.Table, error) {
		return pgtemp.Create(ctx, on, idColumn, namedWanted)
	},
}

func TestEndedNamedLeaseIsDroppedBeforeTheNextStatement(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	scripts := map[string][]string{
		"released":                              {"lease", "release"},
		"released in its transaction":           {"BEGIN", "lease", "release"},
		"released in a later transaction":       {"lease", "BEGIN", "release"},
		"released and committed":                {"BEGIN", "lease", "release", "COMMIT"},
		"released, and the drop is rolled back": {"lease", "BEGIN", "release", "SELECT 1", "ROLLBACK"},
		"released, and a savepoint undoes it":   {"BEGIN", "lease", "SAVEPOINT a", "release", "SELECT 1", "ROLLBACK TO a"},
		"rolled back":                           {"BEGIN", "lease", "ROLLBACK"},
		"rolled back after an earlier lease":    {"lease", "release", "BEGIN", "lease", "ROLLBACK"},
		"rolled back to an earlier lease":       {"lease", "BEGIN", "release", "lease", "ROLLBACK"},
		"rolled back to a savepoint":            {"lease", "release", "BEGIN", "SAVEPOINT a", "lease", "ROLLBACK TO a"},
	}
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			for way, lease := range namedLeases {
				t.Run(way, func(t *testing.T) {
					conn := connectTo(t, url)
					var table *pgtemp.Table
					for _, step := range script {
						switch step {
						case "lease":
							var err error
							table, err = lease(t, conn)
							require.NoError(t, err)
							exec(t, conn, "SELECT id FROM wanted WHERE id = $1", 1)
						case "release":
							table.Release()
						default:
							exec(t, conn, step)
						}
					}
					requireCode(t, execErr(conn, "SELECT id FROM wanted WHERE id = $1", 1), "42P01")
					table.Release()
				})
			}
		})
	}
}

func TestNamedLeaseUndoneInsideWithIsNotReadAsEmpty(t *testing.T) {
	t.Parallel()
	newClientServer(t).onEveryClient(t, func(t *testing.T, c *clientCase) {
		require.NoError(t, c.with(memos(3, "", 0), ignoreLease, namedWanted))
		tx, commit := c.begin(t)
		execOn(t, tx, "SAVEPOINT before")
		err := tx.with(memos(3, "", 0), func(tx anyClient, _ *pgtemp.Table) error {
			execOn(t, tx, "ROLLBACK TO before")
			requireNameIsFree(t, tx)
			return nil
		}, namedWanted)
		require.ErrorIs(t, err, pgtemp.ErrLost)
		require.NoError(t, commit())
		requireCode(t, c.exec("TABLE wanted"), "42P01")
	})
}

func TestNamedTableDoesNotOutliveACommitInsideTheCallback(t *testing.T) {
	t.Parallel()
	for _, size := range []int{3, large} {
		t.Run(fmt.Sprint("pgxpool.Tx/", size), func(t *testing.T) {
			pool := newPool(t, pgtest.URL(t), 1)
			tx := begin(t, pool)
			err := pgtemp.With(ctx, tx, upTo(size), func(pgx.Tx, *pgtemp.Table) error { return tx.Commit(ctx) }, namedWanted)
			require.ErrorIs(t, err, pgtemp.ErrLost)
			requireCode(t, execErr(pool, "TABLE wanted"), "42P01")
		})
		t.Run(fmt.Sprint("sql.Tx/", size), func(t *testing.T) {
			db, err := sql.Open("pgx", pgtest.URL(t))
			require.NoError(t, err)
			defer db.Close()
			db.SetMaxOpenConns(1)
			err = pgtempsql.With(ctx, db, upTo(size), func(tx *sql.Tx, _ *pgtemp.Table) error { return tx.Commit() }, namedWanted)
			require.ErrorIs(t, err, pgtemp.ErrLost)
			requireCode(t, stdlibClient{db}.exec("TABLE wanted"), "42P01")
		})
	}
}

func TestNamedTableDoesNotReachTheNextBorrower(t *testing.T) {
	t.Parallel()
	t.Run("forgotten after Acquire", func(t *testing.T) {
		pool := newPool(t, pgtest.URL(t), 1, pgtemp.NewGroup().Configure)
		conn, err := pgtemp.Acquire(ctx, pool)
		require.NoError(t, err)
		defer conn.Close(ctx)
		loadRows(t, conn, keys(1), namedWanted)
		require.NoError(t, conn.Close(ctx))
		requireCode(t, execErr(pool, "TABLE wanted"), "42P01")
	})
	t.Run("committed behind PgBouncer", func(t *testing.T) {
		url := pooler(t, 1, "exec")
		tx := begin(t, connectTo(t, url))
		loadRows(t, tx, keys(1), namedWanted)
		require.NoError(t, tx.Commit(ctx))
		requireCode(t, execErr(plain(t, url), "TABLE wanted"), "42P01")
	})
}

func TestWrappedConnectionTakesANamedLeaseOnlyInWith(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	for way, lease := range namedLeases {
		t.Run(way, func(t *testing.T) {
			borrowed, err := newPool(t, url, 1).Acquire(ctx)
			require.NoError(t, err)
			t.Cleanup(borrowed.Release)
			conn := pgtemp.Wrap(borrowed.Conn())
			_, err = lease(t, conn)
			require.ErrorIs(t, err, pgtemp.ErrUnavailable)

			tx := begin(t, conn)
			_, err = lease(t, tx)
			require.ErrorIs(t, err, pgtemp.ErrUnavailable, "the lease would outlive the transaction")
			require.NoError(t, tx.Commit(ctx))

			require.NoError(t, pgtemp.With(ctx, conn, keys(5), func(tx pgx.Tx, _ *pgtemp.Table) error {
				require.Equal(t, []int64{5}, column[int64](t, tx, "TABLE wanted"))
				return nil
			}, namedWanted))
			require.Empty(t, tempTables(t, borrowed))
		})
	}
}
