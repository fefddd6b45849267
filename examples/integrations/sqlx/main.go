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

func main() { shop.Main(example) }

func example(ctx context.Context, sqlDB *sql.DB) error {
	tx, err := sqlx.NewDb(sqlDB, "pgx").BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	if _, err := pgtempsql.Upsert(ctx, tx, "products", []product{{3, "prune"}}); err != nil {
		return err
	}
	var found []product
	err = pgtempsql.WithTx(ctx, tx, []int64{1, 3}, func(t *pgtemp.Table) error {
		return tx.SelectContext(ctx, &found, "SELECT id, name FROM products JOIN "+t.SQL()+" k(id) USING (id) ORDER BY id")
	})
	if err != nil {
		return err
	}
	fmt.Println(found)
	return tx.Commit()
}
