package pgtemp_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestOuterRollbackUndoesWhatAnInnerLevelCommitted(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	outer := begin(t, conn)
	inner := begin(t, outer)
	a, b := load(t, inner, 1), load(t, inner, 2)
	require.NoError(t, inner.Commit(ctx))
	holds(t, outer, a, 1)
	require.NoError(t, outer.Rollback(ctx))

	requireLost(t, a.Err(), pgtemp.CauseRollback)
	requireLost(t, execErr(conn, "TABLE "+b.SQL()), pgtemp.CauseRollback)
	require.Empty(t, tempTables(t, conn))
	require.Equal(t, pgtemp.Stats{Misses: 2, Lost: 2}, conn.Stats())
	holds(t, conn, load(t, conn, 3), 3)

	a.Release()
	require.ErrorIs(t, a.Err(), pgtemp.ErrLost)
	require.ErrorIs(t, a.Err(), pgtemp.ErrReleased)
}

func TestInnerRollbackUndoesOnlyItsOwnLevel(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	outer := begin(t, conn)
	kept := load(t, outer, 1)
	inner := begin(t, outer)
	undone := load(t, inner, 2)
	require.NoError(t, inner.Rollback(ctx))
	require.NoError(t, outer.Commit(ctx))

	requireLost(t, undone.Err(), pgtemp.CauseRollback)
	holds(t, conn, kept, 1)
	require.Equal(t, []string{kept.Name()}, tempTables(t, conn))
}

func TestRollbackNeverShowsAnEarlierOwnersRows(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1, large} {
		t.Run(fmt.Sprint(size, " rows"), func(t *testing.T) {
			conn := connect(t)
			first := load(t, conn, upTo(size)...)
			tx := begin(t, conn)
			first.Release()
			second := load(t, tx, upTo(size + 1)[1:]...)
			require.Equal(t, first.Name(), second.Name())
			require.NoError(t, tx.Rollback(ctx))

			require.ErrorIs(t, execErr(conn, "TABLE "+second.SQL()), pgtemp.ErrLost)
			third := load(t, conn, upTo(size + 2)[2:]...)
			require.Equal(t, first.Name(), third.Name())
			holds(t, conn, third, upTo(size + 2)[2:]...)
		})
	}
}

func TestEarlierLeaseKeepsItsRowsThroughARollback(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	table := load(t, conn, 1, 2)
	tx := begin(t, conn)
	exec(t, tx, "TRUNCATE "+table.SQL())
	require.NoError(t, pgtemp.Append(ctx, table, keys(3)))
	holds(t, tx, table, 3)
	require.NoError(t, tx.Rollback(ctx))
	holds(t, conn, table, 1, 2)
}

func TestCommitThatFailsIsARollback(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	for _, spoil := range []string{"SELECT 1/0", "INSERT INTO late VALUES (1), (1)"} {
		for way, commit := range map[string]func(pgx.Tx) error{
			"Commit":          func(tx pgx.Tx) error { return tx.Commit(ctx) },
			"END":             func(tx pgx.Tx) error { return execErr(tx, "end") },
			"COMMIT and more": func(tx pgx.Tx) error { return execErr(tx, "COMMIT; SELECT 1") },
		} {
			t.Run(spoil+"/"+way, func(t *testing.T) {
				tx := begin(t, conn)
				table := load(t, tx, 1)
				_ = execErr(tx, spoil)
				_ = commit(tx)
				requireLost(t, table.Err(), pgtemp.CauseRollback)
				holds(t, conn, load(t, conn, 2), 2)
			})
		}
	}
}

