package pgtemp_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// leaveIdle takes n leases at once, checks them and releases them.
func leaveIdle(t *testing.T, on db, n int, get func() (*pgtemp.Table, error), ids ...int64) {
	t.Helper()
	for range n {
		table, err := get()
		require.NoError(t, err)
		holds(t, on, table, ids...)
		defer table.Release()
	}
}

func TestDeathOfIdleTablesCostsNoError(t *testing.T) {
	t.Parallel()
	kills := map[string]func(*testing.T, *pgtemp.Conn){
		"DISCARD TEMP": func(t *testing.T, conn *pgtemp.Conn) { exec(t, conn, "discard temp") },
		"DISCARD ALL":  func(t *testing.T, conn *pgtemp.Conn) { exec(t, conn, "DISCARD ALL") },
		"in a function": func(t *testing.T, conn *pgtemp.Conn) {
			for _, name := range tempTables(t, conn) {
				behindOurBack(t, conn, "DROP TABLE "+name)
			}
		},
		"around the wrapper": func(t *testing.T, conn *pgtemp.Conn) {
			exec(t, conn.Conn(), "DISCARD ALL")
			require.NoError(t, conn.Conn().DeallocateAll(ctx))
		},
	}
	for killer, kill := range kills {
		for _, way := range []string{"structs", "stream", "query"} {
			for _, size := range []int{3, large} {
				t.Run(fmt.Sprint(killer, "/", way, "/", size), func(t *testing.T) {
					conn, n := connect(t), pgtest.ShortOrSoak(8, 20)
					if size == large {
						n = 3
					}
					fill := func(on db) {
						leaveIdle(t, on, n, func() (*pgtemp.Table, error) { return ways[way](t, on, upTo(size)) }, upTo(size)...)
					}
					fill(conn)
					kill(t, conn)
					fill(conn)
					kill(t, conn)
					tx := begin(t, conn)
					fill(tx)
					require.NoError(t, tx.Commit(ctx))
					require.EqualValues(t, 2, conn.Stats().Heals, "each killing is one incident")
					require.Len(t, tempTables(t, conn), n)
				})
			}
		}
	}
}

func TestLostPreparedStatementsCostNoErrorInATransaction(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE target (id int8 PRIMARY KEY)")
	for _, warmInTx := range []bool{false, true} {
		work := func(on db) {
			table := load(t, on, 1)
			require.NoError(t, table.Analyze(ctx))
			table.Release()
			_, err := pgtemp.Upsert(ctx, on, "target", keys(1))
			require.NoError(t, err)
		}
		work(conn)
		if warmInTx {
			require.NoError(t, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { work(tx); return nil }))
		}
		require.NoError(t, conn.Conn().DeallocateAll(ctx))
		require.NoError(t, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { work(tx); return nil }))
	}
}

func TestDeathOfALeasedTableIsLoudOnEveryPath(t *testing.T) {
	t.Parallel()
	batch := func(on db, sql string) pgx.BatchResults {
		var b pgx.Batch
		b.Queue(sql)
		return on.SendBatch(ctx, &b)
	}
	paths := map[string]func(db, *pgtemp.Table) error{
		"Exec":     func(on db, t *pgtemp.Table) error { return execErr(on, "TABLE "+t.SQL()) },
		"TRUNCATE": func(on db, t *pgtemp.Table) error { return execErr(on, "TRUNCATE "+t.SQL()) },
		"DROP":     func(on db, t *pgtemp.Table) error { return execErr(on, "DROP TABLE "+t.SQL()) },
		"Scan":     func(on db, t *pgtemp.Table) error { return on.QueryRow(ctx, "TABLE "+t.SQL()).Scan(new(int)) },
		"Analyze":  func(_ db, t *pgtemp.Table) error { return t.Analyze(ctx) },
		"batch":    func(on db, t *pgtemp.Table) error { return batch(on, "TABLE "+t.SQL()).Close() },
		"Rows.Err": func(on db, t *pgtemp.Table) error {
			_, err := collect[int](on.Query(ctx, "TABLE "+t.SQL()))
			return err
		},
		"batch row": func(on db, t *pgtemp.Table) error {
			results := batch(on, "TABLE "+t.SQL())
			defer results.Close()
			return results.QueryRow().Scan(new(int))
		},
		"COPY": func(on db, t *pgtemp.Table) error {
			_, err := on.CopyFrom(ctx, t.Identifier(), []string{"id"}, pgx.CopyFromRows([][]any{{1}}))
			return err
		},
	}
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		for path, use := range paths {
			t.Run(path, func(t *testing.T) {
				table := load(t, conn, 1)
				holds(t, conn, table, 1)
				behindOurBack(t, conn, "DROP TABLE "+table.Name())
				tx := begin(t, conn)
				err := use(tx, table)
				require.ErrorIs(t, err, pgtemp.ErrLost, path)
				requireCode(t, err, "42P01")
				requireLost(t, table.Err(), pgtemp.CauseDrop)
				require.NoError(t, tx.Rollback(ctx))
				table.Release()
			})
		}
		require.Zero(t, conn.Stats().Drops)
	})
}

