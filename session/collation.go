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

// collationNameSQL names a pg_collation row so that it means the same under any search path.
const collationNameSQL = `format('%s.%I', collnamespace::regnamespace, collname)`

const collationSQL = "SELECT " + collationNameSQL + ", oid FROM pg_collation WHERE oid = $1::regcollation"

// deriveCollations gives each column the collation that it has in the query. The protocol
// does not describe collations, and pg_collation_for would run a data change. But the planner
// folds a strict call on NULL to a constant with the column's collation, which EXPLAIN prints.
func (s *Session) deriveCollations(ctx context.Context, lay *layout, sql string, args []any) error {
	var columns []int
	for i, t := range lay.types {
		if t.collation.OID != 0 && lay.fields[i].Type == "" {
			columns = append(columns, i)
		}
	}
	if len(columns) == 0 {
		return nil
	}
	nulls := list(columns, func(_, i int) string {
		return "pg_catalog.textcat(" + quote(lay.spec.Columns[i].Name) + "::pg_catalog.text, NULL)"
	})
	var plans [1]struct{ Plan struct{ Output []string } }
	err := s.Run(ctx, "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) "+sqltext.SelectResult(sql, nulls, s.backslashes()), args,
		func(text string) error { return s.conn.QueryRow(ctx, noLoadBalance+text, args...).Scan(&plans) })
	if err != nil {
		return err
	}
	outputs := plans[0].Plan.Output
	if len(outputs) != len(columns) {
		return fmt.Errorf("pgtemp: EXPLAIN shows the collations of %d columns, not %d", len(outputs), len(columns))
	}
	var lookups []step
	for n, i := range columns {
		_, name, shown := strings.Cut(outputs[n], " COLLATE ")
		if !shown {
			if lay.types[i].collation.OID == defaultCollation {
				continue
			}
			name = `pg_catalog."default"`
		}
		lookups = append(lookups, step{sql: collationSQL, args: texts(name), row: func(v [][]byte) {
			own := *lay.types[i] // the cached type serves other columns too
			own.collation = pool.Collation{Name: string(v[0]), OID: uint32(integer(v[1]))}
			lay.types[i] = &own
		}})
	}
	if len(lookups) == 0 {
		return nil
	}
	return s.fly(ctx, flight{guard: lookups})
}
