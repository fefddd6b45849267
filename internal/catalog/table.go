package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Table describes a table or a view of the user's.
type Table struct {
	OID uint32
	// Name is quoted, and has a schema if the user gave one.
	Name string
	// RowType is the name with its schema.
	RowType string
	// Stored is set for a plain or a partitioned table. A view shows no indexes and no defaults.
	Stored      bool
	Partitioned bool
	// Lockable is set if FOR UPDATE works wherever UPDATE does: it is Stored, or an updatable view with no trigger or rule.
	Lockable bool
	// LockMayMissRows is set if a policy, of its own or of a view's table, may show a row that the role cannot lock.
	LockMayMissRows bool
	// Filtered is set if a query of it may get conditions that it does not show, from a view or a policy.
	Filtered bool
	// MayHaveTriggers is false only for a plain table that has none. Others pass their rows on to further tables.
	MayHaveTriggers bool
	// MayHaveChildren is set if other tables may inherit from a plain table. Its indexes do not cover their rows.
	MayHaveChildren bool
	// CanSelect and CanInsert are the role's rights to every column. CanLock is its right to FOR UPDATE.
	CanSelect, CanInsert, CanLock bool

	Columns []Column
	// Indexes are the unique ones, the primary key first.
	Indexes []Index

	version    int64
	searchPath string
}

// Column describes a column of a Table.
type Column struct {
	Name     string
	TypeOID  uint32
	Modifier int32
	// MaxLength is the n of varchar(n) or char(n), and otherwise zero.
	MaxLength int
	// Collation is empty if the type takes none.
	Collation string
	NotNull   bool
	// Default is the SQL that fills the column or, if it is Generated, computes it. It is empty if there is none.
	Default   string
	Generated bool
	// Sequence is the name of an identity column's sequence. Always is set for GENERATED ALWAYS.
	Sequence string
	Always   bool
	// CanDefault is set if the role can evaluate Default itself. An INSERT needs no right to an identity's sequence.
	CanDefault bool
}

// Serial reports whether a sequence fills the column.
func (c *Column) Serial() bool { return c.Sequence != "" || strings.HasPrefix(c.Default, "nextval(") }

// Index describes a unique index.
type Index struct {
	OID     uint32
	Primary bool
	// Deferrable is set if ON CONFLICT cannot name it, which is also true of a key WITHOUT OVERLAPS.
	Deferrable bool
	// NullsEqual is set if it is NULLS NOT DISTINCT.
	NullsEqual bool
	// Predicate is empty unless the index is partial.
	Predicate string
	// Parts has each indexed value as SQL: columns in the table's order, then expressions.
	Parts []string
	// Columns has the name of each part's column, or "" for an expression.
	Columns []string
	// Collations has each part's collation, or "" if its type takes none.
	Collations []string
	// Equals has the operator by which each part is compared. A bare = is another one if an extension is off the search path.
	Equals []string
}

// Column returns the column with that name, or nil.
func (t *Table) Column(name string) *Column {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return &t.Columns[i]
}

// PrimaryKey returns the columns of the primary key, if there is one.
func (t *Table) PrimaryKey() []string {
	if len(t.Indexes) == 0 || !t.Indexes[0].Primary {
		return nil
	}
	return t.Indexes[0].Columns
}

// versionSQL gives a number that changes when a column is added, dropped or altered in any way,
// since each of those writes a row of pg_attribute.
func versionSQL(table string) string {
	return "(SELECT sum(hashtid(ctid) # hashtext(xmin::text)) FROM pg_attribute WHERE attrelid = " + table + " AND attnum > 0)"
}

func collationSQL(oid string) string {
	return "coalesce((SELECT " + collationNameSQL + " FROM pg_collation WHERE oid = " + oid + "), '')"
}

const searchPathSQL = "current_schemas(false)::text"

// In tableSQL, 4 is the bit of UPDATE, and '1' the type of the rule that defines a view.
// A policy's 'r' is SELECT, and its 'w' UPDATE.
var tableSQL = `SELECT oid, format('%s.%I', relnamespace::regnamespace, relname), relkind IN ('r', 'p'), relkind = 'p',
  relkind IN ('r', 'p') OR relkind = 'v' AND pg_relation_is_updatable(oid, false) & 4 = 4 AND NOT relhastriggers
    AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1'),
  EXISTS (SELECT FROM pg_policy WHERE polcmd IN ('r', 'w') AND polrelid = ANY (c.oid || ARRAY(
    SELECT refobjid FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
      AND objid = ANY (ARRAY(SELECT oid FROM pg_rewrite WHERE ev_class = c.oid))))),
  relkind = 'v' OR relrowsecurity,
  relhastriggers OR relkind <> 'r', relhassubclass AND relkind = 'r',
  has_table_privilege(oid, 'SELECT'), has_table_privilege(oid, 'INSERT'), has_any_column_privilege(oid, 'UPDATE'),
  coalesce(` + versionSQL("c.oid") + `, 0), ` + searchPathSQL + `
FROM pg_class c WHERE oid = to_regclass($1)`

