package catalog

import (
	"context"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Collations whose OIDs are the same in every PostgreSQL.
const (
	DefaultCollation = 100
	cCollation       = 950
)

func builtinCollation(oid uint32) uint32 {
	switch oid {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.TextArrayOID, pgtype.VarcharArrayOID, pgtype.BPCharArrayOID:
		return DefaultCollation
	case pgtype.NameOID, pgtype.NameArrayOID:
		return cCollation
	}
	return 0
}

// collationNameSQL names a pg_collation row so that it means the same under any search path.
const collationNameSQL = `format('%s.%I', collnamespace::regnamespace, collname)`

// Collated returns the type with another collation, spelled as in SQL.
func (c *Catalog) Collated(ctx context.Context, t *Type, spelling string) (*Type, error) {
	var collation pool.Collation
	err := c.Conn.Query(ctx, pipeline.Statement{
		SQL:  "SELECT " + collationNameSQL + ", oid FROM pg_collation WHERE oid = $1::regcollation",
		Args: pipeline.Text(spelling),
		Scan: []any{&collation.Name, &collation.OID},
	})
	collated := *t
	collated.Collation = collation
	return &collated, err
}
