package pgtemp_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// callsThatLeaseNothing send their rows as arrays.
var callsThatLeaseNothing = map[string]func(*testing.T, anyClient) error{
	"Query": func(_ *testing.T, c anyClient) error {
		_, err := c.query(memos(3, "", 0), "SELECT note FROM "+pgtemp.Input)
		return err
	},
	"Upsert": func(_ *testing.T, c anyClient) error {
		_, err := c.upsert(memos(3, "", 0))
		return err
	},
	"UpsertSeq": func(t *testing.T, c anyClient) error {
		_, err := c.upsertSeq(once(t, memos(3, "", 0)))
		return err
	},
}

// expireIdleTables returns a function that counts temp tables without a call into pgtemp.
func expireIdleTables(t *testing.T, c *clientCase) (count func() int) {
	t.Helper()
	count = func() int { return len(tempTables(t, c.conn)) }
	require.Equal(t, 1, count())
	pgtemp.Wrap(c.conn, pgtemp.IdleTimeout(time.Nanosecond))
	return count
}

func TestEveryCallRunsExpiryThatIsDue(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	direct := func(kind clientKind) bool { return !kind.pooler && !kind.inTx }
	for name, call := range callsThatLeaseNothing {
		t.Run(name, func(t *testing.T) {
			server.onClients(t, direct, func(t *testing.T, c *clientCase) {
				require.NoError(t, c.with(memos(3, "", 0), ignoreLease))
				count := expireIdleTables(t, c)
				require.NoError(t, call(t, c))
				require.Zero(t, count())
			})
		})
	}
}

func TestExpiryWaitsForTheEndOfATransactionThatLeasedNothing(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	direct := func(kind clientKind) bool { return !kind.pooler && kind.inTx }
	for name, call := range callsThatLeaseNothing {
		t.Run(name, func(t *testing.T) {
			server.onClients(t, direct, func(t *testing.T, c *clientCase) {
				require.NoError(t, c.with(memos(3, "", 0), ignoreLease))
				tx, commit := c.begin(t)
				count := expireIdleTables(t, c)
				require.NoError(t, call(t, tx))
				require.Equal(t, 1, count())
				require.NoError(t, commit())

				require.NoError(t, call(t, c))
				require.Zero(t, count())
			})
		})
	}
}
