package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestCommonMistakesGetAnErrorThatNamesTheFix(t *testing.T) {
	t.Parallel()
	type priced struct {
		ID    int64
		Price int32
	}
	conn := connect(t)
	exec(t, conn, "CREATE TABLE p (id serial PRIMARY KEY, price int); INSERT INTO p (price) VALUES (1)")
	run := func(sql string, args ...any) error {
		_, err := pgtemp.Exec(ctx, conn, []int64{1}, sql, args...)
		return err
	}
	update := func(table string, opts ...pgtemp.WriteOption) error {
		_, err := pgtemp.Update(ctx, conn, table, []priced{{1, 2}}, opts...)
		return err
	}
	_, syncErr := pgtemp.Sync(ctx, conn, "p", []priced{{0, 2}, {0, 3}}, pgtemp.Within("true"))
	require.ErrorIs(t, syncErr, pgtemp.ErrEmptyFeed)
	for fix, err := range map[string]error{
		"pgtemp.As names it":          run("SELECT k.id FROM " + pgtemp.Input + " k"),
		"write parameters as $1":      run("SELECT FROM "+pgtemp.Input+" WHERE value = ?", 1),
		"write t.column":              update("p", pgtemp.Where("price > 1")),
		"not that of a Go field":      update("p", pgtemp.Key("ID")),
		"case-sensitive":              update("P"),
		"name other columns with Key": syncErr,
	} {
		t.Run(fix, func(t *testing.T) { require.ErrorContains(t, err, fix) })
	}
	require.Equal(t, "(1,1)", contents(t, conn, "p"))
}
