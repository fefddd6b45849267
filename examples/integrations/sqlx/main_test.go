package main

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop/shoptest"
	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output:
	// fig 5
	// fig 4
	// prune 3
}

func TestConformance(t *testing.T) { conformance.Run(t, transact) }
func TestLongLists(t *testing.T)   { shoptest.RunLists(t, lists) }
func TestSpans(t *testing.T)       { shoptest.RunSpans(t, transact) }

func transact(_ *testing.T, db *sql.DB) conformance.Transact {
	return conformance.Transacting(func(ctx context.Context) (*sqlx.Tx, error) { return sqlx.NewDb(db, "pgx").BeginTxx(ctx, nil) })
}

func lists(_ *testing.T, sqlDB *sql.DB) shoptest.Lists {
	db := sqlx.NewDb(sqlDB, "pgx")
	return shoptest.Lists{
		Create: func(ctx context.Context, reviews []shoptest.Review) (ids []int64, err error) {
			query, args, err := db.BindNamed("INSERT INTO reviews (product_id, stars) VALUES (:product_id, :stars) RETURNING id", reviews)
			if err != nil {
				return nil, err
			}
			err = db.SelectContext(ctx, &ids, query, args...)
			return ids, err
		},
		Preload: func(ctx context.Context) (map[int64][]shoptest.Review, error) {
			var ids []int64
			if err := db.SelectContext(ctx, &ids, "SELECT id FROM products"); err != nil {
				return nil, err
			}
			query, args, err := sqlx.In("SELECT * FROM reviews WHERE product_id IN (?)", ids)
			if err != nil {
				return nil, err
			}
			var reviews []shoptest.Review
			err = db.SelectContext(ctx, &reviews, db.Rebind(query), args...)
			byProduct := make(map[int64][]shoptest.Review)
			for _, review := range reviews {
				byProduct[review.ProductID] = append(byProduct[review.ProductID], review)
			}
			return byProduct, err
		},
		CountIn: func(ctx context.Context, ids []int64) (n int, err error) {
			query, args, err := sqlx.In("SELECT count(*) FROM products WHERE id IN (?)", ids)
			if err != nil {
				return 0, err
			}
			err = db.GetContext(ctx, &n, db.Rebind(query), args...)
			return n, err
		},
		CountPairs: func(ctx context.Context, pairs [][]any) (n int, err error) {
			var args []any
			for _, pair := range pairs {
				args = append(args, pair...)
			}
			query := "SELECT count(*) FROM reviews WHERE (product_id, stars) IN ((?, ?)" + strings.Repeat(", (?, ?)", len(pairs)-1) + ")"
			err = db.GetContext(ctx, &n, db.Rebind(query), args...)
			return n, err
		},
	}
}
