package pgtemp_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestRoundTrips(t *testing.T) {
	t.Parallel()
	use := func(t *testing.T, on db, table *pgtemp.Table, err error) {
		require.NoError(t, err)
		holds(t, on, table, 1)
		table.Release()
	}
	for name, tc := range map[string]struct {
		trips int
		work  func(t *testing.T, on db)
	}{
		"a lease that is never used": {0, func(t *testing.T, on db) { load(t, on, 1).Release() }},
		"Load and a query":           {1, func(t *testing.T, on db) { use(t, on, load(t, on, 1), nil) }},
		"a short stream and a query": {1, func(t *testing.T, on db) {
			table, err := pgtemp.LoadSeq(ctx, on, once(t, keys(1)))
			use(t, on, table, err)
		}},
		"Create, Append and a query": {1, func(t *testing.T, on db) {
			table, err := ways["create and append"](t, on, []int64{1})
			use(t, on, table, err)
		}},
		"two loads and a statement": {1, func(t *testing.T, on db) {
			a, b := load(t, on, 1), load(t, on, 2)
			defer a.Release()
			defer b.Release()
			exec(t, on, "INSERT INTO target SELECT id FROM "+a.SQL()+" JOIN "+b.SQL()+" USING (id)")
		}},
		"Load and LoadQuery, and a query": {2, func(t *testing.T, on db) {
			first := load(t, on, 1)
			defer first.Release()
			table, err := pgtemp.LoadQuery(ctx, on, "SELECT id, id::text AS label FROM "+first.SQL()+" WHERE id > $1", []any{0})
			use(t, on, table, err)
		}},
		"a load with a key": {1, func(t *testing.T, on db) { loadRows(t, on, keys(1), pgtemp.PrimaryKey("id")).Release() }},
		"a load of an enum": {1, func(t *testing.T, on db) { loadRows(t, on, []string{"calm"}, pgtemp.Type("value", "mood")).Release() }},
		"Query": {1, func(t *testing.T, on db) {
			_, err := collect[int64](pgtemp.Query(ctx, on, keys(1), "SELECT id FROM "+pgtemp.Input))
			require.NoError(t, err)
		}},
		"Upsert": {1, func(t *testing.T, on db) { upsert(t, on, "target", keys(1)) }},
		"With and a query": {2, func(t *testing.T, on db) {
			require.NoError(t, pgtemp.With(ctx, on, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
				holds(t, tx, table, 1)
				return nil
			}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			conn, wire := wired(t, pgtest.URL(t))
			exec(t, conn, "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE target (id int8 PRIMARY KEY)")
			warmTrips := func(on db) int {
				for range 3 {
					tc.work(t, on)
				}
				return wire.Trips(func() { tc.work(t, on) })
			}
			require.Equal(t, tc.trips, warmTrips(conn))
			require.Equal(t, tc.trips, warmTrips(begin(t, conn)), "in a transaction")
		})
	}
}

func TestCheckOfAKeptConnectionCostsNoRoundTrip(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	conn.Conn()
	tx := begin(t, conn)
	table := load(t, tx, 1)
	holds(t, tx, table, 1)
	require.Equal(t, 1, wire.Trips(func() { holds(t, tx, table, 1) }))
}

func TestColdLoadIsOneRoundTripAndReleaseIsNone(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	var table *pgtemp.Table
	require.Equal(t, 1, wire.Trips(func() { table = load(t, conn, 1) }))
	require.Zero(t, wire.Trips(table.Release))
}

// warmUp leaves a table that holds another owner's row, and whose statements are prepared.
func warmUp(t *testing.T, conn *pgtemp.Conn) {
	t.Helper()
	for range 2 {
		table := load(t, conn, 666)
		holds(t, conn, table, 666)
		table.Release()
	}
}

// pendingLease returns a lease on the id 1 whose load has not been sent.
func pendingLease(t *testing.T, on db, wire *pgtest.Wire) (table *pgtemp.Table) {
	t.Helper()
	require.Zero(t, wire.Trips(func() { table = load(t, on, 1) }))
	return table
}

func TestPendingLoadSurvivesWhateverComesNext(t *testing.T) {
	t.Parallel()
	for name, next := range map[string]func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table){
		"a transaction that rolls back": func(t *testing.T, conn *pgtemp.Conn, _ *pgtemp.Table) {
			require.NoError(t, begin(t, conn).Rollback(ctx))
		},
		"a restart": func(t *testing.T, conn *pgtemp.Conn, _ *pgtemp.Table) { require.NoError(t, conn.Restart(ctx)) },
		"a purge":   func(t *testing.T, conn *pgtemp.Conn, _ *pgtemp.Table) { require.NoError(t, pgtemp.Purge(ctx, conn)) },
		"the raw connection": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			require.Equal(t, []int64{1}, column[int64](t, conn.Conn(), "TABLE "+table.Name()))
		},
		"a batch": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			var batch pgx.Batch
			batch.Queue("SELECT 1 / (2 - id) FROM " + table.SQL() + " WHERE id = 666 OR true")
			batch.Queue("DELETE FROM " + table.SQL() + " WHERE id <> 1")
			require.NoError(t, conn.SendBatch(ctx, &batch).Close())
		},
		"a COPY": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			_, err := conn.CopyFrom(ctx, table.Identifier(), []string{"id"}, pgx.CopyFromRows([][]any{{2}}))
			require.NoError(t, err)
			require.EqualValues(t, 2, value[int64](t, conn, "DELETE FROM "+table.SQL()+" WHERE id > 1 RETURNING id"))
		},
		"a statement that fails, twice": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			fail := func(table *pgtemp.Table) {
				requireCode(t, execErr(conn, "SELECT 1 / (id - 1) FROM "+table.SQL()), "22012")
			}
			fail(table)
			fail(table)
		},
		"a statement that is cancelled": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
			defer cancel()
			_, err := conn.Exec(short, "SELECT pg_sleep(30) FROM "+table.SQL())
			require.ErrorIs(t, err, context.DeadlineExceeded)
		},
		"a context that has ended": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			ended, cancel := context.WithCancel(ctx)
			cancel()
			_, err := conn.Exec(ended, "SELECT id FROM "+table.SQL()+" ORDER BY id")
			require.ErrorIs(t, err, context.Canceled)
		},
		"arguments that cannot be encoded": func(t *testing.T, conn *pgtemp.Conn, table *pgtemp.Table) {
			require.ErrorContains(t, execErr(conn, "SELECT id FROM "+table.SQL()+" ORDER BY id", 1), "expected 0 arguments")
		},
	} {
		t.Run(name, func(t *testing.T) {
			conn, wire := wired(t, pgtest.URL(t))
			warmUp(t, conn)
			table := pendingLease(t, conn, wire)
			next(t, conn, table)
			holds(t, conn, table, 1)
		})
	}
}

