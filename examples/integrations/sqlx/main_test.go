package main

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output: [{1 fig} {3 prune}]
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(_ *testing.T, db *sql.DB) conformance.Transact {
		return conformance.Transacting(func(ctx context.Context) (*sqlx.Tx, error) { return sqlx.NewDb(db, "pgx").BeginTxx(ctx, nil) })
	})
}
