package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output: [{1 fig} {3 prune}]
}

func TestConformance(t *testing.T) { conformance.Run(t, adapter(false)) }

func TestConformanceWithPrepareStmt(t *testing.T) { conformance.Run(t, adapter(true)) }

func adapter(prepare bool) func(*testing.T, *sql.DB) conformance.Transact {
	return func(t *testing.T, sqlDB *sql.DB) conformance.Transact {
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: sqlDB}), &gorm.Config{PrepareStmt: prepare})
		require.NoError(t, err)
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
}
