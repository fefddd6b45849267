package pgtemp_test

import (
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func ExampleSync() {
	pool := shop()
	defer pool.Close()
	_, err := pool.Exec(ctx, "ALTER TABLE items ADD supplier int DEFAULT 7, ADD gone_at timestamptz")
	check(err)

	type item struct {
		ID       int64
		Supplier int
		Price    string
	}
	feed := []item{{1, 7, "2.00"}, {2, 7, "3.50"}, {4, 7, "1"}}
	result, err := pgtemp.Sync(ctx, pool, "items", feed,
		pgtemp.Within("t.supplier = $1", 7), pgtemp.SoftDelete("gone_at"), pgtemp.SkipUnchanged())
	fmt.Printf("%+v %v\n", result, err)
	// Output: {Inserted:1 Updated:1 Deleted:1 Skipped:1} <nil>
}

func ExampleInsert() {
	pool := shop()
	defer pool.Close()
	_, err := pool.Exec(ctx, `DROP TABLE IF EXISTS cart_lines, carts; CREATE TABLE carts (id serial PRIMARY KEY, customer text);
		CREATE TABLE cart_lines (cart_id int REFERENCES carts, sku text)`)
	check(err)

	type cart struct {
		ID       int64
		Customer string
		SKUs     []string `db:"-"`
	}
	type line struct {
		CartID int64
		SKU    string
	}
	carts := []cart{{Customer: "Ann", SKUs: []string{"fig", "pear"}}, {Customer: "Bo", SKUs: []string{"plum"}}}
	var lines []line
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := pgtemp.Insert(ctx, tx, "carts", carts, pgtemp.Returning("id")); err != nil {
			return err
		}
		for _, c := range carts {
			for _, sku := range c.SKUs {
				lines = append(lines, line{c.ID, sku})
			}
		}
		_, err := pgtemp.Insert(ctx, tx, "cart_lines", lines)
		return err
	})
	fmt.Println(lines, err)
	// Output: [{1 fig} {1 pear} {2 plum}] <nil>
}

func ExampleUpdate() {
	pool := shop()
	defer pool.Close()

	type offer struct {
		SKU   string
		Price float64
	}
	offers := []offer{{"fig", 1.5}, {"pear", 9}, {"sloe", 1}}
	result, err := pgtemp.Update(ctx, pool, "items", offers, pgtemp.Key("sku"), pgtemp.Where("excluded.price < t.price"))
	fmt.Printf("%+v %v\n", result, err)
	// Output: {Inserted:0 Updated:1 Deleted:0 Skipped:2} <nil>
}

func ExampleDelete() {
	pool := shop()
	defer pool.Close()

	result, err := pgtemp.Delete(ctx, pool, "items", []int64{1, 3, 9})
	fmt.Printf("%+v %v\n", result, err)
	// Output: {Inserted:0 Updated:0 Deleted:2 Skipped:1} <nil>
}