func TestTransactionControlAsText(t *testing.T) {
	t.Parallel()
	// Each "?" takes a lease. want has a letter for each: K for kept, L for lost.
	for name, tc := range map[string]struct {
		script []string
		want   string
	}{
		"commit":             {[]string{"begin", "?", "CoMmIt WORK"}, "K"},
		"abort":              {[]string{"/* a /* b */ */ START TRANSACTION", "?", "-- c\nAbort"}, "L"},
		"several at once":    {[]string{"BEGIN; SAVEPOINT a", "?", "SAVEPOINT b; SELECT ';rollback'", "?", "ROLLBACK TO b; RELEASE a; END"}, "KL"},
		"a name used twice":  {[]string{"BEGIN", "SAVEPOINT a", "?", "SAVEPOINT a", "?", "ROLLBACK TO a", "COMMIT"}, "KL"},
		"the earlier of two": {[]string{"BEGIN", "?", "SAVEPOINT a", "?", "SAVEPOINT a", "?", "RELEASE a", "ROLLBACK TO SAVEPOINT A", "COMMIT"}, "KLL"},
		"quoted names":       {[]string{"BEGIN", `SAVEPOINT "A"`, "?", "SAVEPOINT a", "?", `ROLLBACK TO "A"`, "?", "COMMIT"}, "LLK"},
		"unicode escapes":    {[]string{"BEGIN", "?", `SAVEPOINT U&"\0061"`, "?", "ROLLBACK TO a", "COMMIT"}, "KL"},
		"commit and chain":   {[]string{"BEGIN", "?", "COMMIT AND CHAIN", "?", "ROLLBACK AND CHAIN", "?", "COMMIT AND NO CHAIN"}, "KLK"},
		"failure midway":     {[]string{"BEGIN", "?", "!COMMIT; BEGIN; SELECT 1/0; COMMIT", "ROLLBACK", "BEGIN", "?", "!SELECT 1/0; COMMIT", "ROLLBACK"}, "KL"},
		"unknown savepoint":  {[]string{"BEGIN", "?", "SAVEPOINT a", "?", "!ROLLBACK TO b", "ROLLBACK TO a", "COMMIT"}, "KL"},
		"function body": {[]string{"BEGIN", "?",
			"CREATE OR REPLACE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END", "ROLLBACK"}, "L"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t)
			for range 2 { // with new tables, then with warm ones
				var tables []*pgtemp.Table
				for _, sql := range tc.script {
					switch sql[0] {
					case '?':
						tables = append(tables, load(t, conn, int64(len(tables))))
					case '!':
						require.Error(t, execErr(conn, sql[1:]))
					default:
						exec(t, conn, sql)
					}
				}
				for i, table := range tables {
					if tc.want[i] == 'K' {
						holds(t, conn, table, int64(i))
					} else {
						requireLost(t, table.Err(), pgtemp.CauseRollback)
					}
					table.Release()
				}
				for _, table := range []*pgtemp.Table{load(t, conn, 7), load(t, conn, 8), load(t, conn, 9)} {
					table.Release()
				}
			}
		})
	}
}

func TestTransactionControlThroughEveryVerb(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		_, err := conn.Prepare(ctx, "undo", "ROLLBACK")
		require.NoError(t, err)
		for _, rollBack := range []func(){
			func() { column[int](t, conn, "ROLLBACK") },
			func() { require.ErrorIs(t, conn.QueryRow(ctx, "ROLLBACK").Scan(), pgx.ErrNoRows) },
			func() { exec(t, conn, "undo") },
			func() {
				var b pgx.Batch
				b.Queue("ROLLBACK")
				b.Queue("BEGIN")
				require.NoError(t, conn.SendBatch(ctx, &b).Close())
			},
		} {
			exec(t, conn, "BEGIN")
			table := load(t, conn, 1)
			rollBack()
			requireLost(t, table.Err(), pgtemp.CauseRollback)
		}
	})
}

func TestLeaseUsedAfterItsRollbackInTheSameStringIsRefused(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	load(t, conn, 666).Release()
	exec(t, conn, "BEGIN; SAVEPOINT a")
	table := load(t, conn, 1)
	var b pgx.Batch
	b.Queue("ROLLBACK")
	b.Queue("TABLE " + table.SQL())
	require.ErrorIs(t, conn.SendBatch(ctx, &b).Close(), pgtemp.ErrLost)
	require.ErrorIs(t, execErr(conn, "ROLLBACK TO a; TABLE "+table.SQL()), pgtemp.ErrLost)
	exec(t, conn, "SAVEPOINT b; ROLLBACK TO b; TABLE "+table.SQL())
	holds(t, conn, table, 1)
}

func TestCommittedLeaseSurvivesResetAll(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	tx := begin(t, conn)
	table := load(t, tx, 1)
	require.NoError(t, tx.Commit(ctx))
	exec(t, conn.Conn(), "RESET ALL; BEGIN")
	holds(t, conn, table, 1)
}

func TestDeadlineAroundBeginOrCommitKeepsTheConnection(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	kept := load(t, conn, 1)
	for i := range pgtest.ShortOrSoak(600, 1500) {
		short, cancel := context.WithTimeout(ctx, time.Duration(i%300)*time.Microsecond)
		err := pgx.BeginFunc(short, conn, func(pgx.Tx) error { return nil })
		cancel()
		require.True(t, err == nil || errors.Is(err, context.DeadlineExceeded), err)
		require.EqualValues(t, 'I', conn.Conn().PgConn().TxStatus())
	}
	holds(t, conn, kept, 1)
}

func TestTransactionControlAroundTheWrapper(t *testing.T) {
	t.Parallel()
	raw := plain(t, pgtest.URL(t))
	conn := pgtemp.Wrap(raw)
	load(t, conn, 666).Release()
	for script, lost := range map[string]bool{"COMMIT": false, "COMMIT; BEGIN": false, "ROLLBACK": true, "ROLLBACK; BEGIN": true, "ROLLBACK TO a": true} {
		for where, beginOn := range map[string]db{"begun around it": raw, "begun through it": conn} {
			t.Run(script+"/"+where, func(t *testing.T) {
				exec(t, beginOn, "BEGIN; SAVEPOINT a")
				table := load(t, conn, 1)
				exec(t, conn.Conn(), script)
				if lost {
					requireLost(t, execErr(conn, "TABLE "+table.SQL()), pgtemp.CauseRollback)
				} else {
					holds(t, conn, table, 1)
				}
				table.Release()
				exec(t, conn, "ROLLBACK")
			})
		}
	}
}

