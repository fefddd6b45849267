package pgtemp_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// countingRewriter passes the number of its calls as the statement's argument.
type countingRewriter struct{ calls int }

func (r *countingRewriter) RewriteQuery(_ context.Context, _ *pgx.Conn, sql string, _ []any) (string, []any, error) {
	r.calls++
	return sql, []any{r.calls}, nil
}

func TestStatementThatCarriesALoadIsRewrittenOnce(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 1).Release()
	for _, state := range []string{"not yet prepared", "prepared"} {
		table := load(t, conn, 1)
		require.Equal(t, 1, value[int](t, conn, "SELECT $1::int FROM "+table.SQL(), new(countingRewriter)), state)
		table.Release()
	}
}
