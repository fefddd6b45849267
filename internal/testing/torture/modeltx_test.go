package torture_test

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func (m *machine) Begin(t *rapid.T) {
	needs(t, !m.aborted && len(m.levels) < 5)
	next := level{before: m.now.clone()}
	api := rapid.Bool().Draw(t, "api")
	var err error
	switch {
	case len(m.levels) == 0 && api:
		next.tx, err = m.conn.Begin(ctx)
	case len(m.levels) == 0:
		m.exec(t, "begin")
	case api && m.levels[len(m.levels)-1].tx != nil:
		next.tx, err = m.levels[len(m.levels)-1].tx.Begin(ctx)
	default:
		next.name = rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")
		m.exec(t, "SAVEPOINT "+next.name)
	}
	require.NoError(t, err)
	m.levels = append(m.levels, next)
}

// End commits or rolls back any level, with those inside it.
func (m *machine) End(t *rapid.T) {
	needs(t, len(m.levels) > 0)
	i := rapid.IntRange(0, len(m.levels)-1).Draw(t, "level")
	for j := i; j < len(m.levels); j++ {
		if m.levels[i].name != "" && m.levels[j].name == m.levels[i].name {
			i = j
		}
	}
	l, commit := m.levels[i], rapid.Bool().Draw(t, "commit")
	needs(t, !commit || !m.aborted || i == 0)
	stays := false
	switch verb := map[bool]string{true: "COMMIT", false: "/* c */ Rollback"}[commit]; {
	case l.tx != nil && commit:
		require.Equal(t, m.aborted, l.tx.Commit(ctx) != nil)
	case l.tx != nil:
		require.NoError(t, l.tx.Rollback(ctx))
	case i == 0:
		suffix := rapid.SampledFrom([]string{"", "", " AND CHAIN", "; BEGIN"}).Draw(t, "suffix")
		m.exec(t, verb+suffix)
		stays = suffix != ""
	case commit:
		m.exec(t, "RELEASE "+l.name)
	default:
		m.exec(t, "ROLLBACK TO "+l.name)
		stays = true
	}
	if !commit || m.aborted {
		m.now = l.before
		for _, l := range m.leases {
			if _, ok := m.now.rows[l]; !ok && !l.released {
				require.ErrorIs(t, l.Err(), pgtemp.ErrLost, "known without another statement")
			}
		}
	}
	if m.levels, m.aborted = m.levels[:i], false; stays {
		m.levels = append(m.levels, level{name: l.name, before: m.now.clone()})
	}
}

func (m *machine) EndAgain(t *rapid.T) { m.End(t) }

func (m *machine) Fail(t *rapid.T) {
	needs(t, !m.aborted)
	sql := rapid.SampledFrom([]string{"SELECT 1/0", "TABLE t_2", "SELECT 1/0; COMMIT", "SELECT pg_sleep(9)"}).Draw(t, "sql")
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	if sql == "SELECT pg_sleep(9)" {
		needs(t, rapid.IntRange(0, 3).Draw(t, "rarely") == 3)
		defer time.AfterFunc(2*time.Millisecond, cancel).Stop()
	}
	_, err := m.conn.Exec(limited, sql)
	require.Error(t, err)
	if !pgconn.SafeToRetry(err) { // or else the context ended before anything was sent
		m.failed()
	}
}
