package session

import (
	"fmt"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// identifier quotes a table's name if the user chose it.
func identifier(name string) string {
	if _, _, pooled := pool.ParseName(name); pooled {
		return name
	}
	return sqltext.Quote(name)
}

// qualified always names the schema. Once a temp table is gone, its bare name may find a permanent one.
func qualified(name string) string { return "pg_temp." + identifier(name) }

func regclass(name string) string { return sqltext.Literal(qualified(name)) + "::regclass" }

// markedSQL is true of a pg_class row c whose comment says that it is ours. A renamed table is not.
const markedSQL = `coalesce(substring(obj_description(c.oid, 'pg_class') FROM '^pgtemp [0-9]{20} (.*)$') = c.relname, false)`

// asyncCommit spares a transaction that touches only temp tables the wait for the disk.
var asyncCommit = pipeline.Statement{SQL: "SELECT set_config('synchronous_commit', 'off', true)"}

// createSQL returns the statements that make a table, on a server of the given major version.
func createSQL(t *table, version int) []string {
	shape := t.Shape()
	name := qualified(t.Name())
	definition := sqltext.List(shape.Columns, func(_ int, c pool.Column) string {
		if c.Collation.Name == "" {
			return sqltext.Quote(c.Name) + " " + c.Type
		}
		return sqltext.Quote(c.Name) + " " + c.Type + " COLLATE " + c.Collation.Name
	})
	if len(shape.Key) > 0 {
		definition += ", PRIMARY KEY (" + sqltext.QuoteAll("", shape.Key) + ")"
	}
	create := "CREATE TEMP TABLE " + name + " (" + definition + ")"
	if shape.DropOnCommit {
		create += " ON COMMIT DROP"
	}
	statements := []string{create}
	for _, index := range shape.Indexes {
		statements = append(statements, "CREATE INDEX ON "+name+" ("+sqltext.QuoteAll("", index)+")")
	}
	return append(statements, claimSQL(t, version)...)
}

// claimSQL marks a new table as ours, and says who may use it and its statistics.
//
// No other backend can reach its rows, so the grant only lets this one change role. But
// pg_stats shows values to whoever may read a column, on any backend. So the grant leaves
// out columns that an owner adds, and the declared ones have no statistics or hidden ones.
func claimSQL(t *table, version int) []string {
	name := qualified(t.Name())
	privileges := "INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER, SELECT (" +
		sqltext.QuoteAll("", slices.Concat(columnNames(t), systemColumns)) + ")"
	if version >= 17 {
		privileges += ", MAINTAIN"
	}
	mark := fmt.Sprintf("pgtemp %020d %s", t.Shape().Fingerprint(), t.Name())
	statements := []string{"GRANT " + privileges + " ON " + name + " TO PUBLIC", "COMMENT ON TABLE " + name + " IS " + sqltext.Literal(mark)}
	if hasStatistics(t) {
		return append(statements, hiddenStatisticsSQL(t)...)
	}
	// A row count alone cannot be made wrong by the next owner's rows.
	return append(statements, statisticsTargetSQL(t, 0))
}

// systemColumns are the names that no table's own column can have.
var systemColumns = []string{"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}

func columnNames(t *table) []string {
	names := make([]string, len(t.Shape().Columns))
	for i, c := range t.Shape().Columns {
		names[i] = c.Name
	}
	return names
}

// statisticsTarget is that of large tables. ANALYZE samples 300 rows for each point.
const statisticsTarget = 5

// hiddenStatisticsSQL gives a table column statistics that only its owner can read.
// pg_stats leaves out a table with row-level security, even if the policy allows every row.
func hiddenStatisticsSQL(t *table) []string {
	return []string{
		statisticsTargetSQL(t, statisticsTarget) + ", ENABLE ROW LEVEL SECURITY",
		"CREATE POLICY pgtemp ON " + qualified(t.Name()) + " USING (true)",
	}
}

func statisticsTargetSQL(t *table, target int) string {
	return "ALTER TABLE " + qualified(t.Name()) + " " + sqltext.List(columnNames(t), func(_ int, name string) string {
		return fmt.Sprintf("ALTER %s SET STATISTICS %d", sqltext.Quote(name), target)
	})
}

// locksToDrop counts the objects of a table, each of which DROP locks.
func locksToDrop(shape *pool.Shape, toasted bool) int {
	locks := 3 + len(shape.Indexes) // the table, its row type and the array of that
	if toasted {
		locks += 2 // the TOAST table and its index
	}
	if len(shape.Key) > 0 {
		locks += 2 + len(shape.Key) // the constraint, its index, and from PostgreSQL 18 each NOT NULL
	}
	if shape.Class == pool.Large {
		locks++ // the policy
	}
	return locks
}

// becomeOwner takes on the role that made the table, if the current one lacks its rights.
func becomeOwner(name string) pipeline.Statement {
	return pipeline.Statement{SQL: `SELECT set_config('pgtemp.role', current_setting('role'), true),
  CASE WHEN NOT pg_has_role(relowner, 'USAGE') AND pg_has_role(session_user, relowner, 'MEMBER')
  THEN set_config('role', pg_get_userbyid(relowner), true) END FROM pg_class WHERE oid = ` + regclass(name)}
}

// leaveOwner undoes becomeOwner.
var leaveOwner = pipeline.Statement{SQL: "SELECT set_config('role', current_setting('pgtemp.role'), true)"}

// asOwner returns statements that take ownership of the table.
func asOwner(name string, sqls ...string) []pipeline.Statement {
	return slices.Concat([]pipeline.Statement{becomeOwner(name)}, pipeline.Statements(sqls...), []pipeline.Statement{leaveOwner})
}

// analyze returns the statements that renew a table's statistics. Before PostgreSQL 17 no
// grant allows that, and ANALYZE by another role skips the table with a warning.
func (b *backend) analyze(t *table) []pipeline.Statement {
	sql := "ANALYZE " + qualified(t.Name())
	if b.version >= 17 {
		return pipeline.Statements(sql)
	}
	return asOwner(t.Name(), sql)
}

// committing ends statements that write the catalog. It adds nothing in the user's transaction.
func (b *backend) committing(statements []pipeline.Statement) []pipeline.Statement {
	if b.inTx() {
		return statements
	}
	return append(statements, asyncCommit)
}

// deleteAll has a WHERE for servers that load pg_safeupdate.
func deleteAll(t *table) pipeline.Statement {
	if t.Data.sql.delete == "" {
		t.Data.sql.delete = "DELETE FROM ONLY " + qualified(t.Name()) + " WHERE true"
	}
	return pipeline.Statement{SQL: t.Data.sql.delete, Prepare: !willBeDropped(t)}
}

const nameIsFree pipeline.Assertion = "pgtemp: the name belongs to another relation"

// nameIsFreeSQL fails if a relation that is not ours has the name $1. It looks off the
// search path too, because the path may change during the lease.
var nameIsFreeSQL = "SELECT " + nameIsFree.SQL(`NOT EXISTS (
  SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relname = $1 AND NOT pg_is_other_temp_schema(n.oid)
  AND (n.nspname <> 'information_schema' OR n.nspname = ANY (current_schemas(true)))
  AND NOT (n.oid = pg_my_temp_schema() AND `+markedSQL+`))`)
