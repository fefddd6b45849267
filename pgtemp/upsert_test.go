package pgtemp_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type product struct {
	ID   int64
	Name string
}

// padded returns the rows followed by enough others, with ids from 1000, to need a table.
func padded(rows ...product) []product {
	for i := range int64(450) {
		rows = append(rows, product{1000 + i, strings.Repeat("x", 10_000)})
	}
	return rows
}

func upsert[T any](t *testing.T, on pgtemp.DB, table string, rows []T, opts ...pgtemp.UpsertOption) pgtemp.UpsertResult {
	t.Helper()
	result, err := pgtemp.Upsert(ctx, on, table, rows, opts...)
	require.NoError(t, err)
	return result
}

func contents(t *testing.T, on db, from string) string {
	t.Helper()
	return strings.Join(column[string](t, on, "SELECT t::text FROM (SELECT * FROM "+from+") t ORDER BY t"), " ")
}

func TestUpsertPoliciesAgreeOnBothPaths(t *testing.T) {
	cases := []struct {
		rows []product
		opts []pgtemp.UpsertOption
		want string
		pgtemp.UpsertResult
	}{
		{[]product{{1, "old"}, {2, "new"}, {3, "new"}}, nil, "(1,old) (2,new) (3,new)", pgtemp.UpsertResult{Inserted: 1, Updated: 2}},
		{[]product{{1, "old"}, {2, "new"}, {3, "new"}}, []pgtemp.UpsertOption{pgtemp.SkipUnchanged()}, "(1,old) (2,new) (3,new)", pgtemp.UpsertResult{Inserted: 1, Updated: 1, Skipped: 1}},
		{[]product{{2, "new"}, {3, "new"}}, []pgtemp.UpsertOption{pgtemp.SkipConflicts()}, "(1,old) (2,old) (3,new)", pgtemp.UpsertResult{Inserted: 1, Skipped: 1}},
		{[]product{{2, "m"}, {2, "z"}, {2, "a"}, {2, "n"}}, []pgtemp.UpsertOption{pgtemp.FirstWins()}, "(1,old) (2,m)", pgtemp.UpsertResult{Updated: 1, Skipped: 3}},
		{[]product{{2, "m"}, {2, "z"}, {2, "a"}, {2, "n"}}, []pgtemp.UpsertOption{pgtemp.LastWins()}, "(1,old) (2,n)", pgtemp.UpsertResult{Updated: 1, Skipped: 3}},
		{nil, nil, "(1,old) (2,old)", pgtemp.UpsertResult{}},
	}
	onEveryHandle(t, func(t *testing.T, handle db) {
		exec(t, handle, `CREATE TABLE plain (id int PRIMARY KEY, name text);
			CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF parted DEFAULT`)
		_, isPool := handle.(*pgxpool.Pool)
		for i, tc := range cases {
			inputs := [][]product{tc.rows}
			if i == 0 || isPool || pgtest.Soak() {
				inputs = append(inputs, padded(tc.rows...))
			}
			for _, table := range []string{"plain", "parted"} {
				for _, rows := range inputs {
					exec(t, handle, "DELETE FROM "+table+"; INSERT INTO "+table+" VALUES (1, 'old'), (2, 'old')")
					want := tc.UpsertResult
					want.Inserted += int64(len(rows) - len(tc.rows))
					if i%2 == 0 {
						require.Equal(t, want, upsert(t, handle, table, rows, tc.opts...), i)
					} else {
						got, err := pgtemp.UpsertSeq(ctx, handle, table, once(t, rows), tc.opts...)
						require.NoError(t, err)
						require.Equal(t, want, got, i)
					}
					require.Equal(t, tc.want, contents(t, handle, table+" WHERE id < 1000"), i)
				}
			}
		}
		require.NotEmpty(t, tempTables(t, handle))
		require.Zero(t, tempRows(t, handle))
	})
}

func TestUpsertRefusesARepeatedKey(t *testing.T) {
	onEveryHandle(t, func(t *testing.T, handle db) {
		exec(t, handle, "CREATE TABLE products (id int PRIMARY KEY, name text); INSERT INTO products VALUES (7, 'old')")
		repeated := []product{{1, "a"}, {7, "old"}, {7, "b"}}
		for _, opts := range [][]pgtemp.UpsertOption{nil, {pgtemp.SkipConflicts()}, {pgtemp.SkipUnchanged()}} {
			for _, rows := range [][]product{repeated, padded(repeated...)} {
				_, err := pgtemp.Upsert(ctx, handle, "products", rows, opts...)
				require.ErrorIs(t, err, pgtemp.ErrRepeatedKey)
				require.ErrorContains(t, err, `("id") = (7)`)
				require.Equal(t, "(7,old)", contents(t, handle, "products"))
			}
		}
	})
}

