package pgtempsql_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func ExampleWith() {
	ctx := context.Background()
	db, err := pgtempsql.Open(os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer db.Close()

	var total int
	err = pgtempsql.With(ctx, db, []int64{1, 2, 3}, func(tx *sql.Tx, t *pgtemp.Table) error {
		return tx.QueryRowContext(ctx, "SELECT sum(id) FROM "+t.SQL()).Scan(&total)
	}, pgtemp.As("id"))
	fmt.Println(total, err)
	// Output: 6 <nil>
}

func ExampleLoad() {
	ctx := context.Background()
	db, err := pgtempsql.Open(os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer db.Close()

	var total int
	err = pgtempsql.BeginTxFunc(ctx, db, nil, func(tx *sql.Tx) error {
		t, err := pgtempsql.Load(ctx, tx, []int64{1, 2, 3}, pgtemp.As("id"))
		if err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT sum(id) FROM "+t.SQL()).Scan(&total)
	})
	fmt.Println(total, err)
	// Output: 6 <nil>
}
