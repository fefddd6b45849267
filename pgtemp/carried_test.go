package pgtemp_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// eachWarmth calls use with a cold lease, then one whose statement is yet to be prepared, then warm ones.
func eachWarmth(t *testing.T, on db, use func(table *pgtemp.Table)) {
	t.Helper()
	for range 4 {
		table := load(t, on, 1)
		use(table)
		table.Release()
	}
}

func TestCarriedExecWithoutArgumentsIsParsedEachTime(t *testing.T) {
	t.Parallel()
	t.Run("a literal that means the present", func(t *testing.T) {
		t.Parallel()
		conn := connect(t)
		exec(t, conn, "CREATE TABLE log (id int8, at timestamptz)")
		eachWarmth(t, conn, func(table *pgtemp.Table) {
			exec(t, conn, "INSERT INTO log SELECT id, 'now' FROM "+table.SQL())
		})
		times := column[time.Time](t, conn, "SELECT DISTINCT at FROM log")
		require.Len(t, times, 4)
	})
	t.Run("a result whose columns change", func(t *testing.T) {
		t.Parallel()
		conn := connect(t)
		exec(t, conn, "CREATE TABLE jobs (id int8)")
		lock := func(table *pgtemp.Table) {
			exec(t, conn, "SELECT * FROM jobs WHERE id IN (TABLE "+table.SQL()+") FOR UPDATE")
		}
		eachWarmth(t, conn, lock)
		exec(t, conn, "ALTER TABLE jobs ADD note text")
		eachWarmth(t, conn, lock)
	})
}

func TestWithRunsAStatementThatThePoolPrepared(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	require.NoError(t, pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Conn().Prepare(ctx, "select-double", "SELECT 2 * $1::int")
		return err
	}))
	for range 3 {
		require.NoError(t, pgtemp.With(ctx, pool, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
			require.Equal(t, 4, value[int](t, tx, "select-double", 2))
			return nil
		}))
	}
}

// connSeen is a row scanner that asks its rows for their connection.
type connSeen struct{ conn *pgx.Conn }

func (s *connSeen) ScanRow(rows pgx.Rows) error {
	s.conn = rows.Conn()
	return nil
}

func TestCarriedRowsBehaveAsPgxRows(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(t *testing.T, conn *pgtemp.Conn, table string){
		"a row scanner has the connection": func(t *testing.T, conn *pgtemp.Conn, table string) {
			var seen connSeen
			require.NoError(t, conn.QueryRow(ctx, "SELECT id FROM "+table).Scan(&seen))
			require.NotNil(t, seen.conn)
		},
		"a statement that fails has fields to ask for": func(t *testing.T, conn *pgtemp.Conn, table string) {
			rows, _ := conn.Query(ctx, "SELECT id FROM "+table+" WHERE id = 1 / $1::int", 1)
			rows.Close()
			rows, _ = conn.Query(ctx, "SELECT id FROM "+table+" WHERE id = 1 / $1::int", 0)
			rows.FieldDescriptions()
			rows.RawValues()
			rows.Close()
			requireCode(t, rows.Err(), "22012")
		},
		"a statement that fails at once has fields to ask for": func(t *testing.T, conn *pgtemp.Conn, table string) {
			rows, _ := conn.Query(ctx, "SELECT id FROM "+table+" WHERE id = $1", "x")
			rows.FieldDescriptions()
			rows.RawValues()
			rows.Close()
			require.Error(t, rows.Err())
		},
		"an empty result has fields": func(t *testing.T, conn *pgtemp.Conn, table string) {
			rows, _ := conn.Query(ctx, "SELECT id FROM "+table+" WHERE false")
			defer rows.Close()
			require.Len(t, rows.FieldDescriptions(), 1)
			require.False(t, rows.Next())
			require.Equal(t, "SELECT 0", rows.CommandTag().String())
		},
		"nil arguments": func(t *testing.T, conn *pgtemp.Conn, table string) {
			sql := "SELECT num_nulls($1::int, $2::int[], $3::jsonb, $4::text) FROM " + table
			require.Equal(t, 4, value[int](t, conn, sql, (*int)(nil), []int(nil), map[string]any(nil), nil))
		},
		"one result format for all columns": func(t *testing.T, conn *pgtemp.Conn, table string) {
			var a, b int
			require.NoError(t, conn.QueryRow(ctx, "SELECT id, id FROM "+table, pgx.QueryResultFormats{pgx.BinaryFormatCode}).Scan(&a, &b))
			require.Equal(t, 1, b)
		},
		"a value that cannot be scanned frees the connection": func(t *testing.T, conn *pgtemp.Conn, table string) {
			rows, _ := conn.Query(ctx, "SELECT id FROM "+table)
			defer rows.Close()
			require.True(t, rows.Next())
			require.Error(t, rows.Scan(new(time.Time)))
			exec(t, conn, "SELECT 1")
		},
		"an Input": func(t *testing.T, conn *pgtemp.Conn, table string) {
			ids, err := collect[int64](pgtemp.Query(ctx, conn, keys(1, 2), "SELECT id FROM "+pgtemp.Input+" JOIN "+table+" USING (id)"))
			require.NoError(t, err)
			require.Equal(t, []int64{1}, ids)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			eachWarmth(t, conn, func(table *pgtemp.Table) { use(t, conn, table.SQL()) })
		})
	}
}

func TestCarriedStatementIsPreparedAgainAfterAnArgumentIsRefused(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE totals (id int8, total int4)")
	update := func(table *pgtemp.Table, total int64) error {
		return execErr(conn, "UPDATE totals SET total = $1 WHERE id IN (TABLE "+table.SQL()+")", total)
	}
	eachWarmth(t, conn, func(table *pgtemp.Table) { require.NoError(t, update(table, 1)) })
	exec(t, conn, "ALTER TABLE totals ALTER total TYPE int8")

	first := load(t, conn, 1)
	_ = update(first, 1<<40) // pgx too fails once
	first.Release()
	require.NoError(t, update(load(t, conn, 1), 1<<40))
}

func TestLoadQueryReadsALiteralAfreshEachTime(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	seen := make(map[string]bool)
	for range 5 {
		table, err := pgtemp.LoadQuery(ctx, conn, "SELECT 'now'::timestamptz AS at", nil)
		require.NoError(t, err)
		seen[value[string](t, conn, "SELECT at::text FROM "+table.SQL())] = true
		table.Release()
	}
	require.Len(t, seen, 5)
}
