package conformance

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

const maxIdle = 4

// onOurDriver are the promises that need every statement to be seen.
var onOurDriver = map[string]func(suite){
	"a lease ends with its transaction": endsWithTx,
	"a released lease is refused":       staleName,
	"a savepoint's rollback is seen":    savepointSeen,
	"DDL is seen":                       ddlSeen,
}

// onOwnBackend are those that also need a connection to keep its backend.
var onOwnBackend = map[string]func(suite){
	"another connection's lease is refused": foreignName,
	"any statement drops surplus tables":    surplusDropped,
	"new lease names prepare nothing new":   preparedLevelsOff,
}

func (s suite) load(tx Tx, n int) *pgtemp.Table {
	t, err := pgtempsql.Load(s.Context(), tx.Handle, items(n, 1))
	require.NoError(s, err)
	return t
}

func countOf(t *pgtemp.Table) string { return "SELECT count(*) FROM " + t.SQL() }

// refused expects an error that leaves the transaction healthy, because nothing was sent.
func (s suite) refused(tx Tx, query string, want error) {
	_, err := tx.Int(query)
	require.ErrorIs(s, err, want)
	s.expect(tx, "SELECT 1", 1)
}

func endsWithTx(s suite) {
	for _, outcome := range []error{nil, errUndo, nil} {
		var t *pgtemp.Table
		err := s.transact(s.Context(), func(tx Tx) error {
			t = s.load(tx, 3)
			require.NoError(s, pgtemp.Append(s.Context(), t, items(2, 1)))
			s.expect(tx, countOf(t), 5)
			return outcome
		})
		require.ErrorIs(s, err, outcome)
		require.ErrorIs(s, t.Err(), pgtemp.ErrReleased)
		s.commit(func(tx Tx) error {
			s.refused(tx, countOf(t), pgtemp.ErrReleased)
			s.expect(tx, "SELECT count(*) FROM pg_temp."+t.Name(), 0)
			return nil
		})
	}
	require.Zero(s, s.connector.Stats().Leaks)
}

func staleName(s suite) {
	s.commit(func(tx Tx) error {
		first := s.load(tx, 3)
		stale := countOf(first)
		s.expect(tx, stale, 3)
		first.Release()
		second := s.load(tx, 4)
		require.Equal(s, first.Name(), second.Name())
		s.refused(tx, stale, pgtemp.ErrReleased)
		first.Release()
		s.expect(tx, countOf(second), 4)
		return nil
	})
}

func savepointSeen(s suite) {
	for range 2 { // cold and warm
		s.commit(func(tx Tx) error {
			before := s.load(tx, 2)
			rollBack, err := tx.Savepoint("a")
			require.NoError(s, err)
			after := s.load(tx, 3)
			s.expect(tx, countOf(after), 3)
			require.NoError(s, rollBack())
			require.ErrorIs(s, after.Err(), pgtemp.ErrLost)
			s.refused(tx, countOf(after), pgtemp.ErrLost)
			s.expect(tx, countOf(before), 2)
			return nil
		})
	}
}

func ddlSeen(s suite) {
	s.commit(func(tx Tx) error {
		altered := s.load(tx, 2)
		_, err := tx.Handle.ExecContext(s.Context(), "ALTER TABLE "+altered.SQL()+" ADD CHECK (id < 3)")
		require.NoError(s, err)
		altered.Release()

		dropped := s.load(tx, 5)
		s.expect(tx, countOf(dropped), 5)
		_, err = tx.Handle.ExecContext(s.Context(), "DROP TABLE "+dropped.SQL())
		require.NoError(s, err)
		require.ErrorIs(s, dropped.Err(), pgtemp.ErrLost)
		s.refused(tx, countOf(dropped), pgtemp.ErrLost)
		return nil
	})
}

func foreignName(s suite) {
	s.db.SetMaxOpenConns(2)
	s.commit(func(owner Tx) error {
		t := s.load(owner, 3)
		s.commit(func(other Tx) error {
			s.load(other, 4)
			_, err := other.Int(countOf(t))
			require.ErrorContains(s, err, "pgtemp:")
			s.expect(other, "SELECT 1", 1)
			return nil
		})
		s.expect(owner, countOf(t), 3)
		return nil
	})
}

func surplusDropped(s suite) {
	s.commit(func(tx Tx) error {
		for range maxIdle + 3 {
			s.load(tx, 1)
		}
		return nil
	})
	s.commit(func(tx Tx) error {
		s.expect(tx, "SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'", maxIdle)
		return nil
	})
}

func preparedLevelsOff(s suite) {
	prepared := func() (n int64) {
		s.commit(func(tx Tx) (err error) {
			for size := 1; size <= 10; size++ {
				t := s.load(tx, size)
				s.expect(tx, countOf(t), size)
				t.Release()
			}
			n, err = tx.Int("SELECT count(*) FROM pg_prepared_statements")
			return err
		})
		return n
	}
	prepared()
	warm := prepared()
	for round := range 3 {
		require.Equal(s, warm, prepared(), fmt.Sprint("round ", round))
	}
}
