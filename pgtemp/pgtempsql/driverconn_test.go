package pgtempsql_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func withPgx(t *testing.T, conn *sql.Conn, fn func(*pgx.Conn) error) {
	t.Helper()
	require.NoError(t, conn.Raw(func(driverConn any) error { return fn(driverConn.(interface{ Conn() *pgx.Conn }).Conn()) }))
}

func TestDriverTakesTheConnectionOptions(t *testing.T) {
	t.Parallel()
	t.Run("AfterConnect and MaxLeases", func(t *testing.T) {
		t.Parallel()
		conn := holdConn(t, openDriver(t, pgtemp.MaxLeases(1), pgtemp.AfterConnect(func(ctx context.Context, raw *pgx.Conn) error {
			_, err := raw.Exec(ctx, "SET app.tenant = 7")
			return err
		})))
		require.Equal(t, 7, intOf(t, conn, "SHOW app.tenant"))
		defer load(t, conn, 1).Release()
		_, err := pgtempsql.Load(t.Context(), conn, []int64{2})
		require.ErrorIs(t, err, pgtemp.ErrTooManyLeases)
	})
	t.Run("RestartAfter", func(t *testing.T) {
		t.Parallel()
		require.ErrorContains(t, openDriver(t, pgtemp.RestartAfter(0, 5)).PingContext(t.Context()), "SetConnMaxLifetime")
	})
}

func TestRollbackThroughRawIsFound(t *testing.T) {
	t.Parallel()
	conn := holdConn(t, openDriver(t))
	load(t, conn, 9).Release()
	run(t, conn, "BEGIN; SAVEPOINT a")
	table := load(t, conn, 1)
	withPgx(t, conn, func(raw *pgx.Conn) error {
		_, err := raw.Exec(t.Context(), "ROLLBACK TO a")
		return err
	})
	_, err := conn.ExecContext(t.Context(), sumOf(table))
	require.ErrorIs(t, err, pgtemp.ErrLost)
}

func TestRollbackSentAsAQueryIsSeenBeforeItsRowsClose(t *testing.T) {
	t.Parallel()
	conn := holdConn(t, openDriver(t))
	run(t, conn, "BEGIN; SAVEPOINT a")
	table := load(t, conn, 1)
	rows, err := conn.QueryContext(t.Context(), "ROLLBACK TO a")
	require.NoError(t, err)
	defer rows.Close()
	require.NoError(t, rows.Err())
	require.ErrorIs(t, table.Err(), pgtemp.ErrLost)
}

func TestPreparedStatementsOnTheDriver(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	conn := holdConn(t, openDriver(t))
	prepare := func(query string) *sql.Stmt {
		stmt, err := conn.PrepareContext(ctx, query)
		require.NoError(t, err)
		t.Cleanup(func() { stmt.Close() })
		return stmt
	}
	t.Run("one that names a lease ends with it", func(t *testing.T) {
		table := load(t, conn, 1, 2)
		stmt := prepare(sumOf(table) + " WHERE value > $1")
		var n int
		require.NoError(t, stmt.QueryRowContext(ctx, 1).Scan(&n))
		require.Equal(t, 2, n)
		table.Release()
		defer load(t, conn, 5).Release()
		require.ErrorIs(t, stmt.QueryRowContext(ctx, 1).Scan(&n), pgtemp.ErrReleased)
	})
	t.Run("a rollback is seen", func(t *testing.T) {
		stmt := prepare("ROLLBACK")
		run(t, conn, "BEGIN")
		table := load(t, conn, 1)
		_, err := stmt.ExecContext(ctx)
		require.NoError(t, err)
		require.ErrorIs(t, table.Err(), pgtemp.ErrLost)
	})
	t.Run("Query refuses an ended lease", func(t *testing.T) {
		table := load(t, conn, 1)
		table.Release()
		_, err := queryTexts(ctx, struct{ pgtempsql.DB }{conn}, "TABLE "+pgtemp.Input+" UNION TABLE "+table.SQL())
		require.ErrorIs(t, err, pgtemp.ErrReleased)
	})
}

func TestDeadConnectionLosesItsLeases(t *testing.T) {
	t.Parallel()
	db := openDriver(t)
	conn := holdConn(t, db)
	table := load(t, conn, 1)
	_, err := conn.ExecContext(t.Context(), "SELECT pg_terminate_backend(pg_backend_pid())")
	require.Error(t, err)
	require.ErrorIs(t, table.Err(), pgtemp.ErrLost)
	conn.Close()
	require.NoError(t, pgtempsql.With(t.Context(), db, []int64{1}, func(*sql.Tx, *pgtemp.Table) error { return nil }))
}

func TestCancelledTransactionLeavesNoRows(t *testing.T) {
	t.Parallel()
	db := openDriver(t)
	ctx, cancel := context.WithCancel(t.Context())
	var kept *pgtemp.Table
	require.Error(t, pgtempsql.With(ctx, db, []int64{1}, func(tx *sql.Tx, table *pgtemp.Table) error {
		kept = table
		run(t, tx, sumOf(table))
		cancel()
		return nil
	}))
	require.ErrorIs(t, kept.Err(), pgtemp.ErrReleased)
	require.Zero(t, intOf(t, db, "SELECT count(*) FROM pg_temp."+kept.Name()))
}

