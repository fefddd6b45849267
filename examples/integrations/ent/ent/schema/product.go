// Package schema is what ent generates the example's client from.
package schema

import (
	"entgo.io/ent"
	"entgo.io/ent/schema/field"
)

// Product is a row of the table products.
type Product struct{ ent.Schema }

// Fields lists its columns.
func (Product) Fields() []ent.Field { return []ent.Field{field.Int64("id"), field.String("name")} }
