package pgtemp_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/pgtest"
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
					conn, n := connect(t), 20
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
		if work(conn); warmInTx {
			require.NoError(t, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { work(tx); return nil }))
		}
		require.NoError(t, conn.Conn().DeallocateAll(ctx))
		require.NoError(t, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { work(tx); return nil }))
	}
}

func TestDeathOfALeasedTableIsLoudOnEveryPath(t *testing.T) {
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
		}
		require.Zero(t, conn.Stats().Drops)
	})
}

func TestLateCloseOfAFailedBatchHarmsNoNewLease(t *testing.T) {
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
	conn := connect(t)
	for _, sql := range []string{"DROP TABLE %s", "DISCARD TEMP -- %s", "ALTER TABLE %s RENAME TO mine"} {
		table := load(t, conn, 1)
		exec(t, conn, fmt.Sprintf(sql, table.SQL()))
		requireLost(t, table.Err(), pgtemp.CauseDrop)
	}
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Equal(t, []string{"mine"}, tempTables(t, conn))
}

func TestOtherErrorsHarmNoLease(t *testing.T) {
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
		err := execErr(conn, sql)
		requireCode(t, err, "42P01")
		require.NotErrorIs(t, err, pgtemp.ErrLost, sql)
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
	phrases := map[string]string{"de_DE": "existiert nicht", "fr_FR": "n'existe pas", "ru_RU": "не существует", "ja_JP": "存在しません"}
	server := pgtest.Own(pgtest.NewTranslatedServer("de_DE", "fr_FR", "ru_RU", "ja_JP"))(t)
	for locale, phrase := range phrases {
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
	}
}

func TestBackendWithoutATempSchema(t *testing.T) {
	for _, sql := range []string{"TRUNCATE %s", "COPY %s TO STDOUT", "ANALYZE %s", "DROP TABLE %s", ""} {
		// The schema comes into use with the first temp table, so a rollback that the wrapper cannot see takes both.
		raw := plain(t, pgtest.URL(t))
		conn := pgtemp.Wrap(raw)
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
	}
}

func TestMarkerEndsWhenTheTableIsBack(t *testing.T) {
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
	require.Equal(t, 1, wire.Trips(func() { load(t, conn, 3) }))
}

func TestTableRevivedByARollbackStaysInThePool(t *testing.T) {
	conn := connect(t)
	load(t, conn, 1).Release()
	tx := begin(t, conn)
	behindOurBack(t, tx, "DISCARD TEMP")
	load(t, tx, 2)
	require.NoError(t, tx.Rollback(ctx))
	require.Len(t, tempTables(t, conn), 1)
	require.Equal(t, 1, conn.Stats().Idle)
}

func TestPurgePassesOverATableThatIsGone(t *testing.T) {
	conn := connect(t)
	leaveIdle(t, conn, 5, func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, keys(1)) }, 1)
	behindOurBack(t, conn, "DROP TABLE "+tempTables(t, conn)[2])
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Empty(t, tempTables(t, conn))
	require.Zero(t, conn.Stats().Idle)
	require.EqualValues(t, 4, conn.Stats().Drops)
}

func TestNameOutlivesADropThatRollsBack(t *testing.T) {
	conn := connect(t)
	load(t, conn, 1).Release()
	tx := begin(t, conn)
	require.NoError(t, pgtemp.Purge(ctx, tx))
	require.Empty(t, tempTables(t, tx))
	require.NoError(t, tx.Rollback(ctx))
	require.Len(t, tempTables(t, conn.Conn()), 1)

	require.NoError(t, conn.Ping(ctx))
	require.Empty(t, tempTables(t, conn), "it is dropped again at the next use")
}

func TestSweepFindsStraysAndTheDead(t *testing.T) {
	conn := connect(t)
	live, dead := load(t, conn, 1), load(t, conn, 2)
	idle := load(t, conn, 3)
	idle.Release()
	stray := live.Name() + "99"
	mark := value[string](t, conn, "SELECT replace(obj_description($1::text::regclass, 'pg_class'), $1, $2)", live.Name(), stray)
	behindOurBack(t, conn, fmt.Sprintf("DROP TABLE %s; CREATE TEMP TABLE mine (); CREATE TEMP TABLE %s (); COMMENT ON TABLE %[2]s IS '%s'",
		dead.Name(), stray, mark))

	require.NoError(t, pgtemp.Sweep(ctx, conn))
	require.ElementsMatch(t, []string{live.Name(), idle.Name(), "mine"}, tempTables(t, conn))
	requireLost(t, dead.Err(), pgtemp.CauseDrop)
	holds(t, conn, live, 1)
}