func TestUpsertKeysRepeatAsTheTargetSeesThem(t *testing.T) {
	type row struct {
		Code *string
		Name string
	}
	conn := connect(t)
	equals := map[string][2]string{"numeric(4,1)": {"1.04", "1.00"}}
	if value[bool](t, conn, "SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i' AND collname = 'und-x-icu')") {
		// Only a server built with ICU has collations that take different strings for equal.
		exec(t, conn, "CREATE COLLATION caseless (provider = icu, locale = '@colStrength=secondary', deterministic = false)")
		equals["text COLLATE caseless"] = [2]string{"a", "A"}
	}
	for sqlType, codes := range equals {
		exec(t, conn, "DROP TABLE IF EXISTS codes; CREATE TABLE codes (code "+sqlType+" UNIQUE, name text)")
		key, nulls, twins := pgtemp.Key("code"), []row{{nil, "a"}, {nil, "b"}}, []row{{&codes[0], "a"}, {&codes[1], "b"}}
		for _, opt := range []pgtemp.UpsertOption{key, pgtemp.SkipConflicts()} {
			require.EqualValues(t, 2, upsert(t, conn, "codes", nulls, key, opt).Inserted, "NULLs are all different")
			_, err := pgtemp.Upsert(ctx, conn, "codes", twins, key, opt)
			require.ErrorIs(t, err, pgtemp.ErrRepeatedKey)
		}
		require.Equal(t, pgtemp.UpsertResult{Inserted: 3, Skipped: 1}, upsert(t, conn, "codes", append(nulls, twins...), key, pgtemp.LastWins()))
		require.Equal(t, []string{"b"}, column[string](t, conn, "SELECT name FROM codes WHERE code IS NOT NULL"))
	}
}

func TestUpsertFollowsTheKindOfKeyAndTarget(t *testing.T) {
	type row struct {
		ID   int64
		SKU  *string
		Name string
	}
	conn, sku, key := connect(t), "a", pgtemp.Key("sku")
	exec(t, conn, `CREATE TABLE products (id int8 PRIMARY KEY, sku text, name text, gone bool);
		CREATE UNIQUE INDEX ON products (sku) WHERE gone IS NULL; CREATE VIEW shown AS TABLE products;
		INSERT INTO products VALUES (1, 'a', 'deleted', true), (2, 'a', 'old', NULL)`)
	upsert(t, conn, "products", []row{{0, &sku, "new"}}, key)
	upsert(t, conn, "products", []row{{0, &sku, "ignored"}}, key, pgtemp.UpdateOnly())
	require.Equal(t, "(1,a,deleted,t) (2,a,new,)", contents(t, conn, "products"), "a partial index serves, and the primary key stays")
	require.Equal(t, pgtemp.UpsertResult{Inserted: 1, Updated: 1}, upsert(t, conn, "shown", []product{{2, "x"}, {3, "y"}}, pgtemp.Key("id")))

	if value[int](t, conn, "SELECT current_setting('server_version_num')::int") >= 150000 {
		exec(t, conn, "CREATE TABLE strict (id int8, sku text UNIQUE NULLS NOT DISTINCT, name text)")
		nulls := []row{{Name: "first"}, {Name: "last"}}
		_, err := pgtemp.Upsert(ctx, conn, "strict", nulls, key)
		require.ErrorIs(t, err, pgtemp.ErrRepeatedKey)
		upsert(t, conn, "strict", nulls, key, pgtemp.LastWins(), pgtemp.SkipConflicts())
		require.Equal(t, "(0,,last)", contents(t, conn, "strict"))
	}
}

