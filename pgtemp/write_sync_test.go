package pgtemp_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type feedRow struct {
	SKU      string
	Supplier int
}

const feedTable = `CREATE TABLE p (sku text PRIMARY KEY, supplier int, gone bool NOT NULL DEFAULT false, gone_at timestamptz);
	INSERT INTO p VALUES ('a', 7), ('b', 7), ('z', 8)`

var supplier7 = pgtemp.Within("t.supplier = $1", 7)

func TestSyncMarksAndUnmarks(t *testing.T) {
	t.Parallel()
	for _, mark := range []string{"gone", "gone_at"} {
		t.Run(mark, func(t *testing.T) {
			conn := connectWith(t, feedTable)
			opts := []pgtemp.WriteOption{supplier7, pgtemp.SoftDelete(mark), pgtemp.SkipUnchanged()}
			require.Equal(t, writeCounts{Inserted: 1, Deleted: 1, Skipped: 1}, mustWrite(t, "Sync", conn, "p", []feedRow{{"a", 7}, {"c", 7}}, opts...))
			require.Equal(t, writeCounts{Updated: 1, Deleted: 2}, mustWrite(t, "Sync", conn, "p", []feedRow{{"b", 7}}, opts...))
			require.Equal(t, writeCounts{Deleted: 1, Skipped: 1}, mustWrite(t, "Delete", conn, "p", []string{"a", "z"}, pgtemp.SoftDelete(mark)))
			require.Equal(t, []string{"b"}, column[string](t, conn, "SELECT sku FROM p WHERE NOT gone AND gone_at IS NULL"))
		})
	}
}

func TestSyncRefusesABadFeed(t *testing.T) {
	conn := connectWith(t, feedTable)
	before := contents(t, conn, "p")
	for name, tc := range map[string]struct {
		rows []feedRow
		opt  pgtemp.WriteOption
		want error
	}{
		"empty":                      {nil, supplier7, pgtemp.ErrEmptyFeed},
		"a new row outside":          {[]feedRow{{"a", 7}, {"c", 8}}, supplier7, pgtemp.ErrOutsideScope},
		"a row that would leave":     {[]feedRow{{"c", 7}, {"a", 8}}, supplier7, pgtemp.ErrOutsideScope},
		"another's key":              {[]feedRow{{"a", 7}, {"z", 7}}, supplier7, pgtemp.ErrOutsideScope},
		"another's key, not updated": {[]feedRow{{"a", 7}, {"z", 7}}, pgtemp.SkipConflicts(), pgtemp.ErrOutsideScope},
		"a repeated key":             {[]feedRow{{"a", 7}, {"a", 7}}, supplier7, pgtemp.ErrRepeatedKey},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := pgtemp.Sync(ctx, conn, "p", tc.rows, supplier7, tc.opt)
			require.ErrorIs(t, err, tc.want)
			if errors.Is(err, pgtemp.ErrOutsideScope) {
				require.ErrorContains(t, err, "row 2 ")
			}
			require.Equal(t, before, contents(t, conn, "p"))
		})
	}
	t.Run("a stream that fails", func(t *testing.T) {
		broken := errors.New("broken")
		_, err := pgtemp.SyncSeq(ctx, conn, "p", func(yield func(feedRow, error) bool) {
			_ = yield(feedRow{"c", 7}, nil) && yield(feedRow{}, broken)
		}, supplier7)
		require.ErrorIs(t, err, broken)
		require.Equal(t, before, contents(t, conn, "p"))
	})
}

func TestSyncFreesTheUniqueValuesOfMissingRows(t *testing.T) {
	conn := connectWith(t, "CREATE TABLE p (id int UNIQUE, name text UNIQUE); INSERT INTO p VALUES (1, 'a'), (NULL, 'b')")
	result := mustWrite(t, "Sync", conn, "p", []product{{2, "a"}}, pgtemp.Key("id"), pgtemp.Within("true"))
	require.Equal(t, writeCounts{Inserted: 1, Deleted: 2}, result)
}

func TestWritesThatOverlapDoNotDeadlock(t *testing.T) {
	t.Parallel()
	for name, verbs := range map[string][]string{"every verb": {"Upsert", "Update", "Delete", "Sync", "Update"}, "syncs end as if in turn": {"Sync", "Sync", "Sync"}} {
		t.Run(name, func(t *testing.T) {
			pool := newPool(t, pgtest.URL(t), 5)
			exec(t, pool, "CREATE TABLE p (id int PRIMARY KEY, name text)")
			var workers sync.WaitGroup
			for worker, verb := range verbs {
				workers.Go(func() {
					random := rand.New(rand.NewPCG(uint64(worker), 0))
					var opts []pgtemp.WriteOption
					if verb == "Sync" {
						opts = append(opts, pgtemp.Within("true"))
					}
					for range pgtest.ShortOrSoak(8, 200) {
						var rows []product
						for _, id := range random.Perm(1000)[:500] {
							rows = append(rows, product{int64(id), verb})
						}
						_, err := writeWith(verb, pool, "p", rows, opts...)
						assert.NoError(t, err)
					}
				})
			}
			workers.Wait()
			if verbs[0] == "Sync" {
				require.Equal(t, 500, value[int](t, pool, "SELECT count(*) FROM p"))
			}
		})
	}
}

// everyVerb writes rows with ids from the database, and leaves the table p empty.
func everyVerb(t *testing.T, on db, rows []product) {
	t.Helper()
	n := int64(len(rows))
	require.Equal(t, writeCounts{Inserted: n}, mustWrite(t, "Insert", on, "p", rows, pgtemp.Returning("id")))
	require.Equal(t, writeCounts{Updated: n}, mustWrite(t, "Upsert", on, "p", rows))
	require.Equal(t, writeCounts{Updated: n}, mustWrite(t, "Update", on, "p", rows))
	require.Equal(t, writeCounts{Updated: n - 1, Deleted: 1}, mustWrite(t, "Sync", on, "p", rows[1:], pgtemp.Within("t.id > $1", 0)))
	require.Equal(t, writeCounts{Deleted: n - 1, Skipped: 1}, mustWrite(t, "Delete", on, "p", rows))
}

func TestWriteTakesOneRoundTripWhenWarm(t *testing.T) {
	t.Parallel()
	conn, wire := wired(t, pgtest.URL(t))
	exec(t, conn, "CREATE TABLE p (id serial PRIMARY KEY, name text)")
	everyVerb(t, conn, make([]product, 3))
	require.Equal(t, 5, wire.Trips(func() { everyVerb(t, conn, make([]product, 3)) }))
}

func TestWriteBehindPgBouncerUnderRowLevelSecurity(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, pooler(t, 1, "exec"))
	exec(t, conn, `CREATE TABLE p (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, name text, owner text DEFAULT current_user);
		INSERT INTO p VALUES (99, 'hidden'); ALTER TABLE p ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON p USING (owner = current_user);
		CREATE ROLE app; GRANT SELECT, INSERT, UPDATE, DELETE ON p TO app; SET ROLE app`)
	everyVerb(t, conn, []product{{0, "no right to the sequence"}, {50, "b"}})
	everyVerb(t, conn, padded())
	exec(t, conn, "RESET ROLE")
	require.Equal(t, []string{"hidden"}, column[string](t, conn, "SELECT name FROM p"))
}