func TestPassDropsExactlyWhatItStartedWith(t *testing.T) {
	var late []*pgtemp.Table
	conn := connect(t, pgtemp.OnEvent(func(e pgtemp.Event) {
		if e.Kind == pgtemp.EventDrop {
			var others sync.WaitGroup
			for _, table := range late {
				others.Go(table.Release)
			}
			others.Wait()
		}
	}))
	tables := []*pgtemp.Table{load(t, conn, 1), load(t, conn, 2), load(t, conn, 3), load(t, conn, 4)}
	late = []*pgtemp.Table{tables[0], tables[2]}
	tables[1].Release()
	tables[3].Release()
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.ElementsMatch(t, []string{late[0].Name(), late[1].Name()}, tempTables(t, conn))
	require.Equal(t, 2, conn.Stats().Idle)
}

func TestNextOwnerGetsTheDeclaredShape(t *testing.T) {
	for _, tc := range []struct{ ddl, leftover string }{
		{ddl: "ALTER TABLE %s ADD extra int"},
		{ddl: "CREATE UNIQUE INDEX ON %s (id)"},
		{ddl: "DO $$ BEGIN ALTER TABLE %s ADD CHECK (id < 5); END $$"},
		{"CREATE TEMP VIEW spy AS TABLE %s", "TABLE spy"},
		{"PREPARE spy AS TABLE %s", "EXECUTE spy"},
	} {
		for _, inTx := range []bool{false, true} {
			conn := connect(t)
			var on db = conn
			if inTx {
				on = begin(t, conn)
			}
			first := load(t, on, 1)
			exec(t, on, fmt.Sprintf(tc.ddl, first.SQL()))
			holds(t, on, first, 1)
			first.Release()
			for range 2 {
				next := load(t, on, 7, 7)
				require.Equal(t, []string{"(7)", "(7)"}, column[string](t, on, "SELECT t::text FROM "+next.SQL()+" t"))
				require.NotEqual(t, first.Name(), next.Name())
				next.Release()
				if inTx && tc.leftover != "" {
					require.NotContains(t, column[int64](t, conn.Conn(), tc.leftover), int64(7))
				}
				require.NoError(t, pgtemp.Purge(ctx, on))
				if tc.leftover != "" {
					requireCode(t, execErr(conn.Conn(), tc.leftover), "42P01")
					break
				}
			}
		}
	}
}

func TestHiddenAlterationsRetireTheTable(t *testing.T) {
	for _, ddl := range []string{
		"ALTER TABLE %s ALTER id TYPE float8", "ALTER TABLE %s ADD extra int", "ALTER TABLE %s RENAME id TO other", "CREATE UNIQUE INDEX ON %s ((id / 2))",
	} {
		for _, size := range []int{4, large} {
			conn := connect(t)
			first := load(t, conn, upTo(size)...)
			exec(t, conn, "DELETE FROM "+first.SQL())
			first.Release()
			behindOurBack(t, conn, fmt.Sprintf(ddl, first.Name()))
			next := load(t, conn, upTo(size)...)
			holds(t, conn, next, upTo(size)...)
			require.Equal(t, []string{next.Name()}, tempTables(t, conn))
		}
	}
}

func TestHiddenChangeOfColumnsCostsATransactionNoError(t *testing.T) {
	conn := connect(t)
	exec(t, conn, "CREATE DOMAIN amount AS int NOT NULL; CREATE DOMAIN serial_number AS int8")
	cycle := func() string {
		tx := begin(t, conn)
		table := loadRows(t, tx, []struct {
			ID    int64
			Note  string
			Stock int32
		}{{1, "a", 2}}, pgtemp.Type("stock", "amount"))
		holds(t, tx, table, 1)
		table.Release()
		require.NoError(t, tx.Commit(ctx))
		return table.Name()
	}
	for _, change := range []string{
		"ALTER id TYPE int4", "ALTER id TYPE int8[] USING ARRAY[id]", "ALTER note TYPE varchar", "ALTER stock TYPE int", "ALTER id TYPE serial_number",
		"DROP note", "ADD extra int", "RENAME note TO other", "DROP id, ADD id int8",
		"DROP id, DROP note, ADD note text, ADD id int8",
	} {
		name := cycle()
		require.Equal(t, name, cycle(), "an unchanged table is kept")
		behindOurBack(t, conn, "ALTER TABLE "+name+" "+change)
		require.NotEqual(t, name, cycle(), change)
	}
}

func TestDroppingARetiredTableSparesItsHeirs(t *testing.T) {
	conn := connect(t)
	table := load(t, conn, 1)
	exec(t, conn, "CREATE TEMP TABLE heir () INHERITS ("+table.SQL()+"); INSERT INTO heir VALUES (5)")
	table.Release()
	require.Equal(t, []string{"heir"}, tempTables(t, conn))
	require.Equal(t, []int64{5}, column[int64](t, conn, "TABLE heir"))
}

