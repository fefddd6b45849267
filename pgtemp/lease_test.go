package pgtemp_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

var idColumn = []pgtemp.Column{{Name: "id", Type: "bigint"}}

// ways are the ways of getting a lease on some ids.
var ways = map[string]func(t *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error){
	"structs": func(_ *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error) {
		return pgtemp.Load(ctx, on, keys(ids...))
	},
	"scalars": func(_ *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error) {
		return pgtemp.Load(ctx, on, ids, pgtemp.As("id"))
	},
	"stream": func(t *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error) {
		return pgtemp.LoadSeq(ctx, on, once(t, keys(ids...)))
	},
	"pgx source": func(_ *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error) {
		return pgtemp.LoadFrom(ctx, on, idColumn, pgx.CopyFromSlice(len(ids), func(i int) ([]any, error) { return []any{ids[i]}, nil }))
	},
	"query": func(_ *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error) {
		return pgtemp.LoadQuery(ctx, on, "SELECT unnest($1::int8[]) AS id; -- the end", []any{ids})
	},
	"create and append": func(_ *testing.T, on pgtemp.DB, ids []int64) (*pgtemp.Table, error) {
		table, err := pgtemp.Create(ctx, on, idColumn)
		if err == nil {
			err = pgtemp.Append(ctx, table, ids)
		}
		return table, err
	},
}

func TestEveryWayOfLoadingGivesExactRowsAndReusesItsTable(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		check := func(t *testing.T, on db) {
			for way, get := range ways {
				for _, size := range []int{0, 1, 100, large} {
					t.Run(fmt.Sprint(way, "/", size), func(t *testing.T) {
						var name string
						for round := range 2 {
							ids := upTo(size + round)[round:]
							table, err := get(t, on, ids)
							require.NoError(t, err)
							holds(t, on, table, ids...)
							require.Regexp(t, `^t_\d+$`, table.Name())
							require.True(t, round == 0 || name == table.Name(), "not reused")
							name = table.Name()
							table.Release()
						}
					})
				}
			}
		}
		tx := begin(t, conn)
		inner := begin(t, tx)
		t.Run("in a savepoint", func(t *testing.T) { check(t, inner) })
		require.NoError(t, tx.Commit(ctx))
		t.Run("outside a transaction", func(t *testing.T) { check(t, conn) })
	})
}

func TestWarmLoadWritesNoCatalogAndUsesNoSubtransaction(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 1).Release()
	tx := begin(t, conn)
	written := func() int {
		return value[int](t, tx, "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del)::int FROM pg_stat_xact_sys_tables")
	}
	before := written()
	for i := range int64(100) {
		table := load(t, tx, i)
		require.True(t, value[bool](t, tx, "SELECT xmin = pg_current_xact_id()::xid FROM "+table.SQL()))
		table.Release()
	}
	require.Equal(t, before, written())
}

func TestLargeLoadUsesBinaryCopy(t *testing.T) {
	t.Parallel()
	config, tracer := parse(t, pgtest.URL(t)), new(tracer)
	config.Tracer = tracer
	load(t, connectConfig(t, config), upTo(large)...)
	require.Contains(t, tracer.sql(), "FROM STDIN BINARY")
}

func TestLateReleaseLeavesTheNextOwnerAlone(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	first := load(t, conn, 1)
	first.Release()
	second := load(t, conn, 2)
	require.Equal(t, first.Name(), second.Name())

	var timers sync.WaitGroup
	for range 8 {
		timers.Go(first.Release)
	}
	timers.Wait()

	require.NotEqual(t, second.Name(), load(t, conn, 3).Name())
	holds(t, conn, second, 2)
	require.ErrorIs(t, first.Err(), pgtemp.ErrReleased)
	require.EqualValues(t, 8, conn.Stats().RepeatedReleases)
}

func TestReleaseLetsOpenRowsFinish(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, upTo(50_000)...)
	rows, err := conn.Query(ctx, "SELECT id FROM "+table.SQL())
	require.NoError(t, err)
	require.True(t, rows.Next())

	var other sync.WaitGroup
	other.Go(table.Release)
	other.Wait()
	_, err = pgtemp.Load(ctx, conn, keys(upTo(large)...))
	require.ErrorContains(t, err, "busy")

	rest, err := collect[int64](rows, nil)
	require.NoError(t, err)
	require.Equal(t, upTo(50_000)[1:], rest)
	require.Equal(t, table.Name(), load(t, conn, upTo(large)...).Name())
}

func TestShapesNeverShareAName(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		through := func(sqlType string) float64 {
			tx := begin(t, conn)
			defer tx.Rollback(ctx)
			table, err := pgtemp.Create(ctx, tx, []pgtemp.Column{{Name: "v", Type: sqlType}})
			require.NoError(t, err)
			defer table.Release()
			_, err = tx.CopyFrom(ctx, table.Identifier(), []string{"v"}, pgx.CopyFromRows([][]any{{42}}))
			require.NoError(t, err)
			return value[float64](t, tx, "SELECT v FROM "+table.SQL())
		}
		for _, sqlType := range []string{"int4", "float4", "int4", "numeric(5,1)"} {
			require.InDelta(t, 42, through(sqlType), 0, sqlType)
		}
	})
}

