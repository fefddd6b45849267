package catalog

import (
	"context"
	"fmt"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Model is a table or a view whose columns lend their types and collations.
type Model struct {
	Names   []string
	Columns []ModelColumn
	// Same is the condition that the table's name still leads to such columns.
	Same string
}

// ModelColumn is the type of a column of a Model.
type ModelColumn struct {
	TypeOID  uint32
	Modifier int32
	// Collation is empty if it is the type's own.
	Collation string
}

const modelSQL = `SELECT attname, atttypid, atttypmod,
  coalesce((SELECT ` + collationNameSQL + ` FROM pg_collation WHERE oid = attcollation AND oid <> typcollation), ''),
  string_agg(` + modelColumnSQL + `, ',') OVER (ORDER BY attnum)
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

const modelColumnSQL = `concat_ws(' ', atttypid, atttypmod, attcollation, attname)`

// ModelOf asks the server about the table with the quoted name.
func (c *Catalog) ModelOf(ctx context.Context, table string) (*Model, error) {
	m := new(Model)
	var column ModelColumn
	var name, summary string // the last row's summary covers every column
	err := c.Conn.Query(ctx, pipeline.Statement{
		SQL:  modelSQL,
		Args: pipeline.Text(table),
		Scan: []any{&name, &column.TypeOID, &column.Modifier, &column.Collation, &summary},
		Row: func() {
			m.Names = append(m.Names, name)
			m.Columns = append(m.Columns, column)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("pgtemp: Like(%s): %w", table, err)
	}
	if len(m.Names) == 0 {
		return nil, fmt.Errorf("pgtemp: Like: table %s does not exist (a dot is part of the name; give a schema with LikeIn)", table)
	}
	m.Same = "(SELECT string_agg(" + modelColumnSQL + ", ',' ORDER BY attnum) FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass(" +
		sqltext.Literal(table) + ") AND attnum > 0 AND NOT attisdropped) = " + sqltext.Literal(summary)
	return m, nil
}
