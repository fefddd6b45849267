package pgtemp_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestGivingBackEndsLeasesAndKeepsTablesWarm(t *testing.T) {
	t.Parallel()
	var seen events
	group, tr, releases := pgtemp.NewGroup(seen.option()), new(tracer), make(chan int, 10)
	pool := newPool(t, pgtest.URL(t), 1, group.Configure, func(config *pgxpool.Config) {
		config.ConnConfig.Tracer = tr
		config.AfterRelease = func(conn *pgx.Conn) bool {
			releases <- tempRows(t, conn)
			return true
		}
	})
	conn, err := pgtemp.Acquire(ctx, pool)
	require.NoError(t, err)
	forgotten := loadRows(t, conn, keys(1), pgtemp.Owner("forgetful"))
	require.NoError(t, begin(t, conn).Commit(ctx))
	holds(t, conn, forgotten, 1)
	earlier := load(t, conn, upTo(large)...)
	tx := begin(t, conn)
	earlier.Release()
	load(t, tx, upTo(large)...).Release()
	require.NoError(t, conn.Close(ctx))
	require.NoError(t, conn.Close(ctx))

	require.Zero(t, <-releases)
	require.ErrorIs(t, forgotten.Err(), pgtemp.ErrReleased)
	require.Len(t, seen.of(pgtemp.EventLeak), 1)
	require.Equal(t, "forgetful", seen.of(pgtemp.EventLeak)[0].Owner.Name())
	require.Error(t, execErr(conn, "SELECT 1"))
	require.ErrorIs(t, execErr(tx, "SELECT 1"), pgx.ErrTxClosed)
	require.Contains(t, tr.sql(), "SELECT id FROM pg_temp."+forgotten.Name()+" ")

	next, err := pgtemp.Acquire(ctx, pool)
	require.NoError(t, err)
	defer next.Close(ctx)
	table := load(t, next, 2)
	forgotten.Release()
	holds(t, next, table, 2)
	require.EqualValues(t, 2, group.Stats().Misses)
}

func TestManyGoroutinesShareAFewConnections(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 4)
	var workers sync.WaitGroup
	for worker := range 50 {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(worker), 0))
			for round := range 20 {
				mine := []int64{int64(worker), int64(1000 + round)}
				ctx, cancel := context.WithCancel(ctx)
				fate := random.IntN(10)
				func() {
					defer cancel()
					defer func() { assert.Equal(t, fate == 0, recover() != nil) }()
					err := pgtemp.With(ctx, pool, keys(mine...), func(tx pgx.Tx, table *pgtemp.Table) error {
						got, err := collect[int64](tx.Query(ctx, "SELECT id FROM "+table.SQL()+" ORDER BY 1"))
						assert.True(t, slices.Equal(mine, got), got)
						switch fate {
						case 0:
							panic("boom")
						case 1:
							cancel()
						case 2:
							go cancel()
							_, err = tx.Exec(ctx, "SELECT pg_sleep(2)")
						}
						return err
					})
					assert.True(t, fate > 2 && err == nil || errors.Is(err, context.Canceled), err)
				}()
			}
		})
	}
	workers.Wait()

	// The pool closes a broken connection in the background, and its counts lag even behind
	// Close. Holding all its connections at once is what shows that none has leaked.
	patient, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range pool.Config().MaxConns {
		conn, err := pool.Acquire(patient)
		require.NoError(t, err, "a connection has leaked")
		t.Cleanup(conn.Release)
		require.Zero(t, tempRows(t, conn))
	}
}

func TestPurgeLetsAMigrationDropAType(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 3)
	use := func(label string) error {
		var nest func(depth int) error
		nest = func(depth int) error {
			return pgtemp.With(ctx, pool, []string{label}, func(pgx.Tx, *pgtemp.Table) error {
				if depth == 3 {
					return nil
				}
				return nest(depth + 1)
			}, pgtemp.Type("value", "mood"))
		}
		return nest(1)
	}
	exec(t, pool, "CREATE TYPE mood AS ENUM ('calm')")
	require.NoError(t, use("calm"))
	requireCode(t, execErr(pool, "DROP TYPE mood"), "2BP01")
	require.NoError(t, pgtemp.Purge(ctx, pool))
	exec(t, pool, "DROP TYPE mood; CREATE TYPE mood AS ENUM ('wild')")
	require.NoError(t, use("wild"))

	// Without a purge, a swap or a cascade is noticed too.
	exec(t, pool, "ALTER TYPE mood RENAME TO old_mood; CREATE TYPE mood AS ENUM ('new')")
	require.NoError(t, use("new"))
	exec(t, pool, "DROP TYPE mood CASCADE; CREATE TYPE mood AS ENUM ('newer')")
	require.NoError(t, use("newer"))
}