func TestCommitInsideACallbackLeavesNoRowsBehindPgBouncer(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	bouncer := pgtest.Own(pgtest.Own(pgtest.NewServer())(t).NewBouncer("transaction", 1))(t)
	db, err := pgtempsql.Open(pgtest.WithParam(bouncer.URL(), "default_query_exec_mode", "exec"))
	require.NoError(t, err)
	defer db.Close()
	var name string
	require.Error(t, pgtempsql.With(ctx, db, []int64{1}, func(tx *sql.Tx, _ *pgtemp.Table) error {
		return pgtempsql.WithTx(ctx, tx, []int64{2}, func(table *pgtemp.Table) error {
			name = table.Name()
			return tx.Commit()
		})
	}))
	require.Zero(t, intOf(t, db, "SELECT count(*) FROM pg_temp."+name))

	_, err = pgtempsql.Load(ctx, holdConn(t, db), []int64{1})
	require.ErrorIs(t, err, pgtemp.ErrUnavailable)
}

// Each case does something awkward, and returns what the user sees.
func TestDriverFailsAsStdlibDoes(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	exec := func(db pgtempsql.DB, query string, args ...any) error {
		_, err := db.ExecContext(ctx, query, args...)
		return err
	}
	killed := func(t *testing.T, db *sql.DB) *sql.Conn {
		conn := holdConn(t, db)
		withPgx(t, conn, func(raw *pgx.Conn) error { return raw.Close(ctx) })
		return conn
	}
	inTx := func(db pgtempsql.Beginner, opts *sql.TxOptions, query string) error {
		tx, err := db.BeginTx(ctx, opts)
		if err != nil {
			return err
		}
		return errors.Join(exec(tx, query), tx.Commit())
	}
	for name, try := range map[string]func(*testing.T, *sql.DB) error{
		"a server error":        func(_ *testing.T, db *sql.DB) error { return exec(db, "SELECT 1/$1", 0) },
		"too few arguments":     func(_ *testing.T, db *sql.DB) error { return db.QueryRowContext(ctx, "SELECT $1::int").Err() },
		"pgx's named arguments": func(_ *testing.T, db *sql.DB) error { return exec(db, "SELECT 1/@n", pgx.NamedArgs{"n": 0}) },
		"an error in a later row": func(_ *testing.T, db *sql.DB) error {
			return db.QueryRowContext(ctx, "SELECT 1/(3-n) FROM generate_series(1, 3) n").Scan(new(int))
		},
		"preparing bad SQL": func(_ *testing.T, db *sql.DB) error {
			_, err := db.PrepareContext(ctx, "SELECT FROM WHERE")
			return err
		},
		"Exec when dead":  func(t *testing.T, db *sql.DB) error { return exec(killed(t, db), "SELECT 1") },
		"Query when dead": func(t *testing.T, db *sql.DB) error { return killed(t, db).QueryRowContext(ctx, "SELECT 1").Err() },
		"Ping when dead":  func(t *testing.T, db *sql.DB) error { return killed(t, db).PingContext(ctx) },
		"Begin when dead": func(t *testing.T, db *sql.DB) error { return inTx(killed(t, db), nil, "") },
		"the pool after a death": func(t *testing.T, db *sql.DB) error {
			killed(t, db).Close()
			return exec(db, "SELECT 1/0")
		},
		"a statement while rows are open": func(t *testing.T, db *sql.DB) error {
			tx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			defer tx.Rollback()
			rows, err := tx.QueryContext(ctx, "SELECT generate_series(1, 3)")
			require.NoError(t, err)
			defer rows.Close()
			return errors.Join(rows.Err(), exec(tx, "SELECT 1"))
		},
		"read only": func(_ *testing.T, db *sql.DB) error {
			return inTx(db, &sql.TxOptions{ReadOnly: true}, "CREATE TABLE a ()")
		},
		"an unknown isolation level": func(_ *testing.T, db *sql.DB) error {
			return inTx(db, &sql.TxOptions{Isolation: sql.LevelLinearizable}, "")
		},
		"a commit that fails": func(_ *testing.T, db *sql.DB) error {
			return inTx(db, nil, "CREATE TABLE a (n int UNIQUE INITIALLY DEFERRED); INSERT INTO a VALUES (1), (1)")
		},
		"a commit after an error": func(_ *testing.T, db *sql.DB) error { return inTx(db, nil, "SELECT 1/0") },
		"a rollback when dead": func(t *testing.T, db *sql.DB) error {
			tx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			return errors.Join(exec(tx, "SELECT pg_terminate_backend(pg_backend_pid())"), tx.Rollback())
		},
		"a second BEGIN": func(t *testing.T, db *sql.DB) error {
			conn := holdConn(t, db)
			run(t, conn, "BEGIN")
			return errors.Join(inTx(conn, nil, "SELECT 1"), exec(conn, "SAVEPOINT a"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := try(t, openOneConn(t, pgtest.URL(t)))
			require.Error(t, want)
			require.EqualError(t, try(t, openDriver(t)), want.Error())
		})
	}
}

func TestLeaseEndsWithATransactionThatWasOpenBeforeBeginTx(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*sql.Tx) error{"commit": (*sql.Tx).Commit, "rollback": (*sql.Tx).Rollback} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := holdConn(t, openDriver(t))
			run(t, conn, "BEGIN")
			tx, err := conn.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			table := load(t, tx, 1)
			require.NoError(t, end(tx))
			require.ErrorIs(t, table.Err(), pgtemp.ErrReleased)
			_, err = conn.ExecContext(t.Context(), "SAVEPOINT a")
			require.ErrorContains(t, err, "25P01", "the transaction is still open")
		})
	}
}

func TestConnectorOpensAnotherDatabase(t *testing.T) {
	t.Parallel()
	other, err := openDriver(t).Driver().Open(pgtest.URL(t))
	require.NoError(t, err)
	require.NoError(t, other.Close())
}
