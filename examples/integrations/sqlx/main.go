// This example uses pgtemp inside a sqlx transaction.
package main

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

type product struct {
	ID   int64
	Name string
}

type review struct {
	Stars   int32
	Product product
}

const reviewsOf = `SELECT r.stars, p.id AS "product.id", p.name AS "product.name"
	FROM reviews r JOIN products p ON p.id = r.product_id`

func main() { shop.Main(example) }

// example gets its database from pgtempsql.Open.
func example(ctx context.Context, sqlDB *sql.DB) error {
	tx, err := sqlx.NewDb(sqlDB, "pgx").BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := pgtempsql.Upsert(ctx, tx, "products", []product{{3, "prune"}}); err != nil {
		return err
	}
	t, err := pgtempsql.Load(ctx, tx, []int64{1, 3}, pgtemp.As("id"))
	if err != nil {
		return err
	}
	var found []review
	err = tx.SelectContext(ctx, &found, reviewsOf+" JOIN "+t.SQL()+" k ON k.id = p.id ORDER BY r.id")
	if err != nil {
		return err
	}
	for _, r := range found {
		fmt.Println(r.Product.Name, r.Stars)
	}
	return tx.Commit()
}
