// This example uses pgtemp inside a Bun transaction.
package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// Product has many reviews.
type Product struct {
	ID      int64 `bun:",pk,autoincrement"`
	Name    string
	Reviews []Review `bun:"rel:has-many,join:id=product_id"`
}

// Review belongs to a product.
type Review struct {
	ID        int64 `bun:",pk,autoincrement"`
	ProductID int64
	Stars     int32
}

type rename struct {
	ID   int64
	Name string
}

func main() { shop.Main(example) }

// example gets its database from pgtempsql.Open.
func example(ctx context.Context, sqlDB *sql.DB) error {
	db := bun.NewDB(sqlDB, pgdialect.New())
	var found []Product
	err := db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := pgtempsql.Upsert(ctx, tx, "products", []rename{{3, "prune"}}); err != nil {
			return err
		}
		t, err := pgtempsql.Load(ctx, tx, []int64{1, 3}, pgtemp.As("id"))
		if err != nil {
			return err
		}
		return tx.NewSelect().Model(&found).Join("JOIN ? k USING (id)", bun.Safe(t.SQL())).Relation("Reviews").Order("id").Scan(ctx)
	})
	for _, p := range found {
		fmt.Println(p.Name, len(p.Reviews))
	}
	return err
}