func TestRowsOutsideAPartialIndexRepeatNoKey(t *testing.T) {
	type user struct {
		Email   string
		Deleted bool
	}
	input := []user{{"a", true}, {"a", false}, {"a", true}}
	for _, table := range []string{
		"); CREATE UNIQUE INDEX ON users (email) WHERE NOT deleted",
		", kind text DEFAULT 'person', gone date); CREATE UNIQUE INDEX ON users (email) WHERE NOT deleted AND kind = 'person' AND gone IS NULL",
		", id int GENERATED ALWAYS AS IDENTITY, n serial); CREATE UNIQUE INDEX ON users (email) WHERE id > 0 AND n IS NOT NULL AND NOT deleted",
		", kind text); CREATE UNIQUE INDEX ON users (email) WHERE CASE WHEN deleted AND email <> '' THEN false ELSE true END",
	} {
		tx := begin(t, connect(t))
		exec(t, tx, "CREATE TABLE users (email text, deleted bool"+table)
		for _, policy := range []pgtemp.UpsertOption{pgtemp.SkipUnchanged(), pgtemp.SkipConflicts(), pgtemp.FirstWins(), pgtemp.LastWins()} {
			require.Equal(t, pgtemp.UpsertResult{Inserted: 3}, upsert(t, tx, "users", input, pgtemp.Key("email"), policy), table)
			exec(t, tx, "DELETE FROM users")
		}
		twice := slices.Concat(input, []user{{"a", false}})
		_, err := pgtemp.Upsert(ctx, tx, "users", twice, pgtemp.Key("email"))
		require.ErrorIs(t, err, pgtemp.ErrRepeatedKey, table)
		require.Equal(t, pgtemp.UpsertResult{Inserted: 3, Skipped: 1}, upsert(t, tx, "users", twice, pgtemp.Key("email"), pgtemp.LastWins()), table)
	}
}

func TestCountsHoldWhenATriggerSkipsAnUpdate(t *testing.T) {
	for _, kind := range []string{"", " PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF products DEFAULT"} {
		conn := connect(t)
		exec(t, conn, "CREATE TABLE products (id int PRIMARY KEY, name text)"+kind+`; INSERT INTO products VALUES (1, 'a'), (3, 'c'), (5, 'e');
			CREATE TRIGGER same BEFORE UPDATE ON products FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`)
		require.Equal(t, pgtemp.UpsertResult{Inserted: 3, Updated: 1, Skipped: 2},
			upsert(t, conn, "products", []product{{6, "f"}, {1, "a"}, {2, "b"}, {3, "c"}, {4, "d"}, {5, "new"}}), kind)
	}
}

func TestUpsertNeedsNoMorePrivilegesThanItsSQL(t *testing.T) {
	conn := connectTo(t, ownServer(t).URL())
	exec(t, conn, `CREATE TABLE date (id int PRIMARY KEY, name text, secret text);
		CREATE ROLE editor; GRANT SELECT (id, name), INSERT (id, name), UPDATE (name) ON date TO editor;
		CREATE ROLE feeder; GRANT SELECT (id), INSERT ON date TO feeder`)
	upsert(t, conn, "date", []product{{1, "old"}})
	exec(t, conn, "BEGIN; SET ROLE editor")
	require.Equal(t, pgtemp.UpsertResult{Inserted: 1, Updated: 1}, upsert(t, conn, "date", []product{{1, "a"}, {2, "b"}}))
	exec(t, conn, "SET ROLE feeder")
	require.Equal(t, pgtemp.UpsertResult{Inserted: 1, Skipped: 1}, upsert(t, conn, "date", []product{{2, "x"}, {3, "c"}}, pgtemp.SkipConflicts()))
}

func TestUpsertIsAllOrNothing(t *testing.T) {
	pool := newPool(t, pgtest.URL(t), 1)
	exec(t, pool, "CREATE TABLE products (id int PRIMARY KEY CHECK (id <> 5000), name varchar(10000))")
	for _, bad := range []product{{5000, ""}, {1 << 40, ""}, {5001, strings.Repeat("x", 10_001)}} {
		for _, rows := range [][]product{{{1, "a"}, bad}, append(padded(), bad)} {
			_, err := pgtemp.Upsert(ctx, pool, "products", rows)
			require.Error(t, err)
		}
	}
	require.PanicsWithValue(t, "boom", func() {
		_, _ = pgtemp.UpsertSeq(ctx, pool, "products", func(yield func(product, error) bool) {
			once(t, padded())(yield)
			panic("boom")
		})
	})
	require.Empty(t, contents(t, pool, "products"))
	require.Zero(t, tempRows(t, pool))
}

