package pgtemp_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestNextOwnerGetsTheDeclaredShape(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ ddl, leftover string }{
		{ddl: "ALTER TABLE %s ADD extra int"},
		{ddl: "CREATE UNIQUE INDEX ON %s (id)"},
		{ddl: "DO $$ BEGIN ALTER TABLE %s ADD CHECK (id < 5); END $$"},
		{"CREATE TEMP VIEW spy AS TABLE %s", "TABLE spy"},
		{"PREPARE spy AS TABLE %s", "EXECUTE spy"},
	} {
		for _, inTx := range []bool{false, true} {
			t.Run(fmt.Sprint(tc.ddl, "/in a transaction=", inTx), func(t *testing.T) {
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
			})
		}
	}
}

func TestHiddenAlterationsRetireTheTable(t *testing.T) {
	t.Parallel()
	for _, ddl := range []string{
		"ALTER TABLE %s ALTER id TYPE float8", "ALTER TABLE %s ADD extra int", "ALTER TABLE %s RENAME id TO other", "CREATE UNIQUE INDEX ON %s ((id / 2))",
	} {
		for _, size := range []int{4, large} {
			t.Run(fmt.Sprint(ddl, "/", size), func(t *testing.T) {
				conn := connect(t)
				first := load(t, conn, upTo(size)...)
				exec(t, conn, "DELETE FROM "+first.SQL())
				first.Release()
				behindOurBack(t, conn, fmt.Sprintf(ddl, first.Name()))
				next := load(t, conn, upTo(size)...)
				holds(t, conn, next, upTo(size)...)
				require.Equal(t, []string{next.Name()}, tempTables(t, conn))
			})
		}
	}
}

func TestHiddenChangeOfColumnsCostsATransactionNoError(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE DOMAIN amount AS int NOT NULL; CREATE DOMAIN serial_number AS int8")
	cycle := func(t *testing.T) string {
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
		t.Run(change, func(t *testing.T) {
			name := cycle(t)
			require.Equal(t, name, cycle(t), "an unchanged table is kept")
			behindOurBack(t, conn, "ALTER TABLE "+name+" "+change)
			require.NotEqual(t, name, cycle(t), change)
		})
	}
}

func TestDroppingARetiredTableSparesItsHeirs(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1)
	exec(t, conn, "CREATE TEMP TABLE heir () INHERITS ("+table.SQL()+"); INSERT INTO heir VALUES (5)")
	table.Release()
	require.Equal(t, []string{"heir"}, tempTables(t, conn))
	require.Equal(t, []int64{5}, column[int64](t, conn, "TABLE heir"))
}

func TestDroppingARetiredTableTakesItsViewsAndNoData(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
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

func TestMaintenanceStaysOutOfATransactionThatLeasedNothing(t *testing.T) {
	t.Parallel()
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
