package pgtemp_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// tenantServer starts a server on which the roles ann and bob each see one row of notes.
func tenantServer(t *testing.T) (url string) {
	t.Helper()
	url = ownServer(t).URL()
	exec(t, plain(t, url), `
		CREATE ROLE ann; CREATE ROLE bob;
		CREATE TABLE notes (id int4 PRIMARY KEY, body text, tenant text DEFAULT current_setting('app.tenant', true));
		INSERT INTO notes VALUES (1, '', 'ann'), (2, '', 'bob');
		ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'));
		GRANT ALL ON notes TO ann, bob`)
	return url
}

func beginAsTenant(ctx context.Context, on pgtemp.DB, tenant string) (pgx.Tx, error) {
	tx, err := on.Begin(ctx)
	if err != nil {
		return nil, err
	}
	_, err = tx.Exec(ctx, "SET LOCAL ROLE "+tenant+"; SET LOCAL app.tenant = "+tenant)
	return tx, err
}

type tenantPool struct {
	*pgxpool.Pool
	tenant string
}

func (p tenantPool) Begin(ctx context.Context) (pgx.Tx, error) {
	return beginAsTenant(ctx, p.Pool, p.tenant)
}

type tenantConn struct {
	*pgtemp.Conn
	tenant string
}

func (c *tenantConn) Begin(ctx context.Context) (pgx.Tx, error) {
	return beginAsTenant(ctx, c.Conn, c.tenant)
}

// beginOnly is a handle with no method but Begin.
type beginOnly func(context.Context) (pgx.Tx, error)

func (b beginOnly) Begin(ctx context.Context) (pgx.Tx, error) { return b(ctx) }

type tenantNote struct {
	ID   int32
	Body string
}

func TestHelpersEnterAnUnknownTypeByItsBegin(t *testing.T) {
	t.Parallel()
	url := tenantServer(t)
	admin := plain(t, url)
	// Each kind returns a handle for a tenant, and the connection under it.
	kinds := map[string]func(*testing.T) (func(string) pgtemp.DB, db){
		"embeds a pool": func(t *testing.T) (func(string) pgtemp.DB, db) {
			pool := newPool(t, url, 1)
			return func(tenant string) pgtemp.DB { return tenantPool{pool, tenant} }, pool
		},
		"embeds a Conn": func(t *testing.T) (func(string) pgtemp.DB, db) {
			conn := connectTo(t, url)
			return func(tenant string) pgtemp.DB { return &tenantConn{conn, tenant} }, conn
		},
		"has only Begin": func(t *testing.T) (func(string) pgtemp.DB, db) {
			conn := plain(t, url)
			return func(tenant string) pgtemp.DB {
				return beginOnly(func(ctx context.Context) (pgx.Tx, error) { return beginAsTenant(ctx, conn, tenant) })
			}, conn
		},
	}
	heavyBody := strings.Repeat("x", 5<<20)
	queryTenants := func(rows []pair) func(*testing.T, pgtemp.DB, string) {
		return func(t *testing.T, handle pgtemp.DB, tenant string) {
			got, err := collect[string](pgtemp.Query(ctx, handle, rows, "SELECT tenant FROM notes JOIN "+pgtemp.Input+" k ON id = a"))
			require.NoError(t, err)
			require.Equal(t, []string{tenant}, got)
		}
	}
	withTenants := func(size int) func(*testing.T, pgtemp.DB, string) {
		return func(t *testing.T, handle pgtemp.DB, tenant string) {
			require.NoError(t, pgtemp.With(ctx, handle, keys(upTo(size)...), func(tx pgx.Tx, table *pgtemp.Table) error {
				require.Equal(t, []string{tenant}, column[string](t, tx, "SELECT tenant FROM notes JOIN "+table.SQL()+" USING (id)"))
				return nil
			}))
		}
	}
	upsertNotes := func(write func(pgtemp.DB, []tenantNote) (pgtemp.UpsertResult, error), body string) func(*testing.T, pgtemp.DB, string) {
		return func(t *testing.T, handle pgtemp.DB, tenant string) {
			result, err := write(handle, []tenantNote{{9, body}})
			require.NoError(t, err)
			require.EqualValues(t, 1, result.Inserted)
			require.Equal(t, tenant, value[string](t, admin, "DELETE FROM notes WHERE id = 9 RETURNING coalesce(tenant, '')"))
			_, err = write(handle, []tenantNote{{1, body}, {2, body}})
			requireCode(t, err, "42501")
		}
	}
	fromSlice := func(handle pgtemp.DB, rows []tenantNote) (pgtemp.UpsertResult, error) {
		return pgtemp.Upsert(ctx, handle, "notes", rows)
	}
	fromStream := func(handle pgtemp.DB, rows []tenantNote) (pgtemp.UpsertResult, error) {
		return pgtemp.UpsertSeq(ctx, handle, "notes", once(t, rows))
	}
	helpers := map[string]func(*testing.T, pgtemp.DB, string){
		"With by arrays":       withTenants(2),
		"With by COPY":         withTenants(large),
		"Query by arrays":      queryTenants(pairs(3)),
		"Query by a table":     queryTenants(pairs(pastArrays)),
		"Upsert by arrays":     upsertNotes(fromSlice, "x"),
		"Upsert by a table":    upsertNotes(fromSlice, heavyBody),
		"UpsertSeq by arrays":  upsertNotes(fromStream, "x"),
		"UpsertSeq by a table": upsertNotes(fromStream, heavyBody),
	}
	for kind, open := range kinds {
		for name, helper := range helpers {
			t.Run(kind+"/"+name, func(t *testing.T) {
				as, under := open(t)
				for _, tenant := range []string{"ann", "bob", "ann"} { // the first finds no table, and the others a warm one
					helper(t, as(tenant), tenant)
					require.Zero(t, tempRows(t, under))
					require.Equal(t, "postgres", value[string](t, under, "SELECT current_user"))
				}
				require.NoError(t, pgtemp.Sweep(ctx, as("bob")))
				require.NoError(t, pgtemp.Purge(ctx, as("ann")))
				require.Empty(t, tempTables(t, under))
			})
		}
	}
}

