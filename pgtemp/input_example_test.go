package pgtemp_test

import (
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func ExampleExec() {
	pool := shop()
	defer pool.Close()

	type change struct {
		SKU   string
		Price string // numeric, because that is what it is assigned to
	}
	changes := []change{{"fig", "2.50"}, {"plum", "4"}}
	tag, err := pgtemp.Exec(ctx, pool, changes,
		"UPDATE items i SET price = k.price FROM "+pgtemp.Input+" k WHERE i.sku = k.sku")
	fmt.Println(tag, err)
	// Output: UPDATE 2 <nil>
}

func ExampleOrdinal() {
	pool := shop()
	defer pool.Close()

	rows, _ := pgtemp.Query(ctx, pool, []int64{3, 1, 2},
		"SELECT sku FROM "+pgtemp.Input+" k JOIN items USING (id) ORDER BY k.n",
		pgtemp.As("id"), pgtemp.Ordinal("n"))
	skus, err := pgx.CollectRows(rows, pgx.RowTo[string])
	fmt.Println(skus, err)
	// Output: [plum fig pear] <nil>
}

func ExampleRows() {
	pool := shop()
	defer pool.Close()

	wanted := []int64{1, 2, 3}
	recalled := []string{"pear"}
	rows, _ := pgtemp.Query(ctx, pool, wanted,
		"SELECT sku FROM items WHERE id IN "+pgtemp.Input+" AND sku NOT IN $1 AND price < $2",
		pgtemp.Rows(recalled), 4)
	skus, err := pgx.CollectRows(rows, pgx.RowTo[string])
	fmt.Println(skus, err)
	// Output: [fig] <nil>
}

func ExampleLike() {
	pool := shop()
	defer pool.Close()

	type offer struct {
		SKU   string
		Price string
	}
	feed := []offer{{"fig", "1.999"}, {"pear", "10"}}
	var changed string
	err := pgtemp.BeginTxFunc(ctx, pool, pgx.TxOptions{}, func(tx pgx.Tx) error {
		t, err := pgtemp.Load(ctx, tx, feed, pgtemp.Like("items")) // price is numeric(8,2)
		if err != nil {
			return err
		}
		return tx.QueryRow(ctx, "SELECT sku FROM items i JOIN "+t.SQL()+" f USING (sku) WHERE f.price <> i.price").Scan(&changed)
	})
	fmt.Println(changed, err)
	// Output: pear <nil>
}

func ExampleQuery_dates() {
	pool := shop()
	defer pool.Close()
	_, err := pool.Exec(ctx, "DROP TABLE IF EXISTS holidays; CREATE TABLE holidays AS SELECT date '2024-12-25' AS day, 'Christmas' AS name")
	check(err)

	honolulu := time.FixedZone("HST", -10*60*60)
	days := []time.Time{time.Date(2024, 12, 25, 23, 0, 0, 0, honolulu)} // 26 December in UTC
	rows, _ := pgtemp.Query(ctx, pool, days, "SELECT name FROM holidays WHERE day IN "+pgtemp.Input)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	fmt.Println(names, err)
	// Output: [Christmas] <nil>
}
