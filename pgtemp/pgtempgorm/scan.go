package pgtempgorm

import (
	"database/sql"
	"reflect"

	"gorm.io/gorm/schema"
)

// scan sets a field to a value from the database. As in GORM, the value is first scanned into a new
// one of the field's type. Field.Set alone would bypass a Scanner or a serializer, and converts by other rules.
func (c *call) scan(field *schema.Field, m reflect.Value, stored any) error {
	ctx := c.stmt.Context
	if field.Serializer != nil {
		pooled := field.NewValuePool.Get()
		defer field.NewValuePool.Put(pooled)
		if err := pooled.(sql.Scanner).Scan(stored); err != nil {
			return err
		}
		return field.Set(ctx, m, pooled)
	}
	if stored == nil {
		return field.Set(ctx, m, nil)
	}
	pointer := reflect.New(field.IndirectFieldType)
	scanner, isScanner := pointer.Interface().(sql.Scanner)
	convert := conversionTo(field.IndirectFieldType)
	switch {
	case isScanner:
		if err := scanner.Scan(stored); err != nil {
			return err
		}
	case convert != nil:
		value, err := convert(stored)
		if err != nil {
			return err
		}
		pointer.Elem().Set(value.Convert(field.IndirectFieldType))
	default:
		return field.Set(ctx, m, stored)
	}
	return field.Set(ctx, m, pointer.Interface())
}

// conversion turns a driver.Value into a basic type, by the rules of database/sql.
type conversion func(stored any) (reflect.Value, error)

var conversions = map[reflect.Kind]conversion{
	reflect.Bool: convertTo[bool], reflect.String: convertTo[string],
	reflect.Float32: convertTo[float32], reflect.Float64: convertTo[float64],
	reflect.Int: convertTo[int], reflect.Int8: convertTo[int8], reflect.Int16: convertTo[int16],
	reflect.Int32: convertTo[int32], reflect.Int64: convertTo[int64],
	reflect.Uint: convertTo[uint], reflect.Uint8: convertTo[uint8], reflect.Uint16: convertTo[uint16],
	reflect.Uint32: convertTo[uint32], reflect.Uint64: convertTo[uint64],
}

// conversionTo returns nil unless t is a basic type or holds bytes.
func conversionTo(t reflect.Type) conversion {
	if t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]() {
		return convertTo[[]byte]
	}
	return conversions[t.Kind()]
}

func convertTo[T any](stored any) (reflect.Value, error) {
	var converted sql.Null[T]
	err := converted.Scan(stored)
	return reflect.ValueOf(converted.V), err
}
