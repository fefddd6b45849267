package relation

import (
	"fmt"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

type appendKey struct {
	table   *Layout
	columns string
}

var appendLayouts catalog.Cache[appendKey, *Layout]

// ForAppend readies rows for a table of the layout that has been given held rows so far. It
// returns them, with the table's ordinal column if they lack it, and their layout.
func (l *Layout) ForAppend(c *catalog.Catalog, rows rowset.Source, held int) (rowset.Source, *Layout, error) {
	columns, err := rows.Columns()
	if err != nil {
		return nil, nil, err
	}
	isOrdinal := func(column rowset.Column) bool { return column.Name == l.ordinal }
	if l.ordinal != "" && !slices.ContainsFunc(columns, isOrdinal) {
		return l.ForAppend(c, rowset.NumberedAfter(rows, l.ordinal, held), held)
	}
	layout, err := appendLayouts.Get(c, appendKey{l, Key(columns)}, func() (*Layout, error) { return l.subset(c.Conn, columns) })
	return rows, layout, err
}

// subset gives each column the name and the type of the one that it matches. After a
// restart, conn is not the layout's own.
func (l *Layout) subset(conn *pipeline.Conn, columns []rowset.Column) (*Layout, error) {
	columns = slices.Clone(columns)
	if len(columns) > 0 && columns[0].Name == "" {
		names := slices.DeleteFunc(slices.Clone(l.Names), func(name string) bool { return name == l.ordinal })
		if len(names) != 1 {
			return nil, fmt.Errorf("pgtemp: cannot append single values to the columns %s", sqltext.QuoteAll("", l.Names))
		}
		columns[0].Name = names[0]
	}
	places, err := rowset.MatchAll(columns, l.Names)
	if err != nil {
		return nil, err
	}
	types := make([]*catalog.Type, len(columns))
	for i, place := range places {
		if place < 0 {
			return nil, fmt.Errorf("pgtemp: cannot append %q: the lease has the columns %s", columns[i].Name, sqltext.QuoteAll("", l.Names))
		}
		columns[i].Name = l.Names[place]
		types[i] = l.Types[place]
	}
	return NewLayout(conn, columns, types), nil
}