func TestDroppingARetiredTableTakesItsViewsAndNoData(t *testing.T) {
	var seen events
	conn := connect(t, seen.option())
	viewed := loadRows(t, conn, keys(1), pgtemp.PrimaryKey("id"))
	exec(t, conn, "CREATE TEMP VIEW a AS TABLE "+viewed.SQL()+"; CREATE TEMP VIEW b AS TABLE a; "+
		"CREATE TEMP TABLE parted (id int8 REFERENCES "+viewed.SQL()+" ON DELETE CASCADE) PARTITION BY RANGE (id); "+
		"CREATE TEMP TABLE child PARTITION OF parted DEFAULT; INSERT INTO child VALUES (1)")
	viewed.Release()
	require.Equal(t, []string{"child"}, tempTables(t, conn))
	require.Equal(t, []int64{1}, column[int64](t, conn, "TABLE child"))
	requireCode(t, execErr(conn, "TABLE b"), pgerrcode.UndefinedTable)

	typed := load(t, conn, 7)
	exec(t, conn, "CREATE TABLE audit AS SELECT k AS old FROM "+typed.SQL()+" k")
	derived, err := pgtemp.LoadQuery(ctx, conn, "SELECT array_agg(k) AS ks FROM "+typed.SQL()+" k", nil)
	require.NoError(t, err)
	typed.Release()
	require.Equal(t, "(7)", value[string](t, conn, "SELECT old::text FROM audit"))
	require.Equal(t, "{(7)}", value[string](t, conn, "SELECT ks::text FROM "+derived.SQL()))
	require.Len(t, seen.of(pgtemp.EventFailure), 1, "it is not tried at every statement")
	require.ErrorContains(t, pgtemp.Purge(ctx, conn), "column old of table audit")

	require.ErrorContains(t, conn.Restart(ctx), "column old of table audit")

	for range 2 { // other drops go on
		table := load(t, conn, 1)
		exec(t, conn, "CREATE TEMP VIEW again AS TABLE "+table.SQL())
		table.Release()
	}

	exec(t, conn, "DROP TABLE audit, parted")
	derived.Release()
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Empty(t, tempTables(t, conn))

	table := load(t, conn, 8)
	exec(t, conn, "CREATE TEMP VIEW shown AS TABLE "+table.SQL()+"; CREATE TABLE audit AS SELECT array_agg(s) AS old FROM shown s")
	table.Release()
	require.Equal(t, "{(8)}", value[string](t, conn, "SELECT old::text FROM audit"), "through a view")
}

func TestOpenCursorDoesNotStopTheNextLease(t *testing.T) {
	conn := connect(t)
	tx := begin(t, conn)
	first := load(t, tx, upTo(large)...)
	exec(t, tx, "DECLARE c CURSOR FOR TABLE "+first.SQL())
	first.Release()
	holds(t, tx, load(t, tx, upTo(large + 9)[9:]...), upTo(large + 9)[9:]...)
	require.Equal(t, []int64{1, 2}, column[int64](t, tx, "FETCH 2 FROM c"))
	require.NoError(t, tx.Commit(ctx))
}

func TestRoleMayChangeBetweenLeases(t *testing.T) {
	server := ownServer(t)
	exec(t, plain(t, server.URL()), "CREATE ROLE a; CREATE ROLE b; CREATE ROLE app LOGIN NOINHERIT IN ROLE a, b")
	config := parse(t, server.URL())
	config.User = "app"
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { t.Error(notice.Message) }
	conn := connectConfig(t, config)
	cycle := func(on db, role string, size int) {
		for _, n := range []int{3, large + size} {
			table := load(t, on, upTo(n)...)
			holds(t, on, table, upTo(n)...)
			require.Equal(t, n, value[int](t, on, "SELECT reltuples::int FROM pg_class WHERE oid = $1::text::regclass", table.Name()))
			require.Equal(t, role, value[string](t, on, "SELECT current_user::text"))
			table.Release()
		}
	}
	exec(t, conn, "SET ROLE a")
	cycle(conn, "a", 1)
	exec(t, conn, "SET ROLE b")
	cycle(conn, "b", 2)
	tx := begin(t, conn)
	exec(t, tx, "SET LOCAL ROLE none")
	cycle(tx, "app", 3)
	require.NoError(t, tx.Commit(ctx))

	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Empty(t, tempTables(t, conn))
	require.Equal(t, "b", value[string](t, conn, "SELECT current_user::text"))
}

func TestHousekeepingStaysOutOfATransactionThatLeasedNothing(t *testing.T) {
	conn, wire := wired(t, pgtest.URL(t))
	table := load(t, conn, 1)
	exec(t, conn, "ALTER TABLE "+table.SQL()+" ADD extra int")
	tx := begin(t, conn)
	table.Release()
	require.Equal(t, 1, wire.Trips(func() { exec(t, tx, "SET TRANSACTION READ ONLY") }))
	require.Nil(t, value[*string](t, tx, "SELECT pg_current_xact_id_if_assigned()::text"))
	require.NoError(t, tx.Commit(ctx))
	require.Empty(t, tempTables(t, conn))
}

func TestRefillRebuildsALeaseWithoutReplayingAStatement(t *testing.T) {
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
