package rowset

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
)

// record describes a Go type as a row.
type record struct {
	columns []Column
	paths   [][]int // the field indexes that lead to each column; nil for single values
	err     error
}

var records sync.Map // reflect.Type → *record

func recordOf(t reflect.Type) *record {
	r, ok := records.Load(t)
	if !ok {
		r, _ = records.LoadOrStore(t, newRecord(t))
	}
	return r.(*record)
}

func newRecord(t reflect.Type) *record {
	if !rowenc.IsRow(t) {
		return &record{columns: []Column{{GoType: t}}}
	}
	all := flatten(t, nil, nil)
	r := new(record)
	for _, f := range all {
		// As in Go, an outer field hides an embedded one.
		hidden := slices.ContainsFunc(all, func(outer field) bool { return outer.Name == f.Name && len(outer.path) < len(f.path) })
		if !hidden {
			r.columns = append(r.columns, f.Column)
			r.paths = append(r.paths, f.path)
		}
	}
	if len(r.columns) == 0 {
		r.err = fmt.Errorf("pgtemp: %s has no exported fields to make columns from", t)
	}
	return r
}

func (r *record) Columns() ([]Column, error) { return r.columns, r.err }

// split puts a row's values in place. Those behind a nil embedded pointer are NULL.
func (r *record) split(row reflect.Value, number int, values []reflect.Value) error {
	if r.paths == nil {
		values[0] = row
		return nil
	}
	row = reflect.Indirect(row)
	if !row.IsValid() {
		return fmt.Errorf("pgtemp: row %d is a nil pointer", number)
	}
	for i, path := range r.paths {
		values[i], _ = row.FieldByIndexErr(path)
	}
	return nil
}

type field struct {
	Column
	path []int
}

// flatten lists the columns of a struct and of those that it embeds. outer stops a type that embeds itself.
func flatten(t reflect.Type, path []int, outer []reflect.Type) (fields []field) {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if slices.Contains(outer, t) {
		return nil
	}
	for i := range t.NumField() {
		sf := t.Field(i)
		name, _, _ := strings.Cut(sf.Tag.Get("db"), ",")
		sqlType := sf.Tag.Get("pgtemp")
		here := append(slices.Clone(path), i)
		switch {
		case name == "-":
		case name == "" && sqlType == "" && isEntEdges(sf):
		case sf.Anonymous && sqlType == "" && rowenc.IsRow(sf.Type):
			for _, inner := range flatten(sf.Type, here, append(outer, t)) {
				_, tagged := sf.Tag.Lookup("db")
				if !tagged && inner.Tag == "" {
					inner.Tag = sf.Tag // another mapper's tag on the struct speaks of its fields
				}
				fields = append(fields, inner)
			}
		case sf.IsExported():
			if name == "" {
				name = snakeCase(sf.Name)
			}
			column := Column{Name: name, Type: sqlType, GoType: sf.Type, Field: sf.Name, Tag: sf.Tag}
			fields = append(fields, field{column, here})
		}
	}
	return fields
}

// isEntEdges recognises the field in which ent's generated structs keep related entities. It goes by
// the generator's own marker, because by its shape alone such a struct could be a JSON document.
func isEntEdges(sf reflect.StructField) bool {
	if sf.Name != "Edges" || sf.Type.Kind() != reflect.Struct {
		return false
	}
	marker, found := sf.Type.FieldByName("loadedTypes")
	return found && marker.Type.Kind() == reflect.Array
}

// snakeCase gives user_id for UserID, http_server for HTTPServer and tag_ids for TagIDs.
func snakeCase(name string) string {
	rs := []rune(name)
	lowerAt := func(i int) bool { return i < len(rs) && unicode.IsLower(rs[i]) }
	var b strings.Builder
	for i, r := range rs {
		if i > 0 && unicode.IsUpper(r) && rs[i-1] != '_' {
			plural := lowerAt(i+1) && rs[i+1] == 's' && !lowerAt(i+2)
			if !unicode.IsUpper(rs[i-1]) || lowerAt(i+1) && !plural {
				b.WriteByte('_')
			}
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}