func TestStatementThatFailsLeavesItsLoadPending(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	exec(t, conn, "CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	for code, sql := range map[string]string{
		"22012": "SELECT 1 / (id - $1) FROM %s",
		"23505": "INSERT INTO late SELECT n FROM %s, unnest(ARRAY[id, $1]) n", // fails only as it commits
	} {
		t.Run(code, func(t *testing.T) {
			warmUp(t, conn)
			prepared := load(t, conn, 666)
			exec(t, conn, strings.Replace(sql, "%s", prepared.SQL(), 1), 2)
			prepared.Release()

			table := pendingLease(t, conn, wire)
			defer table.Release()
			require.Equal(t, 1, wire.Trips(func() { requireCode(t, execErr(conn, strings.Replace(sql, "%s", table.SQL(), 1), 1), code) }))
			holds(t, conn, table, 1)
		})
	}
}

func TestRollbackLosesAPendingLoad(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	warmUp(t, conn)
	tx := begin(t, conn)
	kept := pendingLease(t, tx, wire)
	kept.Release()
	inner := begin(t, tx)
	undone := pendingLease(t, inner, wire)
	require.NoError(t, inner.Rollback(ctx))
	requireLost(t, undone.Err(), pgtemp.CauseRollback)
	requireLost(t, execErr(tx, "TABLE "+undone.SQL()), pgtemp.CauseRollback)
}

