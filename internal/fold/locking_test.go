package fold_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
)

func TestRowThatMovesWithinTheListIsStillFound(t *testing.T) {
	pairs := repeat("(?, ?)", long)
	for name, sql := range map[string]string{
		"UPDATE of pairs":     "UPDATE moving SET seen = true WHERE (a, b) IN (" + pairs + ")",
		"DELETE of pairs":     "DELETE FROM moving WHERE (a, b) IN (" + pairs + ")",
		"FOR SHARE of pairs":  "SELECT FROM moving WHERE (a, b) IN (" + pairs + ") FOR SHARE",
		"UPDATE of one array": "UPDATE moving SET seen = true WHERE a IN (" + repeat("?", 2*long) + ")",
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, "CREATE TABLE moving AS SELECT 1 AS a, 2 AS b, false AS seen")
			other, err := pgx.ConnectConfig(t.Context(), conn.Config())
			require.NoError(t, err)
			defer other.Close(t.Context())
			exec(t, other, "BEGIN; UPDATE moving SET a = 3, b = 4")

			text, args, err := fold.Fold(t.Context(), conn, number(sql), series(2*long))
			require.NoError(t, err)
			pid := conn.PgConn().PID()
			done := make(chan outcome)
			go func() { done <- query(t.Context(), conn, text, args) }()
			require.Eventually(t, func() bool {
				var waits bool
				err := other.QueryRow(t.Context(), "SELECT pg_blocking_pids($1) <> '{}'", pid).Scan(&waits)
				return err == nil && waits
			}, time.Minute, time.Millisecond)
			exec(t, other, "COMMIT")
			require.Regexp(t, " 1$", (<-done).Tag)
		})
	}
}