// recordingTx notes which of its methods are called.
type recordingTx struct {
	pgx.Tx
	calls *[]string
}

func (r recordingTx) note(method string) { *r.calls = append(*r.calls, method) }

func (r recordingTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	r.note("Exec")
	return r.Tx.Exec(ctx, sql, args...)
}

func (r recordingTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	r.note("Query")
	return r.Tx.Query(ctx, sql, args...)
}

func (r recordingTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	r.note("QueryRow")
	return r.Tx.QueryRow(ctx, sql, args...)
}

func (r recordingTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	if b.Len() > 0 {
		r.note("SendBatch")
	}
	return r.Tx.SendBatch(ctx, b)
}

func (r recordingTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	r.note("CopyFrom")
	return r.Tx.CopyFrom(ctx, table, columns, rows)
}

func (r recordingTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	r.note("Prepare")
	return r.Tx.Prepare(ctx, name, sql)
}

func (r recordingTx) Commit(ctx context.Context) error {
	r.note("Commit")
	return r.Tx.Commit(ctx)
}

func (r recordingTx) Rollback(ctx context.Context) error {
	r.note("Rollback")
	return r.Tx.Rollback(ctx)
}

func recording(on pgtemp.DB, calls *[]string) pgtemp.DB {
	return beginOnly(func(ctx context.Context) (pgx.Tx, error) {
		tx, err := on.Begin(ctx)
		return recordingTx{tx, calls}, err
	})
}

