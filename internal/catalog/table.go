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
	// HasXmax is set if the role can read the system columns of written rows. Partitioned
	// tables and views return none.
	HasXmax bool
	Columns []Column
	// Indexes are the unique ones: the primary key first, and partial ones last.
	Indexes []Index
}

// Column describes a column of a Table.
type Column struct {
	Name     string
	TypeOID  uint32
	Modifier int32
	// Collation is set only if it can take different strings for equal.
	Collation string
	NotNull   bool
	Generated bool
	// Identity is set for both kinds of identity column, and Always for GENERATED ALWAYS.
	Identity, Always bool
	// Default is the expression that fills the column, or empty. An identity column has none.
	Default string
}

// Index describes a unique index.
type Index struct {
	OID        uint32
	Primary    bool
	Deferrable bool
	// NullsEqual is set if it is NULLS NOT DISTINCT.
	NullsEqual bool
	// Predicate is empty unless the index is partial.
	Predicate string
	// Columns has the name of each part's column, or "" where the part is an expression.
	Columns []string
	// Parts has each part as SQL, and Collations its collation if that can take different strings for equal.
	Parts, Collations []string
}

// Column returns the column with that name, or nil.
func (t *Table) Column(name string) *Column {
	i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return &t.Columns[i]
}

const looseCollationSQL = `coalesce((SELECT ` + collationNameSQL + ` FROM pg_collation WHERE oid = %s AND NOT collisdeterministic), '')`

func looseCollation(oid string) string {
	return strings.Replace(looseCollationSQL, "= %s", "= "+oid, 1)
}

// defaultSQL is the default of the column a, which a domain may supply.
const defaultSQL = `coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum),
  (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = a.atttypid), '')`

const tableSQL = `SELECT oid, format('%s.%I', relnamespace::regnamespace, relname), relkind = 'r' AND has_table_privilege(oid, 'SELECT')
FROM pg_class WHERE oid = to_regclass($1)`

var columnsSQL = `SELECT attname, atttypid, atttypmod, ` + looseCollation("attcollation") + `, attnotnull,
  attgenerated <> '', attidentity <> '', attidentity = 'a', ` + defaultSQL + `
FROM pg_attribute a WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

// indexesSQL reads a column that PostgreSQL 14 lacks through JSON.
var indexesSQL = `SELECT indexrelid, indisprimary, NOT indimmediate, coalesce(to_jsonb(i) ->> 'indnullsnotdistinct', '') = 'true',
  coalesce(pg_get_expr(indpred, indrelid), ''), p.columns, p.parts, p.collations
FROM pg_index i, LATERAL (
  SELECT array_agg(coalesce(attname::text, '') ORDER BY n) AS columns,
    array_agg(pg_get_indexdef(indexrelid, n, false) ORDER BY n) AS parts,
    array_agg(` + looseCollation("indcollation[n - 1]") + ` ORDER BY n) AS collations
  FROM generate_series(1, indnkeyatts::int) n LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[n - 1]) p
WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid ORDER BY indisprimary DESC, indpred IS NOT NULL, indimmediate DESC, indexrelid`

// Table asks the server about a table, whose name follows its schema if one is given. Cache what
// you work out from the answer, and guard that with the conditions that the Table offers.
func (c *Catalog) Table(ctx context.Context, name []string) (*Table, error) {
	for _, part := range name {
		if err := pool.CheckIdentifier(part); err != nil {
			return nil, fmt.Errorf("pgtemp: table %w", err)
		}
	}
	t := &Table{Name: pgx.Identifier(name).Sanitize()}
	args := pipeline.Text(t.Name)
	var column Column
	var index Index
	err := c.Conn.Send(ctx, pipeline.Batch{Guarded: []pipeline.Statement{
		{SQL: tableSQL, Args: args, Scan: []any{&t.OID, &t.RowType, &t.HasXmax}},
		{
			SQL: columnsSQL, Args: args,
			Scan: []any{
				&column.Name, &column.TypeOID, &column.Modifier, &column.Collation, &column.NotNull,
				&column.Generated, &column.Identity, &column.Always, &column.Default,
			},
			Row: func() { t.Columns = append(t.Columns, column) },
		},
		{
			SQL: indexesSQL, Args: args,
			Scan: []any{&index.OID, &index.Primary, &index.Deferrable, &index.NullsEqual, &index.Predicate, &index.Columns, &index.Parts, &index.Collations},
			Row:  func() { t.Indexes = append(t.Indexes, index) },
		},
	}})
	switch {
	case err != nil:
		return nil, err
	case len(t.Columns) > 0:
		return t, nil
	case strings.Contains(name[0], "."):
		return nil, fmt.Errorf("pgtemp: table %s does not exist (a dot is part of the name; give a schema with pgtemp.Schema)", t.Name)
	}
	return nil, fmt.Errorf("pgtemp: table %s does not exist", t.Name)
}

// Regclass returns the table as a constant. A prepared statement that has it is planned again when the table is altered.
func (t *Table) Regclass() string { return sqltext.Literal(t.Name) + "::regclass" }

// SameTable returns the condition that the name still means this table, and that the role can read what it could.
func (t *Table) SameTable() string {
	same := fmt.Sprintf("%s = '%d'::oid", t.Regclass(), t.OID)
	if t.HasXmax {
		same += " AND has_table_privilege(" + t.Regclass() + ", 'SELECT')"
	}
	return same
}

// ColumnIs returns a condition on a column's row in pg_attribute.
func (t *Table) ColumnIs(column, condition string) string {
	return "(SELECT " + condition + " FROM pg_attribute a WHERE attrelid = " + t.Regclass() + " AND attname = " + sqltext.Literal(column) + ")"
}

// SameDefault returns the condition that a column is filled as it was.
func (t *Table) SameDefault(c *Column) string {
	return t.ColumnIs(c.Name, fmt.Sprintf("(attidentity <> '') = %t AND %s = %s", c.Identity, defaultSQL, sqltext.Literal(c.Default)))
}

// Exists returns a condition that is NULL once the index is gone. A key cannot change and keep its index.
func (i *Index) Exists() string {
	return fmt.Sprintf("pg_index_has_property('%d', 'index_scan')", i.OID)
}
