package torture_test

import (
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// driverSteps are those that only pgtempsql's driver allows.
func (tx *sqlTx) driverSteps() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"Load":       tx.load,
		"Load too":   tx.load,
		"Release":    tx.release,
		"ended name": tx.sendEndedName,
		"lost name":  tx.sendLostName,
	}
}

func (tx *sqlTx) load(t *rapid.T) {
	ids := tx.m.ids(t)
	table, err := pgtempsql.Load(ctx, tx.Tx, ids)
	require.NoError(t, err)
	l := &sqlLease{Table: table}
	tx.loaded = append(tx.loaded, l)
	tx.m.now.rows[l] = sum{}.plus(ids)
	// A load may wait for the next statement, so let that be of any kind.
	if rapid.Bool().Draw(t, "savepoint at once") {
		tx.savepoint(t)
	} else {
		require.Equal(t, tx.m.now.rows[l], sqlSum(t, tx, l.SQL()))
	}
}

func (tx *sqlTx) release(t *rapid.T) {
	if len(tx.loaded) == 0 {
		return
	}
	i := rapid.IntRange(0, len(tx.loaded)-1).Draw(t, "lease")
	tx.loaded[i].Release()
	tx.m.ended = append(tx.m.ended, tx.loaded[i].SQL())
	tx.loaded = slices.Delete(tx.loaded, i, i+1)
}

// sendEndedName uses a lease that is over, which may have been another connection's.
func (tx *sqlTx) sendEndedName(t *rapid.T) {
	if len(tx.m.ended) == 0 {
		return
	}
	i := rapid.IntRange(0, len(tx.m.ended)-1).Draw(t, "name")
	_, err := tx.ExecContext(ctx, "TABLE "+tx.m.ended[i])
	requireUnsent(t, err)
}

func (tx *sqlTx) sendLostName(t *rapid.T) {
	for _, l := range slices.Concat(tx.leases, tx.loaded) {
		// A drop by a name of the user's goes unseen, so the server would answer, and abort the transaction.
		unseen := l.dropped && slices.Contains(fixedNames, l.Name())
		if !unseen && !slices.Contains(tx.standing(), l) {
			_, err := tx.ExecContext(ctx, "TABLE "+l.SQL())
			require.ErrorIs(t, err, pgtemp.ErrLost)
		}
	}
}

// checkEnded follows the end of the transaction.
func (tx *sqlTx) checkEnded(t *rapid.T) {
	for _, l := range tx.loaded {
		require.ErrorIs(t, l.Err(), pgtemp.ErrReleased)
		delete(tx.m.now.rows, l)
		tx.m.ended = append(tx.m.ended, l.SQL())
	}
}

func requireUnsent(t *rapid.T, err error) {
	require.ErrorContains(t, err, "pgtemp: ")
	var fromServer *pgconn.PgError
	require.False(t, errors.As(err, &fromServer), err)
}
