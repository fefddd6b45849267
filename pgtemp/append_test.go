package pgtemp_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestAppendIsAllOrNothingAndMatchesByName(t *testing.T) {
	t.Parallel()
	type pair struct {
		Note string
		ID   int64
	}
	conn := connect(t)
	table := loadRows(t, conn, []pair{{"a", 1}}, pgtemp.PrimaryKey("id"), pgtemp.Index("note"))
	require.NoError(t, pgtemp.Append(ctx, table, keys(2)))
	require.NoError(t, pgtemp.AppendFrom(ctx, table, pgx.CopyFromRows([][]any{{"c", "3"}})))
	require.NoError(t, pgtemp.AppendSeq(ctx, table, once(t, keys(upTo(large)[3:]...))))

	requireCode(t, pgtemp.Append(ctx, table, keys(-1, 1)), "23505")
	require.ErrorContains(t, pgtemp.Append(ctx, table, []struct{ Other int }{{1}}), `cannot append "other"`)
	require.ErrorContains(t, pgtemp.Append(ctx, table, []int64{1}), "single values")
	require.ErrorContains(t, pgtemp.AppendFrom(ctx, table, pgx.CopyFromRows([][]any{{1}})), "1 values for 2 columns")

	holds(t, conn, table, upTo(large)...)
	require.Equal(t, []string{"a", "c"}, column[string](t, conn, "SELECT note FROM "+table.SQL()+" WHERE note IS NOT NULL ORDER BY 1"))
	require.Equal(t, 2, value[int](t, conn, "SELECT count(*) FROM pg_index WHERE indrelid = $1::text::regclass", table.Name()))
	require.EqualValues(t, large, conn.Leases()[0].Rows)
}

func TestAppendNeverRevivesOrMisreadsATable(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	dropped, altered := load(t, conn, 1), load(t, conn, 1)
	behindOurBack(t, conn, "DROP TABLE "+dropped.Name()+"; ALTER TABLE "+altered.Name()+" ALTER id TYPE float8")
	requireLost(t, pgtemp.Append(ctx, dropped, keys(2)), pgtemp.CauseDrop)
	requireCode(t, pgtemp.Append(ctx, altered, keys(upTo(large)...)), "42804")
	require.Equal(t, []string{altered.Name()}, tempTables(t, conn))
}
