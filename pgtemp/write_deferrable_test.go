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
