package pgtemp_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

var serializableTx = pgx.TxOptions{IsoLevel: pgx.Serializable}

// takeEveryKindOfLease checks each lease's rows, and releases none.
func takeEveryKindOfLease(t *testing.T, tx pgx.Tx) []*pgtemp.Table {
	t.Helper()
	var tables []*pgtemp.Table
	keep := func(table *pgtemp.Table, err error) {
		require.NoError(t, err)
		tables = append(tables, table)
	}
	columns := []pgtemp.Column{{Name: "id", Type: "bigint"}}
	keep(pgtemp.Load(ctx, tx, keys(1)))
	keep(pgtemp.Load(ctx, tx, keys(1), pgtemp.Named("wanted_in_tx")))
	keep(pgtemp.LoadSeq(ctx, tx, once(t, keys(1))))
	keep(pgtemp.LoadFrom(ctx, tx, columns, pgx.CopyFromRows([][]any{{1}})))
	keep(pgtemp.LoadQuery(ctx, tx, "TABLE "+tables[0].SQL(), nil))
	keep(pgtemp.Create(ctx, tx, columns))
	require.NoError(t, pgtemp.Append(ctx, tables[len(tables)-1], keys(1)))
	for _, table := range tables {
		holds(t, tx, table, 1)
	}
	return tables
}

// checkEveryOutcome needs a table "saved", and an onlooker on the same backend.
func checkEveryOutcome(t *testing.T, handle pgtemp.DB, onlooker db, options pgx.TxOptions) {
	t.Helper()
	for _, tc := range []struct {
		name   string
		finish func(pgx.Tx) error
		want   error
		saved  int
	}{
		{"returns nil", func(pgx.Tx) error { return nil }, nil, 1},
		{"returns an error", func(pgx.Tx) error { return errCallback }, errCallback, 0},
		{"panics", func(pgx.Tx) error { panic(errCallback) }, errCallback, 0},
		{"commits", func(tx pgx.Tx) error { return tx.Commit(ctx) }, nil, 1},
		{"rolls back", func(tx pgx.Tx) error { return tx.Rollback(ctx) }, pgx.ErrTxClosed, 0},
		{"leaves a savepoint open", func(tx pgx.Tx) error {
			begin(t, tx)
			return errCallback
		}, errCallback, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var tables []*pgtemp.Table
			var kept pgx.Tx
			var err error
			call := func() {
				err = pgtemp.BeginTxFunc(ctx, handle, options, func(tx pgx.Tx) error {
					kept = tx
					tables = takeEveryKindOfLease(t, tx)
					exec(t, tx, "INSERT INTO saved TABLE "+tables[0].SQL())
					return tc.finish(tx)
				})
			}
			if tc.name == "panics" {
				require.PanicsWithValue(t, tc.want, call)
			} else {
				call()
				require.ErrorIs(t, err, tc.want)
			}
			for _, table := range tables {
				require.ErrorIs(t, table.Err(), pgtemp.ErrReleased)
			}
			require.ErrorIs(t, execErr(kept, "SELECT"), pgx.ErrTxClosed)
			require.Zero(t, tempRows(t, onlooker))
			require.Len(t, column[int64](t, onlooker, "DELETE FROM saved RETURNING id"), tc.saved)
		})
	}
}

func TestBeginTxFuncEndsItsLeasesAndItsTransaction(t *testing.T) {
	t.Parallel()
	onEveryHandle(t, func(t *testing.T, handle db) {
		exec(t, handle, "CREATE TABLE saved (id int8)")
		checkEveryOutcome(t, handle, handle, pgx.TxOptions{})
	})
	t.Run("a type of the caller's", func(t *testing.T) {
		pool := newPool(t, pgtest.URL(t), 1)
		exec(t, pool, "CREATE TABLE saved (id int8)")
		checkEveryOutcome(t, beginOnly(pool.Begin), pool, serializableTx)
	})
	t.Run("with a CommitQuery", func(t *testing.T) {
		pool := newPool(t, pgtest.URL(t), 1)
		exec(t, pool, "CREATE TABLE saved (id int8)")
		checkEveryOutcome(t, pool, pool, pgx.TxOptions{CommitQuery: "END"})
	})
}

func TestBeginTxFuncBehindPgBouncer(t *testing.T) {
	t.Parallel()
	url := pooler(t, 1, "exec")
	onlooker := plain(t, url)
	exec(t, onlooker, "CREATE TABLE saved (id int8)")
	for name, handle := range map[string]pgtemp.DB{
		"pgtemp.Conn":       connectTo(t, url),
		"pgx.Conn":          plain(t, url),
		"pgxpool.Pool":      newPool(t, url, 1),
		"embedded pool":     struct{ *pgxpool.Pool }{newPool(t, url, 1)},
		"embedded Conn":     struct{ *pgtemp.Conn }{connectTo(t, url)},
		"Tx of another one": recording(connectTo(t, url), new([]string)),
	} {
		t.Run(name, func(t *testing.T) { checkEveryOutcome(t, handle, onlooker, serializableTx) })
	}
}

