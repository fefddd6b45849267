// Package schema is what ent generates the example's client from.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/edge"
	"entgo.io/ent/schema/field"
)

// Product is a row of the table products.
type Product struct{ ent.Schema }

// Fields lists its columns.
func (Product) Fields() []ent.Field { return []ent.Field{field.Int64("id"), field.String("name")} }

// Edges lists its associations.
func (Product) Edges() []ent.Edge { return []ent.Edge{edge.To("reviews", Review.Type)} }

// Review is a row of the table reviews.
type Review struct{ ent.Schema }

// Fields lists its columns.
func (Review) Fields() []ent.Field {
	return []ent.Field{field.Int64("id"), field.Int64("product_id"), field.Int32("stars")}
}

// Edges lists its associations.
func (Review) Edges() []ent.Edge {
	return []ent.Edge{edge.From("product", Product.Type).Ref("reviews").Field("product_id").Unique().Required()}
}