func TestPendingLoadHealsItsTableAndRunsTheStatementOnce(t *testing.T) {
	t.Parallel()
	for _, damage := range []string{"DROP TABLE %s", "ALTER TABLE %s ADD CHECK (id > 1)", "DEALLOCATE ALL -- %s"} {
		t.Run(damage, func(t *testing.T) {
			for _, inTx := range []bool{false, true} {
				conn, wire := wired(t, pgtest.URL(t))
				exec(t, conn, "CREATE SEQUENCE runs")
				var on db = conn
				run := func(table *pgtemp.Table) []int64 {
					defer table.Release()
					return column[int64](t, on, "SELECT id * 100 + nextval('runs') FROM "+table.SQL())
				}
				run(load(t, conn, 7))
				run(load(t, conn, 7))
				behindOurBack(t, conn, strings.Replace(damage, "%s", tempTables(t, conn)[0], 1))
				if inTx {
					exec(t, conn, "BEGIN")
				}
				require.Equal(t, []int64{103}, run(pendingLease(t, on, wire)))
				require.Equal(t, []int64{104}, run(load(t, on, 1)))
			}
		})
	}
}

func TestLoadReportsAtOnceWhatTheServerWouldRefuse(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	refuses := func(t *testing.T, good, bad func() (*pgtemp.Table, error)) {
		table, err := good()
		require.NoError(t, err)
		table.Release()
		_, err = bad()
		require.Error(t, err)
	}
	texts := func(text string, opts ...pgtemp.Option) func() (*pgtemp.Table, error) {
		return func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, []string{text}, opts...) }
	}
	times := func(year int, opts ...pgtemp.Option) func() (*pgtemp.Table, error) {
		return func() (*pgtemp.Table, error) {
			return pgtemp.Load(ctx, conn, []time.Time{time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}, opts...)
		}
	}
	short, date := pgtemp.Type("value", "varchar(2)"), pgtemp.Type("value", "date")
	t.Run("a NUL", func(t *testing.T) { refuses(t, texts("a"), texts("a\x00")) })
	t.Run("invalid UTF-8", func(t *testing.T) { refuses(t, texts("a"), texts("\xff")) })
	t.Run("too long", func(t *testing.T) { refuses(t, texts("a", short), texts("abc", short)) })
	t.Run("a time out of range", func(t *testing.T) { refuses(t, times(2000), times(-9000)) })
	t.Run("a date out of range", func(t *testing.T) { refuses(t, times(2000, date), times(-9000, date)) })
}

func TestWithBeginsItsTransactionWhateverBecomesOfItsLoad(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]func(t *testing.T, tx pgx.Tx, table *pgtemp.Table){
		"the lease is released": func(_ *testing.T, _ pgx.Tx, table *pgtemp.Table) { table.Release() },
		"another is taken":      func(t *testing.T, tx pgx.Tx, _ *pgtemp.Table) { load(t, tx, 2) },
		"the raw connection": func(t *testing.T, tx pgx.Tx, _ *pgtemp.Table) {
			require.EqualValues(t, 'T', tx.Conn().PgConn().TxStatus())
		},
		"large objects": func(t *testing.T, tx pgx.Tx, _ *pgtemp.Table) {
			objects := tx.LargeObjects()
			oid, err := objects.Create(ctx, 0)
			require.NoError(t, err)
			object, err := objects.Open(ctx, oid, pgx.LargeObjectModeWrite)
			require.NoError(t, err)
			require.NoError(t, object.Close(), "its descriptor lasts only as long as the transaction")
		},
		"the isolation level is set": func(t *testing.T, tx pgx.Tx, _ *pgtemp.Table) {
			exec(t, tx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
		},
		"nothing": func(*testing.T, pgx.Tx, *pgtemp.Table) {},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t)
			exec(t, conn, "CREATE TABLE saved (id int)")
			warmUp(t, conn)
			for range 2 {
				require.Same(t, errCallback, pgtemp.With(ctx, conn, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
					first(t, tx, table)
					exec(t, tx, "INSERT INTO saved VALUES (1)")
					return errCallback
				}))
				require.Zero(t, value[int](t, conn, "SELECT count(*) FROM saved"))
				require.Zero(t, tempRows(t, conn))
			}
		})
	}
}

