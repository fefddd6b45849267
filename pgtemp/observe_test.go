package pgtemp_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// tracer keeps all that a logging tracer would print.
type tracer struct {
	mu   sync.Mutex
	text strings.Builder
	open int
}

func (tr *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.open++
	fmt.Fprintf(&tr.text, "%s %+v\n", data.SQL, data.Args)
	return ctx
}

func (tr *tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.open--
}

func (tr *tracer) sql() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func TestLostErrorExplainsItselfInOneLine(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 1).Release()
	tx := begin(t, conn)
	table, err := pgtemp.Load(ctx, tx, keys(1), pgtemp.Owner("billing"))
	require.NoError(t, err)
	require.NoError(t, tx.Rollback(ctx))

	require.Regexp(t, `^pgtemp: lease lost: table `+table.Name()+`, owner billing \(.*observe_test.go:\d+\): `+
		`a rollback undid its load, inside a transaction; load the rows again$`, table.Err().Error())
	var lost *pgtemp.LostError
	require.ErrorAs(t, table.Err(), &lost)
	var history []pgtemp.EventKind
	for _, e := range lost.History {
		history = append(history, e.Kind)
	}
	require.Equal(t, []pgtemp.EventKind{pgtemp.EventMiss, pgtemp.EventRelease, pgtemp.EventHit}, history)

	outside := load(t, conn, 1)
	exec(t, conn, "DISCARD TEMP")
	require.ErrorContains(t, outside.Err(), "its table was dropped, outside a transaction")
}

func TestLogsAndTracesHoldNoRowValues(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	config, tr := parse(t, pgtest.URL(t)), new(tracer)
	config.Tracer = tr
	conn := connectConfig(t, config, pgtemp.Logger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	exec(t, conn, "CREATE TABLE target (value text PRIMARY KEY)")
	secret := []string{"s3cret"}
	loadRows(t, conn, secret, pgtemp.Owner("vault"))
	_, err := pgtemp.Load(ctx, conn, secret, pgtemp.Type("value", "int"))
	require.Error(t, err)
	_, err = pgtemp.Upsert(ctx, conn, "target", secret)
	require.NoError(t, err)
	_, err = collect[string](pgtemp.Query(ctx, conn, secret, "SELECT value FROM "+pgtemp.Input))
	require.NoError(t, err)
	exec(t, conn, "DISCARD TEMP")

	require.Regexp(t, `level=INFO msg="pgtemp: lost" table=t_\d+ lease=\d+ owner=vault site=\S+ detail="its table was dropped`, log.String())
	require.Contains(t, tr.sql(), "ON CONFLICT")
	require.NotContains(t, log.String()+tr.sql(), "s3cret")
	require.Zero(t, tr.open)
}

func TestGroupRefusesOptionsThatNeedConnect(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1, pgtemp.NewGroup(pgtemp.RestartAfter(0, 10)).Configure)
	require.ErrorContains(t, pool.Ping(ctx), "MaxConnLifetime")
}

func TestGroupAddsUpAPoolFromAnyGoroutine(t *testing.T) {
	t.Parallel()
	group, hooked := pgtemp.NewGroup(pgtemp.MaxLeases(1)), 0
	pool := newPool(t, pgtest.URL(t), 2, func(config *pgxpool.Config) {
		config.AfterConnect = func(context.Context, *pgx.Conn) error { hooked++; return nil }
		group.Configure(config)
	})
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for watching.Err() == nil {
			group.Stats()
			group.Leases()
		}
	})
	defer watcher.Wait()
	defer stop()

	require.NoError(t, pgtemp.With(ctx, pool, keys(1, 2, 3), func(tx pgx.Tx, outer *pgtemp.Table) error {
		_, err := pgtemp.Load(ctx, tx, keys(1))
		require.ErrorIs(t, err, pgtemp.ErrTooManyLeases)
		return pgtemp.With(ctx, pool, keys(4), func(pgx.Tx, *pgtemp.Table) error {
			leases := group.Leases()
			require.Len(t, leases, 2)
			require.Equal(t, outer.Name(), leases[0].Table)
			require.EqualValues(t, 3, leases[0].Rows)
			require.Contains(t, leases[0].Owner, "TestGroupAddsUpAPoolFromAnyGoroutine")
			require.Contains(t, leases[0].Site, "observe_test.go:")
			require.Greater(t, leases[0].Age, leases[1].Age)
			later := group.Leases()
			require.Equal(t, leases[0].Age-leases[1].Age, later[0].Age-later[1].Age, "ages are of one moment, or a pause would reorder them")
			return nil
		})
	}))
	require.Equal(t, pgtemp.Stats{Idle: 2, Misses: 2}, group.Stats())
	require.Equal(t, 2, hooked)
	pool.Close()
	require.Equal(t, pgtemp.Stats{Misses: 2}, group.Stats())
}
