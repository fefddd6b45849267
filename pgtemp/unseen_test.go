package pgtemp_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// unseenChanges holds DDL for the table $T, whose shape is declaredShape.
var unseenChanges = map[string]string{
	"index":          "CREATE INDEX ON $T (pad)",
	"unique index":   "CREATE UNIQUE INDEX ON $T ((id % 1000000), note)",
	"dropped index":  "DROP INDEX $T_note_idx",
	"dropped key":    "ALTER TABLE $T DROP CONSTRAINT $T_pkey",
	"insert trigger": "CREATE TRIGGER swallow BEFORE INSERT ON $T FOR EACH ROW EXECUTE FUNCTION swallow()",
	"delete trigger": "CREATE TRIGGER swallow BEFORE DELETE ON $T FOR EACH ROW EXECUTE FUNCTION swallow()",
	"insert rule":    "CREATE RULE swallow AS ON INSERT TO $T DO INSTEAD NOTHING",
	"delete rule":    "CREATE RULE swallow AS ON DELETE TO $T DO INSTEAD NOTHING",
	"default":        "ALTER TABLE $T ALTER note SET DEFAULT 'x'",
	"NOT NULL":       "ALTER TABLE $T ALTER note SET NOT NULL",
	"CHECK":          "ALTER TABLE $T ADD CHECK (note <> 'second')",
	"type modifier":  "ALTER TABLE $T ALTER pad TYPE varchar(20)",
	"collation":      `ALTER TABLE $T ALTER pad TYPE varchar(10) COLLATE "POSIX"`,
	"policy":         "CREATE POLICY few ON $T USING (id = 1) WITH CHECK (true); ALTER TABLE $T ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
	"view":           "CREATE TEMP VIEW spy AS TABLE $T",
	"child":          "CREATE TEMP TABLE child () INHERITS ($T); INSERT INTO child VALUES (-1, 'child')",
	"parent":         "CREATE TEMP TABLE parent (id int8); ALTER TABLE $T INHERIT parent",
	"REVOKE":         "REVOKE ALL ON $T FROM PUBLIC, CURRENT_USER",
}

const swallowFunction = "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"

var declaredShape = []pgtemp.Option{pgtemp.PrimaryKey("id"), pgtemp.Index("note"), pgtemp.Type("pad", "varchar(10)")}

// definitionSQL lists all that unseenChanges can alter, without the table's name.
const definitionSQL = `SELECT fact FROM pg_class c, LATERAL (
	SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), attcollation, attnotnull, atthasdef)
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
	UNION ALL SELECT concat_ws(' ', 'index', indkey, indisunique) FROM pg_index WHERE indrelid = c.oid
	UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid
	UNION ALL SELECT 'trigger' FROM pg_trigger WHERE tgrelid = c.oid
	UNION ALL SELECT 'policy' FROM pg_policy WHERE polrelid = c.oid
	UNION ALL SELECT 'rule or view' FROM pg_depend
		WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND classid = 'pg_rewrite'::regclass
	UNION ALL SELECT 'inheritance' FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent)
	UNION ALL SELECT 'row security' WHERE c.relrowsecurity
	UNION ALL SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) p WHERE has_table_privilege(c.oid, p)
) facts(fact) WHERE relname = '$T' AND relnamespace = pg_my_temp_schema() ORDER BY 1`

// requireDeclared checks a lease of memos against the definition that a new table has.
func requireDeclared(t *testing.T, c anyClient, table *pgtemp.Table, size int, definition []string) {
	t.Helper()
	require.Equal(t, definition, definitionOf(t, c, table))
	require.Equal(t, size, countOn(t, c, table.SQL()))
	require.Equal(t, size, countOn(t, c, table.SQL()+" WHERE note = 'second'"))
}

func definitionOf(t *testing.T, c anyClient, table *pgtemp.Table) []string {
	t.Helper()
	return textsOn(t, c, strings.ReplaceAll(definitionSQL, "$T", table.Name()))
}

// inAFunction hides the DDL from the wrapper.
func inAFunction(ddl string) string { return "DO $do$ BEGIN EXECUTE $sql$" + ddl + "$sql$; END $do$" }

func TestDDLInACallbackDoesNotReachTheNextOwner(t *testing.T) {
	t.Parallel()
	newClientServer(t).onEveryClient(t, func(t *testing.T, c *clientCase) {
		execOn(t, c, swallowFunction)
		for name, ddl := range unseenChanges {
			t.Run(name, func(t *testing.T) {
				execOn(t, c, "DISCARD TEMP")
				var definition []string
				c.use(t, func(handle anyClient) {
					require.NoError(t, handle.with(memos(3, "first", 0), func(tx anyClient, table *pgtemp.Table) error {
						definition = definitionOf(t, tx, table)
						ddl := strings.ReplaceAll(ddl, "$T", table.Name())
						if _, watched := tx.(pgxClient); watched {
							ddl = inAFunction(ddl)
						}
						return tx.exec(ddl)
					}, declaredShape...))
				})
				c.use(t, func(handle anyClient) {
					require.NoError(t, handle.with(memos(3, "second", 0), func(tx anyClient, table *pgtemp.Table) error {
						requireDeclared(t, tx, table, 3, definition)
						return nil
					}, declaredShape...))
				})
			})
		}
	})
}

