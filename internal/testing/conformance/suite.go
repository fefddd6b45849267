// Package conformance is the one suite that database/sql and every ORM must pass.
package conformance

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// Tx is a transaction of the library under test.
type Tx struct {
	// Handle is what its users give to pgtempsql.
	Handle pgtempsql.DB
	// Unformatted, if set, replaces Handle where arguments must reach the driver: on stdlib, and in Query.
	Unformatted pgtempsql.DB
	// Int runs a query through the library, and returns its one value.
	Int func(query string) (int64, error)
	// Savepoint makes one in the library's way, and returns how to roll back to it.
	Savepoint func(name string) (rollBack func() error, err error)
}

// Transact runs fn in a transaction of the library's, and commits if it returns nil.
type Transact func(ctx context.Context, fn func(Tx) error) error

// Transacting returns the Transact of a library whose transactions work like database/sql's.
func Transacting[T interface {
	pgtempsql.DB
	driver.Tx
}](begin func(context.Context) (T, error)) Transact {
	return func(ctx context.Context, fn func(Tx) error) error {
		tx, err := begin(ctx)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := fn(plain(ctx, tx)); err != nil {
			return err
		}
		return tx.Commit()
	}
}

func plain(ctx context.Context, tx pgtempsql.DB) Tx {
	exec := func(sql string) error {
		_, err := tx.ExecContext(ctx, sql)
		return err
	}
	return Tx{
		Handle: tx,
		Int: func(query string) (n int64, err error) {
			rows, err := tx.QueryContext(ctx, query)
			if err != nil {
				return 0, err
			}
			defer rows.Close()
			if rows.Next() {
				err = rows.Scan(&n)
			}
			return n, errors.Join(err, rows.Err())
		},
		Savepoint: func(name string) (func() error, error) {
			return func() error { return exec("ROLLBACK TO " + name) }, exec("SAVEPOINT " + name)
		},
	}
}

type item struct {
	ID   int64
	Name string
}

func items(n, nameLength int) []item {
	rows := make([]item, n)
	for i := range rows {
		rows[i] = item{int64(i + 1), strings.Repeat("x", nameLength)}
	}
	return rows
}

var errUndo = errors.New("undo")

// suite is one test's library, on a database of a single connection.
type suite struct {
	*testing.T
	db       *sql.DB
	transact Transact
	// connector is nil on stdlib.
	connector *pgtempsql.Connector
}

// Open puts the library under test on top of db.
type Open func(t *testing.T, db *sql.DB) Transact

var onEveryDriver = map[string]func(suite){
	"With gives exact rows and leaves none":   exactRows,
	"writes roll back with the transaction":   rollsBack,
	"a rollback that undoes the load is loud": undoneLoad,
	"dead idle tables cost no error":          deadTables,
	"every write verb works":                  writeVerbs,
	"Query joins to a slice":                  query,
}

// Run runs the suite on pgx's stdlib driver, on pgtemp's, and on pgtemp's behind PgBouncer.
func Run(t *testing.T, open Open) {
	t.Helper()
	t.Run("stdlib", func(t *testing.T) {
		t.Parallel()
		runAll(t, open, pgtest.URL(t), false, onEveryDriver)
	})
	t.Run("driver", func(t *testing.T) {
		t.Parallel()
		runAll(t, open, pgtest.URL(t), true, onEveryDriver, onOurDriver, onOwnBackend)
	})
	t.Run("driver behind PgBouncer", func(t *testing.T) {
		t.Parallel()
		server := pgtest.Own(pgtest.NewServer())(t)
		bouncer := pgtest.Own(server.NewBouncer("transaction", 1))(t)
		url := pgtest.WithParam(bouncer.URL(), "default_query_exec_mode", "cache_describe")
		runAll(t, open, url, true, onEveryDriver, onOurDriver)
	})
}

func runAll(t *testing.T, open Open, url string, ourDriver bool, groups ...map[string]func(suite)) {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	require.NoError(t, err)
	for _, tests := range groups {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) {
				s := suite{T: t}
				connector := stdlib.GetConnector(*config)
				if ourDriver {
					s.connector = pgtempsql.NewConnector(config, pgtemp.MaxIdle(maxIdle))
					connector = s.connector
				}
				s.db = sql.OpenDB(connector)
				defer s.db.Close()
				s.db.SetMaxOpenConns(1)
				s.transact = open(t, s.db)
				s.exec("DROP TABLE IF EXISTS items; CREATE TABLE items (id int8 PRIMARY KEY, name text)")
				test(s)
			})
		}
	}
}

