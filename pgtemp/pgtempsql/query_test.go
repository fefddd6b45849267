package pgtempsql_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestInputsOnDatabaseSQL(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(url string) (*sql.DB, error){
		"stdlib": func(url string) (*sql.DB, error) { return sql.Open("pgx", url) },
		"Open":   func(url string) (*sql.DB, error) { return pgtempsql.Open(url) },
	} {
		t.Run(name, func(t *testing.T) {
			db, err := open(pgtest.WithParam(pgtest.URL(t), "timezone", "Europe/Berlin"))
			require.NoError(t, err)
			defer db.Close()
			db.SetMaxOpenConns(1)
			testInputs(t, db)
		})
	}
}

func testInputs(t *testing.T, db *sql.DB) {
	ctx := t.Context()
	_, err := db.ExecContext(ctx, "CREATE TABLE visits (at date, n int)")
	require.NoError(t, err)
	times := []time.Time{time.Date(2024, 3, 2, 23, 30, 0, 0, time.UTC)}
	insert := func() (sql.Result, error) {
		return pgtempsql.Exec(ctx, db, times, "INSERT INTO visits SELECT at, n + $1 FROM "+pgtemp.Input, pgtemp.As("at"), pgtemp.Ordinal("n"), 10)
	}
	result, err := insert()
	require.NoError(t, err)
	inserted, err := result.RowsAffected()
	require.NoError(t, err)
	require.EqualValues(t, 1, inserted)

	tx, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	rows, err := pgtempsql.Query(ctx, tx, []int{11}, "SELECT at::text FROM visits WHERE n IN "+pgtemp.Input+" AND at IN $1", pgtempsql.Rows(times))
	require.NoError(t, err)
	require.True(t, rows.Next())
	var day string
	require.NoError(t, rows.Scan(&day))
	require.Equal(t, "2024-03-02", day)
	require.False(t, rows.Next())
	require.NoError(t, rows.Err())
	require.NoError(t, tx.Commit())

	_, err = pgtempsql.Exec(ctx, db, times, "TABLE "+pgtemp.Input, pgtemp.Index("value"))
	require.ErrorContains(t, err, "Index needs a table")

	_, err = db.ExecContext(ctx, "ALTER TABLE visits ALTER at TYPE timestamptz")
	require.NoError(t, err)
	_, err = insert()
	require.ErrorContains(t, err, "the next call will use the new ones")
	_, err = insert()
	require.NoError(t, err)
}
