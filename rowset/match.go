package rowset

import (
	"fmt"
	"slices"
	"strings"
)

// Match returns the index of the name that the column stands for, or -1 if there is none.
//
// The rule is that of pgx's RowToStructByName. A struct field with no name in a db tag
// ignores case and underscores, so FirstName matches first_name and firstname, and it is
// an error if both are there. Any other column matches only its exact name.
func (c Column) Match(names []string) (int, error) {
	if !c.namedAfterField() {
		return slices.Index(names, c.Name), nil
	}
	field := withoutUnderscores(c.Field)
	found := -1
	for i, name := range names {
		if !strings.EqualFold(field, withoutUnderscores(name)) {
			continue
		}
		if found >= 0 {
			return -1, fmt.Errorf("pgtemp: field %s matches both %q and %q; choose one with a tag, such as `db:%q`",
				c.Field, names[found], name, name)
		}
		found = i
	}
	return found, nil
}

// namedAfterField reports whether nobody has chosen the column's name.
func (c Column) namedAfterField() bool {
	tagged, _, _ := strings.Cut(c.Tag.Get("db"), ",")
	return c.Field != "" && tagged == "" && c.Name == snakeCase(c.Field)
}

func withoutUnderscores(name string) string { return strings.ReplaceAll(name, "_", "") }

// MatchAll calls [Column.Match] for each column. It is an error if two match one name.
func MatchAll(columns []Column, names []string) ([]int, error) {
	places := make([]int, len(columns))
	for i, c := range columns {
		place, err := c.Match(names)
		if err != nil {
			return nil, err
		}
		earlier := slices.Index(places[:i], place)
		if place >= 0 && earlier >= 0 {
			return nil, fmt.Errorf("pgtemp: %q and %q both match the column %q; rename one, or leave it out with `db:\"-\"`",
				columns[earlier].Name, c.Name, names[place])
		}
		places[i] = place
	}
	return places, nil
}
