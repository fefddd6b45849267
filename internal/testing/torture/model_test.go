package torture_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// world is what a transaction can undo. A rollback puts back a copy, which is how
// PostgreSQL behaves and is not how pgtemp keeps track.
type world struct {
	rows map[*lease]sum // of each lease whose load stands and whose table exists
	user int            // rows in the user's own table
}

func (w world) clone() world { return world{maps.Clone(w.rows), w.user} }

type lease struct {
	*pgtemp.Table
	sql      string
	named    bool
	released bool
	lost     bool // once seen, a loss is for good
}

type level struct {
	name   string // of a savepoint made by SQL text
	tx     pgx.Tx // nil if made by SQL text
	before world
}

type machine struct {
	conn    *pgtemp.Conn
	now     world
	levels  []level
	aborted bool
	leases  []*lease
	nextID  int64
	steps   *int
}

const maxIdle = 4

func (m *machine) exec(t *rapid.T, sql string) {
	_, err := m.conn.Exec(ctx, sql)
	require.NoError(t, err, sql)
}

func (m *machine) pick(t *rapid.T, ok func(*lease) bool) *lease {
	fit := slices.DeleteFunc(slices.Clone(m.leases), func(l *lease) bool { return !ok(l) })
	needs(t, len(fit) > 0)
	return fit[rapid.IntRange(0, len(fit)-1).Draw(t, "lease")]
}

func (m *machine) stands(l *lease) bool {
	_, ok := m.now.rows[l]
	return ok && !l.released && !l.lost
}

func (m *machine) ids(t *rapid.T) []int64 {
	n := rapid.SampledFrom([]int{1, 2, 3, 5, 8, 0, 40, 2, 3, 1, 4200}).Draw(t, "rows")
	m.nextID += int64(n)
	return series(m.nextID-int64(n)+1, n)
}

func (m *machine) options(t *rapid.T) []pgtemp.Option {
	return rapid.SampledFrom([][]pgtemp.Option{nil, nil, {pgtemp.PrimaryKey("value")}, {pgtemp.Type("value", "numeric")}}).Draw(t, "shape")
}

// namedOptions leaves the type alone, because a name stands for one set of columns.
func (m *machine) namedOptions(t *rapid.T, name string) []pgtemp.Option {
	if rapid.Bool().Draw(t, "key") {
		return []pgtemp.Option{pgtemp.Named(name), pgtemp.PrimaryKey("value")}
	}
	return []pgtemp.Option{pgtemp.Named(name)}
}

// failed notes a statement that the server refused.
func (m *machine) failed() { m.aborted = len(m.levels) > 0 }

func (m *machine) Load(t *rapid.T) {
	needs(t, !m.aborted && len(m.leases) < 12)
	m.load(t, m.options(t))
}

func (m *machine) load(t *rapid.T, opts []pgtemp.Option) *lease {
	ids := m.ids(t)
	var table *pgtemp.Table
	var err error
	switch rapid.IntRange(0, 3).Draw(t, "way") {
	case 0:
		table, err = pgtemp.LoadSeq(ctx, m.conn, func(yield func(int64, error) bool) {
			for i := 0; i < len(ids) && yield(ids[i], nil); i++ {
				continue
			}
		}, opts...)
	case 1:
		table, err = pgtemp.LoadQuery(ctx, m.conn, "SELECT unnest($1::int8[]) AS value", []any{ids}, opts...)
	default:
		table, err = pgtemp.Load(ctx, m.conn, ids, opts...)
	}
	require.NoError(t, err)
	l := &lease{Table: table, sql: table.SQL()}
	for _, other := range m.leases {
		require.False(t, m.stands(other) && other.Name() == l.Name(), "two owners")
	}
	m.leases, m.now.rows[l] = append(m.leases, l), sum{}.plus(ids)
	return l
}

func (m *machine) LoadAgain(t *rapid.T) { m.Load(t) }

