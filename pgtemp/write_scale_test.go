package pgtemp_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type tenantRow struct {
	Tenant int
	Code   *string
	Stock  int
}

func tenantRows(tenant, from, to int) (rows []tenantRow) {
	for i := from; i < to; i++ {
		rows = append(rows, tenantRow{Tenant: tenant, Code: ptrTo(fmt.Sprint("c", i))})
	}
	return rows
}

func ptrTo[T any](v T) *T { return &v }

// At this size a quadratic plan takes minutes, and a linear one a fraction of a second.
const (
	tenantSize   = 20000
	linearAtMost = "SET statement_timeout = '15s'"
)

func TestSyncByANullableKeyTakesLinearTime(t *testing.T) {
	t.Parallel()
	indexes := map[string]string{
		"plain":              "(tenant, code)",
		"partial expression": "(tenant, lower(code)) WHERE gone IS NULL",
	}
	if value[int](t, connect(t), "SELECT current_setting('server_version_num')::int") >= 150000 {
		indexes["nulls not distinct"] = "(tenant, code) NULLS NOT DISTINCT"
	}
	for name, index := range indexes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			nullsEqual := name == "nulls not distinct"
			exec(t, conn, `CREATE TABLE stock (id serial PRIMARY KEY, tenant int, code text, stock int, gone date) WITH (autovacuum_enabled = off);
				CREATE UNIQUE INDEX ON stock `+index+`;
				INSERT INTO stock (tenant) VALUES (1), (2), (3)`)
			exec(t, conn, linearAtMost)
			opts := []pgtemp.WriteOption{pgtemp.Key("tenant", "code"), pgtemp.Within("t.tenant < $1", 3)}
			_, err := pgtemp.Insert(ctx, conn, "stock", tenantRows(1, 0, tenantSize))
			require.NoError(t, err)

			feed := append(tenantRows(1, tenantSize/2, tenantSize), tenantRow{Tenant: 2})
			result, err := pgtemp.Sync(ctx, conn, "stock", feed, opts...)
			require.NoError(t, err)
			want := pgtemp.WriteResult{Inserted: 1, Updated: tenantSize / 2, Deleted: tenantSize/2 + 2}
			if nullsEqual {
				want = pgtemp.WriteResult{Updated: tenantSize/2 + 1, Deleted: tenantSize/2 + 1}
			}
			require.Equal(t, want, result)
			require.Equal(t, []int{2, 3}, column[int](t, conn, "SELECT tenant FROM stock WHERE code IS NULL ORDER BY 1"))
		})
	}
}

func TestWhereOnATenantNewerThanTheStatisticsTakesLinearTime(t *testing.T) {
	t.Parallel()
	type verb func(*pgtemp.Conn, []tenantRow, ...pgtemp.WriteOption) (pgtemp.WriteResult, error)
	for name, write := range map[string]verb{
		"Update": func(conn *pgtemp.Conn, rows []tenantRow, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
			return pgtemp.Update(ctx, conn, "stock", rows, opts...)
		},
		"Delete": func(conn *pgtemp.Conn, rows []tenantRow, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
			return pgtemp.Delete(ctx, conn, "stock", rows, opts...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			exec(t, conn, `CREATE TABLE stock (tenant int, code text, stock int, PRIMARY KEY (tenant, code)) WITH (autovacuum_enabled = off);
				CREATE INDEX ON stock (tenant);
				INSERT INTO stock SELECT i % 10, 'c' || i FROM generate_series(1, 20000) i;
				ANALYZE stock`)
			exec(t, conn, linearAtMost)
			rows := tenantRows(77, 0, tenantSize)
			_, err := pgtemp.Insert(ctx, conn, "stock", rows)
			require.NoError(t, err)

			result, err := write(conn, rows, pgtemp.Where("t.tenant = $1 AND t.code <> 'c0'", 77))
			require.NoError(t, err)
			require.EqualValues(t, tenantSize-1, result.Updated+result.Deleted)
		})
	}
}
