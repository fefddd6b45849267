// Hello is the program in the README.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type fruit struct {
	Name  string
	Stock int32
}

func main() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer pool.Close()
	_, err = pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS fruit (name text PRIMARY KEY, stock int)")
	check(err)

	_, err = pgtemp.Upsert(ctx, pool, "fruit", []fruit{{"fig", 9}, {"pear", 4}, {"plum", 1}})
	check(err)

	sold := []fruit{{"fig", 2}, {"plum", 1}}
	check(pgtemp.With(ctx, pool, sold, func(tx pgx.Tx, t *pgtemp.Table) error {
		_, err := tx.Exec(ctx, "UPDATE fruit f SET stock = f.stock - s.stock FROM "+t.SQL()+" s WHERE s.name = f.name")
		return err
	}, pgtemp.Like("fruit")))

	rows, _ := pgtemp.Query(ctx, pool, []string{"fig", "plum"},
		"SELECT name, stock FROM fruit JOIN "+pgtemp.Input+" k USING (name) ORDER BY name", pgtemp.As("name"))
	fmt.Println(pgx.CollectRows(rows, pgx.RowToStructByName[fruit])) // [{fig 7} {plum 0}] <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
