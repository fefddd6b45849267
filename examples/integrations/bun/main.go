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

type product struct {
	ID   int64 `bun:",pk"`
	Name string
}

func main() { shop.Main(example) }

func example(ctx context.Context, sqlDB *sql.DB) error {
	db := bun.NewDB(sqlDB, pgdialect.New())
	var found []product
	err := db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := pgtempsql.Upsert(ctx, tx.Tx, "products", []product{{3, "prune"}}); err != nil {
			return err
		}
		return pgtempsql.WithTx(ctx, tx.Tx, []int64{1, 3}, func(t *pgtemp.Table) error {
			return tx.NewSelect().Model(&found).Join("JOIN ? k ON k.value = id", bun.Safe(t.SQL())).Order("id").Scan(ctx)
		})
	})
	fmt.Println(found)
	return err
}
