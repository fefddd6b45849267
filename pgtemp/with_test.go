package pgtemp_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

var errCallback = errors.New("the callback failed")

func TestWithEndsItsLeasesAndEmptiesTheirTables(t *testing.T) {
	t.Parallel()
	onEveryHandle(t, func(t *testing.T, handle db) {
		exec(t, handle, "CREATE TABLE saved (id int8)")
		_, callersTx := handle.(pgx.Tx)
		for _, size := range []int{0, 3, large} {
			for _, outcome := range []string{"return", "error", "panic"} {
				t.Run(fmt.Sprint(size, "/", outcome), func(t *testing.T) {
					var kept []*pgtemp.Table
					call := func() error {
						return pgtemp.With(ctx, handle, keys(upTo(size)...), func(tx pgx.Tx, table *pgtemp.Table) error {
							more := load(t, tx, -1)
							load(t, tx, -2).Release()
							require.NoError(t, pgtemp.Append(ctx, more, keys(-3)))
							holds(t, tx, table, upTo(size)...)
							holds(t, tx, more, -3, -1)
							exec(t, tx, "INSERT INTO saved VALUES (1)")
							kept = append(kept, table, more)
							if outcome == "panic" {
								panic("boom")
							}
							return map[string]error{"error": errCallback}[outcome]
						})
					}
					switch outcome {
					case "return":
						require.NoError(t, call())
					case "error":
						require.Same(t, errCallback, call())
					default:
						require.PanicsWithValue(t, "boom", func() { _ = call() })
					}
					for _, table := range kept {
						require.ErrorIs(t, table.Err(), pgtemp.ErrReleased)
						require.ErrorIs(t, pgtemp.Append(ctx, table, keys(1)), pgtemp.ErrReleased)
					}
					require.Zero(t, tempRows(t, handle))
					saved := column[int64](t, handle, "DELETE FROM saved RETURNING id")
					require.Equal(t, outcome == "return" || callersTx, len(saved) == 1, outcome)
				})
			}
		}
	})
}

func TestWithEndsALostLeaseWhoseTableWasReused(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	var lost *pgtemp.Table
	require.NoError(t, pgtemp.With(ctx, conn, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
		load(t, tx, 2).Release()
		inner := begin(t, tx)
		lost = load(t, inner, 3)
		require.NoError(t, inner.Rollback(ctx))
		require.Equal(t, lost.Name(), load(t, tx, 4).Name())
		return nil
	}))
	require.ErrorIs(t, lost.Err(), pgtemp.ErrReleased)
}

func TestWithGivesRealNamesWhereItCannotWatch(t *testing.T) {
	t.Parallel()
	conn := plain(t, pgtest.URL(t))
	var kept *pgtemp.Table
	require.NoError(t, pgtemp.With(ctx, conn, keys(1), func(_ pgx.Tx, table *pgtemp.Table) error {
		kept = table
		holds(t, conn, table, 1)
		return nil
	}))
	require.NoError(t, pgtemp.With(ctx, conn, keys(2), func(tx pgx.Tx, _ *pgtemp.Table) error {
		require.ErrorIs(t, execErr(tx, "TABLE "+kept.SQL()), pgtemp.ErrReleased)
		return nil
	}))
}

