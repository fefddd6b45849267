package torture_test

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

const sqlConnections = 3

// sqlWorld is what a transaction can undo.
type sqlWorld struct {
	rows   map[*sqlLease]sum // of each lease whose load stands
	target map[int64]int     // the user's table: the length of each row's note
}

func (w sqlWorld) clone() sqlWorld { return sqlWorld{maps.Clone(w.rows), maps.Clone(w.target)} }

// sqlMachine drives a *sql.DB. Its leases live in transactions, so an action that begins
// one goes on to draw the steps inside it.
type sqlMachine struct {
	db *sql.DB
	// watched is set on pgtempsql's driver, where ended holds the names of the leases that are over.
	watched bool
	ended   []string
	now     sqlWorld
	nextID  int64
	steps   *int
}

func sqlExec(t *rapid.T, on pgtempsql.DB, query string, args ...any) {
	_, err := on.ExecContext(ctx, query, args...)
	require.NoError(t, err, query)
}

func sqlColumn[T any](t *rapid.T, on pgtempsql.DB, query string) []T {
	rows, err := on.QueryContext(ctx, query)
	require.NoError(t, err, query)
	return scanColumn[T](t, rows)
}

func scanColumn[T any](t *rapid.T, rows *sql.Rows) (values []T) {
	defer rows.Close()
	for rows.Next() {
		var value T
		require.NoError(t, rows.Scan(&value))
		values = append(values, value)
	}
	require.NoError(t, rows.Err())
	return values
}

func sqlSum(t *rapid.T, on pgtempsql.DB, from string) sum {
	return sum(sqlColumn[int64](t, on, "SELECT unnest(pair) FROM ("+sumSQL(from)+") total(pair)"))
}

func (m *sqlMachine) ids(t *rapid.T) []int64 {
	n := rapid.SampledFrom([]int{1, 2, 3, 5, 8, 0, 40, 2, 3, 1, 4200}).Draw(t, "rows")
	m.nextID += int64(n)
	return series(m.nextID-int64(n)+1, n)
}

// holdAll borrows every connection. The caller must close them.
func (m *sqlMachine) holdAll(t *rapid.T) []*sql.Conn {
	conns := make([]*sql.Conn, sqlConnections)
	for i := range conns {
		var err error
		conns[i], err = m.db.Conn(ctx)
		require.NoError(t, err)
	}
	return conns
}

// Shuffle changes which connection the pool lends next.
func (m *sqlMachine) Shuffle(t *rapid.T) {
	order := rapid.Permutation(series(0, sqlConnections)).Draw(t, "order")
	conns := m.holdAll(t)
	for _, i := range order {
		require.NoError(t, conns[i].Close())
	}
}

func (m *sqlMachine) With(t *rapid.T) {
	var db pgtempsql.Beginner = m.db
	if rapid.Bool().Draw(t, "on a sql.Conn") {
		conn, err := m.db.Conn(ctx)
		require.NoError(t, err)
		defer conn.Close()
		db = conn
	}
	before := m.now.clone()
	tx := &sqlTx{m: m}
	err := tx.lease(t, func(ids []int64, fn func(*pgtemp.Table) error, opts []pgtemp.Option) error {
		return pgtempsql.With(ctx, db, ids, func(begun *sql.Tx, table *pgtemp.Table) error {
			tx.Tx = begun
			return fn(table)
		}, opts...)
	})
	if err != nil {
		m.now = before
	}
	tx.checkEnded(t)
}

func (m *sqlMachine) Transaction(t *rapid.T) {
	before := m.now.clone()
	begun, err := m.db.BeginTx(ctx, nil)
	require.NoError(t, err)
	defer begun.Rollback()
	tx := &sqlTx{Tx: begun, m: m}
	tx.run(t)
	if rapid.Bool().Draw(t, "commit") {
		require.NoError(t, begun.Commit())
	} else {
		require.NoError(t, begun.Rollback())
		m.now = before
	}
	tx.checkEnded(t)
}

func (m *sqlMachine) Upsert(t *rapid.T) { m.upsert(t, m.db) }

