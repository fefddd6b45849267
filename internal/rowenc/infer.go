package rowenc

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// Infer returns the column type for a Go type, or "" if there is no evident one.
func Infer(t reflect.Type) string {
	t = indirect(t)
	switch t {
	case reflect.TypeFor[json.RawMessage]():
		return "jsonb" // json has no equality, so it could not be joined or compared
	case reflect.TypeFor[[]json.RawMessage]():
		return "jsonb[]"
	case reflect.TypeFor[pgtype.Hstore]():
		return "hstore"
	}
	// pgx takes uint for numeric, but such IDs are bigints, whose index a numeric cannot use.
	if name := registered(t); name != "" && (t.PkgPath() != "" || !strings.HasPrefix(name, "numeric")) {
		return name
	}
	if inner, ok := nullWrapped(t); ok && Infer(inner) != "" {
		return Infer(inner)
	}
	kind := t.Kind()
	list := kind == reflect.Slice || kind == reflect.Array
	bytes := list && t.Elem().Kind() == reflect.Uint8
	if bytes && kind == reflect.Array && t.Len() == 16 {
		return "uuid"
	}
	if isValuer(t) {
		if name, known := inferValuer(t, list && !bytes); known {
			return name
		}
	}
	switch {
	case bytes:
		return "bytea"
	case list && indirect(t.Elem()) != t:
		// PostgreSQL has one array type for any number of dimensions.
		if elem := Infer(t.Elem()); elem != "" {
			return strings.TrimSuffix(elem, "[]") + "[]"
		}
	case kind == reflect.Map:
		return "jsonb"
	}
	return basicTypes[kind]
}

// inferValuer goes by what a Valuer makes of its zero value. Where that says nothing,
// the type's kind must.
func inferValuer(t reflect.Type, list bool) (name string, known bool) {
	sample := reflect.New(t)
	v := valueOf(sample)
	text := fmt.Sprintf("%s", v)
	_, marshalled := v.([]byte) // as a string, {} may be an array literal
	switch kind := t.Kind(); {
	case basicTypes[kind] == "" && (text == "null" || text == "[]" || strings.HasPrefix(text, `{"`) || text == "{}" && marshalled && !list):
		return "jsonb", true
	case v != nil && kind != reflect.Map && (!list || !strings.HasPrefix(text, "{")): // but for an array literal
		return registered(reflect.TypeOf(v)), true
	case kind == reflect.Slice && !list:
		// Bytes that store themselves as a string are text, which bytea would take for its escape format.
		const document = `{"a":1}`
		sample.Elem().SetBytes([]byte(document))
		stored, isString := valueOf(sample).(string)
		if _, marshals := sample.Interface().(json.Marshaler); marshals && stored == document {
			return "jsonb", true
		}
		return "text", isString
	}
	return "", false
}

var basicTypes = map[reflect.Kind]string{
	reflect.Bool: "bool", reflect.String: "text", reflect.Float32: "float4", reflect.Float64: "float8",
	reflect.Int8: "int8", reflect.Int16: "int2", reflect.Int32: "int4", reflect.Int64: "int8", reflect.Int: "int8",
	reflect.Uint8: "int8", reflect.Uint16: "int8", reflect.Uint32: "int8", reflect.Uint64: "int8", reflect.Uint: "int8",
}

// registered returns the type that pgx itself assumes for t, or "".
func registered(t reflect.Type) string {
	pgType, ok := pgtype.NewMap().TypeForValue(reflect.Zero(t).Interface())
	if !ok {
		return ""
	}
	if elem, isArray := strings.CutPrefix(pgType.Name, "_"); isArray {
		return elem + "[]"
	}
	return pgType.Name
}

// nullWrapped recognises sql.NullString, sql.Null[T] and their kind, and returns what they hold.
func nullWrapped(t reflect.Type) (reflect.Type, bool) {
	if t.Kind() != reflect.Struct || !isValuer(t) {
		return nil, false
	}
	switch {
	case t.NumField() == 1 && t.Field(0).Anonymous:
		return nullWrapped(t.Field(0).Type)
	case t.NumField() == 2 && t.Field(1).Name == "Valid":
		return t.Field(0).Type, true
	}
	return nil, false
}

var valuerType = reflect.TypeFor[driver.Valuer]()

func isValuer(t reflect.Type) bool { return reflect.PointerTo(t).Implements(valuerType) }

// valueOf returns what a Valuer stores, or nil if it cannot say.
func valueOf(valuer reflect.Value) (v driver.Value) {
	defer func() { _ = recover() }()
	v, _ = valuer.Interface().(driver.Valuer).Value()
	return v
}

// IsRow tells a struct of columns, or a pointer to one, from a single value such as a time.Time.
func IsRow(t reflect.Type) bool {
	t = indirect(t)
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
		field := t.Field(i)
		if field.Tag.Get("db") != "" || field.IsExported() && t.NumField() > 1 {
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
