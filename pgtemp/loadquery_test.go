package pgtemp_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestLoadQueryTakesItsShapeFromTheResult(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, "CREATE TYPE mood AS ENUM ('calm'); CREATE TABLE jobs AS SELECT 1::int8 id, 1.5::numeric(4,2) cost, '{calm}'::mood[] moods")
	wanted := load(t, conn, 1)
	table, err := pgtemp.LoadQuery(ctx, conn, "DELETE FROM jobs WHERE id IN (TABLE "+wanted.SQL()+") AND cost > @least RETURNING *",
		[]any{pgx.NamedArgs{"least": 1}}, pgtemp.PrimaryKey("id"))
	require.NoError(t, err)
	defer table.Release()
	require.Equal(t, "(1,1.50,{calm})", value[string](t, conn, "SELECT t::text FROM "+table.SQL()+" t"))
	require.Equal(t, []string{"bigint", "numeric(4,2)", "mood[]"}, column[string](t, conn,
		"SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum", table.Name()))
	require.Zero(t, value[int](t, conn, "SELECT count(*) FROM jobs"))

	for sql, want := range map[string]string{"SELECT 1; SELECT 2": "one query", "SELECT 1, 2": "appears twice", "SELECT 1/0 AS x": "division", "DELETE FROM jobs": "RETURNING"} {
		t.Run(sql, func(t *testing.T) {
			_, err := pgtemp.LoadQuery(ctx, conn, sql, nil)
			require.ErrorContains(t, err, want)
		})
	}
	require.Len(t, conn.Leases(), 2)
}

func TestLoadQueryTakesAnyWithClause(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for sql, want := range map[string][]int64{
		"WITH gone AS (DELETE FROM queue WHERE id < 3 RETURNING id) SELECT id FROM gone":                                      {1, 2},
		"with a (n) as materialized (select 3), b AS (DELETE FROM queue USING a WHERE id = n RETURNING id) (TABLE b)":         {3},
		"WITH a AS (SELECT ')' AS n) -- ) ,\n UPDATE queue SET id = -id WHERE id = 4 RETURNING id":                            {-4},
		"WITH values AS (SELECT 1::int8 AS id) (TABLE values) UNION (SELECT (2)) ORDER BY 1 DESC LIMIT 1":                     {2},
		"WITH RECURSIVE r(id) AS (SELECT 1::int8 UNION ALL SELECT id + 1 FROM r WHERE id < 2) SELECT id FROM r":               {1, 2},
		"WITH RECURSIVE r(id) AS (SELECT 1::int8 UNION ALL SELECT id FROM r) CYCLE id SET seen USING path SELECT (id) FROM r": {1, 1},
		"WITH RECURSIVE r(id) AS (SELECT 2::int8 UNION ALL SELECT id FROM r) SEARCH DEPTH FIRST BY id SET o CYCLE id SET seen USING path, " +
			"gone AS (DELETE FROM queue WHERE id IN (SELECT id FROM r) RETURNING id) TABLE gone": {2},
	} {
		t.Run(sql, func(t *testing.T) {
			exec(t, conn, "DROP TABLE IF EXISTS queue; CREATE TABLE queue AS SELECT generate_series(1, 4::int8) AS id")
			table, err := pgtemp.LoadQuery(ctx, conn, sql, nil)
			require.NoError(t, err, sql)
			holds(t, conn, table, want...)
			table.Release()
		})
	}
}

func TestLoadQueryTakesTypesThatHaveNoArray(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for range 3 {
		table, err := pgtemp.LoadQuery(ctx, conn, "SELECT * FROM pg_index WHERE indrelid = 'pg_class'::regclass", nil)
		require.NoError(t, err)
		require.Equal(t, 3, value[int](t, conn, "SELECT count(*) FROM "+table.SQL()+" WHERE indpred IS NULL"))
		table.Release()
	}
	require.EqualValues(t, 1, conn.Stats().Misses)
}

