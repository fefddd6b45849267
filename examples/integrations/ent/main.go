// This example uses pgtemp inside an ent transaction. The client must be generated
// with --feature sql/execquery.
package main

import (
	"context"
	"database/sql"
	"fmt"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/ent/ent"
	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func main() { shop.Main(example) }

func open(sqlDB *sql.DB) *ent.Client {
	return ent.NewClient(ent.Driver(entsql.OpenDB(dialect.Postgres, sqlDB)))
}

// example gets its database from pgtempsql.Open.
func example(ctx context.Context, sqlDB *sql.DB) error {
	tx, err := open(sqlDB).Tx(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := pgtempsql.Upsert(ctx, tx, "products", []*ent.Product{{ID: 3, Name: "prune"}}); err != nil {
		return err
	}
	t, err := pgtempsql.Load(ctx, tx, []int64{1, 3}, pgtemp.As("id"))
	if err != nil {
		return err
	}
	wanted := func(s *entsql.Selector) { s.Where(entsql.ExprP("id IN (TABLE " + t.SQL() + ")")) }
	found, err := tx.Product.Query().Where(wanted).WithReviews().Order(ent.Asc("id")).All(ctx)
	if err != nil {
		return err
	}
	for _, p := range found {
		fmt.Println(p.Name, len(p.Edges.Reviews))
	}
	return tx.Commit()
}
