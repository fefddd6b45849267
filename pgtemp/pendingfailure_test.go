package pgtemp_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestRollbackDoesNotWaitForALoadThatWouldFail(t *testing.T) {
	t.Parallel()
	// The load will find its table dead, and cannot make another in a read-only transaction.
	writeAndLoad := func(t *testing.T, tx pgx.Tx, wire *pgtest.Wire) *pgtemp.Table {
		exec(t, tx, "INSERT INTO saved VALUES (1)")
		behindOurBack(t, tx, "DISCARD TEMP")
		exec(t, tx, "SET TRANSACTION READ ONLY")
		return pendingLease(t, tx, wire)
	}
	for name, open := range map[string]func(*testing.T, *pgtemp.Conn) pgx.Tx{
		"a transaction": func(t *testing.T, conn *pgtemp.Conn) pgx.Tx { return begin(t, conn) },
		"a savepoint":   func(t *testing.T, conn *pgtemp.Conn) pgx.Tx { return begin(t, begin(t, conn)) },
	} {
		t.Run(name, func(t *testing.T) {
			conn, wire := wired(t, pgtest.URL(t))
			exec(t, conn, "CREATE TABLE saved (id int)")
			warmUp(t, conn)
			tx := open(t, conn)
			table := writeAndLoad(t, tx, wire)
			require.Equal(t, 1, wire.Trips(func() { require.NoError(t, tx.Rollback(ctx)) }))
			requireLost(t, table.Err(), pgtemp.CauseRollback)
			require.Zero(t, value[int](t, conn, "SELECT count(*) FROM saved"))
		})
	}
}

func TestPendingLoadThatFailsReportsItsLoss(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	warmUp(t, conn)
	behindOurBack(t, conn, "DISCARD TEMP")
	exec(t, conn, "BEGIN READ ONLY")
	table := pendingLease(t, conn, wire)
	err := execErr(conn, "SELECT id FROM "+table.SQL())
	requireLost(t, err, pgtemp.CauseLoad)
	require.ErrorIs(t, err, pgtemp.ErrUnavailable)
	requireLost(t, table.Err(), pgtemp.CauseLoad)
}

func TestCallbackThatFailsLosesALoadThatItLeftPending(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	warmUp(t, conn)
	var table *pgtemp.Table
	require.Same(t, errCallback, pgtemp.BeginTxFunc(ctx, conn, pgx.TxOptions{}, func(pgx.Tx) error {
		table = pendingLease(t, conn, wire)
		return errCallback
	}))
	requireLost(t, table.Err(), pgtemp.CauseRollback)
}

func TestEndedContextsLeaveNoPreparedStatementBehind(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	failTwice := func(table *pgtemp.Table) {
		const sql = "SELECT 1 / (id - $1) FROM "
		exec(t, conn, sql+table.SQL(), 2)
		table.Release()
		table = load(t, conn, 1)
		defer table.Release()
		requireCode(t, execErr(conn, sql+table.SQL(), 1), "22012")
		_, err := conn.Exec(ended, sql+table.SQL(), 2)
		require.ErrorIs(t, err, context.Canceled)
	}
	const countSQL = "SELECT count(*) FROM pg_prepared_statements"
	eachWarmth(t, conn, failTwice)
	eachWarmth(t, conn, failTwice)
	before := value[int](t, conn, countSQL)
	eachWarmth(t, conn, failTwice)
	require.Equal(t, before, value[int](t, conn, countSQL))
}
