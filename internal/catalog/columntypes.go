package catalog

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// sameColumnsSQL gives, for each column, a NULL of whatever type it has and a NULL of the type that
// it has now. Names stay as the search path finds them. A table's name also names its row type,
// unless a built-in type such as line has it. Nothing can alter a pooled table unnoticed.
const sameColumnsSQL = `SELECT DISTINCT
  format('(NULL::%s).%I', CASE WHEN to_regtype(n.name) = c.reltype THEN n.name ELSE c.reltype::regtype::text END, a.attname),
  format(CASE WHEN t.typtype = 'd' THEN '(NULL::%s[])[1]' ELSE 'NULL::%s' END, format_type(t.oid, -1))
FROM unnest($1::text[]) n(name)
  JOIN pg_class c ON c.oid = to_regclass(n.name)
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND a.attname = ANY($2::text[])
  JOIN pg_type t ON t.oid = a.atttypid
WHERE (t.oid = ANY($3::oid[]) OR t.typelem = ANY($3::oid[]) OR t.typtype = 'd')
  AND c.reltype <> 0 AND (c.relpersistence <> 't' OR c.relname !~ '^t_[0-9]+$')
  AND has_schema_privilege(t.typnamespace, 'USAGE')
ORDER BY 1`

// SameColumns returns a condition that raises an error once a column has another type, or "".
// It covers the columns of the tables that have one of the names, and one of the types or a domain.
//
// The condition is folded when the statement is planned, before anything has run. The server plans
// a statement again when its tables or the search path change, so a prepared one pays nothing.
func (c *Catalog) SameColumns(ctx context.Context, tables, names []string, types []uint32) (string, error) {
	oids := make([]string, len(types))
	for i, oid := range types {
		oids[i] = fmt.Sprint(oid)
	}
	var column, null string
	var columns, nulls []string
	err := c.Conn.Query(ctx, pipeline.Statement{
		SQL:  sameColumnsSQL,
		Args: pipeline.Text(pipeline.Array(tables), pipeline.Array(names), pipeline.Array(oids)),
		Scan: []any{&column, &null},
		Row: func() {
			columns = append(columns, column)
			nulls = append(nulls, null)
		},
	})
	if err != nil || len(columns) == 0 {
		return "", err
	}
	return "record_image_eq(ROW(" + strings.Join(columns, ", ") + "), ROW(" + strings.Join(nulls, ", ") + "))", nil
}

// ColumnsDiffer reports whether err is that of a condition from SameColumns.
func ColumnsDiffer(err error) bool {
	pgErr := pipeline.ServerError(err)
	return pgErr.Code == pgerrcode.DatatypeMismatch && pgErr.Routine == "record_image_eq"
}