func TestTargetComputesWhatItShould(t *testing.T) {
	type row struct {
		ID    int64
		SKU   string
		Name  string
		Shout string
		Added int32
	}
	conn := connect(t)
	exec(t, conn, `CREATE TABLE products (id int8 GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, serial serial, sku text UNIQUE,
		name text, shout text GENERATED ALWAYS AS (upper(left(name, 1))) STORED, state text NOT NULL DEFAULT 'new', added int);
		ALTER TABLE products DROP gone`)
	bySKU := pgtemp.Key("sku")
	upsert(t, conn, "products", []row{{SKU: "a", Name: "x", Added: 1}}, bySKU)
	upsert(t, conn, "products", []row{{SKU: "b", Name: strings.Repeat("y", 5<<20), Added: 1}}, bySKU)
	upsert(t, conn, "products", []row{{ID: 2, SKU: "b", Name: "z", Added: 2}}, pgtemp.UpdateOnly("name"))
	upsert(t, conn, "products", []row{{ID: 9, SKU: "c", Name: "ignored"}}, pgtemp.Columns("sku"))
	upsert(t, conn, "products", []string{"d"}, bySKU, pgtemp.Columns("sku"))
	require.Equal(t, "(1,1,a,x,X,new,1) (2,2,b,z,Z,new,1) (3,4,d,,,new,) (9,3,c,,,new,)", contents(t, conn, "products"))
}

func TestUpsertExplainsWhatDoesNotFit(t *testing.T) {
	conn := connect(t)
	exec(t, conn, "CREATE TABLE loose (id int, name text); CREATE TABLE other (code int PRIMARY KEY); CREATE TABLE narrow (id int PRIMARY KEY)")
	tx := begin(t, conn)
	for table, want := range map[string]string{
		"loose": "no primary key", "other": `no column "code"`, "narrow": `no column "name"`, "public.loose": "pgtemp.Schema",
		"": "empty", "narrow" + strings.Repeat("x", 60): "limit is 63",
	} {
		_, err := pgtemp.Upsert(ctx, tx, table, []product{{}})
		require.ErrorContains(t, err, want)
	}
	require.NoError(t, tx.Commit(ctx))
	_, err := pgtemp.Upsert(ctx, conn, "loose", []product{{}}, pgtemp.Key("id"))
	require.ErrorContains(t, err, `pgtemp: upsert into "loose": the key ("id") needs a unique index`)
	_, err = pgtemp.Upsert(ctx, conn, "loose", []product{{}}, pgtemp.Key("ID"))
	require.ErrorContains(t, err, `the rows have only "id", "name"`)
	_, err = pgtemp.Upsert(ctx, conn, "loose", []product{{}}, pgtemp.SkipConflicts(), pgtemp.UpdateOnly("name"))
	require.ErrorContains(t, err, "cannot go with")
}

func TestUpsertFollowsAnAlteredTarget(t *testing.T) {
	type row struct {
		ID    int64
		Code  int64
		Price float64
	}
	for _, size := range []int{0, 200_000} {
		url := pgtest.URL(t)
		conn, other := connectTo(t, url), plain(t, url)
		exec(t, conn, "CREATE TABLE prices (id int4 PRIMARY KEY, code int4, price numeric(9,1))")
		for i, tc := range []struct {
			alter string
			row   row
			want  string
		}{
			{"SELECT", row{1, 1, 1.49}, "(1,1,1.5)"},
			{"ALTER TABLE prices ALTER price TYPE numeric(9,2)", row{1, 1, 1.49}, "(1,1,1.49)"},
			{"ALTER TABLE prices ALTER id TYPE int8", row{1 << 40, 2, 0}, "(1,1,1.49) (1099511627776,2,0.00)"},
			{"ALTER TABLE prices ALTER price TYPE float8", row{1 << 40, 2, 0.125}, "(1,1,1.49) (1099511627776,2,0.125)"},
			{"ALTER TABLE prices DROP CONSTRAINT prices_pkey, ADD UNIQUE (id), ADD PRIMARY KEY (code)", row{5, 2, 0}, "(1,1,1.49) (5,2,0)"},
			{"ALTER TABLE prices DROP price, ADD price int8 GENERATED ALWAYS AS (id * 2) STORED", row{6, 2, 0}, "(1,1,2) (6,2,12)"},
			{"ALTER TABLE prices ALTER price DROP EXPRESSION", row{6, 2, 3}, "(1,1,2) (6,2,3)"},
			{"DROP TABLE prices; CREATE TABLE prices (price float4, code int8, id int8 PRIMARY KEY)", row{1, 2, 42}, "(42,2,1)"},
		} {
			exec(t, other, tc.alter)
			rows := []row{tc.row}
			for n := range int64(size) * int64(i%4/3) {
				rows = append(rows, row{-1 - n, -1 - n, 0})
			}
			require.NoError(t, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
				if i%2 == 0 {
					_, err = pgtemp.Upsert(ctx, tx, "prices", rows)
				} else {
					_, err = pgtemp.UpsertSeq(ctx, tx, "prices", once(t, rows))
				}
				return err
			}), tc.alter)
			exec(t, conn, "DELETE FROM prices WHERE id < 0")
			require.Equal(t, tc.want, contents(t, other, "prices"), tc.alter)
			require.NoError(t, other.DeallocateAll(ctx))
		}
	}
}

