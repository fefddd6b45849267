package orm

import (
	"context"
	"database/sql"
	"fmt"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"

	"github.com/gopgtemp/go-pgtemp/bench"
)

// These cases call package sqlgraph as a generated client does, so that none need be kept here.

// EntKeys counts the rows whose key is in a list, as Query().Where(IDIn(…)).Count does.
func EntKeys(size int) bench.Case {
	return onBothDrivers(fmt.Sprintf("ent, IN with keys/rows=%d", size), "", func(db *sql.DB) (cycle, error) {
		driver := entsql.OpenDB(dialect.Postgres, db)
		return func(ctx context.Context, n int) error {
			ids := keys(size, n)
			spec := sqlgraph.NewQuerySpec("orm_products", nil, sqlgraph.NewFieldSpec("id", field.TypeInt64))
			spec.Predicate = entsql.FieldIn("id", ids...)
			count, err := sqlgraph.CountNodes(ctx, driver, spec)
			return expect(int64(count), len(ids), err)
		}, nil
	})
}

// EntInsert inserts rows of four columns, as CreateBulk does.
func EntInsert(size int) bench.Case {
	return onBothDrivers(fmt.Sprintf("ent, insert/rows=%d", size), emptyStock, func(db *sql.DB) (cycle, error) {
		driver := entsql.OpenDB(dialect.Postgres, db)
		return func(ctx context.Context, n int) error {
			var batch sqlgraph.BatchCreateSpec
			for _, row := range stockRows(size, n) {
				spec := sqlgraph.NewCreateSpec("orm_stock", sqlgraph.NewFieldSpec("id", field.TypeInt64))
				spec.ID.Value = row.ID
				spec.SetField("name", field.TypeString, row.Name)
				spec.SetField("quantity", field.TypeInt32, row.Quantity)
				spec.SetField("price", field.TypeFloat64, row.Price)
				batch.Nodes = append(batch.Nodes, spec)
			}
			return sqlgraph.BatchCreate(ctx, driver, &batch)
		}, nil
	})
}