func TestWithReportsARollbackThatUndidItsLoad(t *testing.T) {
	t.Parallel()
	for _, warm := range []bool{false, true} {
		for _, size := range []int{3, large} {
			t.Run(fmt.Sprint("warm=", warm, "/", size), func(t *testing.T) {
				conn := plain(t, pgtest.URL(t))
				nothing := func(pgx.Tx, *pgtemp.Table) error { return nil }
				if warm {
					require.NoError(t, pgtemp.With(ctx, conn, keys(upTo(size)...), nothing))
				}
				tx := begin(t, conn)
				exec(t, tx, "SAVEPOINT before")
				with := func(sql string) error {
					return pgtemp.With(ctx, tx, keys(upTo(size)...), func(pgx.Tx, *pgtemp.Table) error { return execErr(tx, sql) })
				}
				requireLost(t, with("ROLLBACK TO before"), pgtemp.CauseRollback)
				require.NoError(t, with("SAVEPOINT inside; ROLLBACK TO inside"))
				requireLost(t, with("ROLLBACK; BEGIN"), pgtemp.CauseRollback)
				requireLost(t, with("ROLLBACK"), pgtemp.CauseRollback)

				require.ErrorIs(t, pgtemp.With(ctx, conn, keys(1), func(pgx.Tx, *pgtemp.Table) error { return execErr(conn, "ROLLBACK") }), pgtemp.ErrLost)
				require.NoError(t, pgtemp.With(ctx, conn, keys(1), nothing))
				require.Zero(t, tempRows(t, conn))
			})
		}
	}
}

func TestWithSurvivesACallbackThatEndsTheTransaction(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	exec(t, pool, "CREATE TABLE saved (id int8)")
	for _, callers := range []bool{false, true} {
		for _, commit := range []bool{false, true} {
			t.Run(fmt.Sprint("caller's transaction=", callers, "/commit=", commit), func(t *testing.T) {
				var handle db = pool
				if callers {
					handle = begin(t, pool)
				}
				err := pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
					exec(t, tx, "INSERT INTO saved TABLE "+table.SQL())
					if commit {
						return tx.Commit(ctx)
					}
					return tx.Rollback(ctx)
				})
				require.Equal(t, !commit, errors.Is(err, pgtemp.ErrLost), err)
				require.Equal(t, commit, err == nil, err)
				require.Zero(t, tempRows(t, pool))
				require.Equal(t, commit, len(column[int64](t, pool, "DELETE FROM saved RETURNING id")) == 1)
			})
		}
	}

	// Ending the caller's own handle gives the connection back, and With must keep off it.
	tx := begin(t, pool)
	var next *pgxpool.Conn
	err := pgtemp.With(ctx, tx, keys(1), func(view pgx.Tx, _ *pgtemp.Table) (err error) {
		require.NoError(t, tx.Rollback(ctx))
		next, err = pool.Acquire(ctx)
		exec(t, next, "BEGIN READ ONLY")
		require.ErrorIs(t, execErr(view, "SELECT 1"), pgx.ErrTxClosed)
		return err
	})
	defer next.Release()
	require.ErrorIs(t, err, pgtemp.ErrLost)
	require.Equal(t, "on", value[string](t, next, "SHOW transaction_read_only"))
}

func TestRowsLeftOpenKeepTheTableFromTheNextBorrower(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	tx := begin(t, pool)
	var rows pgx.Rows
	require.ErrorContains(t, pgtemp.With(ctx, tx, keys(1), func(_ pgx.Tx, table *pgtemp.Table) (err error) {
		rows, err = tx.Query(ctx, "TABLE "+table.SQL())
		return err
	}), "busy")
	rows.Close()
	require.Error(t, tx.Commit(ctx))
	require.Zero(t, tempRows(t, pool))
}