func TestLateCloseOfAFailedBatchHarmsNoNewLease(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		dead := load(t, conn, 1)
		behindOurBack(t, conn, "DISCARD TEMP")
		var b pgx.Batch
		b.Queue("TABLE " + dead.SQL())
		results := conn.SendBatch(ctx, &b)
		_, err := results.Exec()
		require.ErrorIs(t, err, pgtemp.ErrLost)
		next := load(t, conn, 2)
		require.ErrorIs(t, results.Close(), pgtemp.ErrLost)
		holds(t, conn, next, 2)
	})
}

func TestRefillThatABatchWouldRollBackIsRefused(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	kept := load(t, conn, 1)
	rebuilt := loadRows(t, conn, keys(2), pgtemp.Refill(func(ctx context.Context, table *pgtemp.Table) error {
		return pgtemp.Append(ctx, table, keys(2))
	}))
	load(t, conn, upTo(large)...).Release()
	exec(t, conn, "DROP TABLE "+rebuilt.SQL()+"; BEGIN; SAVEPOINT a")
	require.ErrorIs(t, execErr(conn, "ROLLBACK TO a; TABLE "+kept.SQL()+"; TABLE "+rebuilt.SQL()), pgtemp.ErrLost)
}

func TestDropThroughTheWrapperLosesTheLeaseAtOnce(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for _, sql := range []string{"DROP TABLE %s", "DISCARD TEMP -- %s", "ALTER TABLE %s RENAME TO mine"} {
		t.Run(sql, func(t *testing.T) {
			table := load(t, conn, 1)
			exec(t, conn, fmt.Sprintf(sql, table.SQL()))
			requireLost(t, table.Err(), pgtemp.CauseDrop)
		})
	}
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Equal(t, []string{"mine"}, tempTables(t, conn))
}

func TestOtherErrorsHarmNoLease(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1)
	load(t, conn, 2).Release()
	name := table.Name()
	for _, sql := range []string{
		"TABLE missing", "TABLE x" + name, "TABLE " + name + "0", "TABLE " + name + "_x", "TABLE pg_catalog." + name,
		"SELECT " + name + ".id", "SELECT " + name + ".id FROM " + table.SQL() + " k", "SELECT FROM " + table.SQL() + " k FOR UPDATE OF " + name,
		`DO $$ BEGIN RAISE undefined_table USING MESSAGE = 'relation "pg_temp.` + name + `" does not exist'; END $$`,
		`DO $$ BEGIN RAISE undefined_table USING DETAIL = '"` + name + `"', HINT = '"` + name + `"'; END $$`,
	} {
		t.Run(strings.ReplaceAll(sql, name, "t_N"), func(t *testing.T) {
			err := execErr(conn, sql)
			requireCode(t, err, "42P01")
			require.NotErrorIs(t, err, pgtemp.ErrLost, sql)
		})
	}
	requireCode(t, execErr(conn, "TRUNCATE nowhere.t"), "3F000")
	require.Error(t, execErr(conn, "SELECT $1::int FROM "+table.SQL(), struct{}{}))
	requireCode(t, execErr(conn, "SET LOCAL statement_timeout = 20; SELECT pg_sleep(5) FROM "+table.SQL()), "57014")
	short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	_, err := conn.Exec(short, "SELECT pg_sleep(5) FROM "+table.SQL())
	require.ErrorIs(t, err, context.DeadlineExceeded)

	holds(t, conn, table, 1)
	load(t, conn, 3)
	require.Equal(t, pgtemp.Stats{Live: 2, Hits: 1, Misses: 2}, conn.Stats())
}

// The server's answer to such a name is word for word its answer about a dead table.
func TestNameQuotedWithItsSchemaIsRefusedUnsent(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		table, tx := load(t, conn, 1), begin(t, conn)
		sql := "SELECT id FROM " + pgx.Identifier{"pg_temp." + table.Name()}.Sanitize()
		_, prepareErr := tx.Prepare(ctx, "glued", sql)
		batch := new(pgx.Batch)
		batch.Queue(sql)
		for _, err := range []error{execErr(tx, sql), tx.QueryRow(ctx, sql).Scan(nil), prepareErr, tx.SendBatch(ctx, batch).Close()} {
			require.ErrorContains(t, err, "quoted as one name")
			require.NotErrorIs(t, err, pgtemp.ErrLost)
		}
		holds(t, tx, table, 1)
		require.NoError(t, tx.Commit(ctx))

		requireCode(t, execErr(conn, "TABLE "+pgx.Identifier{table.SQL()}.Sanitize()), "42P01")
		for _, alias := range []string{table.SQL(), "pg_temp." + table.Name() + "_id", "pg_temp.t_000000000000000000420"} {
			exec(t, conn, "SELECT id AS "+pgx.Identifier{alias}.Sanitize()+" FROM "+table.SQL())
		}
		holds(t, conn, table, 1)
	})
}

