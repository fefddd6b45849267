package rowenc

import (
	"reflect"

	"github.com/jackc/pgx/v5/pgtype"
)

// Column is what an encoder needs to know of a column.
type Column struct {
	Name string
	// GoType is the type of the values, or nil if each has its own.
	GoType reflect.Type
	Wire
}

type column struct {
	Column
	element  *pgtype.Type // nil unless it holds arrays
	plain    bool         // the Go kind alone says how to encode it
	nullable bool         // it is one of database/sql's wrappers, whose Value method would blur the type inside
	pointer  bool         // only the value's address has the Value method
}

func newColumn(types *pgtype.Map, given Column) column {
	c := column{Column: given, element: arrayElement(types, given.OID)}
	if c.GoType == nil {
		return c
	}
	inner, wrapped := nullWrapped(indirect(c.GoType))
	if wrapped && indirect(c.GoType).PkgPath() == "database/sql" {
		c.nullable = true
		c.GoType = inner
	}
	t := indirect(c.GoType)
	c.plain = reflect.PointerTo(t).NumMethod() == 0 && basicTypes[t.Kind()] != ""
	c.pointer = isValuer(c.GoType) && !c.GoType.Implements(valuerType)
	return c
}

// needsText reports whether the column cannot travel in binary.
func (c *column) needsText(types *pgtype.Map) bool {
	switch {
	case !c.Binary:
		return true
	case c.GoType == nil:
		return readBySettings(types, c.OID) // any value may be a string
	}
	return spelledOut(types, c.GoType, c.OID)
}

// spelledOut reports whether values may come as literals that only the server can be
// trusted to read, such as strings for a date column.
func spelledOut(types *pgtype.Map, t reflect.Type, oid uint32) bool {
	if oid == pgtype.Float4ArrayOID && t != reflect.TypeFor[[]float32]() {
		return true // pgx's binary format would store Infinity for what is out of range
	}
	pgType, _ := types.TypeForOID(oid)
	zero := reflect.Zero(t).Interface()
	if t.Kind() == reflect.Pointer {
		zero = reflect.New(t.Elem()).Interface()
	}
	t = indirect(t)
	plan := pgType.Codec.PlanEncode(types, oid, pgtype.BinaryFormatCode, reflect.Zero(t).Interface())
	if plan != nil && t.Kind() != reflect.Interface {
		return false
	}
	inner, ok := nullWrapped(t)
	if ok {
		return spelledOut(types, inner, oid)
	}
	if isValuer(t) || t.Kind() == reflect.Interface {
		return !IsText(oid) && oid != pgtype.UUIDOID && oid != pgtype.JSONBOID
	}
	array, ok := pgType.Codec.(*pgtype.ArrayCodec)
	if ok && t.Kind() == reflect.Slice {
		elem := t.Elem()
		if elem.Kind() != reflect.Slice || elem.Elem().Kind() == reflect.Uint8 {
			oid = array.ElementType.OID // the last dimension
		}
		return spelledOut(types, t.Elem(), oid)
	}
	return t.Kind() == reflect.String && !IsText(oid) || types.PlanEncode(oid, pgtype.BinaryFormatCode, zero) == nil
}

// IsInteger reports whether the type is smallint, integer or bigint.
func IsInteger(oid uint32) bool {
	return oid == pgtype.Int2OID || oid == pgtype.Int4OID || oid == pgtype.Int8OID
}

// IsText reports whether the type is text, varchar or char.
func IsText(oid uint32) bool {
	return oid == pgtype.TextOID || oid == pgtype.VarcharOID || oid == pgtype.BPCharOID
}

// unwrap returns the zero Value for a NULL that takes no codec to recognise.
func (c *column) unwrap(v reflect.Value) reflect.Value {
	if !v.IsValid() {
		return v
	}
	if c.nullable {
		v = reflect.Indirect(v)
		if !v.IsValid() || !v.Field(1).Bool() {
			return reflect.Value{}
		}
		v = v.Field(0)
	}
	if c.pointer && v.CanAddr() {
		return v.Addr()
	}
	if c.plain && v.Kind() == reflect.Pointer {
		return v.Elem()
	}
	return v
}
