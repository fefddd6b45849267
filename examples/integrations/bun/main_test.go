package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output: [{1 fig} {3 prune}]
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(_ *testing.T, sqlDB *sql.DB) conformance.Transact {
		db := bun.NewDB(sqlDB, pgdialect.New())
		return func(ctx context.Context, fn func(conformance.Tx) error) error {
			return db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
				return fn(conformance.Tx{
					Handle: tx.Tx,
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
	})
}

func TestBunsOwnHandleGetsAClearError(t *testing.T) {
	sqlDB, err := sql.Open("pgx", pgtest.URL(t))
	require.NoError(t, err)
	defer sqlDB.Close()
	_, err = pgtempsql.Upsert(t.Context(), bun.NewDB(sqlDB, pgdialect.New()), "products", []product{{}})
	require.ErrorContains(t, err, "for Bun")
}
