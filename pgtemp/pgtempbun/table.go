package pgtempbun

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// tableOf returns Bun's schema for T, which must be a struct or a pointer to one.
func tableOf[T any](db bun.IDB) *schema.Table {
	return db.Dialect().Tables().Get(reflect.TypeFor[T]())
}

// describe describes the models by Bun's schema, and by its rules for the verb.
func describe[T any](db bun.IDB, verb model.Verb, models []T) (*model.Table, error) {
	structs, err := model.Structs(models)
	if err != nil {
		return nil, err
	}
	table := tableOf[T](db)
	name := strings.Split(table.Name, ".")
	if len(name) > 2 || strings.ContainsAny(table.Name, "?()") {
		return nil, model.Refuse(fmt.Sprintf("the table expression %q", table.Name), `name a "table" or a "schema.table"`)
	}
	gen := schema.NewQueryGen(db.Dialect())
	t := &model.Table{Name: name, Models: structs, Converter: model.InTextColumns(textWriter(gen)), Now: time.Now().UTC()}
	for _, field := range table.Fields {
		f := model.Field{
			Column: field.Name,
			Key:    field.IsPK,
			Insert: true,
			Update: !field.IsPK && (verb != model.Update || !field.SkipUpdate()),
			Scan:   field.ScanValue,
		}
		f.Type, f.Value = reader(gen, field)
		if field.IsPtr || field.NullZero || field.SQLDefault != "" {
			f.Defaults = func(m reflect.Value) bool { return takesDefault(field, m) }
		}
		t.Fields = append(t.Fields, f)
	}
	soft := table.SoftDeleteField
	if soft != nil {
		t.SoftDelete = soft.Name
		t.SoftDeleteErr = checkSoftDelete(table, soft)
	}
	return t, nil
}

// takesDefault reports whether Bun would insert DEFAULT for the field.
func takesDefault(field *schema.Field, m reflect.Value) bool {
	if field.IsPtr && field.HasNilValue(m) {
		return true
	}
	return (field.NullZero || field.SQLDefault != "") && field.HasZeroValue(m)
}

// checkSoftDelete refuses a field that is not a time, or that is not NULL in a live row.
func checkSoftDelete(table *schema.Table, field *schema.Field) error {
	nullWhenLive := field.IsPtr || field.NullZero
	if nullWhenLive && strings.HasPrefix(strings.ToLower(field.DiscoveredSQLType), "timestamp") {
		return nil
	}
	return model.Refuse(fmt.Sprintf("soft deletion by %s.%s", table.Type.Name(), field.GoName),
		"make it a *time.Time or a time.Time with nullzero, or pass pgtempbun.Unscoped()")
}
