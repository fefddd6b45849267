package rowenc

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// infer returns the column type for a Go type, or "" if there is no evident one.
func infer(t reflect.Type) string {
	t = indirect(t)
	if t == reflect.TypeFor[json.RawMessage]() {
		return "jsonb" // json has no equality, so it could not be joined or compared
	}
	// pgx takes uint for numeric, but such IDs are bigints, whose index a numeric cannot use.
	if name := registered(t); name != "" && (t.PkgPath() != "" || !strings.HasPrefix(name, "numeric")) {
		return name
	}
	if inner, ok := nullWrapped(t); ok && infer(inner) != "" {
		return infer(inner)
	}
	kind := t.Kind()
	list := kind == reflect.Slice || kind == reflect.Array
	bytes := list && t.Elem().Kind() == reflect.Uint8
	if bytes && kind == reflect.Array && t.Len() == 16 {
		return "uuid"
	}
	if isValuer(t) {
		switch v := zeroValue(t); {
		case basicTypes[kind] == "" && isJSON(v):
			return "jsonb"
		case v != nil && kind != reflect.Map && (!list || bytes):
			return registered(reflect.TypeOf(v))
		}
	}
	switch {
	case bytes:
		return "bytea"
	case list && indirect(t.Elem()) != t:
		// PostgreSQL has one array type for any number of dimensions.
		if elem := infer(t.Elem()); elem != "" {
			return strings.TrimSuffix(elem, "[]") + "[]"
		}
	case kind == reflect.Map:
		return "jsonb"
	}
	return basicTypes[kind]
}

// isJSON recognises what a Valuer that stores itself as JSON makes of its zero value.
func isJSON(v driver.Value) bool {
	text := fmt.Sprintf("%s", v)
	return text == "null" || text == "[]" || strings.HasPrefix(text, `{"`)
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

// zeroValue returns what a Valuer makes of its zero value, or nil if it cannot say.
func zeroValue(t reflect.Type) (v driver.Value) {
	defer func() { _ = recover() }()
	v, _ = reflect.New(t).Interface().(driver.Valuer).Value()
	return v
}
