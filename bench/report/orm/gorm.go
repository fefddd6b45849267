package orm

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/gopgtemp/go-pgtemp/bench"
)

type product struct {
	ID      int64
	Name    string
	Reviews []review
}

type review struct {
	ID        int64
	ProductID int64
	Stars     int32
}

func (product) TableName() string { return "orm_products" }
func (review) TableName() string  { return "orm_reviews" }
func (stock) TableName() string   { return "orm_stock" }

func gormCase(name string, job func(db *gorm.DB, n int) error) bench.Case {
	return onBothDrivers("GORM, "+name, "", func(sqlDB *sql.DB) (cycle, error) {
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{Logger: logger.Discard})
		return func(ctx context.Context, n int) error { return job(db.WithContext(ctx), n) }, err
	})
}

// GORMKeys counts the rows whose key is in a list.
func GORMKeys(size int) bench.Case {
	return gormCase(fmt.Sprintf("IN with keys/rows=%d", size), func(db *gorm.DB, n int) error {
		ids := keys(size, n)
		var count int64
		err := db.Model(&product{}).Where("id IN ?", ids).Count(&count).Error
		return expect(count, len(ids), err)
	})
}

// GORMPairs counts the rows that match a list of pairs.
func GORMPairs(size int) bench.Case {
	return gormCase(fmt.Sprintf("IN with pairs/rows=%d", size), func(db *gorm.DB, n int) error {
		wanted := pairs(size, n)
		var count int64
		err := db.Model(&product{}).Where("(id, name) IN ?", wanted).Count(&count).Error
		return expect(count, len(wanted), err)
	})
}

// GORMUpsert writes rows of four columns, most of which are there already.
func GORMUpsert(size int) bench.Case {
	return gormCase(fmt.Sprintf("upsert/rows=%d", size), func(db *gorm.DB, n int) error {
		rows := stockRows(size, n)
		result := db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&rows)
		return expect(result.RowsAffected, len(rows), result.Error)
	})
}

// GORMPreload reads parents and their children.
func GORMPreload(size int) bench.Case {
	return gormCase(fmt.Sprintf("Preload/rows=%d", size), func(db *gorm.DB, n int) error {
		parents := len(keys(size, n))
		var found []product
		err := db.Where("id <= ?", parents).Preload("Reviews").Find(&found).Error
		var children int64
		for _, p := range found {
			children += int64(len(p.Reviews))
		}
		return expect(children, parents, err)
	})
}

// GORMShort reads one row.
func GORMShort() bench.Case {
	return gormCase("one row by key", func(db *gorm.DB, n int) error { return db.Take(&product{}, n%products+1).Error })
}

// GORMShortWrite updates one row, which GORM does in a transaction.
func GORMShortWrite() bench.Case {
	return gormCase("update of one row", func(db *gorm.DB, n int) error {
		result := db.Model(&review{}).Where("product_id = ?", n%products+1).Update("stars", 4)
		return expect(result.RowsAffected, 1, result.Error)
	})
}
