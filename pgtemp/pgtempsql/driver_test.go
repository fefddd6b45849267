package pgtempsql_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// openDriver returns a database of one connection on our driver.
func openDriver(t *testing.T, opts ...pgtemp.ConnOption) *sql.DB {
	t.Helper()
	db, _ := openTapped(t, opts...)
	return db
}

func openTapped(t *testing.T, opts ...pgtemp.ConnOption) (*sql.DB, *pgtest.Wire) {
	t.Helper()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	wire := new(pgtest.Wire)
	wire.Attach(&config.Config)
	db := sql.OpenDB(pgtempsql.NewConnector(config, opts...))
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db, wire
}

func statsOf(db *sql.DB) pgtemp.Stats { return db.Driver().(*pgtempsql.Connector).Stats() }

func holdConn(t *testing.T, db *sql.DB) *sql.Conn {
	t.Helper()
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

type rowQueryer interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func intOf(t *testing.T, db rowQueryer, query string, args ...any) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), query, args...).Scan(&n))
	return n
}

func run(t *testing.T, db pgtempsql.DB, query string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), query)
	require.NoError(t, err)
}

func load(t *testing.T, db pgtempsql.DB, values ...int64) *pgtemp.Table {
	t.Helper()
	table, err := pgtempsql.Load(t.Context(), db, values)
	require.NoError(t, err)
	return table
}

func sumOf(table *pgtemp.Table) string { return "SELECT coalesce(sum(value), 0) FROM " + table.SQL() }

func TestEveryWayOfLoadingWorksOnTheDriver(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	columns := []pgtemp.Column{{Name: "value", Type: "int8"}}
	for name, lease := range map[string]func(pgtempsql.DB) (*pgtemp.Table, error){
		"Load": func(db pgtempsql.DB) (*pgtemp.Table, error) { return pgtempsql.Load(ctx, db, []int64{3}) },
		"LoadSeq": func(db pgtempsql.DB) (*pgtemp.Table, error) {
			return pgtempsql.LoadSeq(ctx, db, func(yield func(int64, error) bool) { yield(3, nil) })
		},
		"LoadFrom": func(db pgtempsql.DB) (*pgtemp.Table, error) {
			return pgtempsql.LoadFrom(ctx, db, columns, pgx.CopyFromRows([][]any{{3}}))
		},
		"LoadQuery": func(db pgtempsql.DB) (*pgtemp.Table, error) {
			return pgtempsql.LoadQuery(ctx, db, "SELECT $1::int8 AS value", []any{sql.Named("n", 3)})
		},
		"Create": func(db pgtempsql.DB) (*pgtemp.Table, error) {
			table, err := pgtempsql.Create(ctx, db, columns)
			if err != nil {
				return nil, err
			}
			return table, pgtemp.Append(ctx, table, []int64{3})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := openDriver(t)
			_, err := lease(db)
			require.ErrorContains(t, err, "use With or BeginTxFunc")
			_, err = lease(struct{ pgtempsql.DB }{db})
			require.ErrorContains(t, err, "is a pool")
			_, err = lease(holdConn(t, openOneConn(t, pgtest.URL(t))))
			require.ErrorContains(t, err, "pgtempsql.Open")

			var table *pgtemp.Table
			options := &sql.TxOptions{Isolation: sql.LevelSerializable}
			require.NoError(t, pgtempsql.BeginTxFunc(ctx, db, options, func(tx *sql.Tx) error {
				table, err = lease(tx)
				require.NoError(t, err)
				require.Equal(t, 3, intOf(t, tx, sumOf(table)+" WHERE current_setting('transaction_isolation') = 'serializable'"))
				require.Contains(t, db.Driver().(*pgtempsql.Connector).Leases()[0].Site, "driver_test.go:")
				return nil
			}))
			require.ErrorIs(t, table.Err(), pgtemp.ErrReleased)
			require.Zero(t, statsOf(db).Leaks)
		})
	}
}

func TestLeaseOnAConnLastsUntilItGoesBack(t *testing.T) {
	t.Parallel()
	db := openDriver(t)
	conn := holdConn(t, db)
	table := load(t, conn, 1, 2)
	err := pgtempsql.BeginTxFunc(t.Context(), conn, nil, func(tx *sql.Tx) error {
		require.Equal(t, 3, intOf(t, tx, sumOf(table)))
		return errors.ErrUnsupported
	})
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.Equal(t, 3, intOf(t, conn, sumOf(table)))

	require.NoError(t, conn.Close())
	require.ErrorIs(t, table.Err(), pgtemp.ErrReleased)
	require.EqualValues(t, 1, statsOf(db).Leaks)
	require.Zero(t, intOf(t, db, "SELECT count(*) FROM pg_temp."+table.Name()))
}

func TestRefillOnTheDriver(t *testing.T) {
	t.Parallel()
	conn := holdConn(t, openDriver(t))
	refill := pgtemp.Refill(func(ctx context.Context, empty *pgtemp.Table) error { return pgtemp.Append(ctx, empty, []int64{7}) })
	table, err := pgtempsql.Load(t.Context(), conn, []int64{7}, refill)
	require.NoError(t, err)
	run(t, conn, "DISCARD ALL")
	require.Equal(t, 7, intOf(t, conn, sumOf(table)))
}

func TestAnyStatementOnTheDriverDropsExpiredTables(t *testing.T) {
	t.Parallel()
	db := openDriver(t, pgtemp.IdleTimeout(time.Nanosecond))
	conn := holdConn(t, db)
	load(t, conn, 1).Release()
	require.Zero(t, intOf(t, conn, "SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()"))
}

func TestRoundTripsOnTheDriver(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, wire := openTapped(t)
	conn := holdConn(t, db) // the pool pings a connection that has been idle for a second
	warmTrips := func(fn func()) int {
		fn()
		fn()
		fn()
		return wire.Trips(fn)
	}
	// Where stdlib scans columns itself, a query cannot take the load along. Exec always can.
	t.Run("With", func(t *testing.T) {
		require.Equal(t, 2, warmTrips(func() {
			require.NoError(t, pgtempsql.With(ctx, conn, []int64{1, 2}, func(tx *sql.Tx, table *pgtemp.Table) error {
				run(t, tx, sumOf(table))
				return nil
			}))
		}))
	})
	t.Run("Load in a transaction", func(t *testing.T) {
		require.Equal(t, 3, warmTrips(func() {
			require.NoError(t, pgtempsql.BeginTxFunc(ctx, conn, nil, func(tx *sql.Tx) error {
				run(t, tx, sumOf(load(t, tx, 1, 2)))
				return nil
			}))
		}))
	})
	t.Run("an ordinary statement", func(t *testing.T) {
		require.Equal(t, 1, warmTrips(func() { intOf(t, conn, "SELECT 1") }))
	})
	t.Run("going back with nothing to empty", func(t *testing.T) {
		require.Zero(t, wire.Trips(func() { conn.Close() }))
	})
}
