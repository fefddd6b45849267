// Package shop is the database that the examples share.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver that pgtemp needs
)

// Main runs an example on $DATABASE_URL, with a table of three products that it drops afterwards.
func Main(example func(ctx context.Context, db *sql.DB) error) {
	if err := run(context.Background(), example); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, example func(context.Context, *sql.DB) error) error {
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, `CREATE TABLE products (id int8 PRIMARY KEY, name text NOT NULL);
		INSERT INTO products VALUES (1, 'fig'), (2, 'pear'), (3, 'plum')`)
	if err != nil {
		return err
	}
	err = example(ctx, db)
	_, dropErr := db.ExecContext(ctx, "DROP TABLE products")
	return errors.Join(err, dropErr)
}
