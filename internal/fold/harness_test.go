package fold_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// long is enough rows for any list to be folded.
const long = fold.MinParams

var modes = []pgx.QueryExecMode{
	pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
	pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
}

// connect returns a connection to a schema of its own, in which setUp has run.
func connect(tb testing.TB, setUp string) *pgx.Conn {
	tb.Helper()
	return connectTo(tb, pgtest.URL(tb), setUp)
}

func connectTo(tb testing.TB, url, setUp string) *pgx.Conn {
	tb.Helper()
	conn, err := pgx.Connect(tb.Context(), url)
	require.NoError(tb, err)
	tb.Cleanup(func() { conn.Close(context.Background()) })
	exec(tb, conn, setUp)
	return conn
}

func exec(tb testing.TB, conn *pgx.Conn, sql string) {
	tb.Helper()
	require.NoError(tb, conn.PgConn().Exec(tb.Context(), sql).Close())
}

// repeat returns n copies of row with commas between.
func repeat(row string, n int) string { return strings.Repeat(row+",", n-1) + row }

// number turns each ? into the next parameter.
func number(sql string) string {
	var out strings.Builder
	for i, part := range strings.Split(sql, "?") {
		if i > 0 {
			fmt.Fprint(&out, "$", i)
		}
		out.WriteString(part)
	}
	return out.String()
}

// series returns the numbers from 1 to n.
func series(n int) []any {
	args := make([]any, n)
	for i := range args {
		args[i] = i + 1
	}
	return args
}

// outcome is all that a caller can tell of a statement.
type outcome struct {
	Rows   []string
	Tag    string
	Failed bool
	Code   string
}

func query(ctx context.Context, conn *pgx.Conn, sql string, args []any) outcome {
	var got outcome
	rows, _ := conn.Query(ctx, sql, args...)
	for rows.Next() {
		got.Rows = append(got.Rows, fmt.Sprintf("%q", rows.RawValues()))
	}
	if err := rows.Err(); err != nil {
		return outcome{Failed: true, Code: pipeline.ServerError(err).Code}
	}
	got.Tag = rows.CommandTag().String()
	return got
}

// compare requires a statement to do the same with and without folding, each time in a transaction
// that starts with prepare and is rolled back. It reports whether the statement was folded.
func compare(tb testing.TB, conn *pgx.Conn, prepare, sql string, args []any) (want outcome, folded bool) {
	tb.Helper()
	exec(tb, conn, "BEGIN;"+prepare)
	want = query(tb.Context(), conn, sql, args)
	exec(tb, conn, "ROLLBACK; BEGIN;"+prepare)
	defer exec(tb, conn, "ROLLBACK")

	given := slices.Clone(args)
	newSQL, newArgs, err := fold.WithShortTuples(tb.Context(), conn, sql, args)
	require.NoError(tb, err)
	require.EqualValues(tb, pipeline.InTx, conn.PgConn().TxStatus())
	require.True(tb, fmt.Sprint(given...) == fmt.Sprint(args...), "the caller's arguments changed")
	require.Equal(tb, want, query(tb.Context(), conn, newSQL, newArgs), "%.300s\n%.600s", sql, newSQL)
	return want, newSQL != sql
}

// mustFold runs a statement that has to be folded, and returns the folded text too.
func mustFold(tb testing.TB, conn *pgx.Conn, sql string, args []any) (outcome, string) {
	tb.Helper()
	newSQL, newArgs, err := fold.WithShortTuples(tb.Context(), conn, sql, args)
	require.NoError(tb, err)
	require.Less(tb, len(newSQL), len(sql))
	return query(tb.Context(), conn, newSQL, newArgs), newSQL
}
