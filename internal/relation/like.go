package relation

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// ApplyLike returns a copy of the columns in which those that match a column of their Like table
// have its name and, unless they have a type, its type and collation. Like stays set only where it
// gave the type. The conditions hold while the tables are unchanged.
func ApplyLike(ctx context.Context, c *catalog.Catalog, given []rowset.Column) (columns []rowset.Column, conditions []string, err error) {
	columns = slices.Clone(given)
	var done []string
	for _, column := range given {
		if column.Like == "" || slices.Contains(done, column.Like) {
			continue
		}
		done = append(done, column.Like)
		model, err := c.ModelOf(ctx, column.Like)
		if err != nil {
			return nil, nil, err
		}
		if err := applyModel(ctx, c, columns, column.Like, model); err != nil {
			return nil, nil, err
		}
		conditions = append(conditions, model.Same)
	}
	return columns, conditions, nil
}

func applyModel(ctx context.Context, c *catalog.Catalog, columns []rowset.Column, table string, model *catalog.Model) error {
	matched := false
	for i := range columns {
		column := &columns[i]
		if column.Like != table {
			continue
		}
		column.Name = cmp.Or(column.Name, rowset.DefaultName)
		place, err := column.Match(model.Names)
		if err != nil {
			return err
		}
		if place >= 0 {
			matched = true
			column.Name = model.Names[place]
		}
		if place < 0 || column.Type != "" {
			column.Like = ""
			continue
		}
		t, err := c.TypeOf(ctx, model.Columns[place].TypeOID, model.Columns[place].Modifier)
		if err != nil {
			return err
		}
		column.Type = t.Name
		column.Collation = cmp.Or(column.Collation, model.Columns[place].Collation)
	}
	if !matched {
		return fmt.Errorf("pgtemp: Like: the rows have none of the columns of %s (%s); name single values with As",
			table, sqltext.QuoteAll("", model.Names))
	}
	return nil
}
