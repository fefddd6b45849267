package pgtemp_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestInputInAnArrayOfAQueryTakesTheTypeThatItMeets(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		condition string
		want      int
	}{
		"any": {"day = ANY (ARRAY(SELECT value FROM " + pgtemp.Input + "))", 1},
		"all": {"day <> ALL (ARRAY(SELECT value FROM " + pgtemp.Input + "))", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			exec(t, conn, "CREATE TABLE days (id int, day date); INSERT INTO days VALUES (1, '2024-12-25'), (2, '2024-12-26')")
			days := []time.Time{time.Date(2024, 12, 25, 12, 0, 0, 0, time.UTC)}
			ids, err := collect[int](pgtemp.Query(ctx, conn, days, "SELECT id FROM days WHERE "+test.condition))
			require.NoError(t, err)
			require.Equal(t, []int{test.want}, ids)
		})
	}
}
