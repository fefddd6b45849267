package torture_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m, func() error { return goleak.Find() }) }

var ctx = context.Background()

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func list[T any](on querier, sql string, args ...any) ([]T, error) {
	rows, _ := on.Query(ctx, sql, args...)
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

func must[T any](t require.TestingT, on querier, sql string, args ...any) []T {
	values, err := list[T](on, sql, args...)
	require.NoError(t, err, sql)
	return values
}

const tempTablesSQL = `SELECT relname::text FROM pg_depend JOIN pg_class c ON classid = 'pg_class'::regclass AND objid = c.oid
WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema() AND relkind = 'r' ORDER BY c.oid`

// hidden wraps SQL so that pgtemp cannot read it.
func hidden(sql string) string { return "DO $do$ BEGIN EXECUTE '" + sql + "'; END $do$" }

func series(first int64, n int) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = first + int64(i)
	}
	return ids
}
