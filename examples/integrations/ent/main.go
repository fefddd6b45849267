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

type product struct {
	ID   int64
	Name string
}

func main() { shop.Main(example) }

func open(db *sql.DB) *ent.Client {
	return ent.NewClient(ent.Driver(entsql.OpenDB(dialect.Postgres, db)))
}

func example(ctx context.Context, sqlDB *sql.DB) error {
	tx, err := open(sqlDB).Tx(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := pgtempsql.Upsert(ctx, tx, "products", []product{{3, "prune"}}); err != nil {
		return err
	}
	var found []*ent.Product
	err = pgtempsql.WithTx(ctx, tx, []int64{1, 3}, func(t *pgtemp.Table) (err error) {
		wanted := func(s *entsql.Selector) { s.Where(entsql.ExprP("id IN (TABLE " + t.SQL() + ")")) }
		found, err = tx.Product.Query().Where(wanted).Order(ent.Asc("id")).All(ctx)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Println(found)
	return tx.Commit()
}
