package rowenc

import (
	"encoding/json"
	"net"
	"net/netip"
	"reflect"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// ownChoices are the types for which pgx assumes nothing, or something that will not do.
var ownChoices = map[reflect.Type]string{
	reflect.TypeFor[json.RawMessage]():  "jsonb", // json has no equality, so it could not be joined or compared
	reflect.TypeFor[netip.Prefix]():     "inet",  // cidr refuses an address with its network, such as 10.0.0.5/8
	reflect.TypeFor[net.IPNet]():        "inet",
	reflect.TypeFor[net.HardwareAddr](): "macaddr",
	reflect.TypeFor[pgtype.Hstore]():    "hstore",
}

// basicTypes has bigint for a uint64, because that is what IDs are, and a numeric could not use their index.
var basicTypes = map[reflect.Kind]string{
	reflect.Bool: "bool", reflect.String: "text", reflect.Float32: "float4", reflect.Float64: "float8",
	reflect.Int8: "int8", reflect.Int16: "int2", reflect.Int32: "int4", reflect.Int64: "int8", reflect.Int: "int8",
	reflect.Uint8: "int8", reflect.Uint16: "int8", reflect.Uint32: "int8", reflect.Uint64: "int8", reflect.Uint: "int8",
}

// Infer returns the column type for a Go type, or "" if there is no evident one.
func Infer(t reflect.Type) string {
	t = indirect(t)
	name := knownType(t)
	if name != "" {
		return name
	}
	inner, wrapped := nullWrapped(t)
	if wrapped && Infer(inner) != "" {
		return Infer(inner)
	}
	if isByteList(t) && t.Kind() == reflect.Array && t.Len() == 16 {
		return "uuid"
	}
	name, decided := inferFromMethods(t)
	switch {
	case decided:
		return name
	case isByteList(t):
		return "bytea"
	case isList(t) && indirect(t.Elem()) != t:
		return arrayOf(Infer(t.Elem()))
	case t.Kind() == reflect.Map:
		return "jsonb"
	}
	return basicTypes[t.Kind()]
}

// arrayOf returns the array type, which is the same for any number of dimensions.
func arrayOf(element string) string {
	if element == "" {
		return ""
	}
	return strings.TrimSuffix(element, "[]") + "[]"
}

// knownType returns the type for a named Go type that we or pgx know, or "".
func knownType(t reflect.Type) string {
	name := ownChoices[t]
	if name != "" || t.PkgPath() == "" {
		return name
	}
	return registered(t)
}

// registered returns the type that pgx itself assumes for t, or "".
func registered(t reflect.Type) string {
	pgType, ok := pgtype.NewMap().TypeForValue(reflect.Zero(t).Interface())
	if !ok {
		return ""
	}
	element, isArray := strings.CutPrefix(pgType.Name, "_")
	if isArray {
		return element + "[]"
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

// IsRow tells a struct of columns, or a pointer to one, from a single value such as a time.Time.
func IsRow(t reflect.Type) bool {
	t = indirect(t)
	if t.Kind() != reflect.Struct {
		return false
	}
	_, nullable := nullWrapped(t)
	if nullable || knownType(t) != "" {
		return false
	}
	var exported, embedded bool
	for i := range t.NumField() {
		field := t.Field(i)
		if field.Tag.Get("db") != "" {
			return true
		}
		exported = exported || field.IsExported()
		embedded = embedded || field.Anonymous
	}
	// A row can have a value's methods too, by embedding one or in order to be stored as JSON.
	if !embedded && printedType(t) != "" {
		return false
	}
	return !isValuer(t) || exported && t.NumField() > 1
}

func isList(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

func isByteList(t reflect.Type) bool { return isList(t) && t.Elem().Kind() == reflect.Uint8 }

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
