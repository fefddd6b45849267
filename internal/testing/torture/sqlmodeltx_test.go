package torture_test

import (
	"database/sql"
	"fmt"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

type sqlLease struct {
	*pgtemp.Table
	// dropped is for good: a rollback brings the table back, but pgtemp may have seen it gone.
	dropped bool
}

type sqlSavepoint struct {
	name   string
	before sqlWorld
}

// sqlTx is an open transaction of a sqlMachine.
type sqlTx struct {
	*sql.Tx
	m          *sqlMachine
	leases     []*sqlLease // of the callbacks that are running, outermost first
	loaded     []*sqlLease // by Load, and not yet released
	savepoints []sqlSavepoint
}

const maxSQLDepth = 3

// run takes a few steps. A step whose moment it is not does nothing.
func (tx *sqlTx) run(t *rapid.T) {
	steps := map[string]func(*rapid.T){
		"WithTx":      tx.withTx,
		"WithTx too":  tx.withTx,
		"savepoint":   tx.savepoint,
		"rollback to": tx.rollBackTo,
		"write":       tx.write,
		"DDL":         tx.alter,
		"drop":        tx.drop,
		"sent on db":  tx.sendOnDB,
		"Upsert":      func(t *rapid.T) { tx.m.upsert(t, tx) },
		"Query":       func(t *rapid.T) { tx.m.query(t, tx) },
	}
	if tx.m.watched {
		maps.Copy(steps, tx.driverSteps())
	}
	names := slices.Sorted(maps.Keys(steps))
	for range rapid.IntRange(1, 6).Draw(t, "steps") {
		steps[rapid.SampledFrom(names).Draw(t, "step")](t)
		tx.check(t)
	}
}

func (tx *sqlTx) standing() []*sqlLease {
	return slices.DeleteFunc(slices.Concat(tx.leases, tx.loaded), func(l *sqlLease) bool {
		_, loaded := tx.m.now.rows[l]
		return !loaded || l.dropped
	})
}

// pick returns nil if no lease stands.
func (tx *sqlTx) pick(t *rapid.T) *sqlLease {
	standing := tx.standing()
	if len(standing) == 0 {
		return nil
	}
	return standing[rapid.IntRange(0, len(standing)-1).Draw(t, "lease")]
}

func (tx *sqlTx) inCallbackOf(name string) bool {
	return slices.ContainsFunc(tx.leases, func(l *sqlLease) bool { return l.Name() == name })
}

func (tx *sqlTx) check(t *rapid.T) {
	*tx.m.steps++
	tx.m.checkTarget(t, tx)
	standing := tx.standing()
	for _, l := range standing {
		require.Equal(t, tx.m.now.rows[l], sqlSum(t, tx, l.SQL()))
	}
	for _, name := range fixedNames {
		mayExist := slices.ContainsFunc(tx.leases, func(l *sqlLease) bool {
			_, loaded := tx.m.now.rows[l]
			return loaded && l.Name() == name
		})
		if !mayExist {
			require.Empty(t, sqlColumn[string](t, tx, findSQL(name)), "the name has no live lease")
		}
	}
}

// additionsSQL counts what alter may have added to a table.
const additionsSQL = `SELECT (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND NOT indisprimary)
	+ (SELECT count(*) FROM pg_attrdef WHERE adrelid = c.oid) + relchecks FROM pg_class c WHERE oid = '%s'::regclass`

// lease runs a callback through with, checks what that returns, and returns it too.
func (tx *sqlTx) lease(t *rapid.T, with func([]int64, func(*pgtemp.Table) error, []pgtemp.Option) error) error {
	ids := tx.m.ids(t)
	opts := rapid.SampledFrom([][]pgtemp.Option{nil, nil, {pgtemp.PrimaryKey("value")}}).Draw(t, "shape")
	name := rapid.SampledFrom(append([]string{"", "", ""}, fixedNames...)).Draw(t, "name")
	if name != "" && !tx.inCallbackOf(name) {
		opts = append(opts, pgtemp.Named(name))
	}
	outcome := rapid.SampledFrom([]error{nil, nil, errCallback}).Draw(t, "outcome")
	earlier := slices.Clone(tx.savepoints)

	l := new(sqlLease)
	err := with(ids, func(table *pgtemp.Table) error {
		for _, other := range tx.standing() {
			require.NotEqual(t, other.Name(), table.Name(), "two owners")
		}
		require.Equal(t, []int{0}, sqlColumn[int](t, tx, fmt.Sprintf(additionsSQL, "pg_temp."+table.Name())), "an earlier owner's DDL")
		l.Table = table
		tx.leases = append(tx.leases, l)
		tx.m.now.rows[l] = sum{}.plus(ids)
		tx.check(t)
		tx.run(t)
		return outcome
	}, opts)
	require.NotNil(t, l.Table, "the callback did not run: %v", err)

	_, loaded := tx.m.now.rows[l]
	switch {
	case outcome != nil:
		require.ErrorIs(t, err, outcome)
	case !loaded, l.dropped && err != nil:
		require.ErrorIs(t, err, pgtemp.ErrLost)
	default:
		require.NoError(t, err)
	}
	require.ErrorIs(t, l.Err(), pgtemp.ErrReleased)

	delete(tx.m.now.rows, l)
	tx.leases = tx.leases[:len(tx.leases)-1]
	if tx.m.watched {
		tx.m.ended = append(tx.m.ended, l.SQL())
		return err
	}
	// On stdlib, rolling back to a savepoint made inside a finished callback is unsupported.
	tx.savepoints = slices.DeleteFunc(tx.savepoints, func(s sqlSavepoint) bool {
		return !slices.ContainsFunc(earlier, func(e sqlSavepoint) bool { return e.name == s.name })
	})
	return err
}

func (tx *sqlTx) withTx(t *rapid.T) {
	if len(tx.leases) == maxSQLDepth {
		return
	}
	// The transaction stays open whatever the call returns.
	_ = tx.lease(t, func(ids []int64, fn func(*pgtemp.Table) error, opts []pgtemp.Option) error {
		return pgtempsql.WithTx(ctx, tx.Tx, ids, fn, opts...)
	})
}

func (tx *sqlTx) savepoint(t *rapid.T) {
	tx.m.nextID++
	name := fmt.Sprint("s", tx.m.nextID)
	sqlExec(t, tx, "SAVEPOINT "+name)
	tx.savepoints = append(tx.savepoints, sqlSavepoint{name, tx.m.now.clone()})
}

func (tx *sqlTx) rollBackTo(t *rapid.T) {
	if len(tx.savepoints) == 0 {
		return
	}
	i := rapid.IntRange(0, len(tx.savepoints)-1).Draw(t, "savepoint")
	sqlExec(t, tx, "ROLLBACK TO "+tx.savepoints[i].name)
	tx.m.now = tx.savepoints[i].before.clone()
	tx.savepoints = tx.savepoints[:i+1]
}

func (tx *sqlTx) write(t *rapid.T) {
	l := tx.pick(t)
	if l == nil {
		return
	}
	ids := tx.m.ids(t)
	if rapid.Bool().Draw(t, "Append") {
		require.NoError(t, pgtemp.Append(ctx, l.Table, ids))
	} else {
		sqlExec(t, tx, "INSERT INTO "+l.SQL()+" SELECT unnest($1::int8[])", ids)
	}
	tx.m.now.rows[l] = tx.m.now.rows[l].plus(ids)
}

func (tx *sqlTx) alter(t *rapid.T) {
	l := tx.pick(t)
	if l == nil {
		return
	}
	ddl := rapid.SampledFrom([]string{
		"CREATE INDEX ON %s (value)", "ALTER TABLE %s ADD CHECK (value > 0)", "ALTER TABLE %s ALTER value SET DEFAULT 1",
	}).Draw(t, "ddl")
	sqlExec(t, tx, fmt.Sprintf(ddl, l.SQL()))
}

// drop takes any table, leased or idle.
func (tx *sqlTx) drop(t *rapid.T) {
	names := sqlColumn[string](t, tx, tempTablesSQL)
	// The draw must not depend on the names, which differ from one run to the next.
	i := rapid.IntRange(0, 5).Draw(t, "table")
	if i >= len(names) {
		return
	}
	sqlExec(t, tx, "DROP TABLE pg_temp."+names[i])
	for _, l := range slices.Concat(tx.leases, tx.loaded) {
		l.dropped = l.dropped || l.Name() == names[i]
	}
}

// sendOnDB makes the mistake of using the pool in place of the transaction.
func (tx *sqlTx) sendOnDB(t *rapid.T) {
	l := tx.pick(t)
	if l == nil {
		return
	}
	_, err := tx.m.db.ExecContext(ctx, "TABLE "+l.SQL())
	if tx.m.watched {
		requireUnsent(t, err)
	} else {
		require.ErrorContains(t, err, "42P01")
	}
}
