package pgtempsql_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

type tenantDB struct {
	*sql.DB
	tenant string
}

func (d tenantDB) BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error) {
	tx, err := d.DB.BeginTx(ctx, opts)
	if err != nil {
		return nil, err
	}
	_, err = tx.ExecContext(ctx, "SELECT set_config('role', $1, true), set_config('app.tenant', $1, true)", d.tenant)
	return tx, err
}

type tenantNote struct {
	ID   int64
	Body string
}

func openOneConn(t *testing.T, url string) *sql.DB {
	t.Helper()
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	return db
}

func queryTexts(ctx context.Context, db pgtempsql.DB, query string) (texts []string, err error) {
	rows, err := pgtempsql.Query(ctx, db, []int64{1, 2}, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, rows.Err()
}

func TestHelpersDoNotGoAroundATypesOwnBeginTx(t *testing.T) {
	t.Parallel()
	t.Run("stdlib", func(t *testing.T) { checkTenants(t, openOneConn(t, pgtest.Own(pgtest.NewServer())(t).URL())) })
	t.Run("driver", func(t *testing.T) {
		db, err := pgtempsql.Open(pgtest.Own(pgtest.NewServer())(t).URL())
		require.NoError(t, err)
		defer db.Close()
		checkTenants(t, db)
	})
}

func checkTenants(t *testing.T, db *sql.DB) {
	ctx := t.Context()
	_, err := db.ExecContext(ctx, `
		CREATE ROLE ann; CREATE ROLE bob;
		CREATE TABLE notes (id int8 PRIMARY KEY, body text, tenant text DEFAULT current_setting('app.tenant', true));
		INSERT INTO notes VALUES (1, '', 'ann'), (2, '', 'bob');
		ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
		CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'));
		GRANT ALL ON notes TO ann, bob`)
	require.NoError(t, err)

	for _, tenant := range []string{"ann", "bob"} {
		handle := tenantDB{db, tenant}
		for size, body := range map[string]string{"arrays": "x", "a table": strings.Repeat("x", 5<<20)} {
			t.Run(tenant+"/Upsert by "+size, func(t *testing.T) {
				_, err := pgtempsql.Upsert(ctx, handle, "notes", []tenantNote{{9, body}})
				require.NoError(t, err)
				var stored string
				require.NoError(t, db.QueryRowContext(ctx, "DELETE FROM notes WHERE id = 9 RETURNING coalesce(tenant, '')").Scan(&stored))
				require.Equal(t, tenant, stored)

				_, err = pgtempsql.UpsertSeq(ctx, &struct{ tenantDB }{handle}, "notes", func(yield func(tenantNote, error) bool) {
					_ = yield(tenantNote{1, body}, nil) && yield(tenantNote{2, body}, nil)
				})
				require.ErrorContains(t, err, "row-level security")
			})
		}
		t.Run(tenant+"/With", func(t *testing.T) {
			var seen string
			require.NoError(t, pgtempsql.With(ctx, handle, []int64{1, 2}, func(tx *sql.Tx, table *pgtemp.Table) error {
				return tx.QueryRowContext(ctx, "SELECT string_agg(tenant, '') FROM notes JOIN "+table.SQL()+" ON id = value").Scan(&seen)
			}))
			require.Equal(t, tenant, seen)
		})
		t.Run(tenant+"/Query", func(t *testing.T) {
			const query = "SELECT tenant FROM notes WHERE id IN " + pgtemp.Input
			_, err := queryTexts(ctx, handle, query)
			require.ErrorContains(t, err, "pass the *sql.Tx")
			tx, err := handle.BeginTx(ctx, nil)
			require.NoError(t, err)
			defer tx.Rollback()
			seen, err := queryTexts(ctx, tx, query)
			require.NoError(t, err)
			require.Equal(t, []string{tenant}, seen)
		})
	}
}

func TestTypeThatOnlyEmbedsAHandleIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db := openOneConn(t, pgtest.URL(t))
	const query = "SELECT value::text FROM " + pgtemp.Input + " ORDER BY 1"
	texts, err := queryTexts(ctx, &struct{ *sql.DB }{db}, query)
	require.NoError(t, err)
	require.Equal(t, []string{"1", "2"}, texts)

	conn, err := db.Conn(ctx)
	require.NoError(t, err)
	defer conn.Close()
	handle := struct{ *sql.Conn }{conn}
	_, err = conn.ExecContext(ctx, "BEGIN; CREATE TABLE saved (value int8 PRIMARY KEY)")
	require.NoError(t, err)
	_, err = pgtempsql.Upsert(ctx, handle, "saved", []int64{1})
	require.NoError(t, err)
	require.ErrorContains(t, pgtempsql.With(ctx, handle, []int64{1}, nil), "in a transaction already")
}

func TestHandleWithNoConnectionGetsAnError(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	type both interface {
		pgtempsql.DB
		pgtempsql.Beginner
	}
	for name, handle := range map[string]both{
		"nil":                    nil,
		"nil DB":                 (*sql.DB)(nil),
		"nil Conn":               (*sql.Conn)(nil),
		"embedded nil DB":        struct{ *sql.DB }{},
		"embedded nil interface": struct{ both }{},
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorIs(t, pgtempsql.With(ctx, handle, []int{1}, nil), pgtempsql.ErrDriver)
			require.ErrorIs(t, pgtempsql.WithTx(ctx, handle, []int{1}, nil), pgtempsql.ErrDriver)
			_, err := pgtempsql.Upsert(ctx, handle, "t", []int{1})
			require.ErrorIs(t, err, pgtempsql.ErrDriver)
			_, err = queryTexts(ctx, handle, "TABLE "+pgtemp.Input)
			require.Error(t, err)
		})
	}
}
