package conformance

import (
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func writeVerbs(s suite) {
	ctx := s.Context()
	for _, rows := range [][]item{items(3, 1), items(3, 2_200_000)} { // arrays and COPY
		require.ErrorIs(s, s.transact(ctx, func(tx Tx) error {
			result, err := pgtempsql.Insert(ctx, s.handle(tx), "items", rows, pgtemp.Returning("id"))
			require.NoError(s, err)
			require.Equal(s, pgtemp.WriteResult{Inserted: 3}, result)

			result, err = pgtempsql.Update(ctx, s.handle(tx), "items", rows, pgtemp.Where("t.id > $1", 1))
			require.NoError(s, err)
			require.Equal(s, pgtemp.WriteResult{Updated: 2, Skipped: 1}, result)

			result, err = pgtempsql.Sync(ctx, s.handle(tx), "items", rows[:2], pgtemp.Within("true"), pgtemp.SkipUnchanged())
			require.NoError(s, err)
			require.Equal(s, pgtemp.WriteResult{Deleted: 1, Skipped: 2}, result)

			result, err = pgtempsql.Delete(ctx, s.handle(tx), "items", []int64{2, 3})
			require.NoError(s, err)
			require.Equal(s, pgtemp.WriteResult{Deleted: 1, Skipped: 1}, result)
			s.expect(tx, "SELECT count(*) FROM items", 1)
			return errUndo
		}), errUndo)
		s.expect(plain(ctx, s.db), "SELECT count(*) FROM items", 0)
	}
}