// LoadThen acts while a load may still be pending, which Check would send.
func (m *machine) LoadThen(t *rapid.T) {
	m.Load(t)
	l := m.leases[len(m.leases)-1]
	actions := []func(*rapid.T){m.Load, m.Write, m.Release, m.Begin, m.End, m.Fail, m.With, m.Purge, m.Restart,
		func(*rapid.T) { m.conn.Conn() },
		func(t *rapid.T) {
			_, err := list[int](m.conn, "SELECT 1 / (count(*) - count(*)) FROM "+l.sql)
			require.ErrorContains(t, err, "22012")
			m.failed()
		},
		func(t *rapid.T) {
			var batch pgx.Batch
			batch.Queue("DELETE FROM " + l.sql)
			require.NoError(t, m.conn.SendBatch(ctx, &batch).Close())
			m.now.rows[l] = sum{}
		},
		func(t *rapid.T) {
			m.nextID++
			_, err := m.conn.CopyFrom(ctx, l.Identifier(), []string{"value"}, pgx.CopyFromRows([][]any{{m.nextID}}))
			require.NoError(t, err)
			m.now.rows[l] = m.now.rows[l].plus([]int64{m.nextID})
		},
	}
	actions[rapid.IntRange(0, len(actions)-1).Draw(t, "then")](t)
}

func (m *machine) LoadNamed(t *rapid.T) {
	needs(t, !m.aborted && len(m.leases) < 12)
	name := rapid.SampledFrom(fixedNames).Draw(t, "name")
	opts := m.namedOptions(t, name)
	if m.holder(name) != nil {
		_, err := pgtemp.Load(ctx, m.conn, m.ids(t), opts...)
		require.ErrorIs(t, err, pgtemp.ErrNameTaken)
		return
	}
	m.releaseLost(name)
	m.load(t, opts).named = true
}

// holder returns the live lease that has a name, if any.
func (m *machine) holder(name string) *lease {
	for _, l := range m.leases {
		if m.stands(l) && l.Name() == name {
			return l
		}
	}
	return nil
}

// releaseLost ends the leases of a name that has no holder.
func (m *machine) releaseLost(name string) {
	for _, l := range m.leases {
		if l.Name() == name {
			l.Release()
			l.released = true
		}
	}
}

func (m *machine) FailedLoad(t *rapid.T) {
	needs(t, !m.aborted)
	_, err := pgtemp.Load(ctx, m.conn, append(m.ids(t), 0, 0), pgtemp.PrimaryKey("value"))
	require.ErrorContains(t, err, "23505")
	m.failed()
}

func (m *machine) With(t *rapid.T) {
	needs(t, !m.aborted)
	ids := m.ids(t)
	outcome := rapid.SampledFrom([]error{nil, errors.ErrUnsupported}).Draw(t, "outcome")
	var db pgtemp.DB = m.conn
	if rapid.Bool().Draw(t, "unwatched") {
		db = m.conn.Conn()
	}
	opts := m.options(t)
	named := m.holder(fixedNames[0]) == nil && rapid.IntRange(0, 3).Draw(t, "named") == 3
	if named {
		m.releaseLost(fixedNames[0])
		opts = m.namedOptions(t, fixedNames[0])
	}
	var name string
	require.Equal(t, outcome, pgtemp.With(ctx, db, ids, func(tx pgx.Tx, table *pgtemp.Table) error {
		name = table.Name()
		require.Equal(t, []sum{sum{}.plus(ids)}, must[sum](t, tx, sumSQL(table.SQL())))
		must[int](t, tx, "INSERT INTO t_1 VALUES (1)")
		return outcome
	}, opts...))
	if outcome == nil || len(m.levels) > 0 {
		m.now.user++
	}
	if slices.Contains(must[string](t, m.conn, tempTablesSQL), name) {
		require.False(t, named, "a named table was kept")
		require.True(t, len(ids) <= 4096 || len(m.levels) > 0, "a table with column statistics outlived its transaction")
		require.Empty(t, must[int64](t, m.conn, "TABLE pg_temp."+name))
	}
}

func (m *machine) Write(t *rapid.T) {
	needs(t, !m.aborted)
	l, ids := m.pick(t, m.stands), m.ids(t)
	switch rapid.IntRange(0, 2).Draw(t, "way") {
	case 0:
		require.NoError(t, pgtemp.Append(ctx, l.Table, ids))
	case 1:
		m.exec(t, "TRUNCATE "+l.sql)
		m.now.rows[l] = sum{}
		fallthrough
	default:
		must[int](t, m.conn, "INSERT INTO "+l.sql+" (value) SELECT unnest($1::int8[])", ids)
	}
	m.now.rows[l] = m.now.rows[l].plus(ids)
}

func (m *machine) Alter(t *rapid.T) {
	needs(t, !m.aborted)
	m.nextID++
	m.exec(t, fmt.Sprintf("ALTER TABLE %s ADD c%d int", m.pick(t, m.stands).sql, m.nextID))
}

