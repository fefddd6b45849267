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

// Product has many reviews.
type Product struct {
	ID      int64
	Name    string
	Reviews []Review
}

// Review belongs to a product.
type Review struct {
	ID        int64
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
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}))
	if err != nil {
		return err
	}
	var found []Product
	err = db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if _, err := pgtempsql.Upsert(ctx, tx.Statement.ConnPool, "products", []rename{{3, "prune"}}); err != nil {
			return err
		}
		t, err := pgtempsql.Load(ctx, tx.Statement.ConnPool, []int64{1, 3}, pgtemp.As("id"))
		if err != nil {
			return err
		}
		return tx.Joins("JOIN " + t.SQL() + " k USING (id)").Preload("Reviews").Order("id").Find(&found).Error
	})
	for _, p := range found {
		fmt.Println(p.Name, len(p.Reviews))
	}
	return err
}
