package main

import (
	"context"
	"database/sql"
	"testing"

	entsql "entgo.io/ent/dialect/sql"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/ent/ent"
	"github.com/gopgtemp/go-pgtemp/examples/integrations/ent/ent/product"
	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop/shoptest"
	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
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

func TestGeneratedStructsAreRows(t *testing.T) {
	db, err := pgtempsql.Open(pgtest.URL(t))
	require.NoError(t, err)
	defer db.Close()
	fig := &ent.Product{ID: 1, Name: "fig"}
	fig.Edges.Reviews = []*ent.Review{{ID: 7, ProductID: 1, Stars: 5, Edges: ent.ReviewEdges{Product: fig}}}
	var loaded string
	require.NoError(t, pgtempsql.With(t.Context(), db, fig.Edges.Reviews, func(tx *sql.Tx, table *pgtemp.Table) error {
		return tx.QueryRowContext(t.Context(), "SELECT to_json(r) FROM "+table.SQL()+" r").Scan(&loaded)
	}))
	require.JSONEq(t, `{"id": 7, "product_id": 1, "stars": 5}`, loaded)
}

func TestAnEntityWithEdgesIsWrittenWithoutThem(t *testing.T) {
	ctx := t.Context()
	db, err := pgtempsql.Open(pgtest.URL(t))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(ctx, `CREATE TABLE products (id int8 PRIMARY KEY, name text);
		CREATE TABLE reviews (id int8 PRIMARY KEY, product_id int8, stars int);
		INSERT INTO products VALUES (1, 'fig'); INSERT INTO reviews VALUES (7, 1, 5)`)
	require.NoError(t, err)
	query := open(db).Product.Query().WithReviews()
	products, err := query.Clone().All(ctx)
	require.NoError(t, err)

	products[0].Name = "date"
	products[0].Edges.Reviews[0].Stars = 1
	_, err = pgtempsql.Upsert(ctx, db, "products", products)
	require.NoError(t, err)

	stored, err := query.Only(ctx)
	require.NoError(t, err)
	require.Equal(t, "date", stored.Name)
	require.EqualValues(t, 5, stored.Edges.Reviews[0].Stars)
}

func transact(_ *testing.T, db *sql.DB) conformance.Transact {
	return conformance.Transacting(open(db).Tx)
}

func lists(_ *testing.T, db *sql.DB) shoptest.Lists {
	client := open(db)
	return shoptest.Lists{
		Create: func(ctx context.Context, reviews []shoptest.Review) (ids []int64, err error) {
			created, err := client.Review.MapCreateBulk(reviews, func(c *ent.ReviewCreate, i int) {
				c.SetProductID(reviews[i].ProductID).SetStars(reviews[i].Stars)
			}).Save(ctx)
			for _, review := range created {
				ids = append(ids, review.ID)
			}
			return ids, err
		},
		Preload: func(ctx context.Context) (map[int64][]shoptest.Review, error) {
			products, err := client.Product.Query().WithReviews().All(ctx)
			byProduct := make(map[int64][]shoptest.Review)
			for _, p := range products {
				for _, r := range p.Edges.Reviews {
					byProduct[p.ID] = append(byProduct[p.ID], shoptest.Review{ID: r.ID, ProductID: r.ProductID, Stars: r.Stars})
				}
			}
			return byProduct, err
		},
		CountIn: func(ctx context.Context, ids []int64) (int, error) {
			return client.Product.Query().Where(product.IDIn(ids...)).Count(ctx)
		},
		CountPairs: func(ctx context.Context, pairs [][]any) (int, error) {
			inPairs := entsql.P(func(b *entsql.Builder) {
				b.WriteString("(product_id, stars) IN (")
				for i, pair := range pairs {
					if i > 0 {
						b.Comma()
					}
					b.WriteByte('(').Args(pair...).WriteByte(')')
				}
				b.WriteByte(')')
			})
			return client.Review.Query().Where(func(s *entsql.Selector) { s.Where(inPairs) }).Count(ctx)
		},
	}
}
