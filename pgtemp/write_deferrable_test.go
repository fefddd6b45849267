package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestUpsertByADeferrableKeyCountsEveryNewRow(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		opts []pgtemp.WriteOption
		want pgtemp.WriteResult
	}{
		"updated": {want: pgtemp.WriteResult{Inserted: 3, Updated: 1}},
		"skipped": {[]pgtemp.WriteOption{pgtemp.SkipConflicts()}, pgtemp.WriteResult{Inserted: 3, Skipped: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			exec(t, conn, "CREATE TABLE seats (id int PRIMARY KEY DEFERRABLE, price int); INSERT INTO seats VALUES (1, 0)")
			rows := []struct{ ID, Price int }{{1, 5}, {2, 5}, {3, 5}, {4, 5}}
			result, err := pgtemp.Upsert(ctx, conn, "seats", rows, test.opts...)
			require.NoError(t, err)
			require.Equal(t, test.want, result)
		})
	}
}

func TestSyncByAKeyWithoutOverlaps(t *testing.T) {
	conn := connectWith(t, "CREATE TABLE p (hours int4range, name text)")
	key := "UNIQUE (room, hours WITHOUT OVERLAPS)"
	if value[int](t, conn, "SELECT current_setting('server_version_num')::int") < 180000 {
		key = "UNIQUE (room, hours), ADD EXCLUDE USING gist (room WITH =, hours WITH &&)"
	}
	exec(t, conn, "ALTER TABLE p ADD room int4range, ADD "+key)
	type booking struct{ Room, Hours, Name string }
	byHours := pgtemp.Key("room", "hours")
	mustWrite(t, "Upsert", conn, "p", []booking{{"[1,2)", "[8,9)", "a"}, {"[1,2)", "[9,11)", "b"}}, byHours)

	rows := []booking{{"[1,2)", "[8,9)", "c"}, {"[1,2)", "[12,13)", "d"}}
	require.Equal(t, writeCounts{Inserted: 1, Updated: 1, Deleted: 1}, mustWrite(t, "Sync", conn, "p", rows, byHours, pgtemp.Within("true")))
	_, err := pgtemp.Upsert(ctx, conn, "p", []booking{{"[1,2)", "[8,10)", "e"}}, byHours)
	requireCode(t, err, "23P01")
}
