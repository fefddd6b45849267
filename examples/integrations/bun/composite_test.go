package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

type Item struct {
	ID    int64  `bun:",pk"`
	SKU   string `bun:",pk"`
	Parts []Part `bun:"rel:has-many,join:id=item_id,join:sku=item_sku"`
}

type Part struct {
	ID      int64 `bun:",pk"`
	ItemID  int64
	ItemSKU string
	Item    *Item `bun:"rel:belongs-to,join:item_id=id,join:item_sku=sku"`
}

// Each item has one part, whose id is the item's negated.
const itemsAndParts = `
CREATE UNLOGGED TABLE items AS SELECT n AS id, 'it''s ' || n AS sku FROM generate_series(1, ?) n;
CREATE UNLOGGED TABLE parts AS SELECT -id AS id, id AS item_id, sku AS item_sku FROM items;
ALTER TABLE items ADD PRIMARY KEY (id, sku)`

func TestCompositeKeysPastTheServersStack(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	count := pgtest.ShortOrSoak(14_000, 100_000)
	sqlDB, err := pgtempsql.Open(pgtest.URL(t))
	require.NoError(t, err)
	defer sqlDB.Close()
	db := bun.NewDB(sqlDB, pgdialect.New())
	_, err = db.ExecContext(ctx, itemsAndParts, count)
	require.NoError(t, err)

	// These are the keys of all the items but the first.
	pairs := make([][]any, count)
	keys := make([]Item, count)
	for i := range pairs {
		keys[i] = Item{ID: int64(i + 2), SKU: fmt.Sprint("it's ", i+2)}
		pairs[i] = []any{keys[i].ID, keys[i].SKU}
	}
	list := bun.In(pairs) //nolint:staticcheck // most code that uses Bun is older than bun.List

	for operator, want := range map[string]int{"IN": count - 1, "NOT IN": 1} {
		t.Run(operator, func(t *testing.T) {
			n, err := db.NewSelect().Model((*Item)(nil)).Where("(id, sku) "+operator+" (?)", list).Count(ctx)
			require.NoError(t, err)
			require.EqualValues(t, want, n)
		})
	}
	t.Run("belongs-to and has-many", func(t *testing.T) {
		var parts []Part
		require.NoError(t, db.NewSelect().Model(&parts).Relation("Item.Parts").Scan(ctx))
		require.Len(t, parts, count)
		for _, part := range parts {
			require.Len(t, part.Item.Parts, 1)
			require.Equal(t, part.ID, part.Item.Parts[0].ID)
		}
	})
	t.Run("Delete with WherePK", func(t *testing.T) {
		result, err := db.NewDelete().Model(&keys).WherePK().Exec(ctx)
		require.NoError(t, err)
		deleted, err := result.RowsAffected()
		require.NoError(t, err)
		require.EqualValues(t, count-1, deleted)
	})
}
