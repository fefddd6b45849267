package orm

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gopgtemp/go-pgtemp/bench"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempbun"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempgorm"
)

// ModelCases returns the cases that time an adapter's Upsert against its ORM's own, which is
// the contender Stdlib. Both run on pgx's driver, so that folding helps neither.
func ModelCases() []bench.Case {
	return []bench.Case{GORMModels(1000), GORMModels(100_000), BunModels(1000), BunModels(100_000)}
}

// item is a model for both ORMs.
type item struct {
	bun.BaseModel `bun:"table:orm_items" gorm:"-"`

	ID        int64 `bun:",pk,autoincrement"`
	Name      string
	Quantity  int32
	Price     float64
	UpdatedAt time.Time
}

func (item) TableName() string { return "orm_items" }

const itemSchema = `CREATE UNLOGGED TABLE IF NOT EXISTS orm_items (
	id bigserial PRIMARY KEY, name text, quantity int4, price float8, updated_at timestamptz)`

// upsertItems writes models, and returns how many rows that affected.
type upsertItems func(ctx context.Context, items []item) (int64, error)

// GORMModels times pgtempgorm.Upsert against Save.
func GORMModels(size int) bench.Case {
	return modelCase("GORM", size, func(sqlDB *sql.DB) (own, ours upsertItems, err error) {
		const batch = 5000 // one statement would pass the limit of 65,535 parameters
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{Logger: logger.Discard})
		own = func(ctx context.Context, items []item) (affected int64, err error) {
			err = db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
				for part := range slices.Chunk(items, batch) {
					result := tx.Save(&part)
					if result.Error != nil {
						return result.Error
					}
					affected += result.RowsAffected
				}
				return nil
			})
			return affected, err
		}
		ours = func(ctx context.Context, items []item) (int64, error) {
			result, err := pgtempgorm.Upsert(db.WithContext(ctx), items)
			return result.Inserted + result.Updated, err
		}
		return own, ours, err
	})
}

// BunModels times pgtempbun.Upsert against an insert with ON CONFLICT.
func BunModels(size int) bench.Case {
	return modelCase("Bun", size, func(sqlDB *sql.DB) (own, ours upsertItems, err error) {
		db := bun.NewDB(sqlDB, pgdialect.New())
		own = func(ctx context.Context, items []item) (int64, error) {
			result, err := db.NewInsert().Model(&items).On("CONFLICT (id) DO UPDATE").Exec(ctx)
			if err != nil {
				return 0, err
			}
			return result.RowsAffected()
		}
		ours = func(ctx context.Context, items []item) (int64, error) {
			result, err := pgtempbun.Upsert(ctx, db, items)
			return result.Inserted + result.Updated, err
		}
		return own, ours, nil
	})
}

func modelCase(orm string, size int, open func(*sql.DB) (own, ours upsertItems, err error)) bench.Case {
	contender := func(name string) bench.Contender {
		return bench.Contender{Name: name, Open: func(ctx context.Context, url string) (*bench.Runner, error) {
			db, err := sql.Open("pgx", url)
			if err != nil {
				return nil, err
			}
			upsert, ours, err := open(db)
			if err == nil {
				_, err = db.ExecContext(ctx, itemSchema)
			}
			if err != nil {
				db.Close()
				return nil, err
			}
			if name == bench.Ours {
				upsert = ours
			}
			return bench.SQLRunner(db, func(ctx context.Context, _, n int) error {
				items := itemRows(size, n)
				affected, err := upsert(ctx, items)
				return expect(affected, len(items), err)
			}), nil
		}}
	}
	return bench.Case{
		Name:       fmt.Sprintf("%s, upsert of models/rows=%d", orm, size),
		Contenders: []bench.Contender{contender(Stdlib), contender(bench.Ours)},
	}
}

// itemRows returns as many models as keys would, most of which are stored already. Their ids
// are distinct at any size, and in no order.
func itemRows(size, n int) []item {
	const prime = 7919
	now := time.Now()
	items := make([]item, size*3/4+n*prime%max(size/2, 1))
	for i := range items {
		items[i] = item{ID: int64(i*prime%(2*size) + 1), Name: "a product", Quantity: int32(n), Price: 1.5, UpdatedAt: now}
	}
	return items
}
