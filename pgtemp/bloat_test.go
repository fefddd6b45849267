package pgtemp_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// bloat fills a lease's table with SQL of the owner's, and releases it.
func bloat(t *testing.T, on db, table *pgtemp.Table) {
	t.Helper()
	exec(t, on, "INSERT INTO "+table.SQL()+" SELECT generate_series(1, 20000)")
	table.Release()
}

func TestCarriedStatementDoesNotPayForTheLastOwnersRows(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{"outside a transaction": "SELECT", "in a transaction": "BEGIN"} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t)
			isSmall := func(table *pgtemp.Table) {
				require.Equal(t, []int{1}, column[int](t, conn, "SELECT pg_relation_size(tableoid) / 8192 FROM "+table.SQL()))
			}
			eachWarmth(t, conn, isSmall)
			exec(t, conn, first)
			for range 2 {
				bloat(t, conn, load(t, conn, 1))
				require.NoError(t, pgtemp.With(ctx, conn, keys(1), func(_ pgx.Tx, table *pgtemp.Table) error {
					isSmall(table)
					return nil
				}))
				eachWarmth(t, conn, isSmall)
			}
		})
	}
}

func TestLoadThatFailsStillLearnsThatItsTableIsBloated(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	keyed := pgtemp.PrimaryKey("id")
	bloat(t, conn, loadRows(t, conn, keys(0), keyed))
	exec(t, conn, "BEGIN")
	_, err := pgtemp.Load(ctx, conn, keys(1, 1), keyed) // as a timeout in its DELETE would
	requireCode(t, err, "23505")
	exec(t, conn, "ROLLBACK")
	require.Equal(t, 1, wire.Trips(func() { loadRows(t, conn, keys(1), keyed) }), "a TRUNCATE, with no DELETE before it")
}

// endAfterLoad ends a context after each round trip that commits a load.
type endAfterLoad struct {
	cancel context.CancelFunc
	isLoad bool
}

func (e *endAfterLoad) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	e.isLoad = strings.Contains(data.SQL, "COMMIT AND CHAIN")
	return ctx
}

func (e *endAfterLoad) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {
	if e.isLoad {
		e.cancel()
	}
}

func TestLoadThatIsCancelledBetweenTriesLeavesNoRowInThePool(t *testing.T) {
	t.Parallel()
	ender := &endAfterLoad{cancel: func() {}}
	pool := newPool(t, pgtest.URL(t), 1, func(config *pgxpool.Config) { config.ConnConfig.Tracer = ender })
	rows, keyed := keys(upTo(100)...), pgtemp.PrimaryKey("id")
	require.NoError(t, pgtemp.With(ctx, pool, rows, func(tx pgx.Tx, table *pgtemp.Table) error {
		exec(t, tx, "SAVEPOINT draft")
		exec(t, tx, "INSERT INTO "+table.SQL()+" SELECT generate_series(101, 20000)")
		return execErr(tx, "ROLLBACK TO draft")
	}, keyed))

	for range 10 { // until a hand-out asks for the table's size
		short, cancel := context.WithCancel(ctx)
		ender.cancel = cancel
		require.ErrorIs(t, pgtemp.With(short, pool, rows, func(pgx.Tx, *pgtemp.Table) error { return nil }, keyed), context.Canceled)
		require.Zero(t, tempRows(t, pool))
	}
}
