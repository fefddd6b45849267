package orm

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jmoiron/sqlx"

	"github.com/gopgtemp/go-pgtemp/bench"
)

const emptyStock = "TRUNCATE orm_stock"

// SqlxKeys counts the rows whose key is in a list.
func SqlxKeys(size int) bench.Case {
	return onBothDrivers(fmt.Sprintf("sqlx, IN with keys/rows=%d", size), "", func(sqlDB *sql.DB) (cycle, error) {
		db := sqlx.NewDb(sqlDB, "pgx")
		return func(ctx context.Context, n int) error {
			ids := keys(size, n)
			query, args, err := sqlx.In("SELECT count(*) FROM orm_products WHERE id IN (?)", ids)
			if err != nil {
				return err
			}
			var count int64
			err = db.GetContext(ctx, &count, db.Rebind(query), args...)
			return expect(count, len(ids), err)
		}, nil
	})
}

// SqlxInsert inserts rows of four columns.
func SqlxInsert(size int) bench.Case {
	return onBothDrivers(fmt.Sprintf("sqlx, insert/rows=%d", size), emptyStock, func(sqlDB *sql.DB) (cycle, error) {
		db := sqlx.NewDb(sqlDB, "pgx")
		return func(ctx context.Context, n int) error {
			rows := stockRows(size, n)
			result, err := db.NamedExecContext(ctx, "INSERT INTO orm_stock (id, name, quantity, price) VALUES (:id, :name, :quantity, :price)", rows)
			if err != nil {
				return err
			}
			count, err := result.RowsAffected()
			return expect(count, len(rows), err)
		}, nil
	})
}
