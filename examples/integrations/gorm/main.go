// This example uses pgtemp inside a GORM transaction.
package main

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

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
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{PrepareStmt: true})
	if err != nil {
		return err
	}
	var found []product
	err = db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if _, err := pgtempsql.Upsert(ctx, tx.Statement.ConnPool, "products", []product{{3, "prune"}}); err != nil {
			return err
		}
		return pgtempsql.WithTx(ctx, tx.Statement.ConnPool, []int64{1, 3}, func(t *pgtemp.Table) error {
			return tx.Joins("JOIN " + t.SQL() + " k ON k.value = id").Order("id").Find(&found).Error
		})
	})
	fmt.Println(found)
	return err
}