func TestBeginTxFuncAppliesItsOptions(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	options := pgx.TxOptions{IsoLevel: pgx.Serializable, AccessMode: pgx.ReadOnly, DeferrableMode: pgx.NotDeferrable}
	for name, handle := range map[string]pgtemp.DB{
		"pgtemp.Conn":   connectTo(t, url),
		"pgx.Conn":      plain(t, url),
		"pgxpool.Pool":  newPool(t, url, 1),
		"embedded pool": struct{ *pgxpool.Pool }{newPool(t, url, 1)},
		"only Begin":    beginOnly(newPool(t, url, 1).Begin),
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, pgtemp.BeginTxFunc(ctx, handle, options, func(tx pgx.Tx) error {
				require.Equal(t, "serializable", value[string](t, tx, "SHOW transaction_isolation"))
				require.Equal(t, "on", value[string](t, tx, "SHOW transaction_read_only"))
				_, err := pgtemp.Load(ctx, tx, keys(1))
				require.ErrorIs(t, err, pgtemp.ErrUnavailable)
				return nil
			}))
			loadOne := func(tx pgx.Tx) error {
				holds(t, tx, load(t, tx, 1), 1)
				return nil
			}
			require.NoError(t, pgtemp.BeginTxFunc(ctx, handle, serializableTx, loadOne))
			require.NoError(t, pgtemp.BeginTxFunc(ctx, handle, options, loadOne), "a warm table serves")
		})
	}
}

func TestBeginTxFuncTakesBeginAndCommitQueries(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	options := pgx.TxOptions{BeginQuery: "BEGIN; SET app.step = begun", CommitQuery: "SET app.step = committed; COMMIT"}
	require.NoError(t, pgtemp.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error {
		require.Equal(t, "begun", value[string](t, tx, "SHOW app.step"))
		return nil
	}))
	require.Equal(t, "committed", value[string](t, conn, "SHOW app.step"))
	require.ErrorContains(t, pgtemp.BeginTxFunc(ctx, beginOnly(conn.Begin), options, nil), "needs a BeginTx")
}

func TestBeginTxFuncReportsASerializationFailure(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	pool := newPool(t, url, 1)
	exec(t, pool, "CREATE TABLE saved (id int8)")
	const readAndWrite = "INSERT INTO saved SELECT count(*) FROM saved"
	requireCode(t, pgtemp.BeginTxFunc(ctx, pool, serializableTx, func(tx pgx.Tx) error {
		load(t, tx, 1)
		exec(t, tx, readAndWrite)
		return pgtemp.BeginTxFunc(ctx, plain(t, url), serializableTx, func(rival pgx.Tx) error { return execErr(rival, readAndWrite) })
	}), "40001")
	require.Zero(t, tempRows(t, pool))
}

func TestBeginTxFuncInsideATransaction(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	tx := begin(t, conn)
	outer := load(t, tx, 1)
	for name, handle := range map[string]pgtemp.DB{"the Tx": tx, "its connection": conn} {
		t.Run(name, func(t *testing.T) {
			require.ErrorContains(t, pgtemp.BeginTxFunc(ctx, handle, serializableTx, nil), "takes no options")
			requireCode(t, pgtemp.BeginTxFunc(ctx, handle, pgx.TxOptions{}, func(tx pgx.Tx) error {
				load(t, tx, 2)
				_ = execErr(tx, "SELECT 1/0")
				return nil
			}), "25P02")
			holds(t, tx, outer, 1)
		})
	}
}

func TestBeginTxFuncFollowsARestartByPolicy(t *testing.T) {
	t.Parallel()
	conn := connect(t, pgtemp.RestartAfter(0, 1))
	for range 4 {
		require.NoError(t, pgtemp.BeginTxFunc(ctx, conn, serializableTx, func(tx pgx.Tx) error {
			holds(t, tx, load(t, tx, 1), 1)
			return nil
		}))
	}
	require.NotZero(t, conn.Stats().Restarts)
}

// queryingTenantPool sets its tenant by a query, after which the isolation level is fixed.
type queryingTenantPool struct{ *pgxpool.Pool }

func (p queryingTenantPool) Begin(ctx context.Context) (pgx.Tx, error) {
	return p.beginWith(ctx, pgx.TxOptions{})
}

func (p queryingTenantPool) beginWith(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	tx, err := p.BeginTx(ctx, options)
	if err != nil {
		return nil, err
	}
	return tx, execErr(tx, "SELECT set_config('role', 'ann', true), set_config('app.tenant', 'ann', true)")
}

type tenantPoolWithBeginTx struct{ queryingTenantPool }

func (p tenantPoolWithBeginTx) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	return p.beginWith(ctx, options)
}

func TestBeginTxFuncKeepsTheTenantOfAnUnknownType(t *testing.T) {
	t.Parallel()
	pool := newPool(t, tenantServer(t), 1)
	for name, handle := range map[string]pgtemp.DB{
		"own Begin, and the pool's BeginTx": tenantPool{pool, "ann"},
		"the same, embedded":                &struct{ tenantPool }{tenantPool{pool, "ann"}},
		"own BeginTx":                       tenantPoolWithBeginTx{queryingTenantPool{pool}},
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, pgtemp.BeginTxFunc(ctx, handle, serializableTx, func(tx pgx.Tx) error {
				require.Equal(t, "serializable", value[string](t, tx, "SHOW transaction_isolation"))
				visible, err := pgtemp.LoadQuery(ctx, tx, "SELECT id FROM notes", nil)
				require.NoError(t, err)
				holds(t, tx, visible, 1)
				return nil
			}))
		})
	}
	t.Run("a Begin that has run a query", func(t *testing.T) {
		requireCode(t, pgtemp.BeginTxFunc(ctx, queryingTenantPool{pool}, serializableTx, nil), "25001")
		require.Zero(t, pool.Stat().AcquiredConns())
	})
	t.Run("no connection", func(t *testing.T) {
		require.ErrorContains(t, pgtemp.BeginTxFunc(ctx, struct{ *pgxpool.Pool }{}, serializableTx, nil), "no pgx connection")
	})
}