func TestStatementsGoThroughTheMethodsOfAnotherTx(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) db{
		"over a pool": func(t *testing.T) db { return newPool(t, pgtest.URL(t), 1) },
		"over a Conn": func(t *testing.T) db { return connect(t) },
	} {
		t.Run(name, func(t *testing.T) {
			var calls []string
			var ended *pgtemp.Table
			under := open(t)
			handle := recording(under, &calls)
			require.NoError(t, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, table *pgtemp.Table) error {
				ended = table
				exec(t, tx, "INSERT INTO "+table.SQL()+" VALUES (2)")
				_, err := tx.CopyFrom(ctx, table.Identifier(), []string{"id"}, pgx.CopyFromRows([][]any{{3}}))
				require.NoError(t, err)
				holds(t, tx, table, 1, 2, 3)
				_, err = tx.Prepare(ctx, "total", "SELECT count(*) FROM "+table.SQL())
				require.NoError(t, err)
				require.Equal(t, 3, value[int](t, tx, "total"))
				_, err = pgtemp.LoadQuery(ctx, tx, "TABLE "+table.SQL(), nil)
				require.NoError(t, err)
				var b pgx.Batch
				b.Queue("TABLE " + table.SQL())
				return tx.SendBatch(ctx, &b).Close()
			}))
			require.Equal(t, []string{"Exec", "CopyFrom", "Query", "Prepare", "QueryRow", "Exec", "SendBatch", "Commit"}, calls)

			calls = nil
			require.Same(t, errCallback, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error {
				require.ErrorIs(t, execErr(tx, "TABLE "+ended.SQL()), pgtemp.ErrReleased)
				_, err := tx.Prepare(ctx, "stale", "TABLE "+ended.SQL())
				require.ErrorIs(t, err, pgtemp.ErrReleased)
				_, err = tx.CopyFrom(ctx, ended.Identifier(), []string{"id"}, pgx.CopyFromRows(nil))
				require.ErrorIs(t, err, pgtemp.ErrReleased)
				return errCallback
			}))
			require.Equal(t, []string{"Rollback"}, calls)

			calls = nil
			require.Panics(t, func() {
				_ = pgtemp.With(ctx, handle, keys(1), func(pgx.Tx, *pgtemp.Table) error { panic("boom") })
			})
			require.NoError(t, pgtemp.With(ctx, handle, keys(1), func(tx pgx.Tx, _ *pgtemp.Table) error { return tx.Commit(ctx) }))
			require.Equal(t, []string{"Rollback", "Commit"}, calls)

			calls = nil
			countPairs(t, handle, pairs(3))
			countPairs(t, handle, pairs(pastArrays))
			require.Equal(t, []string{"Query", "Commit", "Query", "Commit"}, calls)
			require.Zero(t, tempRows(t, under))

			calls = nil
			callers := recordingTx{begin(t, under), &calls}
			countPairs(t, callers, pairs(3))
			require.NoError(t, pgtemp.With(ctx, callers, keys(1), func(outer pgx.Tx, _ *pgtemp.Table) error {
				return pgtemp.With(ctx, outer, keys(2), func(inner pgx.Tx, _ *pgtemp.Table) error { return execErr(inner, "SELECT") })
			}))
			_, err := collect[int](pgtemp.Query(ctx, callers, keys(1), "TABLE "+ended.SQL()+" UNION TABLE "+pgtemp.Input))
			require.ErrorIs(t, err, pgtemp.ErrReleased)
			require.Equal(t, []string{"Query", "Exec"}, calls, "the caller's Tx gets no savepoint, and stays open")
		})
	}
}

func TestFailedCommitOfAnUnknownTypeIsReported(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	handle := struct{ *pgxpool.Pool }{pool}
	exec(t, pool, "CREATE TABLE late (id int8 PRIMARY KEY, n int DEFAULT 0 UNIQUE DEFERRABLE INITIALLY DEFERRED)")
	for _, size := range []int{3, pastArrays} {
		t.Run(fmt.Sprint("Query of ", size), func(t *testing.T) {
			_, err := collect[int](pgtemp.Query(ctx, handle, pairs(size), "INSERT INTO late SELECT a FROM "+pgtemp.Input+" WHERE a < 2 RETURNING id"))
			requireCode(t, err, "23505")
		})
	}
	t.Run("Upsert", func(t *testing.T) {
		result, err := pgtemp.Upsert(ctx, handle, "late", keys(1, 2))
		requireCode(t, err, "23505")
		require.Zero(t, result)
	})
	t.Run("With", func(t *testing.T) {
		requireCode(t, pgtemp.With(ctx, handle, keys(1, 2), func(tx pgx.Tx, table *pgtemp.Table) error {
			return execErr(tx, "INSERT INTO late TABLE "+table.SQL())
		}), "23505")
	})
	require.Zero(t, pool.Stat().AcquiredConns())
	require.Zero(t, tempRows(t, pool))
}