// handle returns what to give pgtempsql on the suite's driver.
func (s suite) handle(tx Tx) pgtempsql.DB {
	if s.connector == nil {
		return cmp.Or(tx.Unformatted, tx.Handle)
	}
	return tx.Handle
}

func (s suite) exec(sql string) {
	_, err := s.db.ExecContext(s.Context(), sql)
	require.NoError(s, err)
}

func (s suite) commit(fn func(Tx) error) { require.NoError(s, s.transact(s.Context(), fn)) }

func (s suite) expect(tx Tx, query string, want int) {
	got, err := tx.Int(query)
	require.NoError(s, err)
	require.EqualValues(s, want, got, query)
}

// with checks a lease of n rows through the library, then calls fn.
func (s suite) with(tx Tx, n int, fn func() error) (name string, err error) {
	err = pgtempsql.WithTx(s.Context(), s.handle(tx), items(n, 1), func(t *pgtemp.Table) error {
		name = "pg_temp." + t.Name()
		s.expect(tx, "SELECT sum(id)::int8 FROM "+t.SQL(), n*(n+1)/2)
		return fn()
	})
	return name, err
}

func nothing() error { return nil }

func exactRows(s suite) {
	for _, n := range []int{3, 6000, 2, 5000} { // arrays and COPY, cold and warm
		var outer, inner string
		s.commit(func(tx Tx) (err error) {
			outer, err = s.with(tx, n, func() (err error) {
				inner, err = s.with(tx, n+1, nothing)
				return err
			})
			return err
		})
		next := plain(s.Context(), s.db)
		if n > 4096 { // such tables have column statistics, so they are dropped
			s.expect(next, "SELECT num_nonnulls(to_regclass('"+outer+"'), to_regclass('"+inner+"'))", 0)
		} else {
			s.expect(next, "SELECT count(*) FROM (TABLE "+outer+" UNION ALL TABLE "+inner+") t", 0)
		}
	}
}

func rollsBack(s suite) {
	for _, rows := range [][]item{items(3, 1), items(500, 10_000)} { // arrays and COPY
		upsert := func(tx Tx) {
			result, err := pgtempsql.Upsert(s.Context(), s.handle(tx), "items", rows)
			require.NoError(s, err)
			require.EqualValues(s, len(rows), result.Inserted)
			s.expect(tx, "SELECT count(*) FROM items", len(rows))
		}
		require.ErrorIs(s, s.transact(s.Context(), func(tx Tx) error { upsert(tx); return errUndo }), errUndo)
		s.commit(func(tx Tx) error {
			rollBack, err := tx.Savepoint("a")
			require.NoError(s, err)
			upsert(tx)
			require.NoError(s, rollBack())
			upsert(tx)
			return nil
		})
		s.exec("DELETE FROM items")
	}
}

func undoneLoad(s suite) {
	for _, n := range []int{3, 3, 5000, 5000} {
		s.commit(func(tx Tx) error {
			rollBack, err := tx.Savepoint("before")
			require.NoError(s, err)
			_, err = s.with(tx, n, rollBack)
			require.ErrorIs(s, err, pgtemp.ErrLost)

			_, err = s.with(tx, n, func() error {
				rollBack, err := tx.Savepoint("inside")
				require.NoError(s, err)
				return rollBack()
			})
			return err
		})
	}
}

func deadTables(s suite) {
	for _, n := range []int{3, 3, 3, 3, 5000, 5000, 5000, 5000} {
		for range 3 {
			s.commit(func(tx Tx) error {
				_, err := s.with(tx, n, nothing)
				return err
			})
		}
		s.exec("DISCARD TEMP")
	}
}

func query(s suite) {
	s.exec("INSERT INTO items SELECT n, 'x' FROM generate_series(1, 50) n")
	s.commit(func(tx Tx) error {
		rows, err := pgtempsql.Query(s.Context(), cmp.Or(tx.Unformatted, tx.Handle), items(10_000, 1), "SELECT count(*) FROM items NATURAL JOIN "+pgtemp.Input+" WHERE id > $1", sql.Named("least", 10))
		require.NoError(s, err)
		defer rows.Close()
		var n int
		require.True(s, rows.Next())
		require.NoError(s, rows.Scan(&n))
		require.Equal(s, 40, n)
		return rows.Err()
	})
}
