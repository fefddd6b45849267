package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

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

func TestConformance(t *testing.T) { conformance.Run(t, transact) }
func TestLongLists(t *testing.T)   { shoptest.RunLists(t, lists) }
func TestSpans(t *testing.T)       { shoptest.RunSpans(t, transact) }

func TestBunsOwnHandleOnStdlibGetsAClearError(t *testing.T) {
	sqlDB, err := sql.Open("pgx", pgtest.URL(t))
	require.NoError(t, err)
	defer sqlDB.Close()
	_, err = pgtempsql.Upsert(t.Context(), bun.NewDB(sqlDB, pgdialect.New()), "products", []rename{{}})
	require.ErrorContains(t, err, "for Bun")
}

func transact(_ *testing.T, sqlDB *sql.DB) conformance.Transact {
	db := bun.NewDB(sqlDB, pgdialect.New())
	return func(ctx context.Context, fn func(conformance.Tx) error) error {
		return db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			return fn(conformance.Tx{
				Handle:      tx,
				Unformatted: tx.Tx,
				Int: func(query string) (n int64, err error) {
					err = tx.NewRaw(query).Scan(ctx, &n)
					return n, err
				},
				Savepoint: func(string) (func() error, error) {
					nested, err := tx.BeginTx(ctx, nil)
					return nested.Rollback, err
				},
			})
		})
	}
}

func lists(_ *testing.T, sqlDB *sql.DB) shoptest.Lists {
	db := bun.NewDB(sqlDB, pgdialect.New())
	count := func(ctx context.Context, query *bun.SelectQuery) (int, error) {
		n, err := query.Count(ctx)
		return int(n), err
	}
	return shoptest.Lists{
		Create: func(ctx context.Context, reviews []shoptest.Review) (ids []int64, err error) {
			models := make([]Review, len(reviews))
			for i, review := range reviews {
				models[i] = Review(review)
			}
			_, err = db.NewInsert().Model(&models).Exec(ctx)
			for _, model := range models {
				ids = append(ids, model.ID)
			}
			return ids, err
		},
		Preload: func(ctx context.Context) (map[int64][]shoptest.Review, error) {
			var products []Product
			err := db.NewSelect().Model(&products).Relation("Reviews").Scan(ctx)
			byProduct := make(map[int64][]shoptest.Review)
			for _, p := range products {
				for _, review := range p.Reviews {
					byProduct[p.ID] = append(byProduct[p.ID], shoptest.Review(review))
				}
			}
			return byProduct, err
		},
		CountIn: func(ctx context.Context, ids []int64) (int, error) {
			return count(ctx, db.NewSelect().Model((*Product)(nil)).Where("id IN (?)", bun.List(ids)))
		},
		CountPairs: func(ctx context.Context, pairs [][]any) (int, error) {
			tuples := make([]bun.TupleValues, len(pairs))
			for i, pair := range pairs {
				tuples[i] = bun.Tuple(pair)
			}
			return count(ctx, db.NewSelect().Model((*Review)(nil)).Where("(product_id, stars) IN (?)", bun.List(tuples)))
		},
	}
}