func TestUnknownTypeDoesNotCommitAnOpenTransaction(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	pooled, err := newPool(t, url, 1).Acquire(ctx)
	require.NoError(t, err)
	t.Cleanup(pooled.Release)
	for name, handle := range map[string]db{
		"pgtemp.Conn":  struct{ *pgtemp.Conn }{connectTo(t, url)},
		"pgx.Conn":     struct{ *pgx.Conn }{plain(t, url)},
		"pgxpool.Conn": struct{ *pgxpool.Conn }{pooled},
	} {
		t.Run(name, func(t *testing.T) {
			countPairs(t, handle, pairs(3))
			tx := begin(t, handle)
			require.ErrorContains(t, pgtemp.Sweep(ctx, handle), "in a transaction already")
			exec(t, tx, "SAVEPOINT still_open")
		})
	}
}

type txWithoutConn struct{ pgx.Tx }

func (txWithoutConn) Conn() *pgx.Conn { return nil }

func TestHandleWithNoConnectionGetsAnError(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]pgtemp.DB{
		"nil":                      nil,
		"nil Conn":                 (*pgtemp.Conn)(nil),
		"zero Conn":                &pgtemp.Conn{},
		"nil pgx.Conn":             (*pgx.Conn)(nil),
		"zero pgx.Conn":            &pgx.Conn{},
		"nil pool":                 (*pgxpool.Pool)(nil),
		"nil pool connection":      (*pgxpool.Conn)(nil),
		"released pool connection": &pgxpool.Conn{},
		"nil pointer":              (*tenantConn)(nil),
		"embedded nil DB":          struct{ pgtemp.DB }{},
		"embedded nil pool":        struct{ *pgxpool.Pool }{},
		"embedded nil Conn":        struct{ *pgtemp.Conn }{},
		"embedded nil Tx":          struct{ pgx.Tx }{},
		"Tx without a Conn":        txWithoutConn{},
		"Begin returns nil":        beginOnly(func(context.Context) (pgx.Tx, error) { return nil, nil }),
		"Begin returns a fake":     beginOnly(func(context.Context) (pgx.Tx, error) { return txWithoutConn{}, nil }),
	} {
		t.Run(name, func(t *testing.T) {
			const want = "leads to no pgx connection"
			require.ErrorContains(t, pgtemp.With(ctx, handle, keys(1), nil), want)
			require.ErrorContains(t, pgtemp.Sweep(ctx, handle), want)
			require.ErrorContains(t, pgtemp.Purge(ctx, handle), want)
			_, err := pgtemp.Upsert(ctx, handle, "t", keys(1))
			require.ErrorContains(t, err, want)
			_, err = collect[int](pgtemp.Query(ctx, handle, keys(1), "TABLE "+pgtemp.Input))
			require.ErrorContains(t, err, want)
			_, err = pgtemp.Load(ctx, handle, keys(1))
			require.Error(t, err)
		})
	}
}

func TestErrorOrPanicInBeginReachesTheCaller(t *testing.T) {
	t.Parallel()
	refusal := errors.New("no tenant")
	require.Same(t, refusal, pgtemp.Sweep(ctx, beginOnly(func(context.Context) (pgx.Tx, error) { return nil, refusal })))
	require.PanicsWithValue(t, "boom", func() {
		_ = pgtemp.Sweep(ctx, beginOnly(func(context.Context) (pgx.Tx, error) { panic("boom") }))
	})
}

func TestLeasesOnATypeThatEmbedsAConn(t *testing.T) {
	t.Parallel()
	handle := struct{ *pgtemp.Conn }{connect(t)}
	holds(t, handle, load(t, handle, 1), 1)
	_, err := pgtemp.LoadQuery(ctx, handle, "SELECT 2::int8 AS id", nil)
	require.ErrorContains(t, err, "BeginTxFunc")
	table, err := pgtemp.LoadQuery(ctx, begin(t, handle), "SELECT 2::int8 AS id", nil)
	require.NoError(t, err)
	holds(t, handle, table, 2)
}