func TestReleaseInAnAbortedTransaction(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	before, dead := load(t, conn, 1), load(t, conn, 2)
	tx := begin(t, conn)
	inside := load(t, tx, 3)
	behindOurBack(t, tx, "DROP TABLE "+dead.Name())
	err := execErr(tx, "TABLE "+dead.SQL())
	requireCode(t, err, "42P01")

	require.Zero(t, wire.Trips(func() {
		for _, table := range []*pgtemp.Table{dead, dead, inside, inside, before} {
			table.Release()
		}
		_, err := pgtemp.LoadSeq(ctx, tx, func(func(key, error) bool) { t.Error("the stream was read") })
		requireCode(t, err, "25P02")
	}))
	require.NoError(t, tx.Rollback(ctx))
	holds(t, conn, load(t, conn, 4), 4)
	require.NoError(t, pgtemp.Purge(ctx, conn))
	require.Len(t, tempTables(t, conn), 1)
}

func TestEndedContextRollsBackAndKeepsTheConnection(t *testing.T) {
	t.Parallel()
	conn := pgtemp.Wrap(plain(t, pgtest.URL(t)))
	kept := load(t, conn, 1)
	ended, cancel := context.WithCancel(ctx)
	cancel()
	_, err := conn.Begin(ended)
	require.ErrorIs(t, err, context.Canceled)

	tx := begin(t, conn)
	require.NoError(t, begin(t, tx).Rollback(ended))
	require.NoError(t, tx.Rollback(ended))
	tx = begin(t, conn)
	undone := load(t, tx, 2)
	require.ErrorIs(t, tx.Commit(ended), context.Canceled)
	require.ErrorIs(t, undone.Err(), pgtemp.ErrLost)
	holds(t, conn, kept, 1)
}

func TestTxBehavesLikePgx(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.Serializable})
	require.NoError(t, err)
	require.Equal(t, "serializable", value[string](t, tx, "SHOW transaction_isolation"))
	objects := tx.LargeObjects()
	_, err = objects.Create(ctx, 0)
	require.NoError(t, err)
	inner := begin(t, tx)
	require.Error(t, execErr(tx, "SELECT 1/0"))
	require.ErrorIs(t, tx.Commit(ctx), pgx.ErrTxCommitRollback)

	for _, closed := range []pgx.Tx{tx, inner} {
		rows, queryErr := closed.Query(ctx, "SELECT 1")
		require.False(t, rows.Next())
		require.Empty(t, rows.FieldDescriptions())
		_, loadErr := pgtemp.Load(ctx, closed, keys(1))
		objects := closed.LargeObjects()
		_, objectErr := objects.Create(ctx, 0)
		for _, err := range []error{
			closed.Commit(ctx), closed.Rollback(ctx), execErr(closed, "SELECT 1"), queryErr, rows.Err(), loadErr, objectErr,
			closed.QueryRow(ctx, "SELECT 1").Scan(), closed.SendBatch(ctx, &pgx.Batch{}).Close(),
		} {
			require.ErrorIs(t, err, pgx.ErrTxClosed)
		}
	}
}

func TestRollbackOnAKeptConnectionIsFound(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (*pgtemp.Conn, *pgconn.PgConn){
		"given to Wrap": func(t *testing.T) (*pgtemp.Conn, *pgconn.PgConn) {
			raw := plain(t, pgtest.URL(t))
			return pgtemp.Wrap(raw), raw.PgConn()
		},
		"from Conn": func(t *testing.T) (*pgtemp.Conn, *pgconn.PgConn) {
			conn := connect(t)
			return conn, conn.Conn().PgConn()
		},
	} {
		t.Run(name, func(t *testing.T) {
			conn, kept := open(t)
			load(t, conn, 666).Release()
			tx := begin(t, conn)
			exec(t, tx, "SAVEPOINT a")
			rollBackAndRead := func(tx pgx.Tx, table *pgtemp.Table) error {
				holds(t, tx, table, 1)
				require.NoError(t, kept.Exec(ctx, "ROLLBACK TO a").Close())
				return execErr(tx, "TABLE "+table.SQL())
			}
			requireLost(t, rollBackAndRead(tx, load(t, tx, 1)), pgtemp.CauseRollback)

			exec(t, tx, "ROLLBACK; BEGIN; SAVEPOINT a")
			_ = pgtemp.With(ctx, tx, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
				requireLost(t, rollBackAndRead(tx, table), pgtemp.CauseRollback)
				return nil
			})
		})
	}
}
