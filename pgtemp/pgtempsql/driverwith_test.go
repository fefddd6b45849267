package pgtempsql_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

type panickyValue string

func (panickyValue) Value() (driver.Value, error) { panic("no value") }

func TestFailedWithGivesItsConnectionBack(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db := openDriver(t)
	use := func(tx *sql.Tx, table *pgtemp.Table) error {
		_, err := tx.ExecContext(ctx, "SELECT FROM "+table.SQL())
		return err
	}
	for name, fail := range map[string]func(*testing.T){
		"the server refuses the load": func(t *testing.T) {
			require.ErrorContains(t, pgtempsql.With(ctx, db, []int64{1, 1}, use, pgtemp.PrimaryKey("value")), "23505")
		},
		"a value panics": func(t *testing.T) {
			require.PanicsWithValue(t, "no value", func() { _ = pgtempsql.With(ctx, db, []panickyValue{""}, use, pgtemp.Type("value", "text")) })
		},
		"the callback panics": func(t *testing.T) {
			require.Panics(t, func() { _ = pgtempsql.With(ctx, db, []int64{1}, nil) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			for range 3 { // the first may be cold
				fail(t)
				require.Zero(t, db.Stats().InUse)
				require.Zero(t, statsOf(db).Live)
				require.NoError(t, pgtempsql.With(ctx, db, []int64{1}, use, pgtemp.PrimaryKey("value")))
			}
		})
	}
}

func TestWithOnTheDriver(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db := openDriver(t)
	run(t, db, "CREATE TABLE saved (value int8 PRIMARY KEY)")
	save := func(tx *sql.Tx, table *pgtemp.Table) { run(t, tx, "INSERT INTO saved TABLE "+table.SQL()) }
	for name, c := range map[string]struct {
		fn    func(tx *sql.Tx, table *pgtemp.Table) error
		want  error
		saved int
	}{
		"sends nothing": {fn: func(*sql.Tx, *pgtemp.Table) error { return nil }},
		"fails": {want: errors.ErrUnsupported, fn: func(tx *sql.Tx, table *pgtemp.Table) error {
			save(tx, table)
			return errors.ErrUnsupported
		}},
		"nests": {saved: 3, fn: func(tx *sql.Tx, outer *pgtemp.Table) error {
			return pgtempsql.WithTx(ctx, tx, []int64{2}, func(inner *pgtemp.Table) error {
				save(tx, inner)
				save(tx, outer)
				return nil
			})
		}},
		"writes first and fails": {want: errors.ErrUnsupported, fn: func(tx *sql.Tx, _ *pgtemp.Table) error {
			_, err := pgtempsql.Upsert(ctx, tx, "saved", []int64{5})
			require.NoError(t, err)
			return errors.ErrUnsupported
		}},
		"queries first and fails": {want: errors.ErrUnsupported, fn: func(tx *sql.Tx, table *pgtemp.Table) error {
			texts, err := queryTexts(ctx, tx, "INSERT INTO saved SELECT value FROM "+pgtemp.Input+" JOIN "+table.SQL()+" USING (value) RETURNING value")
			require.NoError(t, err)
			require.Equal(t, []string{"1"}, texts)
			return errors.ErrUnsupported
		}},
		"hides an error": {want: pgx.ErrTxCommitRollback, fn: func(tx *sql.Tx, table *pgtemp.Table) error {
			save(tx, table)
			_, err := tx.ExecContext(ctx, "SELECT 1/0")
			require.Error(t, err)
			return nil
		}},
		"commits": {want: sql.ErrTxDone, saved: 1, fn: func(tx *sql.Tx, table *pgtemp.Table) error {
			save(tx, table)
			return tx.Commit()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for range 3 { // the first may be cold
				var kept *pgtemp.Table
				require.ErrorIs(t, pgtempsql.With(ctx, db, []int64{1}, func(tx *sql.Tx, table *pgtemp.Table) error {
					kept = table
					return c.fn(tx, table)
				}), c.want)
				require.ErrorIs(t, kept.Err(), pgtemp.ErrReleased)
				require.Zero(t, intOf(t, db, "SELECT count(*) FROM pg_temp."+kept.Name()))
				require.Equal(t, c.saved, intOf(t, db, "WITH gone AS (DELETE FROM saved RETURNING value) SELECT coalesce(sum(value), 0) FROM gone"))
			}
			require.Zero(t, statsOf(db).Leaks)
		})
	}
}
