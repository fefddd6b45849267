package pgtemp_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestBeginTxFuncInsideAWarmWithIsASavepoint(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE saved (id int)")
	warmUp(t, conn)
	require.NoError(t, pgtemp.With(ctx, conn, keys(1), func(pgx.Tx, *pgtemp.Table) error {
		require.Same(t, errCallback, pgtemp.BeginTxFunc(ctx, conn, pgx.TxOptions{}, func(inner pgx.Tx) error {
			exec(t, inner, "INSERT INTO saved VALUES (1)")
			return errCallback
		}))
		return nil
	}))
	require.Zero(t, value[int](t, conn, "SELECT count(*) FROM saved"))
}

func TestKeptConnectionSeesTransactionsInTheOrderOfTheCalls(t *testing.T) {
	t.Parallel()
	warm := func(t *testing.T) (*pgx.Conn, *pgtemp.Conn) {
		raw := plain(t, pgtest.URL(t))
		conn := pgtemp.Wrap(raw)
		warmUp(t, conn)
		return raw, conn
	}
	t.Run("With rolls back what its callback sent there", func(t *testing.T) {
		t.Parallel()
		raw, conn := warm(t)
		exec(t, raw, "CREATE TABLE saved (id int)")
		require.Same(t, errCallback, pgtemp.With(ctx, conn, keys(1), func(pgx.Tx, *pgtemp.Table) error {
			exec(t, raw, "INSERT INTO saved VALUES (1)")
			return errCallback
		}))
		require.Zero(t, value[int](t, raw, "SELECT count(*) FROM saved"))
	})
	t.Run("a lease outlives a later transaction that rolls back", func(t *testing.T) {
		t.Parallel()
		raw, conn := warm(t)
		table := load(t, conn, 1)
		tx := begin(t, raw)
		holds(t, conn, table, 1)
		require.NoError(t, tx.Rollback(ctx))
		holds(t, conn, table, 1)
	})
	t.Run("a lease outlives a later savepoint that rolls back", func(t *testing.T) {
		t.Parallel()
		raw, conn := warm(t)
		tx := begin(t, raw)
		table := load(t, conn, 1)
		savepoint := begin(t, tx)
		holds(t, conn, table, 1)
		require.NoError(t, savepoint.Rollback(ctx))
		holds(t, conn, table, 1)
	})
}