func TestTracerSeesAStatementThatCarriesALoad(t *testing.T) {
	t.Parallel()
	config, seen := parse(t, pgtest.URL(t)), new(tracer)
	config.Tracer = seen
	conn := connectConfig(t, config)
	run := func() string {
		table := loadRows(t, conn, []string{"s3cret"})
		defer table.Release()
		require.Equal(t, 1, value[int](t, conn, "SELECT count(*) FROM "+table.SQL()+" WHERE value <> @other", pgx.NamedArgs{"other": "x"}))
		return table.Name()
	}
	run()
	run()
	before := len(seen.sql())
	name := run()
	require.Equal(t, "SELECT count(*) FROM pg_temp."+name+" WHERE value <> @other [map[other:x]]\n", seen.sql()[before:])
	require.Zero(t, seen.open)
}

func TestStatementThatCarriesALoadCommitsAsItWouldAlone(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, pgtest.WithParam(pgtest.URL(t), "synchronous_commit", "on"))
	for range 600 { // enough to need an ANALYZE and a reset
		table := load(t, conn, upTo(10)...)
		require.Equal(t, "on", value[string](t, conn, "SELECT current_setting('synchronous_commit') FROM "+table.SQL()+" LIMIT 1"))
		table.Release()
	}
	require.Positive(t, conn.Stats().Resets)
}

func TestWarmLoadQueryFollowsItsResult(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ change, want string }{
		{"ALTER TABLE source ALTER n TYPE numeric USING 1.5", "(1.5,a)"},
		{"ALTER TABLE source ADD extra int DEFAULT 7", "(1,a,7)"},
		{"ALTER TABLE source DROP word", "(1)"},
		{"ALTER TABLE source ALTER word TYPE varchar(9) USING 'longer'", "(1,longer)"},
		{`ALTER TABLE source ALTER word TYPE varchar(2) COLLATE "POSIX"`, "(1,a)"},
	} {
		t.Run(tc.change, func(t *testing.T) {
			url := pgtest.URL(t)
			conn := connectTo(t, url)
			exec(t, conn, "CREATE TABLE source AS SELECT 1 AS n, 'a'::varchar(2) AS word")
			const columnsSQL = "SELECT concat_ws(' ', attname, atttypid, atttypmod, attcollation) FROM pg_attribute " +
				"WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
			run := func(on db) string {
				table, err := pgtemp.LoadQuery(ctx, on, "SELECT * FROM source", nil)
				require.NoError(t, err)
				defer table.Release()
				require.Equal(t, column[string](t, on, columnsSQL, "source"), column[string](t, on, columnsSQL, table.Name()))
				return value[string](t, on, "SELECT t::text FROM "+table.SQL()+" t")
			}
			for range 3 {
				run(conn)
			}
			exec(t, plain(t, url), tc.change)
			tx := begin(t, conn)
			require.Equal(t, tc.want, run(tx))
			require.NoError(t, tx.Commit(ctx))
		})
	}
}

func TestWarmLoadQueryWritesNoCatalogAndKeepsEstimatesRight(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	estimateFor := func(on db, rows int) float64 {
		table, err := pgtemp.LoadQuery(ctx, on, "SELECT generate_series(1, $1::int) AS id", []any{rows})
		require.NoError(t, err)
		defer table.Release()
		var plans []struct {
			Plan struct {
				Rows float64 `json:"Plan Rows"`
			}
		}
		require.NoError(t, on.QueryRow(ctx, "EXPLAIN (FORMAT JSON) TABLE "+table.SQL()).Scan(&plans))
		return plans[0].Plan.Rows
	}
	estimateFor(conn, 10)
	tx := begin(t, conn)
	const writtenSQL = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del)::int FROM pg_stat_xact_sys_tables"
	before := value[int](t, tx, writtenSQL)
	for range 20 {
		estimateFor(tx, 10)
	}
	require.Equal(t, before, value[int](t, tx, writtenSQL))
	require.NoError(t, tx.Commit(ctx))

	for _, rows := range []int{10, 20_000, 10, 500, 500, 30, 3000, 10} {
		estimate := estimateFor(conn, rows)
		require.True(t, estimate <= 6*float64(rows) && float64(rows) <= 6*estimate, "%d rows taken for %v", rows, estimate)
	}
}