func TestTargetAlteredDuringAnUpsertGivesACleanError(t *testing.T) {
	url := pgtest.URL(t)
	conn, other := connectTo(t, url), plain(t, url)
	exec(t, conn, "CREATE TABLE products (id int8 PRIMARY KEY, name text)")
	for _, rows := range [][]product{{{1, "a"}}, padded()} {
		exec(t, other, "DELETE FROM products; ALTER TABLE products ALTER id TYPE int8")
		_, err := pgtemp.UpsertSeq(ctx, conn, "products", func(yield func(product, error) bool) {
			once(t, rows)(yield)
			exec(t, other, "ALTER TABLE products ALTER id TYPE float8")
		})
		requireCode(t, err, "42804")
		require.Empty(t, contents(t, other, "products"))
		require.EqualValues(t, len(rows), upsert(t, conn, "products", rows).Inserted)
	}
}

func TestConcurrentUpsertsDoNotDeadlock(t *testing.T) {
	pool := newPool(t, pgtest.URL(t), 6)
	exec(t, pool, "CREATE TABLE grid (a int, b int, PRIMARY KEY (a, b), n int)")
	type cell struct{ A, B, N int32 }
	var workers sync.WaitGroup
	for worker := range 6 {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(worker), 0))
			key := [][]string{{"a", "b"}, {"b", "a"}}[worker%2]
			for range 10 {
				var rows []cell
				for _, i := range random.Perm(2000) {
					rows = append(rows, cell{int32(i / 50), int32(i % 50), int32(worker)})
				}
				_, err := pgtemp.Upsert(ctx, pool, "grid", rows, pgtemp.Key(key...))
				assert.NoError(t, err)
			}
		})
	}
	workers.Wait()
	require.Equal(t, 1, value[int](t, pool, "SELECT count(DISTINCT n) FROM grid"))
}

func TestOddNamesStayNames(t *testing.T) {
	type odd struct {
		Key   int64  `db:"a.b \"c\""`
		Value string `db:"'); DROP TABLE x; -- \\ $1"`
		Input string `db:"input"`
	}
	inEveryMode(t, func(t *testing.T, conn *pgtemp.Conn) {
		const name, keyName, valueName = `my.table"; SELECT 'x\`, `a.b "c"`, `'); DROP TABLE x; -- \ $1`
		q := func(name string) string { return pgx.Identifier{name}.Sanitize() }
		exec(t, conn, "CREATE TABLE "+q(name)+" ("+q(keyName)+" int8 PRIMARY KEY, "+q(valueName)+" text, input text)")
		rows := []odd{{1, "v", "i"}}
		upsert(t, conn, name, rows, pgtemp.Schema(value[string](t, conn, "SELECT current_schema()::text")), pgtemp.SkipUnchanged())
		upsert(t, conn, name, slices.Repeat(rows, 200_000), pgtemp.LastWins())
		require.Equal(t, "(1,v,i)", contents(t, conn, q(name)))

		table := loadRows(t, conn, rows, pgtemp.PrimaryKey(keyName), pgtemp.Index(valueName))
		got, err := collect[string](pgtemp.Query(ctx, conn, rows, "SELECT "+q(valueName)+" FROM "+pgtemp.Input+" NATURAL JOIN "+table.SQL()))
		require.NoError(t, err)
		require.Equal(t, []string{"v"}, got)
		restart(t, conn)
		require.Equal(t, "(1,v,i)", contents(t, conn, table.SQL()))

		for _, injection := range []string{"int); DROP TABLE x; --", "int, other int", "int DEFAULT 1"} {
			_, err := pgtemp.Load(ctx, conn, keys(1), pgtemp.Type("id", injection))
			require.ErrorContains(t, err, `column "id"`)
		}
		holds(t, conn, loadRows(t, conn, keys(1), pgtemp.Type("id", "INTEGER -- a comment")), 1)
	})
}
