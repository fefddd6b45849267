// This example gives leases to a connection layer of its own, with packages session and rowset.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/session"
)

func main() { shop.Main(example) }

func example(ctx context.Context, _ *sql.DB) error {
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	s := newStore(conn, os.Stdout)
	defer func() { _ = s.close(ctx) }()

	if err := s.exec(ctx, "begin", "BEGIN"); err != nil {
		return err
	}
	wanted, err := stage(ctx, s, "basket", []int64{1, 3})
	if err != nil {
		return err
	}
	defer wanted.Release()
	query := "SELECT name FROM products JOIN " + wanted.SQL() + " k ON k.value = id ORDER BY id"
	names, err := list[string](ctx, s, "names", query)
	if err != nil {
		return err
	}
	fmt.Println(names)

	// The session sees the rollback, so the same query is refused and does not read an empty table.
	if err := s.exec(ctx, "rollback", "ROLLBACK"); err != nil {
		return err
	}
	_, err = list[string](ctx, s, "names", query)
	var lost *session.LostError
	if !errors.As(err, &lost) {
		return err
	}
	fmt.Println(lost.Owner, "lost its rows:", lost.Cause == session.CauseRollback)
	return nil
}