func (m *sqlMachine) upsert(t *rapid.T, on pgtempsql.DB) {
	// The greatest width sends five rows through a table.
	width := rapid.SampledFrom([]int{1, 2, 3, 4, 5, 6, 7, 900_000}).Draw(t, "width")
	first := rapid.Int64Range(0, 40).Draw(t, "first")
	input := rows(5, width)
	var want pgtemp.UpsertResult
	for i := range input {
		input[i].Value += first
		if _, exists := m.now.target[input[i].Value]; exists {
			want.Updated++
		} else {
			want.Inserted++
		}
		m.now.target[input[i].Value] = width
	}
	got, err := pgtempsql.Upsert(ctx, on, "target", input)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func (m *sqlMachine) Query(t *rapid.T) { m.query(t, m.db) }

func (m *sqlMachine) query(t *rapid.T, on pgtempsql.DB) {
	ids := series(1, rapid.IntRange(0, 45).Draw(t, "rows"))
	result, err := pgtempsql.Query(ctx, on, ids, "SELECT value FROM target JOIN "+pgtemp.Input+" USING (value)")
	require.NoError(t, err)
	want := slices.DeleteFunc(ids, func(id int64) bool { return m.now.target[id] == 0 })
	require.ElementsMatch(t, want, scanColumn[int64](t, result))
}

func (m *sqlMachine) DiscardTemp(t *rapid.T) { sqlExec(t, m.db, "DISCARD TEMP") }

func (m *sqlMachine) Purge(t *rapid.T) {
	needs(t, rapid.IntRange(0, 3).Draw(t, "rarely") == 3)
	require.NoError(t, pgtempsql.Purge(ctx, m.db))
	for _, conn := range m.holdAll(t) {
		defer conn.Close()
		require.Empty(t, sqlColumn[string](t, conn, tempTablesSQL))
	}
}

func (m *sqlMachine) checkTarget(t *rapid.T, on pgtempsql.DB) {
	var want sum
	for id, width := range m.now.target {
		want = want.plus([]int64{id * int64(width)})
	}
	require.Equal(t, want, sqlSum(t, on, "(SELECT value * octet_length(note) AS value FROM target) weighted"))
}

// Check looks at each connection as its next borrower would.
func (m *sqlMachine) Check(t *rapid.T) {
	*m.steps++
	m.checkTarget(t, m.db)
	conns := m.holdAll(t)
	for _, conn := range conns {
		defer conn.Close()
	}
	var everywhere []string
	for _, conn := range conns {
		for _, name := range sqlColumn[string](t, conn, tempTablesSQL) {
			require.NotContains(t, fixedNames, name, "the name has no live lease")
			require.NotContains(t, everywhere, name, "two backends have one name")
			require.Zero(t, sqlSum(t, conn, "pg_temp."+name), "rows were left in %s", name)
			everywhere = append(everywhere, name)
		}
	}
}

func TestModelOfDatabaseSQL(t *testing.T) {
	config := modelConfig(t)
	runSeeds(t, *modelSteps/5, func(t *rapid.T, steps *int) {
		config.DefaultQueryExecMode = drawMode(t)
		group := pgtemp.NewGroup(pgtemp.MaxIdle(maxIdle))
		m := &sqlMachine{steps: steps}
		m.run(t, stdlib.GetConnector(*config, stdlib.OptionAfterConnect(group.AfterConnect)))
		require.Empty(t, group.Leases())
	})
}

func TestModelOfTheDriver(t *testing.T) {
	config := modelConfig(t)
	runSeeds(t, *modelSteps/5, func(t *rapid.T, steps *int) {
		config.DefaultQueryExecMode = drawMode(t)
		connector := pgtempsql.NewConnector(config, pgtemp.MaxIdle(maxIdle))
		m := &sqlMachine{steps: steps, watched: true}
		m.run(t, connector)
		require.Empty(t, connector.Leases())
		require.Zero(t, connector.Stats().Leaks)
	})
}

func (m *sqlMachine) run(t *rapid.T, connector driver.Connector) {
	m.db = sql.OpenDB(connector)
	defer m.db.Close()
	m.db.SetMaxOpenConns(sqlConnections)
	m.db.SetMaxIdleConns(sqlConnections)
	sqlExec(t, m.db, "DROP TABLE IF EXISTS target; CREATE TABLE target (value int8 PRIMARY KEY, note text)")
	m.now = sqlWorld{map[*sqlLease]sum{}, map[int64]int{}}
	t.Repeat(rapid.StateMachineActions(m))
}

var errCallback = errors.New("the callback failed")