func TestTablesOfTheUsersAreLeftAlone(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	lookalike := "t_123456789012345678901"
	exec(t, conn, "CREATE TABLE t_0 AS SELECT 1 id; CREATE TABLE t_1 AS SELECT 1 id; CREATE TEMP TABLE "+lookalike+" AS SELECT 1 id")
	a, b := load(t, conn, 7), load(t, conn, 8)
	exec(t, conn, "INSERT INTO t_0 VALUES (2); INSERT INTO t_1 VALUES (2); INSERT INTO "+lookalike+" VALUES (2)")
	a.Release()
	b.Release()

	// Not even a permanent table with our very name is touched once ours has died.
	behindOurBack(t, conn, "DROP TABLE "+b.Name()+"; CREATE TABLE "+b.Name()+" AS SELECT generate_series(1, 2)::int8 id")
	load(t, conn, 9).Release()
	require.NoError(t, pgtemp.Purge(ctx, conn))

	require.Equal(t, []string{lookalike}, tempTables(t, conn))
	for _, name := range []string{"t_0", "t_1", lookalike, b.Name()} {
		require.Equal(t, []int64{1, 2}, column[int64](t, conn, "SELECT id FROM "+name+" ORDER BY 1"), name)
	}
}

func TestFailedLoadNamesItsCauseAndLeaksNothing(t *testing.T) {
	t.Parallel()
	type row struct {
		ID   int64  `pgtemp:"int4"`
		Code string `pgtemp:"varchar(3)"`
	}
	errSource := errors.New("the disk is on fire")
	for _, size := range []int{5, large} {
		t.Run(fmt.Sprint(size, " rows"), func(t *testing.T) {
			conn := connect(t)
			rows := func(last row) []row {
				all := make([]row, size)
				for i := range all {
					all[i] = row{int64(i), "ok"}
				}
				all[size-1] = last
				return all
			}
			stream := func(end func() error) error {
				_, err := pgtemp.LoadSeq(ctx, conn, func(yield func(row, error) bool) {
					once(t, rows(row{-1, "ok"}))(yield)
					yield(row{}, end())
				}, pgtemp.PrimaryKey("id"))
				return err
			}
			slice := func(last row) error {
				_, err := pgtemp.Load(ctx, conn, rows(last), pgtemp.PrimaryKey("id"))
				return err
			}
			require.ErrorContains(t, slice(row{1 << 40, "ok"}), fmt.Sprintf(`row %d, column "id"`, size))
			require.ErrorContains(t, slice(row{-1, "too long"}), fmt.Sprintf("line %d, column code", size))
			err := slice(row{0, "ok"})
			requireCode(t, err, "23505")
			require.ErrorContains(t, err, fmt.Sprintf("line %d", size))
			err = stream(func() error { return errSource })
			require.ErrorIs(t, err, errSource)
			require.ErrorContains(t, err, fmt.Sprintf("row %d", size+1))
			require.PanicsWithValue(t, "boom", func() { _ = stream(func() error { panic("boom") }) })

			require.Empty(t, conn.Leases())
			table := loadRows(t, conn, rows(row{-1, "ok"}), pgtemp.PrimaryKey("id"))
			require.Equal(t, size, value[int](t, conn, "SELECT count(*) FROM "+table.SQL()))
			require.Len(t, tempTables(t, conn), 1)
		})
	}
}

func TestSourceCannotUseTheConnectionItIsLoading(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	_, err := pgtemp.LoadSeq(ctx, conn, func(yield func(key, error) bool) {
		once(t, keys(upTo(large)...))(yield)
		yield(key{}, execErr(conn, "SELECT 1"))
	})
	require.ErrorContains(t, err, "busy")
	holds(t, conn, load(t, conn, 1), 1)
}

func TestDroppedHandleIsReportedAndReclaimed(t *testing.T) {
	t.Parallel()
	var seen events
	conn := connect(t, seen.option())
	name := func() string {
		table, err := pgtemp.Load(ctx, conn, keys(1), pgtemp.Owner("forgetful"))
		require.NoError(t, err)
		_, err = pgtemp.Load(ctx, conn, keys(5), pgtemp.Named("abandoned"))
		require.NoError(t, err)
		return table.SQL()
	}()
	require.Eventually(t, func() bool {
		runtime.GC()
		return len(seen.of(pgtemp.EventLeak)) == 2 && len(conn.Leases()) == 1
	}, 10*time.Second, time.Millisecond)

	var owners []string
	for _, leak := range seen.of(pgtemp.EventLeak) {
		owners = append(owners, leak.Owner.Name())
		require.Contains(t, leak.Owner.Site(), "lease_test.go:")
	}
	require.Contains(t, owners, "forgetful")
	holds(t, conn, load(t, conn, 2), 2)
	require.ErrorIs(t, execErr(conn, "TABLE "+name), pgtemp.ErrReleased)

	// SQL with a name written in it would not fail, so that lease is left alone.
	require.Equal(t, []int64{5}, column[int64](t, conn, "TABLE abandoned"))
	_, err := pgtemp.Load(ctx, conn, keys(6), pgtemp.Named("abandoned"))
	require.ErrorIs(t, err, pgtemp.ErrNameTaken)
}

func TestLoadNeedsAWrapper(t *testing.T) {
	t.Parallel()
	conn := plain(t, pgtest.URL(t))
	_, err := pgtemp.Load(ctx, conn, keys(1))
	require.ErrorContains(t, err, "use With")

	table := load(t, pgtemp.Wrap(conn), 1)
	holds(t, pgtemp.Wrap(conn), table, 1)
	require.NoError(t, pgtemp.Wrap(conn).Close(ctx))
	requireLost(t, table.Err(), pgtemp.CauseClosed)
}
