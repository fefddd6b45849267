package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop/shoptest"
	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output:
	// fig 2
	// prune 1
}

func TestConformance(t *testing.T) {
	eachSetUp(t, func(t *testing.T, s setUp) { conformance.Run(t, s.transact) })
}

func TestLongLists(t *testing.T) {
	eachSetUp(t, func(t *testing.T, s setUp) { shoptest.RunLists(t, s.lists) })
}

func TestSpans(t *testing.T) {
	eachSetUp(t, func(t *testing.T, s setUp) { shoptest.RunSpans(t, s.transact) })
}

func TestAutoMigrate(t *testing.T) {
	eachSetUp(t, func(t *testing.T, s setUp) {
		sqlDB, err := pgtempsql.Open(pgtest.URL(t))
		require.NoError(t, err)
		defer sqlDB.Close()
		for range 2 { // the second reads the columns that the first made
			require.NoError(t, s.open(t, sqlDB).AutoMigrate(&Product{}, &Review{}))
		}
	})
}

type setUp struct{ prepareStmt bool }

func eachSetUp(t *testing.T, test func(*testing.T, setUp)) {
	t.Parallel()
	for name, s := range map[string]setUp{"default": {}, "PrepareStmt": {prepareStmt: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func (s setUp) open(t *testing.T, sqlDB *sql.DB) *gorm.DB {
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{PrepareStmt: s.prepareStmt, Logger: logger.Discard})
	require.NoError(t, err)
	return db
}

func (s setUp) transact(t *testing.T, sqlDB *sql.DB) conformance.Transact {
	db := s.open(t, sqlDB)
	return func(ctx context.Context, fn func(conformance.Tx) error) error {
		return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			return fn(conformance.Tx{
				Handle: tx.Statement.ConnPool,
				Int: func(query string) (n int64, err error) {
					err = tx.Raw(query).Scan(&n).Error
					return n, err
				},
				Savepoint: func(name string) (func() error, error) {
					return func() error { return tx.RollbackTo(name).Error }, tx.SavePoint(name).Error
				},
			})
		})
	}
}

func (s setUp) lists(t *testing.T, sqlDB *sql.DB) shoptest.Lists {
	db := s.open(t, sqlDB)
	count := func(query *gorm.DB) (int, error) {
		var n int64
		err := query.Count(&n).Error
		return int(n), err
	}
	return shoptest.Lists{
		Create: func(ctx context.Context, reviews []shoptest.Review) (ids []int64, err error) {
			models := make([]Review, len(reviews))
			for i, review := range reviews {
				models[i] = Review(review)
			}
			err = db.WithContext(ctx).Create(&models).Error
			for _, model := range models {
				ids = append(ids, model.ID)
			}
			return ids, err
		},
		Preload: func(ctx context.Context) (map[int64][]shoptest.Review, error) {
			var products []Product
			err := db.WithContext(ctx).Preload("Reviews").Find(&products).Error
			byProduct := make(map[int64][]shoptest.Review)
			for _, p := range products {
				for _, review := range p.Reviews {
					byProduct[p.ID] = append(byProduct[p.ID], shoptest.Review(review))
				}
			}
			return byProduct, err
		},
		CountIn: func(ctx context.Context, ids []int64) (int, error) {
			return count(db.WithContext(ctx).Model(&Product{}).Where("id IN ?", ids))
		},
		CountPairs: func(ctx context.Context, pairs [][]any) (int, error) {
			return count(db.WithContext(ctx).Model(&Review{}).Where("(product_id, stars) IN ?", pairs))
		},
	}
}
