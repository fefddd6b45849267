package pgtemp_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestSQLFromAnEndedLeaseIsRefusedUnsent(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		tx := begin(t, conn)
		old := loadRows(t, tx, keys(1), pgtemp.Owner("nightly report"))
		name, identifier := old.SQL(), old.Identifier()
		query := "SELECT id FROM " + name
		_, err := tx.Prepare(ctx, query, query)
		require.NoError(t, err)
		var batch pgx.Batch
		batch.Queue("SELECT 1")
		batch.Queue(query)
		require.NoError(t, tx.SendBatch(ctx, &batch).Close())
		old.Release()
		next := load(t, tx, 2)
		require.Equal(t, old.Name(), next.Name())

		_, queryErr := collect[int64](tx.Query(ctx, query))
		_, copyErr := tx.CopyFrom(ctx, identifier, []string{"id"}, pgx.CopyFromRows([][]any{{9}}))
		_, prepareErr := tx.Prepare(ctx, "late", query)
		_, deriveErr := pgtemp.LoadQuery(ctx, tx, query, nil)
		for i, err := range []error{
			execErr(tx, "DELETE FROM "+name), execErr(tx, "delete from "+strings.ToUpper(name)), execErr(tx, "DELETE FROM "+identifier.Sanitize()),
			execErr(tx, "DO $$ BEGIN DELETE FROM "+name+"; END $$"), queryErr, tx.QueryRow(ctx, query).Scan(new(int64)),
			tx.SendBatch(ctx, &batch).Close(), copyErr, prepareErr, deriveErr, pgtemp.Append(ctx, old, keys(9)), old.Analyze(ctx),
		} {
			require.ErrorIs(t, err, pgtemp.ErrReleased, i)
			require.ErrorContains(t, err, "nightly report", i)
		}
		holds(t, tx, next, 2)
		require.NoError(t, tx.Commit(ctx))
	})
}

func TestNamedPreparedStatementEndsWithItsLease(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for id := range int64(3) {
		table := load(t, conn, id)
		_, err := conn.Prepare(ctx, "ids", "SELECT id FROM "+table.SQL())
		require.NoError(t, err)
		require.Equal(t, id, value[int64](t, conn, "ids"))
		table.Release()

		next := load(t, conn, 99)
		require.ErrorIs(t, execErr(conn, "ids"), pgtemp.ErrReleased)
		requireCode(t, execErr(conn.Conn(), "ids"), "42P01")
		next.Release()
	}
}

func TestExecuteIsCheckedLikeTheStatementItRuns(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 666).Release()
	exec(t, conn, "BEGIN; SAVEPOINT a")
	table := load(t, conn, 1)
	exec(t, conn, "SELECT 1; PREPARE declared AS TABLE "+table.SQL())
	_, err := conn.Prepare(ctx, "prepared", "TABLE "+table.SQL())
	require.NoError(t, err)
	require.EqualValues(t, 1, value[int64](t, conn, "EXECUTE declared"))
	exec(t, conn, "ROLLBACK TO a")
	for _, sql := range []string{"EXECUTE declared", `execute "prepared"`, "EXPLAIN ANALYZE EXECUTE declared", "CREATE TABLE copied AS EXECUTE declared"} {
		t.Run(sql, func(t *testing.T) {
			require.ErrorIs(t, execErr(conn, sql), pgtemp.ErrLost, sql)
		})
	}
}

func TestDeallocateBehavesLikePgx(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1)
	sql := "TABLE " + table.SQL() + " -- mine"
	_, err := conn.Prepare(ctx, sql, sql)
	require.NoError(t, err)
	table.Release()
	require.NoError(t, conn.Deallocate(ctx, sql))
	require.Zero(t, value[int](t, conn, "SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '%mine'"))

	exec(t, conn, "DEALLOCATE ALL; PREPARE a AS SELECT 1; PREPARE b AS SELECT 2")
	require.NoError(t, conn.Deallocate(ctx, "b"))
	for range 2 {
		require.Equal(t, []string{"a"}, column[string](t, conn, "SELECT name FROM pg_prepared_statements WHERE from_sql"))
		restart(t, conn)
	}
}

func TestLeaseNamesAroundTheWrapperOrOnAnotherConnectionFail(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	a, b := connectTo(t, url), connectTo(t, url)
	table, twin := load(t, a, 1), load(t, b, 2)
	require.NotEqual(t, table.Name(), twin.Name())
	require.ErrorIs(t, execErr(b, "TABLE "+table.SQL()), pgtemp.ErrReleased)
	requireCode(t, execErr(a.Conn(), "TABLE "+table.SQL()), "42P01")
}

func TestLeaseNamesInStringsAndCommentsStayText(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1)
	name := table.SQL()
	table.Release()
	require.Equal(t, name+name, value[string](t, conn, fmt.Sprintf("SELECT '%s' /* %[1]s */ || $x$%[1]s$x$ -- %[1]s", name)))
}