func TestHealingInOtherLanguages(t *testing.T) {
	t.Parallel()
	phrases := map[string]string{"de_DE": "existiert nicht", "fr_FR": "n'existe pas", "ru_RU": "не существует", "ja_JP": "存在しません"}
	server := pgtest.Own(pgtest.NewTranslatedServer("de_DE", "fr_FR", "ru_RU", "ja_JP"))(t)
	for locale, phrase := range phrases {
		t.Run(locale, func(t *testing.T) {
			conn := connectTo(t, pgtest.WithParam(server.URL(), "lc_messages", locale+".UTF-8"))
			load(t, conn, 1).Release()
			behindOurBack(t, conn, "DISCARD TEMP")
			tx := begin(t, conn)
			table := load(t, tx, 2)
			holds(t, tx, table, 2)

			behindOurBack(t, tx, "DISCARD TEMP")
			err := execErr(tx, "TABLE "+table.SQL())
			require.ErrorContains(t, err, phrase)
			requireLost(t, err, pgtemp.CauseDrop)
		})
	}
}

func TestBackendWithoutATempSchema(t *testing.T) {
	t.Parallel()
	for _, sql := range []string{"TRUNCATE %s", "COPY %s TO STDOUT", "ANALYZE %s", "DROP TABLE %s", ""} {
		t.Run(cmp.Or(sql, "no statement"), func(t *testing.T) {
			// The schema comes into use with the first temp table, so a rollback that the wrapper cannot see takes both.
			var raw *pgx.Conn
			conn := connect(t, pgtemp.AfterConnect(func(_ context.Context, conn *pgx.Conn) error {
				raw = conn
				return nil
			}))
			exec(t, conn, "BEGIN")
			table := load(t, conn, 1)
			load(t, conn, upTo(large)...).Release()
			exec(t, raw, "ROLLBACK; BEGIN")
			if sql != "" {
				err := execErr(conn, fmt.Sprintf(sql, table.SQL()))
				requireCode(t, err, "3F000")
				requireLost(t, err, pgtemp.CauseDrop)
				exec(t, conn, "ROLLBACK")
			}
			holds(t, conn, load(t, conn, upTo(large)...), upTo(large)...)
		})
	}
}

func TestMarkerEndsWhenTheTableIsBack(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	table := load(t, conn, 1)
	tx := begin(t, conn)
	behindOurBack(t, tx, "DROP TABLE "+table.Name())
	require.ErrorIs(t, execErr(tx, "TABLE "+table.SQL()), pgtemp.ErrLost)
	require.NoError(t, tx.Rollback(ctx))

	next := load(t, conn, 2)
	require.Equal(t, table.Name(), next.Name())
	holds(t, conn, next, 2)
	next.Release()
	require.Equal(t, 1, wire.Trips(func() {
		load(t, conn, 3)
		exec(t, conn, "SHOW work_mem")
	})-1, "besides the SHOW")
}

func TestRefillRebuildsALeaseWithoutReplayingAStatement(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE SEQUENCE runs")
	var refillErr error
	table := loadRows(t, conn, keys(1, 2), pgtemp.PrimaryKey("id"), pgtemp.Refill(func(ctx context.Context, table *pgtemp.Table) error {
		if err := pgtemp.Append(ctx, table, keys(1)); err != nil || refillErr != nil {
			return refillErr
		}
		return execErr(conn, "INSERT INTO "+table.SQL()+" VALUES (2)")
	}))
	query := "SELECT id FROM " + table.SQL() + " ORDER BY 1"
	_, err := conn.Prepare(ctx, "ids", query)
	require.NoError(t, err)
	behindOurBack(t, conn, "DISCARD TEMP")
	requireLost(t, execErr(conn, "SELECT nextval('runs'); "+query), pgtemp.CauseDrop)
	require.Equal(t, 1, value[int](t, conn, "SELECT last_value::int FROM runs"))

	refillErr = context.Canceled
	err = execErr(conn, query)
	require.ErrorIs(t, err, pgtemp.ErrLost)
	require.ErrorIs(t, err, refillErr)
	requireLost(t, table.Err(), pgtemp.CauseRefill)

	refillErr = nil
	tx := begin(t, conn)
	holds(t, tx, table, 1, 2)
	require.NoError(t, tx.Rollback(ctx))
	require.Equal(t, []int64{1, 2}, column[int64](t, conn, "ids"))
	requireCode(t, pgtemp.Append(ctx, table, keys(2)), "23505")

	table.Release()
	require.ErrorIs(t, execErr(conn, query), pgtemp.ErrReleased)
}
