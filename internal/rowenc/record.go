// Package rowenc turns Go values into rows for the wire: it maps struct fields to
// columns, infers column types, and encodes rows as COPY data or as one array per column.
package rowenc

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// ScalarColumn names the only column of rows that are not structs.
const ScalarColumn = "value"

// Field is where one column's values come from.
type Field struct {
	Column string
	// Type is from the pgtemp tag or inferred. It is empty if neither gives one.
	Type string

	label  string // the Go name, for errors
	goType reflect.Type
	path   []int // struct field indexes; for []any rows, the position
	kind   fieldKind
}

type fieldKind uint8

const (
	structField fieldKind = iota
	position
	ordinal
)

// Position returns the field for the ith value of a []any row.
func Position(i int, column, sqlType string) Field {
	return Field{Column: column, Type: sqlType, label: column, goType: reflect.TypeFor[any](), path: []int{i}, kind: position}
}

// Ordinal returns a field that holds each row's place in the input.
func Ordinal(column string) Field {
	return Field{Column: column, Type: "int8", goType: reflect.TypeFor[int64](), kind: ordinal}
}

// Untyped returns the error for a field with no Type.
func (f *Field) Untyped() error {
	if f.kind == position {
		return fmt.Errorf("pgtemp: column %q has no Type; give one as SQL spells it, such as \"bigint\"", f.Column)
	}
	if f.path == nil {
		return fmt.Errorf("pgtemp: cannot infer a column type for rows of %s; use a more specific Go type, "+
			"a struct with a `pgtemp:\"…\"` tag or, for a lease, pgtemp.Type(%q, …)", f.goType, f.Column)
	}
	return fmt.Errorf("pgtemp: cannot infer a column type for %s (%s); tag the field `pgtemp:\"jsonb\"` with the type you want, "+
		"pass pgtemp.Type(%q, …), or leave it out with `db:\"-\"`", f.label, f.goType, f.Column)
}

// Record describes a Go type as a row.
type Record struct {
	Fields []Field
	// Scalar is set if the type is a single value, not a struct of them.
	Scalar bool
	Err    error
}

var records sync.Map // reflect.Type → *Record

// RecordOf returns the one Record of a type.
func RecordOf(t reflect.Type) *Record {
	r, ok := records.Load(t)
	if !ok {
		r, _ = records.LoadOrStore(t, newRecord(t))
	}
	return r.(*Record)
}

func newRecord(t reflect.Type) *Record {
	if !isRecord(indirect(t)) {
		return &Record{Scalar: true, Fields: []Field{{Column: ScalarColumn, Type: infer(t), goType: t}}}
	}
	all := flatten(indirect(t), nil, nil)
	r := &Record{}
	for _, f := range all {
		// As in Go, an outer field hides an embedded one.
		if !slices.ContainsFunc(all, func(g Field) bool { return g.Column == f.Column && len(g.path) < len(f.path) }) {
			r.Fields = append(r.Fields, f)
		}
	}
	if len(r.Fields) == 0 {
		r.Err = fmt.Errorf("pgtemp: %s has no exported fields to make columns from", t)
	}
	return r
}

func flatten(t reflect.Type, path []int, outer []reflect.Type) (fields []Field) {
	if slices.Contains(outer, t) {
		return nil
	}
	for i := range t.NumField() {
		sf := t.Field(i)
		column, _, _ := strings.Cut(sf.Tag.Get("db"), ",")
		sqlType := sf.Tag.Get("pgtemp")
		here := append(slices.Clone(path), i)
		switch {
		case column == "-":
		case sf.Anonymous && sqlType == "" && isRecord(indirect(sf.Type)):
			fields = append(fields, flatten(indirect(sf.Type), here, append(outer, t))...)
		case sf.IsExported():
			if column == "" {
				column = snakeCase(sf.Name)
			}
			if sqlType == "" {
				sqlType = infer(sf.Type)
			}
			fields = append(fields, Field{Column: column, Type: sqlType, label: "field " + sf.Name, goType: sf.Type, path: here})
		}
	}
	return fields
}

// isRecord tells a struct of columns from a struct that is one value, like time.Time.
func isRecord(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	if _, nullable := nullWrapped(t); nullable || registered(t) != "" {
		return false
	}
	if !isValuer(t) {
		return true
	}
	// A row can be a Valuer too, by embedding one or in order to be stored as JSON.
	for i := range t.NumField() {
		if sf := t.Field(i); sf.Tag.Get("db") != "" || sf.IsExported() && t.NumField() > 1 {
			return true
		}
	}
	return false
}

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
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