// Release also releases leases that have ended, and forgets a few of those.
func (m *machine) Release(t *rapid.T) {
	l := m.pick(t, func(*lease) bool { return true })
	l.Release()
	if l.released {
		m.leases = slices.DeleteFunc(m.leases, func(other *lease) bool { return other == l })
	}
	l.released = true
}

func (m *machine) ReleaseAgain(t *rapid.T) { m.Release(t) }

func (m *machine) HiddenDrop(t *rapid.T) {
	needs(t, !m.aborted)
	names := must[string](t, m.conn, tempTablesSQL)
	needs(t, len(names) > 0)
	if i := rapid.IntRange(0, 2*len(names)).Draw(t, "table"); i < 2*len(names) {
		names = names[i/2:][:1]
		m.exec(t, hidden("DROP TABLE IF EXISTS pg_temp."+names[0]))
	} else {
		m.exec(t, hidden("DISCARD TEMP"))
	}
	maps.DeleteFunc(m.now.rows, func(l *lease, _ sum) bool { return slices.Contains(names, l.Name()) })
}

func (m *machine) Purge(t *rapid.T) {
	needs(t, !m.aborted)
	require.NoError(t, pgtemp.Purge(ctx, m.conn))
	require.ElementsMatch(t, m.leased(), must[string](t, m.conn, tempTablesSQL))
}

func (m *machine) Restart(t *rapid.T) {
	needs(t, len(m.levels) > 0 || rapid.IntRange(0, 3).Draw(t, "rarely") == 3)
	err := m.conn.Restart(ctx)
	if len(m.levels) > 0 {
		require.ErrorIs(t, err, pgtemp.ErrCannotRestart)
		return
	}
	require.NoError(t, err)
	require.ElementsMatch(t, m.leased(), must[string](t, m.conn, tempTablesSQL))
}

func (m *machine) leased() (names []string) {
	for _, l := range m.leases {
		if m.stands(l) {
			names = append(names, l.Name())
		}
	}
	return names
}

// Check runs after every step.
func (m *machine) Check(t *rapid.T) {
	*m.steps++
	for _, l := range m.leases {
		if m.stands(l) {
			require.NoError(t, l.Err())
			if !m.aborted {
				require.Equal(t, []sum{m.now.rows[l]}, must[sum](t, m.conn, sumSQL(l.sql)))
			}
			continue
		}
		// A hidden drop costs the first use an error from the server. Nothing else is sent.
		unnoticed := l.Err() == nil
		if unnoticed && m.aborted {
			continue
		}
		err := l.Err()
		if unnoticed || !l.named { // a name of the user's may have a new owner, so its SQL is not refused
			_, err = list[sum](m.conn, sumSQL(l.sql))
		}
		l.lost = true
		if l.released {
			require.ErrorIs(t, err, pgtemp.ErrReleased)
		} else {
			require.ErrorIs(t, err, pgtemp.ErrLost)
		}
		if unnoticed {
			m.failed()
		}
	}
	if m.aborted {
		return
	}
	require.Len(t, must[int](t, m.conn, "TABLE t_1"), m.now.user)
	for _, name := range fixedNames {
		if l := m.holder(name); l != nil {
			require.Equal(t, []sum{m.now.rows[l]}, must[sum](t, m.conn, sumSQL(name)))
		} else {
			require.Empty(t, must[string](t, m.conn, findSQL(name)), "the name has no live lease")
		}
	}
	catalog := must[string](t, m.conn, tempTablesSQL)
	require.Subset(t, catalog, m.leased())
	if stats := m.conn.Stats(); len(m.levels) == 0 {
		require.Equal(t, len(m.leased()), stats.Live)
		require.LessOrEqual(t, stats.Idle, maxIdle)
		require.LessOrEqual(t, len(catalog), stats.Live+stats.Idle, "a table that the registry lacks")
	}
}

func TestModel(t *testing.T) {
	config := modelConfig(t)
	runSeeds(t, *modelSteps, func(t *rapid.T, steps *int) {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement // in which loads wait for the next statement
		if rapid.Bool().Draw(t, "any mode") {
			config.DefaultQueryExecMode = drawMode(t)
		}
		conn, err := pgtemp.ConnectConfig(ctx, config, pgtemp.MaxIdle(maxIdle))
		require.NoError(t, err)
		defer conn.Close(ctx)
		m := &machine{conn: conn, now: world{rows: map[*lease]sum{}}, steps: steps}
		m.exec(t, "DROP TABLE IF EXISTS t_1; CREATE TABLE t_1 (id int)")
		t.Repeat(rapid.StateMachineActions(m))
	})
}
