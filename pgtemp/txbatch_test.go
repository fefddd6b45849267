package pgtemp_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestBatchThatBeginsATransaction(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	var b pgx.Batch
	b.BeginTx(pgx.TxOptions{})
	results := conn.SendBatch(ctx, &b)
	require.NoError(t, results.Close())
	tx := results.Tx()
	table := load(t, tx, 1)
	holds(t, tx, table, 1)
	require.ErrorContains(t, tx.SendBatch(ctx, &b).Close(), "within a transaction")
	require.NoError(t, tx.Rollback(ctx))
	requireLost(t, table.Err(), pgtemp.CauseRollback)
}

func TestBatchThatFailsToBeginGivesAClosedTransaction(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	var b pgx.Batch
	b.BeginTx(pgx.TxOptions{})
	b.Queue("TABLE missing")
	results := conn.SendBatch(ctx, &b)
	require.Error(t, results.Close())
	require.ErrorIs(t, execErr(results.Tx(), "SELECT 1"), pgx.ErrTxClosed)
}

func TestCallbackErrorDoesNotHideARollbackInItsBatch(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 666).Release()
	exec(t, conn, "BEGIN; SAVEPOINT a")
	table := load(t, conn, 1)
	var b pgx.Batch
	b.Queue("ROLLBACK TO a").Exec(func(pgconn.CommandTag) error { return execErr(conn, "SELECT 'busy'") })
	require.Error(t, conn.SendBatch(ctx, &b).Close())
	requireLost(t, table.Err(), pgtemp.CauseRollback)
}