var columnsSQL = `SELECT attname, atttypid, atttypmod,
  CASE WHEN coalesce(nullif(typbasetype, 0), atttypid) IN ('varchar'::regtype, 'bpchar'::regtype)
    THEN greatest(atttypmod - 4, typtypmod - 4, 0) ELSE 0 END,
  ` + collationSQL("attcollation") + `, attnotnull,
  coalesce('nextval(' || quote_literal(sequence) || ')', pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0), ''),
  attgenerated <> '', coalesce(sequence, ''), attidentity = 'a', coalesce(has_sequence_privilege(sequence, 'USAGE'), true)
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum,
  LATERAL (SELECT CASE WHEN attidentity <> '' THEN
    pg_get_serial_sequence(coalesce(pg_partition_root(attrelid), attrelid)::regclass::text, attname) END) s (sequence)
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

// equalsSQL gives the equality of an operator class, which is strategy 3 of a B-tree.
func equalsSQL(class string) string {
	return `coalesce((SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
      FROM pg_opclass c JOIN pg_am m ON m.oid = opcmethod AND amname = 'btree'
        JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
        JOIN pg_operator o ON o.oid = amopopr
      WHERE c.oid = ` + class + `), '=')`
}

// indexesSQL reads a column that PostgreSQL 14 lacks through JSON.
var indexesSQL = `SELECT indexrelid, indisprimary, NOT indimmediate OR indisexclusion,
  coalesce(to_jsonb(i) ->> 'indnullsnotdistinct', '') = 'true',
  coalesce(pg_get_expr(indpred, indrelid), ''), p.*
FROM pg_index i, LATERAL (
  SELECT array_agg(pg_get_indexdef(indexrelid, n, false) ORDER BY attnum, n),
    array_agg(coalesce(attname::text, '') ORDER BY attnum, n),
    array_agg(` + collationSQL("indcollation[n - 1]") + ` ORDER BY attnum, n),
    array_agg(` + equalsSQL("indclass[n - 1]") + ` ORDER BY attnum, n)
  FROM generate_series(1, indnkeyatts::int) n LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[n - 1]) p
WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid ORDER BY indisprimary DESC, indexrelid`

// Table asks the server about a table, whose name follows its schema if one is given. Cache what
// you work out from the answer, and assert the conditions that it rests on.
func (c *Catalog) Table(ctx context.Context, name []string) (*Table, error) {
	for _, part := range name {
		if err := pool.CheckIdentifier(part); err != nil {
			return nil, fmt.Errorf("pgtemp: table %w", err)
		}
	}
	t := &Table{Name: pgx.Identifier(name).Sanitize()}
	err := c.Conn.Send(ctx, pipeline.Batch{Guarded: []pipeline.Statement{t.readTable(), t.readColumns(), t.readIndexes()}})
	switch {
	case err != nil:
		return nil, err
	case len(t.Columns) > 0:
		return t, nil
	case strings.Contains(name[0], "."):
		return nil, fmt.Errorf("pgtemp: table %s does not exist (a dot is part of the name; give a schema with pgtemp.Schema)", t.Name)
	}
	return nil, fmt.Errorf("pgtemp: table %s does not exist; the name is case-sensitive, and is looked up on the search path unless a schema is given", t.Name)
}

func (t *Table) readTable() pipeline.Statement {
	return pipeline.Statement{SQL: tableSQL, Args: pipeline.Text(t.Name), Scan: []any{
		&t.OID, &t.RowType, &t.Stored, &t.Partitioned, &t.Lockable, &t.LockMayMissRows, &t.Filtered,
		&t.MayHaveTriggers, &t.MayHaveChildren, &t.CanSelect, &t.CanInsert, &t.CanLock, &t.version, &t.searchPath,
	}}
}

func (t *Table) readColumns() pipeline.Statement {
	var c Column
	return pipeline.Statement{
		SQL:  columnsSQL,
		Args: pipeline.Text(t.Name),
		Scan: []any{&c.Name, &c.TypeOID, &c.Modifier, &c.MaxLength, &c.Collation, &c.NotNull, &c.Default, &c.Generated, &c.Sequence, &c.Always, &c.CanDefault},
		Row:  func() { t.Columns = append(t.Columns, c) },
	}
}

func (t *Table) readIndexes() pipeline.Statement {
	var i Index
	return pipeline.Statement{
		SQL:  indexesSQL,
		Args: pipeline.Text(t.Name),
		Scan: []any{&i.OID, &i.Primary, &i.Deferrable, &i.NullsEqual, &i.Predicate, &i.Parts, &i.Columns, &i.Collations, &i.Equals},
		Row:  func() { t.Indexes = append(t.Indexes, i) },
	}
}

func (t *Table) regclass() string { return sqltext.Literal(t.Name) + "::regclass" }

// SameColumns returns the condition that the name means this table, and that no column has changed.
func (t *Table) SameColumns() string {
	return fmt.Sprintf("%s = '%d'::oid AND %s = %d", t.regclass(), t.OID, versionSQL(t.regclass()), t.version)
}

// NoNewIndexes returns the condition that Indexes has every unique index.
func (t *Table) NoNewIndexes() string {
	known := sqltext.List(t.Indexes, func(_ int, i Index) string { return fmt.Sprint(i.OID) })
	return fmt.Sprintf("NOT EXISTS (SELECT FROM pg_index WHERE indrelid = '%d'::oid AND indisunique AND indisvalid AND indexrelid <> ALL ('{%s}'))", t.OID, known)
}

// SameSearchPath returns the condition that defaults and index expressions mean what they did.
// The server prints them without the schemas that are in the search path.
func (t *Table) SameSearchPath() string { return searchPathSQL + " = " + sqltext.Literal(t.searchPath) }

// StillCan returns the condition that the role has a right, such as SELECT, to every column.
func (t *Table) StillCan(right string) string {
	return "has_table_privilege(" + t.regclass() + ", '" + right + "')"
}

// StillCanLock returns the condition that CanLock holds.
func (t *Table) StillCanLock() string {
	return "has_any_column_privilege(" + t.regclass() + ", 'UPDATE')"
}

// NoNewTriggersOrChildren returns the condition that neither MayHaveTriggers nor MayHaveChildren
// has become true, or "" if neither can.
func (t *Table) NoNewTriggersOrChildren() string {
	var flags []string
	if !t.MayHaveTriggers {
		flags = append(flags, "relhastriggers")
	}
	if t.Stored && !t.Partitioned && !t.MayHaveChildren {
		flags = append(flags, "relhassubclass")
	}
	if len(flags) == 0 {
		return ""
	}
	return fmt.Sprintf("(SELECT NOT (%s) FROM pg_class WHERE oid = '%d'::oid)", strings.Join(flags, " OR "), t.OID)
}

// MayChangeInserts returns the condition that a trigger may change or skip a row that is inserted.
// It always holds for a view, whose tables are not known, and in a transaction
// that keeps its snapshot, where a newer trigger fires but cannot be seen.
func (t *Table) MayChangeInserts() string {
	if !t.Stored {
		return "true"
	}
	const rowBeforeInsert = 1 | 2 | 4 // bits of tgtype
	hasTrigger := fmt.Sprintf("EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (%s) AND tgtype & %[2]d = %[2]d)", t.withPartitions(), rowBeforeInsert)
	return "(current_setting('transaction_isolation') IN ('repeatable read', 'serializable') OR " + hasTrigger + ")"
}

// Deletions returns a number that grows with each row that this transaction deletes from the table.
func (t *Table) Deletions() string {
	return "(SELECT sum(pg_stat_get_xact_tuples_deleted(oid)) FROM (" + t.withPartitions() + ") tables (oid))"
}

// withPartitions returns a query for the OIDs of the table and its partitions.
func (t *Table) withPartitions() string {
	if t.Partitioned {
		return fmt.Sprintf("SELECT relid::oid FROM pg_partition_tree('%d'::oid)", t.OID)
	}
	return fmt.Sprintf("SELECT '%d'::oid", t.OID)
}

// StillCanDefault returns the condition that CanDefault holds for an identity column.
func (c *Column) StillCanDefault() string {
	return "has_sequence_privilege(" + sqltext.Literal(c.Sequence) + "::regclass, 'USAGE')"
}

// Exists returns a condition that is NULL once the index is gone. A key cannot change and keep its index.
func (i *Index) Exists() string {
	return fmt.Sprintf("pg_index_has_property('%d', 'index_scan')", i.OID)
}
