package pgtemp_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestExecReportsItsOutcome(t *testing.T) {
	t.Parallel()
	onEveryHandle(t, func(t *testing.T, handle db) {
		exec(t, handle, "CREATE TABLE saved (id int PRIMARY KEY)")
		insert := spell("INSERT INTO saved SELECT id + $1 FROM INPUT")
		tag, err := pgtemp.Exec(ctx, handle, keys(1, 2), insert, 10)
		require.NoError(t, err)
		require.EqualValues(t, 2, tag.RowsAffected())
		_, err = pgtemp.Exec(ctx, handle, keys(2), insert, 10)
		requireCode(t, err, "23505")
	})
}

func TestStatementTakesSeveralInputs(t *testing.T) {
	t.Parallel()
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		b := pgtemp.Rows(keys(3, 2, 9), pgtemp.Ordinal("n"))
		require.Equal(t, []int{3, 2}, ask[int](t, conn, keys(1, 2, 3), "SELECT id FROM INPUT a JOIN $1 b USING (id) ORDER BY n", b))
		require.Equal(t, []int{12}, ask[int](t, conn, []int{1, 2, 3}, "SELECT id + $3 FROM INPUT JOIN $2 USING (id) WHERE id > $1 AND id NOT IN $4",
			1, b, pgtemp.As("id"), 10, pgtemp.Rows([]int{3})))
		require.Equal(t, []int{2}, ask[int](t, conn, keys(2), "SELECT id FROM INPUT JOIN @b b USING (id) WHERE n = @n", pgx.NamedArgs{"b": b, "n": 2}))
	})
}

func TestSeveralInputsGoThroughTables(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	heavy := []struct{ Pad string }{{strings.Repeat("x", 33<<20)}}
	got := ask[int](t, conn, heavy, "SELECT count(*) FROM INPUT a, $1 b, $2 c, "+ownTempTables, pgtemp.Rows(heavy), pgtemp.Rows([]int{1}))
	require.Equal(t, []int{2}, got)
	require.Empty(t, conn.Leases())
}

func TestOptionAmongArgumentsTakesEffectOrIsRefused(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	require.Equal(t, []string{"(1.50,1)"}, ask[string](t, conn, []float64{1.5}, "SELECT (price, n)::text FROM INPUT",
		pgtemp.As("price"), pgtemp.Type("price", "numeric(4,2)"), pgtemp.Ordinal("n"), pgtemp.Owner("me")))

	for want, arg := range map[string]any{
		"PrimaryKey needs a table":          pgtemp.PrimaryKey("id"),
		"Index needs a table":               pgtemp.Rows(keys(1), pgtemp.Index("id")),
		"Named needs a table":               pgtemp.Named("wanted"),
		"Refill needs a table":              pgtemp.Refill(func(context.Context, *pgtemp.Table) error { return nil }),
		`"id" appears twice`:                pgtemp.Ordinal("id"),
		"Ordinal needs a name":              pgtemp.Ordinal(""),
		`table "nope" does not exist`:       pgtemp.Like("nope"),
		`type "nope" does not exist`:        pgtemp.Type("id", "nope"),
		"does not use the rows given as $1": pgtemp.Rows(keys(1)),
		"zero InputRows":                    pgtemp.InputRows{},
		"does not use $1":                   pgtemp.SkipConflicts(),
	} {
		t.Run(want, func(t *testing.T) {
			_, err := pgtemp.Exec(ctx, conn, keys(1), spell("TABLE INPUT"), arg)
			require.ErrorContains(t, err, want)
		})
	}
	for want, option := range map[string]pgtemp.Option{"cannot take Like": pgtemp.Like("t"), "cannot take Ordinal": pgtemp.Ordinal("n")} {
		t.Run(want, func(t *testing.T) {
			_, err := pgtemp.LoadQuery(ctx, conn, "SELECT 1 AS id", nil, option)
			require.ErrorContains(t, err, want)
		})
	}
}

func TestOrdinalCountsALeasesRows(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	for name, ids := range map[string][]int64{"arrays": upTo(3), "COPY": upTo(large)} {
		t.Run(name, func(t *testing.T) {
			table := loadRows(t, conn, ids, pgtemp.Ordinal("n"))
			require.NoError(t, pgtemp.Append(ctx, table, []int{len(ids) + 1, len(ids) + 2}))
			require.Equal(t, len(ids)+2, value[int](t, conn, "SELECT count(*) FROM "+table.SQL()+" WHERE n = value"))
		})
	}
}

type customer struct {
	AddressLine1 string
	FirstName    string
	Total        float64
	Line         int32
}

