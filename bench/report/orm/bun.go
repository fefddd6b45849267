package orm

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gopgtemp/go-pgtemp/bench"
)

// BunPairs counts the rows that match a list of pairs, which Bun writes as literals.
func BunPairs(size int) bench.Case {
	return onBothDrivers(fmt.Sprintf("Bun, IN with pairs/rows=%d", size), "", func(sqlDB *sql.DB) (cycle, error) {
		db := bun.NewDB(sqlDB, pgdialect.New())
		return func(ctx context.Context, n int) error {
			wanted := pairs(size, n)
			count, err := db.NewSelect().Table("orm_products").Where("(id, name) IN ?", bun.Tuple(wanted)).Count(ctx)
			return expect(count, len(wanted), err)
		}, nil
	})
}
