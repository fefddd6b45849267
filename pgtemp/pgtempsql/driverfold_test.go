package pgtempsql_test

import (
	"database/sql"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// longList returns ($1, $2, …) and the numbers from 1 to n.
func longList(n int) (list string, args []any) {
	params := make([]string, n)
	for i := range params {
		params[i] = "$" + strconv.Itoa(i+1)
		args = append(args, int64(i+1))
	}
	return "(" + strings.Join(params, ", ") + ")", args
}

func TestDriverFoldsLongLists(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	t.Run("prepared, past the limit", func(t *testing.T) {
		t.Parallel()
		list, args := longList(66_000)
		stmt, err := openDriver(t).PrepareContext(ctx, "SELECT count(*) FROM generate_series(0, 5) n WHERE n IN "+list)
		require.NoError(t, err)
		defer stmt.Close()
		var n int
		require.NoError(t, stmt.QueryRowContext(ctx, args...).Scan(&n))
		require.Equal(t, 5, n)
	})
	t.Run("prepared, with more tuples of literals than the server's stack holds", func(t *testing.T) {
		t.Parallel()
		list := strings.Repeat("(1, 'a'), ", 14_000) + "(2, 'a')"
		stmt, err := openDriver(t).PrepareContext(ctx, "SELECT count(*) FROM generate_series(0, 5) n WHERE (n, 'a') IN ("+list+")")
		require.NoError(t, err)
		defer stmt.Close()
		var n int
		require.NoError(t, stmt.QueryRowContext(ctx).Scan(&n))
		require.Equal(t, 2, n)
	})
	t.Run("beside a lease whose load is waiting", func(t *testing.T) {
		t.Parallel()
		db := openDriver(t)
		list, args := longList(1000)
		for range 3 {
			require.NoError(t, pgtempsql.BeginTxFunc(ctx, db, nil, func(tx *sql.Tx) error {
				require.Equal(t, 3, intOf(t, tx, sumOf(load(t, tx, 1, 2, -5))+" WHERE value IN "+list, args...))
				return nil
			}))
		}
	})
	for name, noFolding := range map[string]bool{"by default": false, "unless told not to": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := openDriver(t)
			db.Driver().(*pgtempsql.Connector).NoFolding = noFolding
			list, args := longList(1000)
			query := "SELECT current_query() WHERE 1::int8 IN " + list
			var sent string
			require.NoError(t, db.QueryRowContext(ctx, query, args...).Scan(&sent))
			require.Equal(t, noFolding, sent == query)
		})
	}
}

func TestPreparedListIsEncodedAsOnStdlib(t *testing.T) {
	t.Parallel()
	list, _ := longList(300)
	args := slices.Repeat([]any{time.Date(2024, 1, 1, 12, 0, 0, 0, time.FixedZone("", 7200))}, 300)
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			url := pgtest.WithParam(pgtest.URL(t), "default_query_exec_mode", mode)
			url = pgtest.WithParam(url, "description_cache_capacity", "0")
			ours, err := pgtempsql.Open(url)
			require.NoError(t, err)
			defer ours.Close()
			for _, db := range []*sql.DB{openOneConn(t, url), ours} {
				require.True(t, preparedBool(t, db, "SELECT timestamp '2024-01-01 12:00' IN "+list, args))
			}
		})
	}
}

func preparedBool(t *testing.T, db *sql.DB, query string, args []any) (result bool) {
	t.Helper()
	stmt, err := db.PrepareContext(t.Context(), query)
	require.NoError(t, err)
	defer stmt.Close()
	require.NoError(t, stmt.QueryRowContext(t.Context(), args...).Scan(&result))
	return result
}
