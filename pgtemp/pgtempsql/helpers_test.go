package pgtempsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func nothing(*pgtemp.Table) error { return nil }

func TestConformance(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(_ *testing.T, db *sql.DB) conformance.Transact {
		return conformance.Transacting(func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) })
	})
}

// errorTracer counts the statements that a tracer would show as failed.
type errorTracer struct{ failures int }

func (*errorTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (e *errorTracer) TraceQueryEnd(_ context.Context, _ *pgx.Conn, data pgx.TraceQueryEndData) {
	if data.Err != nil {
		e.failures++
	}
}

func TestHelpersOnDBAndConn(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	tracer, group := new(errorTracer), pgtemp.NewGroup()
	config.Tracer = tracer
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(group.AfterConnect))
	defer db.Close()
	conn, err := db.Conn(ctx)
	require.NoError(t, err)
	_, err = db.ExecContext(ctx, "CREATE TABLE saved (value int8 PRIMARY KEY)")
	require.NoError(t, err)
	count := func() (n int) {
		require.NoError(t, db.QueryRowContext(ctx, "WITH gone AS (DELETE FROM saved RETURNING 1) SELECT count(*) FROM gone").Scan(&n))
		return n
	}
	errNo := errors.New("no")
	save := func(handle pgtempsql.Beginner, outcome error) {
		require.Equal(t, outcome, pgtempsql.With(ctx, handle, []int64{1, 2}, func(tx *sql.Tx, table *pgtemp.Table) error {
			require.Contains(t, group.Leases()[0].Site, "helpers_test.go:")
			require.NoError(t, pgtemp.Append(ctx, table, []int64{3}))
			_, err := tx.ExecContext(ctx, "INSERT INTO saved TABLE "+table.SQL())
			require.NoError(t, err)
			return outcome
		}))
	}

	for _, handle := range []interface {
		pgtempsql.DB
		pgtempsql.Beginner
	}{db, conn} {
		save(handle, errNo)
		require.Zero(t, count())
		save(handle, nil)
		result, err := pgtempsql.UpsertSeq(ctx, handle, "saved", func(yield func(int64, error) bool) { _ = yield(3, nil) && yield(4, nil) })
		require.NoError(t, err)
		require.Equal(t, pgtemp.UpsertResult{Inserted: 1, Skipped: 1}, result)
		require.Equal(t, 4, count())
	}

	tx, err := conn.BeginTx(ctx, nil)
	require.NoError(t, err)
	require.ErrorContains(t, pgtempsql.With(ctx, conn, []int{1}, nil), "use WithTx")
	require.NoError(t, pgtempsql.WithTx(ctx, conn, []int{1}, nothing))
	require.NoError(t, tx.Rollback())
	require.ErrorIs(t, pgtempsql.WithTx(ctx, tx, []int{1}, nothing), sql.ErrTxDone)
	require.ErrorContains(t, pgtempsql.WithTx(ctx, db, []int{1}, nothing), "not in a transaction")

	require.NoError(t, conn.Close())
	require.Equal(t, 2, group.Stats().Idle)
	require.NoError(t, pgtempsql.Purge(ctx, db))
	require.Zero(t, group.Stats().Idle)
	require.Zero(t, tracer.failures)
}

func TestStreamIsNotReadAgainOnAnotherConnection(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	config.Tracer = new(errorTracer)
	var last *pgx.Conn
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error { last = conn; return nil }))
	defer db.Close()
	_, err = db.ExecContext(ctx, "CREATE TABLE saved (value int8 PRIMARY KEY)")
	require.NoError(t, err)
	reads := 0
	_, err = pgtempsql.UpsertSeq(ctx, db, "saved", func(yield func(int64, error) bool) {
		if reads++; reads == 1 && yield(1, nil) {
			last.PgConn().Conn().Close()
		}
	})
	require.Error(t, err)
	require.Equal(t, 1, reads)
}

func TestCancelledContextEndsTheLease(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("pgx", pgtest.URL(t))
	require.NoError(t, err)
	defer db.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var kept *pgtemp.Table
	require.Error(t, pgtempsql.With(ctx, db, []int{1}, func(_ *sql.Tx, table *pgtemp.Table) error {
		kept = table
		cancel()
		return nil
	}))
	require.ErrorIs(t, kept.Err(), pgtemp.ErrReleased)
}

// otherDriver converts arguments the standard way, as every driver but pgx's does.
type otherDriver struct{ driver.Connector }

func (d otherDriver) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := d.Connector.Connect(ctx)
	return otherConn{conn, conn.(driver.ExecerContext), conn.(driver.QueryerContext)}, err
}

type otherConn struct {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
}

func TestAnotherDriverGetsAClearError(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	db := sql.OpenDB(otherDriver{stdlib.GetConnector(*config)})
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	for _, handle := range []pgtempsql.DB{db, tx} {
		require.ErrorIs(t, pgtempsql.WithTx(ctx, handle, []int{1}, nothing), pgtempsql.ErrDriver)
		_, err := pgtempsql.Upsert(ctx, handle, "t", []int{1})
		require.ErrorIs(t, err, pgtempsql.ErrDriver)
		_, err = pgtempsql.Query(ctx, handle, []int{1}, "SELECT FROM "+pgtemp.Input) //nolint:rowserrcheck // there are none
		require.ErrorIs(t, err, pgtempsql.ErrDriver)
	}
	require.NoError(t, tx.Commit())
}
