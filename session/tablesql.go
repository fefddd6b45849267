package session

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

var literalEscaper = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// literal quotes a name for where no parameter can go.
func literal(text string) string { return "E'" + literalEscaper.Replace(text) + "'" }

func list[T any](items []T, format func(int, T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = format(i, item)
	}
	return strings.Join(parts, ", ")
}

func quoteAll(names []string) string {
	return list(names, func(_ int, name string) string { return quote(name) })
}

// identifier quotes a table's name if the user chose it.
func identifier(name string) string {
	if _, _, pooled := pool.ParseName(name); pooled {
		return name
	}
	return quote(name)
}

// qualified always names the schema. Once a temp table is gone, its bare name may
// find a permanent one.
func qualified(name string) string { return "pg_temp." + identifier(name) }

func regclass(name string) string { return literal(qualified(name)) + "::regclass" }

// mark is the comment that tells our tables from the user's.
func mark(t *table) string { return fmt.Sprintf("pgtemp %020d %s", t.Shape().Fingerprint(), t.Name()) }

// markedSQL is true of a pg_class row c that has a mark. A renamed table has none.
const markedSQL = `coalesce(substring(obj_description(c.oid, 'pg_class') FROM '^pgtemp [0-9]{20} (.*)$') = c.relname, false)`

// asyncCommit spares a transaction that touches only temp tables the wait for the disk.
const asyncCommit = "SELECT set_config('synchronous_commit', 'off', true)"

// largeStatistics is the statistics target of the Large class: ANALYZE samples 300
// rows for each point. Small classes keep only a row count, which the next owner's
// rows cannot make wrong.
const largeStatistics = 5

func createSQL(t *table) []string {
	shape, name := t.Shape(), qualified(t.Name())
	definition := list(shape.Columns, func(_ int, c pool.Column) string {
		if c.Collation.Name == "" {
			return quote(c.Name) + " " + c.Type
		}
		return quote(c.Name) + " " + c.Type + " COLLATE " + c.Collation.Name
	})
	if len(shape.Key) > 0 {
		definition += ", PRIMARY KEY (" + quoteAll(shape.Key) + ")"
	}
	target := 0
	if shape.Class == pool.Large {
		target = largeStatistics
	}
	statements := []string{"CREATE TEMP TABLE " + name + " (" + definition + ")", statisticsSQL(t, target)}
	for _, index := range shape.Indexes {
		statements = append(statements, "CREATE INDEX ON "+name+" ("+quoteAll(index)+")")
	}
	return append(statements, claimSQL(t)...)
}

func statisticsSQL(t *table, target int) string {
	return "ALTER TABLE " + qualified(t.Name()) + " " + list(t.Shape().Columns, func(_ int, c pool.Column) string {
		return fmt.Sprintf("ALTER %s SET STATISTICS %d", quote(c.Name), target)
	})
}

// claimSQL marks a new table. No other backend can reach it, so the grant only lets
// this one change role between leases.
func claimSQL(t *table) []string {
	name := qualified(t.Name())
	return []string{"GRANT ALL ON " + name + " TO PUBLIC", "COMMENT ON TABLE " + name + " IS " + literal(mark(t))}
}

// asOwner runs a statement that takes ownership, under the role that made the table
// if the current one lacks its rights.
func asOwner(name string, statements ...string) []string {
	become := `SELECT set_config('pgtemp.role', current_setting('role'), true),
  CASE WHEN NOT pg_has_role(relowner, 'USAGE') AND pg_has_role(session_user, relowner, 'MEMBER')
  THEN set_config('role', pg_get_userbyid(relowner), true) END FROM pg_class WHERE oid = ` + regclass(name)
	return append(append([]string{become}, statements...), "SELECT set_config('role', current_setting('pgtemp.role'), true)")
}

// analyze returns the steps that renew a table's statistics. Before PostgreSQL 17 no
// grant allows that, and ANALYZE by another role skips the table with a warning.
func (s *Session) analyze(t *table, justCreated bool) []step {
	sql := "ANALYZE " + qualified(t.Name())
	if justCreated || s.version >= 17 {
		return steps(sql)
	}
	all := steps(asOwner(t.Name(), sql)...)
	all[0].hot, all[2].hot = true, true
	return all
}

