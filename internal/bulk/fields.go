package bulk

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// fields is the columns of the input, each named as the table's column that it matches.
type fields struct {
	all        []rowset.Column
	structType reflect.Type
}

// matchFields names the input's columns. keyColumns are those that the key would have.
func matchFields(spec *Spec, table *catalog.Table, rows Rows, given []rowset.Column, keyColumns []string) (fields, error) {
	f := fields{all: slices.Clone(given), structType: rows.structType}
	var names []string
	for _, c := range table.Columns {
		names = append(names, c.Name)
	}
	switch {
	case len(given) == 0 && rows.Len() != 0:
		return f, errors.New("the first row has no columns")
	case len(given) == 0: // no map has told what the columns are, and any will do
		for _, name := range names {
			f.all = append(f.all, rowset.Column{Name: name, GoType: reflect.TypeFor[any]()})
		}
	case len(given) == 1 && given[0].Name == "":
		f.all[0].Name = nameOfSingleValues(spec, keyColumns)
	}
	places, err := rowset.MatchAll(f.all, names)
	for i, place := range places {
		if place >= 0 {
			f.all[i].Name = names[place]
		}
	}
	return f, err
}

func nameOfSingleValues(spec *Spec, keyColumns []string) string {
	switch {
	case len(spec.Columns) == 1:
		return spec.Columns[0]
	case len(keyColumns) == 1:
		return keyColumns[0]
	}
	return rowset.DefaultName
}

// place returns where a row has the value for a column, or -1.
func (f fields) place(column string) int {
	return slices.IndexFunc(f.all, func(c rowset.Column) bool { return c.Name == column })
}

func (f fields) String() string {
	return sqltext.List(f.all, func(_ int, c rowset.Column) string { return sqltext.Quote(c.Name) })
}

// require fails unless the rows have every column that an option names.
func (f fields) require(columns ...[]string) error {
	for _, name := range slices.Concat(columns...) {
		if f.place(name) < 0 {
			return fmt.Errorf("an option names the column %q, but the rows have only %s", name, f)
		}
	}
	return nil
}

// otherMappers are the tags that can rename a field, or say that it must not be written as it is.
var otherMappers = []string{"gorm", "bun", "pg", "xorm"}

// checkTags refuses a field whose meaning rests on a tag that pgtemp does not read.
func (f fields) checkTags(field rowset.Column) error {
	for _, tag := range f.tagsOf(field) {
		if _, settled := tag.Lookup("db"); settled {
			return nil
		}
		for _, mapper := range otherMappers {
			if _, tagged := tag.Lookup(mapper); tagged {
				return fmt.Errorf("field %s is under a %s tag, which pgtemp does not read; tag it `db:%q` to write it or `db:\"-\"` to leave it out, "+
					"choose the fields with Columns and Key, or write the model with package pgtempgorm or pgtempbun", field.Field, mapper, field.Name)
			}
		}
	}
	return nil
}

// tagsOf returns a field's tag, and then those of the embedded structs that it lies in, from the inside out.
func (f fields) tagsOf(field rowset.Column) []reflect.StructTag {
	tags := []reflect.StructTag{field.Tag}
	if f.structType == nil || field.Field == "" {
		return tags
	}
	t := f.structType
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	found, _ := t.FieldByName(field.Field) // one that is ambiguous has no Index
	for depth := len(found.Index) - 1; depth > 0; depth-- {
		tags = append(tags, t.FieldByIndex(found.Index[:depth]).Tag)
	}
	return tags
}
