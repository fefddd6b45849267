// Package orm times unchanged ORM code on pgtempsql's driver against the same code on pgx's.
package orm

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// Stdlib names the contender on pgx's driver. The other is bench.Ours.
const Stdlib = "stdlib"

// Cases returns every case. Each makes its own tables.
func Cases() []bench.Case {
	return []bench.Case{
		GORMKeys(10_000), GORMPairs(1000), GORMUpsert(1000), GORMPreload(10_000), GORMShort(), GORMShortWrite(),
		BunPairs(200), BunPairs(1000), EntKeys(10_000), EntInsert(1000), SqlxKeys(10_000), SqlxInsert(1000), Short(),
	}
}

// products is the number of rows in that table. Each has one review, with its id.
const products = 100_000

// The tables are unlogged, so that the disk's noise stays out of the figures.
var schema = fmt.Sprintf(`
CREATE UNLOGGED TABLE IF NOT EXISTS orm_products AS SELECT n::int8 AS id, 'p' || n AS name FROM generate_series(1, %d) n;
CREATE UNIQUE INDEX IF NOT EXISTS orm_products_id ON orm_products (id);
CREATE UNLOGGED TABLE IF NOT EXISTS orm_reviews AS SELECT id, id AS product_id, 5 AS stars FROM orm_products;
CREATE INDEX IF NOT EXISTS orm_reviews_product ON orm_reviews (product_id);
CREATE UNLOGGED TABLE IF NOT EXISTS orm_stock (id int8 PRIMARY KEY, name text, quantity int4, price float8);
ANALYZE orm_products, orm_reviews`, products)

type stock struct {
	ID       int64
	Name     string
	Quantity int32
	Price    float64
}

// cycle does a job once. n differs from one call to the next.
type cycle func(ctx context.Context, n int) error

// onBothDrivers makes a case of a job. before, unless it is empty, runs untimed ahead of each cycle.
func onBothDrivers(name, before string, open func(*sql.DB) (cycle, error)) bench.Case {
	contender := func(name string, openDB func(*pgx.ConnConfig) *sql.DB) bench.Contender {
		return bench.Contender{Name: name, Open: func(ctx context.Context, url string) (*bench.Runner, error) {
			config, err := pgx.ParseConfig(url)
			if err != nil {
				return nil, err
			}
			db := openDB(config)
			runner, err := newRunner(ctx, db, before, open)
			if err != nil {
				db.Close()
			}
			return runner, err
		}}
	}
	return bench.Case{Name: name, Contenders: []bench.Contender{
		contender(Stdlib, func(config *pgx.ConnConfig) *sql.DB { return stdlib.OpenDB(*config) }),
		contender(bench.Ours, func(config *pgx.ConnConfig) *sql.DB { return sql.OpenDB(pgtempsql.NewConnector(config)) }),
	}}
}

func newRunner(ctx context.Context, db *sql.DB, before string, open func(*sql.DB) (cycle, error)) (*bench.Runner, error) {
	if _, err := db.ExecContext(ctx, schema); err != nil {
		return nil, err
	}
	job, err := open(db)
	if err != nil {
		return nil, err
	}
	runner := bench.SQLRunner(db, func(ctx context.Context, _, n int) error { return job(ctx, n) })
	if before != "" {
		runner.Before = func(ctx context.Context) error {
			_, err := db.ExecContext(ctx, before)
			return err
		}
	}
	return runner, nil
}

// keys returns distinct ids of products. As in an application, their number varies: by
// half either side of size, in an order that takes size cycles to repeat.
func keys(size, n int) []int64 {
	const prime = 7919
	ids := make([]int64, size/2+n*prime%size)
	for i := range ids {
		ids[i] = int64(i*prime%products + 1)
	}
	return ids
}

// pairs returns the id and the name of each product that keys would.
func pairs(size, n int) (all [][]any) {
	for _, id := range keys(size, n) {
		all = append(all, []any{id, "p" + strconv.FormatInt(id, 10)})
	}
	return all
}

func stockRows(size, n int) []stock {
	ids := keys(size, n)
	rows := make([]stock, len(ids))
	for i, id := range ids {
		rows[i] = stock{ID: id, Name: "a product", Quantity: int32(n), Price: 1.5}
	}
	return rows
}

// expect returns err, or else an error if a count is wrong.
func expect(got int64, want int, err error) error {
	if err == nil && got != int64(want) {
		return fmt.Errorf("got %d rows, want %d", got, want)
	}
	return err
}

// Short reads one row through database/sql alone, where the driver's own cost shows most.
func Short() bench.Case {
	return onBothDrivers("database/sql, one row by key", "", func(db *sql.DB) (cycle, error) {
		return func(ctx context.Context, n int) error {
			var name string
			return db.QueryRowContext(ctx, "SELECT name FROM orm_products WHERE id = $1", n%products+1).Scan(&name)
		}, nil
	})
}
