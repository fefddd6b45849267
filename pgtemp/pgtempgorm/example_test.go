package pgtempgorm_test

import (
	"fmt"
	"os"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempgorm"
)

type Product struct {
	gorm.Model
	SKU   string `gorm:"unique"`
	Price int
}

func Example() {
	db, err := gorm.Open(postgres.Open(os.Getenv("DATABASE_URL")))
	if err != nil {
		panic(err)
	}
	if err := db.AutoMigrate(&Product{}); err != nil {
		panic(err)
	}
	defer db.Exec("DROP TABLE products")
	db.Create(&Product{SKU: "fig", Price: 3})

	products := []Product{{SKU: "plum", Price: 2}, {SKU: "fig", Price: 4}}
	res, err := pgtempgorm.Upsert(db, products, pgtemp.Key("sku"))
	if err != nil {
		panic(err)
	}
	fmt.Println(res.Inserted, "new,", res.Updated, "updated; ids", products[0].ID, products[1].ID)
	// Output: 1 new, 1 updated; ids 2 1
}