const customers = `CREATE TABLE customers (address_line_1 varchar(5), firstname text COLLATE "POSIX", total numeric(4,1) NOT NULL, id serial)`

func TestLikeGivesATablesTypesAndNames(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, customers)
	rows := []customer{{"a", "b", 1.25, 1}}
	const show = "SELECT DISTINCT concat_ws(' ', pg_typeof(address_line_1), pg_collation_for(firstname), total, pg_typeof(line)) FROM "
	want := []string{`character varying "POSIX" 1.3 integer`}
	like := pgtemp.Like("customers")

	for name, size := range map[string]int{"arrays": 1, "COPY": large} {
		t.Run(name, func(t *testing.T) {
			table := loadRows(t, conn, slices.Repeat(rows, size), like, pgtemp.Index("firstname"))
			require.NoError(t, pgtemp.Append(ctx, table, rows))
			require.Equal(t, want, column[string](t, conn, show+table.SQL()))
		})
	}
	t.Run("input", func(t *testing.T) {
		schema := value[string](t, conn, "SELECT current_schema()")
		require.Equal(t, want, ask[string](t, conn, rows, show+"INPUT", pgtemp.LikeIn(schema, "customers")))
	})
	t.Run("Type wins", func(t *testing.T) {
		require.Equal(t, []string{"text"}, ask[string](t, conn, rows, "SELECT pg_typeof(address_line_1)::text FROM INPUT", like, pgtemp.Type("address_line_1", "text")))
	})
	t.Run("no value is cut", func(t *testing.T) {
		_, err := pgtemp.Exec(ctx, conn, []customer{{AddressLine1: "too long"}}, spell("TABLE INPUT"), like)
		requireCode(t, err, "22001")
		_, err = pgtemp.Load(ctx, conn, []float64{1.5}, pgtemp.As("id"), like)
		require.ErrorContains(t, err, "not a whole number")
	})
	t.Run("no column matches", func(t *testing.T) {
		_, err := pgtemp.Load(ctx, conn, []int{1}, like)
		require.ErrorContains(t, err, "name single values with As")
	})
	t.Run("two candidates", func(t *testing.T) {
		exec(t, conn, "ALTER TABLE customers ADD first_name text")
		_, err := pgtemp.Load(ctx, conn, rows, like)
		require.ErrorContains(t, err, `FirstName matches both "firstname" and "first_name"`)
		loadRows(t, conn, []struct {
			FirstName string `db:"first_name"`
		}{}, like)
	})
}

func TestLikeIsNeverStale(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	exec(t, conn, customers)
	rows := []customer{{Total: 1.25}}
	like := pgtemp.Like("customers")
	changes := [][2]string{{"numeric(4,1)", "1.3"}, {"numeric(4,2)", "1.25"}, {"numeric(4,0)", "1"}}

	for name, lease := range map[string]func(pgtemp.DB) (*pgtemp.Table, error){
		"slice":  func(on pgtemp.DB) (*pgtemp.Table, error) { return pgtemp.Load(ctx, on, rows, like) },
		"stream": func(on pgtemp.DB) (*pgtemp.Table, error) { return pgtemp.LoadSeq(ctx, on, once(t, rows), like) },
	} {
		t.Run(name, func(t *testing.T) {
			tx := begin(t, conn)
			for _, change := range changes {
				behindOurBack(t, tx, "ALTER TABLE customers ALTER total TYPE "+change[0])
				table, err := lease(tx)
				require.NoError(t, err)
				require.Equal(t, change[1], value[string](t, tx, "SELECT total::text FROM "+table.SQL()))
				table.Release()
			}
		})
	}
	t.Run("built-in types on a warm table", func(t *testing.T) {
		for _, sqlType := range []string{"int4", "int4", "int4", "int8"} {
			behindOurBack(t, conn, "ALTER TABLE customers ALTER id TYPE "+sqlType)
			table := loadRows(t, conn, keys(1), like)
			require.True(t, value[bool](t, conn, "SELECT pg_typeof(id) = $1::regtype FROM "+table.SQL(), sqlType))
			table.Release()
		}
	})
	t.Run("input", func(t *testing.T) {
		const sql = "SELECT total::text FROM INPUT"
		ask[string](t, conn, rows, sql, like)
		for _, change := range changes[1:] {
			behindOurBack(t, conn, "ALTER TABLE customers ALTER total TYPE "+change[0])
			_, err := collect[string](pgtemp.Query(ctx, conn, rows, spell(sql), like))
			require.ErrorContains(t, err, "the next call will use the new ones")
			require.Equal(t, []string{change[1]}, ask[string](t, conn, rows, sql, like))
		}
	})
}
