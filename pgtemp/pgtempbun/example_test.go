package pgtempbun_test

import (
	"context"
	"fmt"
	"os"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempbun"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

type Product struct {
	ID    int64  `bun:",pk,autoincrement"`
	SKU   string `bun:",unique"`
	Price int
}

func Example() {
	ctx := context.Background()
	sqlDB, err := pgtempsql.Open(os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	db := bun.NewDB(sqlDB, pgdialect.New())
	defer db.Close()
	if err := db.ResetModel(ctx, (*Product)(nil)); err != nil {
		panic(err)
	}
	if _, err := db.NewInsert().Model(&Product{SKU: "fig", Price: 3}).Exec(ctx); err != nil {
		panic(err)
	}

	products := []Product{{SKU: "plum", Price: 2}, {SKU: "fig", Price: 4}}
	res, err := pgtempbun.Upsert(ctx, db, products, pgtemp.Key("sku"))
	if err != nil {
		panic(err)
	}
	fmt.Println(res.Inserted, "new,", res.Updated, "updated; ids", products[0].ID, products[1].ID)
	// Output: 1 new, 1 updated; ids 2 1
}