func TestUnseenDDLDoesNotReachTheNextLoad(t *testing.T) {
	t.Parallel()
	server := newClientServer(t)
	exec(t, server.admin, swallowFunction)
	for name, tc := range map[string]struct {
		size   int
		idle   bool // the DDL comes after the release
		around bool // it is sent around the wrapper, and not in a function
		inTx   string
	}{
		"in a function":                           {size: 3},
		"in a function, on an idle table":         {size: 3, idle: true, inTx: "the next lease"},
		"in a function, all in one transaction":   {size: 3, inTx: "both leases"},
		"around the wrapper, on an idle table":    {size: 3, idle: true, around: true},
		"around the wrapper, on a large table":    {size: large, around: true, inTx: "the next lease"},
		"in a function, on an idle and large one": {size: large, idle: true},
	} {
		t.Run(name, func(t *testing.T) {
			for change, ddl := range unseenChanges {
				t.Run(change, func(t *testing.T) {
					conn := connectTo(t, server.urlAs("app"))
					raw := conn.Conn()
					if tc.inTx == "both leases" {
						exec(t, conn, "BEGIN")
					}
					first := loadRows(t, conn, memos(tc.size, "first", 0), declaredShape...)
					definition := definitionOf(t, pgxClient{conn}, first)
					if tc.idle {
						first.Release()
					}
					ddl := strings.ReplaceAll(ddl, "$T", first.Name())
					if tc.around {
						exec(t, raw, ddl)
					} else {
						behindOurBack(t, conn, ddl)
					}
					first.Release()

					if tc.inTx == "the next lease" {
						exec(t, conn, "BEGIN")
					}
					next := loadRows(t, conn, memos(tc.size, "second", 0), declaredShape...)
					requireDeclared(t, pgxClient{conn}, next, tc.size, definition)
				})
			}
		})
	}
}

func TestIndexesMadeByCallbacksDoNotPileUp(t *testing.T) {
	t.Parallel()
	c := newClientServer(t).open(t, clientKind{handle: "sql.DB"})
	for range pgtest.ShortOrSoak(20, 300) {
		require.NoError(t, c.with(memos(3, "", 0), func(tx anyClient, table *pgtemp.Table) error {
			require.Zero(t, countOn(t, tx, "pg_index WHERE indrelid = '"+table.SQL()+"'::regclass"))
			return tx.exec("CREATE INDEX ON " + table.SQL() + " (id)")
		}))
	}
	require.LessOrEqual(t, countOn(t, c, ownTempTables), 2)
}

// A rule can rewrite a prepared statement to nothing. The statement then depends on no
// table, so PostgreSQL does not plan it again for a new table of the same name.
func TestRuleDoesNotOutliveItsTable(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"insert rule", "delete rule"} {
		t.Run(rule, func(t *testing.T) {
			conn := plain(t, pgtest.URL(t))
			c := pgxClient{conn}
			require.NoError(t, c.with(memos(3, "", 0), ignoreLease))
			require.NoError(t, c.with(memos(3, "", 0), func(tx anyClient, table *pgtemp.Table) error {
				return tx.exec(inAFunction(strings.ReplaceAll(unseenChanges[rule], "$T", table.Name())))
			}))
			require.NoError(t, c.with(memos(3, "", 0), ignoreLease))
			exec(t, conn, "DISCARD TEMP")
			for range 2 {
				require.NoError(t, c.with(memos(2, "", 0), func(tx anyClient, table *pgtemp.Table) error {
					require.Equal(t, 2, countOn(t, tx, table.SQL()))
					return nil
				}))
				require.Zero(t, tempRows(t, conn))
			}
		})
	}
}

func TestWarmPoolIsLeftEmptyWhateverTheOwnerDid(t *testing.T) {
	t.Parallel()
	changes := map[string]string{"more rows": "INSERT INTO $T SELECT generate_series(100, 50000)"}
	for _, name := range []string{"insert trigger", "delete trigger", "delete rule", "policy"} {
		changes[name] = unseenChanges[name]
	}
	for name, sql := range changes {
		t.Run(name, func(t *testing.T) {
			pool := newPool(t, pgtest.URL(t), 1)
			exec(t, pool, swallowFunction)
			with := func(sql string) {
				require.NoError(t, pgtemp.With(ctx, pool, keys(1, 2, 3), func(tx pgx.Tx, table *pgtemp.Table) error {
					holds(t, tx, table, 1, 2, 3)
					return execErr(tx, inAFunction(strings.ReplaceAll(sql, "$T", table.Name())))
				}))
				require.Zero(t, tempRows(t, pool))
			}
			for range 3 {
				with("SELECT 1")
			}
			with(sql)
			with("SELECT 1")
			require.Less(t, tempBytes(t, pool), 1<<20)
		})
	}
}
