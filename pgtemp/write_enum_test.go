package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestReturningReadsArraysOfEnumsAndDomains(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, `CREATE TYPE role AS ENUM ('reader', 'writer');
		CREATE DOMAIN score AS int;
		CREATE TABLE accounts (main role, roles role[], scores score[])`)
	type role string
	type account struct {
		Main   role
		Roles  []role
		Scores []int
	}
	want := account{"reader", []role{"reader", "writer"}, []int{1, 2}}
	rows := []account{want}
	_, err := pgtemp.Insert(ctx, conn, "accounts", rows, pgtemp.Returning("main", "roles", "scores"))
	require.NoError(t, err)
	require.Equal(t, want, rows[0])
}
