// Package shoptest has the tests that each ORM must pass on the shop's tables.
package shoptest

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// Review is a row of the table reviews.
type Review struct {
	ID        int64
	ProductID int64 `db:"product_id"`
	Stars     int32
}

// Lists is an ORM's ordinary way to do each job. None of it knows of pgtemp.
type Lists struct {
	// Create stores the reviews in one statement, and returns the id that each was given.
	Create func(ctx context.Context, reviews []Review) ([]int64, error)
	// Preload reads every product with its reviews, and returns those by their product's id.
	Preload func(ctx context.Context) (map[int64][]Review, error)
	// CountIn counts the products that have one of the ids.
	CountIn func(ctx context.Context, ids []int64) (int, error)
	// CountPairs counts the reviews that have one of the pairs of product_id and stars.
	CountPairs func(ctx context.Context, pairs [][]any) (int, error)
}

// RunLists gives the ORM long lists, straight to the server and behind PgBouncer. In the short
// form only the keys sent straight pass the limit of 65,535 parameters.
func RunLists(t *testing.T, open func(*testing.T, *sql.DB) Lists) {
	t.Helper()
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		runLists(t, pgtest.URL(t), pgtest.ShortOrSoak(66_000, 1_000_000), open)
	})
	t.Run("behind PgBouncer", func(t *testing.T) {
		t.Parallel()
		server := pgtest.Own(pgtest.NewServer())(t)
		bouncer := pgtest.Own(server.NewBouncer("transaction", 1))(t)
		url := pgtest.WithParam(bouncer.URL(), "default_query_exec_mode", "cache_describe")
		runLists(t, url, pgtest.ShortOrSoak(1000, 1_000_000), open)
	})
}

func runLists(t *testing.T, url string, keys int, open func(*testing.T, *sql.DB) Lists) {
	t.Helper()
	ctx := t.Context()
	products := pgtest.ShortOrSoak(500, 100_000)

	db, err := pgtempsql.Open(url)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(ctx, shop.Schema)
	require.NoError(t, err)
	_, err = db.ExecContext(ctx, "INSERT INTO products (name) SELECT 'p' || n FROM generate_series(1, $1::int) n", products)
	require.NoError(t, err)
	orm := open(t, db)

	// One for each product, in the reverse order, so that a misplaced id shows.
	reviews := make([]Review, products)
	for i := range reviews {
		reviews[i] = Review{ProductID: int64(products - i), Stars: int32(i % 5)}
	}
	t.Run("Create and Preload", func(t *testing.T) {
		ids, err := orm.Create(ctx, reviews)
		require.NoError(t, err)
		require.Len(t, ids, len(reviews))
		byProduct, err := orm.Preload(ctx)
		require.NoError(t, err)
		require.Len(t, byProduct, products)
		for i, want := range reviews {
			want.ID = ids[i]
			require.Equal(t, []Review{want}, byProduct[want.ProductID])
		}
	})
	t.Run("IN with keys", func(t *testing.T) {
		even := make([]int64, keys)
		for i := range even {
			even[i] = int64(2 * i)
		}
		n, err := orm.CountIn(ctx, even)
		require.NoError(t, err)
		require.Equal(t, products/2, n)
	})
	t.Run("IN with pairs", func(t *testing.T) {
		const fewestAlwaysFolded = 5001
		pairs := make([][]any, max(products, fewestAlwaysFolded))
		for i := range pairs {
			pairs[i] = []any{i + 1, 3}
		}
		n, err := orm.CountPairs(ctx, pairs)
		require.NoError(t, err)
		require.Equal(t, products/5, n)
	})
}