func TestWithReportsACommitThatFails(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	exec(t, pool, "CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	backend := pid(t, pool)
	with := func(ctx context.Context, fn func(pgx.Tx)) error {
		defer func() {
			require.Zero(t, tempRows(t, pool))
			require.Zero(t, value[int](t, pool, "SELECT count(*) FROM late"))
			require.Equal(t, backend, pid(t, pool))
		}()
		return pgtemp.With(ctx, pool, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
			exec(t, tx, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; INSERT INTO late VALUES (1)")
			fn(tx)
			return nil
		})
	}
	requireCode(t, with(ctx, func(tx pgx.Tx) { exec(t, tx, "INSERT INTO late VALUES (1)") }), "23505")
	require.ErrorIs(t, with(ctx, func(tx pgx.Tx) { _ = execErr(tx, "SELECT 1/0") }), pgx.ErrTxCommitRollback)
	ending, cancel := context.WithCancel(ctx)
	require.ErrorIs(t, with(ending, func(pgx.Tx) { cancel() }), context.Canceled)
}

func TestEmptyingThatFailsDoesNotSpoilTheCommit(t *testing.T) {
	t.Parallel()
	onEveryHandle(t, func(t *testing.T, handle db) {
		exec(t, handle, "CREATE TABLE saved (id int8)")
		for _, spoil := range []string{"DROP TABLE %s", "DEALLOCATE ALL -- %s", "DECLARE c CURSOR FOR TABLE %s"} {
			t.Run(spoil, func(t *testing.T) {
				for range 2 {
					require.NoError(t, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
						more := load(t, tx, upTo(20_000)...)
						more.Release()
						_, err := tx.Conn().PgConn().Exec(ctx, "CLOSE ALL; INSERT INTO saved VALUES (1); "+fmt.Sprintf(spoil, more.Name())).ReadAll()
						if spoil[1] == 'E' {
							return tx.Conn().DeallocateAll(ctx)
						}
						return err
					}), spoil)
				}
			})
		}
		require.Equal(t, 6, value[int](t, handle, "SELECT count(*) FROM saved"))
		require.Zero(t, tempRows(t, handle))
	})
}

func TestWithNamedTable(t *testing.T) {
	t.Parallel()
	onEveryHandle(t, func(t *testing.T, handle db) {
		const name = `my "keys"; --`
		quoted := pgx.Identifier{name}.Sanitize()
		for _, size := range []int{2, large, 0, 1} {
			require.NoError(t, pgtemp.With(ctx, handle, keys(upTo(size)...), func(tx pgx.Tx, table *pgtemp.Table) error {
				require.Equal(t, size, value[int](t, tx, "SELECT count(*) FROM "+quoted))
				holds(t, tx, table, upTo(size)...)
				_, err := pgtemp.Load(ctx, tx, keys(1), pgtemp.Named(name))
				require.ErrorIs(t, err, pgtemp.ErrNameTaken)
				return nil
			}, pgtemp.Named(name)))
		}
		require.Empty(t, tempTables(t, handle))
		nothing := func(pgx.Tx, *pgtemp.Table) error { return nil }
		require.ErrorIs(t, pgtemp.With(ctx, handle, []string{"a"}, nothing, pgtemp.Named(name)), pgtemp.ErrNameTaken, "another shape")

		// Altered, it is made anew.
		require.NoError(t, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
			behindOurBack(t, tx, "ALTER TABLE "+quoted+" ADD extra int")
			return nil
		}, pgtemp.Named(name)))
		require.NoError(t, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
			require.Equal(t, "(1)", value[string](t, tx, "SELECT t::text FROM "+quoted+" t"))
			return nil
		}, pgtemp.Named(name)))

		// Whatever else has the name is refused and untouched, even if it took the place of ours.
		exec(t, handle, "CREATE TABLE kept AS SELECT 1::int8 id; CREATE TEMP TABLE "+quoted+" AS TABLE kept")
		for _, taken := range []string{"kept", name, "pg_class"} {
			require.ErrorIs(t, pgtemp.With(ctx, handle, keys(2), nothing, pgtemp.Named(taken)), pgtemp.ErrNameTaken)
		}
		require.NoError(t, pgtemp.Purge(ctx, handle))
		require.Equal(t, []int64{1, 1}, column[int64](t, handle, "TABLE kept UNION ALL TABLE "+quoted))
	})
}

func TestNamedTableHidesNothingFromAnotherSearchPath(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE tenants_own (id int8); SET search_path = ''")
	_, err := pgtemp.Load(ctx, conn, keys(1), pgtemp.Named("tenants_own"))
	require.ErrorIs(t, err, pgtemp.ErrNameTaken)

	// Neither another backend's temp table nor information_schema is in the way.
	loadRows(t, connect(t), keys(1), pgtemp.Named("parameters"))
	loadRows(t, conn, keys(1), pgtemp.Named("parameters"))
}