func TestLoadQueryKeepsCollationsAsCreateTableAsDoes(t *testing.T) {
	t.Parallel()
	const collationsSQL = "SELECT attcollation FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum"
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		exec(t, conn, `CREATE COLLATION " COLLATE ""odd'" FROM "C"; CREATE DOMAIN code AS text COLLATE "POSIX" NOT NULL;
			CREATE TYPE mood AS ENUM ('calm');
			CREATE TABLE words (id int, plain text, c varchar(9) COLLATE "C", odd char(3) COLLATE " COLLATE ""odd'",
				list text[] COLLATE "POSIX", code code, codes code[], n name, m mood)`)
		for _, sql := range []string{
			"TABLE words",
			"SELECT plain FROM words",
			"SELECT c AS plain FROM words",
			`SELECT plain COLLATE "POSIX", lower(c), c || plain AS mixed, 'x' AS constant, plain::name AS n FROM words`,
			`SELECT codes COLLATE "default" AS codes, array_agg(odd) FROM words GROUP BY codes`,
			"SELECT adbin FROM pg_attrdef WHERE false",
			"SELECT c FROM words UNION SELECT plain FROM words",
			"WITH gone AS (DELETE FROM words RETURNING id, upper(odd), list) TABLE gone",
		} {
			t.Run(sql, func(t *testing.T) {
				exec(t, conn, "DROP TABLE IF EXISTS want; CREATE TABLE want AS "+sql)
				for range 2 {
					table, err := pgtemp.LoadQuery(ctx, conn, sql, nil)
					require.NoError(t, err, sql)
					require.Equal(t, column[uint32](t, conn, collationsSQL, "want"), column[uint32](t, conn, collationsSQL, table.Name()), sql)
					table.Release()
				}
			})
		}
		require.Equal(t, conn.Stats().Misses, conn.Stats().Hits)

		// The statement runs once, and its parameter may refuse NULL.
		table, err := pgtemp.LoadQuery(ctx, conn, "INSERT INTO words (code) VALUES ($1::code) RETURNING code", []any{"a"})
		require.NoError(t, err)
		defer table.Release()
		require.Equal(t, []string{"a"}, column[string](t, conn, "SELECT code FROM words"))
		require.Equal(t, `"POSIX"`, value[string](t, conn, "SELECT pg_collation_for(code) FROM "+table.SQL()))
	})
}

func TestLoadQueryTellsCollationsOfOneNameApart(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for _, change := range []string{
		`CREATE COLLATION house FROM "C"; CREATE TABLE words AS SELECT 'a' COLLATE house AS word`,
		`ALTER COLLATION house RENAME TO old; CREATE COLLATION house FROM "POSIX"; ALTER TABLE words ALTER word TYPE text COLLATE house`,
	} {
		exec(t, conn, change)
		table, err := pgtemp.LoadQuery(ctx, conn, "TABLE words", nil, pgtemp.PrimaryKey("word"))
		require.NoError(t, err)
		require.NoError(t, pgtemp.Append(ctx, table, []string{"b"}))
		require.NoError(t, conn.Restart(ctx))
		require.Equal(t, []string{"house", "house"}, column[string](t, conn, "SELECT pg_collation_for(word) FROM "+table.SQL()))
		table.Release()
	}
}

func TestWarmLoadQueryFollowsItsResultAfterItsStatementsAreDeallocated(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.URL(t), 1)
	exec(t, pool, "CREATE TABLE prices AS SELECT 1 AS price")
	price := func() (text string) {
		require.NoError(t, pgtemp.BeginTxFunc(ctx, pool, pgx.TxOptions{}, func(tx pgx.Tx) error {
			table, err := pgtemp.LoadQuery(ctx, tx, "SELECT price FROM prices", nil)
			require.NoError(t, err)
			text = value[string](t, tx, "SELECT price::text FROM "+table.SQL())
			return nil
		}))
		return text
	}
	for range 3 {
		require.Equal(t, "1", price())
	}
	exec(t, pool, "ALTER TABLE prices ALTER price TYPE numeric USING 1.5")
	for _, idle := range pool.AcquireAllIdle(ctx) {
		require.NoError(t, idle.Conn().DeallocateAll(ctx))
		idle.Release()
	}
	require.Equal(t, "1.5", price())
}

func TestLoadQueryGivesUpACheckThatItsParametersFail(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	exec(t, conn, "CREATE DOMAIN account AS int8 NOT NULL")
	run := func() {
		table, err := pgtemp.LoadQuery(ctx, conn, "SELECT $1::account::int8 AS id", []any{1})
		require.NoError(t, err)
		holds(t, conn, table, 1)
		table.Release()
	}
	for range 3 {
		run()
	}
	require.Equal(t, 3, wire.Trips(run), "the description, the load and the reading")
}
