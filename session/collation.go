package session

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// OIDs that are the same in every PostgreSQL.
const (
	defaultCollation = 100
	cCollation       = 950
)

func builtinCollation(oid uint32) uint32 {
	switch oid {
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.TextArrayOID, pgtype.VarcharArrayOID, pgtype.BPCharArrayOID:
		return defaultCollation
	case pgtype.NameOID, pgtype.NameArrayOID:
		return cCollation
	}
	return 0
}

// resultColumn is a column of a query's result, with its type's collation.
type resultColumn struct {
	name      string
	collation *pool.Collation
}

const collationSQL = `SELECT format('%s.%I', collnamespace::regnamespace, collname), oid FROM pg_collation WHERE oid = $1::regcollation`

// deriveCollations gives each column the collation that it has in the query. The protocol
// does not describe collations, and pg_collation_for would run a data change. But the planner
// folds a strict call on NULL to a constant with the column's collation, which EXPLAIN prints.
func (s *Session) deriveCollations(ctx context.Context, sql string, args []any, columns []resultColumn) error {
	nulls := list(columns, func(_ int, c resultColumn) string {
		return "pg_catalog.textcat(" + quote(c.name) + "::pg_catalog.text, NULL)"
	})
	var plans [1]struct{ Plan struct{ Output []string } }
	err := s.Run(ctx, "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) "+sqltext.SelectResult(sql, nulls, s.backslashes()), args,
		func(text string) error { return s.conn.QueryRow(ctx, text, args...).Scan(&plans) })
	if err != nil {
		return err
	}
	outputs := plans[0].Plan.Output
	if len(outputs) != len(columns) {
		return fmt.Errorf("pgtemp: EXPLAIN shows the collations of %d columns, not %d", len(outputs), len(columns))
	}
	var lookups []step
	for i, c := range columns {
		_, name, shown := strings.Cut(outputs[i], " COLLATE ")
		if !shown {
			if c.collation.OID == defaultCollation {
				continue
			}
			name = `pg_catalog."default"`
		}
		lookups = append(lookups, step{sql: collationSQL, args: texts(name), row: func(v [][]byte) {
			*c.collation = pool.Collation{Name: string(v[0]), OID: uint32(integer(v[1]))}
		}})
	}
	if len(lookups) == 0 {
		return nil
	}
	return s.fly(ctx, flight{guard: lookups})
}
