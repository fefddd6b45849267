package pgtemp_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestTableRevivedByARollbackStaysInThePool(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 1).Release()
	tx := begin(t, conn)
	behindOurBack(t, tx, "DISCARD TEMP")
	load(t, tx, 2)
	require.NoError(t, tx.Rollback(ctx))
	require.Len(t, tempTables(t, conn), 1)
	require.Equal(t, 1, conn.Stats().Idle)
}

func TestPurgePassesOverATableThatIsGone(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	leaveIdle(t, conn, 5, func() (*pgtemp.Table, error) { return pgtemp.Load(ctx, conn, keys(1)) }, 1)
	behindOurBack(t, conn, "DROP TABLE "+tempTables(t, conn)[2])
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Empty(t, tempTables(t, conn))
	require.Zero(t, conn.Stats().Idle)
	require.EqualValues(t, 4, conn.Stats().Drops)
}

func TestNameOutlivesADropThatRollsBack(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 1).Release()
	tx := begin(t, conn)
	require.NoError(t, pgtemp.Purge(ctx, tx))
	require.Empty(t, tempTables(t, tx))
	require.NoError(t, tx.Rollback(ctx))
	require.Len(t, tempTables(t, conn.Conn()), 1)

	require.NoError(t, conn.Ping(ctx))
	require.Empty(t, tempTables(t, conn), "it is dropped again at the next use")
}

func TestSweepFindsStraysAndTheDead(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	live, dead := load(t, conn, 1), load(t, conn, 2)
	idle := load(t, conn, 3)
	idle.Release()
	stray := live.Name() + "99"
	mark := value[string](t, conn, "SELECT replace(obj_description($1::text::regclass, 'pg_class'), $1, $2)", live.Name(), stray)
	behindOurBack(t, conn, fmt.Sprintf("DROP TABLE %s; CREATE TEMP TABLE mine (); CREATE TEMP TABLE %s (); COMMENT ON TABLE %[2]s IS '%s'",
		dead.Name(), stray, mark))

	require.NoError(t, pgtemp.Sweep(ctx, conn))
	require.ElementsMatch(t, []string{live.Name(), idle.Name(), "mine"}, tempTables(t, conn))
	requireLost(t, dead.Err(), pgtemp.CauseDrop)
	holds(t, conn, live, 1)
}

func TestPassDropsExactlyWhatItStartedWith(t *testing.T) {
	t.Parallel()
	var late []*pgtemp.Table
	conn := connect(t, pgtemp.OnEvent(func(e pgtemp.Event) {
		if e.Kind == pgtemp.EventDrop {
			var others sync.WaitGroup
			for _, table := range late {
				others.Go(table.Release)
			}
			others.Wait()
		}
	}))
	tables := []*pgtemp.Table{load(t, conn, 1), load(t, conn, 2), load(t, conn, 3), load(t, conn, 4)}
	late = []*pgtemp.Table{tables[0], tables[2]}
	tables[1].Release()
	tables[3].Release()
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.ElementsMatch(t, []string{late[0].Name(), late[1].Name()}, tempTables(t, conn))
	require.Equal(t, 2, conn.Stats().Idle)
}