func truncate(t *table) step {
	return step{sql: "TRUNCATE ONLY " + qualified(t.Name()), truncates: t.Name()}
}

// truncatableSQL looks for what stops a TRUNCATE: a read-only transaction, an open cursor,
// a trigger or foreign key, or a privilege taken away.
const truncatableSQL = `SELECT NOT current_setting('transaction_read_only')::bool
  AND NOT EXISTS (SELECT FROM pg_cursors WHERE name <> '')
  AND NOT EXISTS (SELECT FROM pg_class WHERE relname = ANY ($1::name[]) AND relnamespace = pg_my_temp_schema()
    AND (relhastriggers OR NOT has_table_privilege(oid, 'TRUNCATE')))`

// nameCheck asserts that no relation but one of ours has a name of the user's. It looks
// off the search path too, because the table outlives the lease and the path may change.
func nameCheck(t *table) step {
	return step{hot: true, sql: "SELECT " + nameIsOurs.sql(`NOT EXISTS (
  SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relname = `+literal(t.Name())+` AND NOT pg_is_other_temp_schema(n.oid)
  AND (n.nspname <> 'information_schema' OR n.nspname = ANY (current_schemas(true)))
  AND NOT (n.oid = pg_my_temp_schema() AND `+markedSQL+`))`)}
}

// tableSQL is the text that a table needs at every lease, built once.
type tableSQL struct {
	layout *layout
	// probe fails unless the table exists with its shape, and returns its size in bytes.
	probe     string
	witnessed string // the probe, which also writes its parameter to the table's seat
	recall    string // fails unless the table exists, and returns what its seat holds
	delete    string
	checked   string // the delete, which also fails unless the table has its shape
	insert    string
}

func (s *Session) sqlFor(t *table, lay *layout) *tableSQL {
	r := &t.Data
	if r.sql.layout == lay {
		return &r.sql
	}
	if r.seat == 0 {
		r.seat = s.seats.take()
	}
	shape, deleteAll := withShape(t, lay), "DELETE FROM ONLY "+qualified(t.Name())
	probe, checked := shape+"SELECT pg_relation_size("+regclass(t.Name())+")", shape+deleteAll
	if lay.typeCheck != "" {
		probe, checked = probe+", "+lay.typeCheck, checked+" WHERE "+lay.typeCheck+" = 0"
	}
	r.sql = tableSQL{
		layout:    lay,
		probe:     probe,
		witnessed: probe + ", " + r.seat.write("$1"),
		recall:    "SELECT " + regclass(t.Name()) + ", " + r.seat.read(),
		delete:    deleteAll,
		checked:   checked,
		insert:    insertSQL(t, lay, lay.forArrays),
	}
	return &r.sql
}

// withShape returns a WITH clause that parses only if the table has the layout's types,
// both by name and by place. Nothing reads it, so it is never planned or run. The plainer
// test of NULL::t_N would stay in the backend's type cache for good, and before
// PostgreSQL 18 would slow all its DDL.
func withShape(t *table, lay *layout) string {
	// array_eq takes no two different types. coalesce tells an array from its element.
	same := []string{"true"}
	values := list(lay.types, func(i int, typ *colType) string {
		column := quote(lay.fields[i].Column)
		if !typ.arrayless {
			same = append(same, "array_eq(ARRAY["+column+"], ARRAY["+typ.null()+"])")
		}
		return "coalesce(" + column + ", " + typ.null() + ")"
	})
	from, where := " FROM "+qualified(t.Name()), " WHERE "+strings.Join(same, " AND ")
	return "WITH shape AS (SELECT " + values + from + where + " UNION ALL SELECT *" + from + " placed(" + lay.columns("") + ")" + where + ") "
}

func insertSQL(t *table, lay *layout, enc *rowenc.Encoder) string {
	return "INSERT INTO " + qualified(t.Name()) + " (" + lay.columns("") + ") SELECT " + lay.unnest(enc, 1)
}

func copySQL(t *table, lay *layout, enc *rowenc.Encoder) string {
	sql := "COPY " + qualified(t.Name()) + " (" + lay.columns("") + ") FROM STDIN"
	if enc.Text {
		return sql
	}
	return sql + " BINARY"
}
