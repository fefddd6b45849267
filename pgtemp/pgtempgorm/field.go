package pgtempgorm

import (
	"database/sql/driver"
	"fmt"
	"reflect"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// field says how to read and set one of the model's fields.
func (c *call) field(field *schema.Field) model.Field {
	ctx := c.stmt.Context
	f := model.Field{Column: field.DBName, Key: field.PrimaryKey, Touched: field.AutoUpdateTime > 0}
	if goesAsItIs(field) {
		f.Type = field.FieldType
		f.Value = func(m reflect.Value) (reflect.Value, error) { return field.ReflectValueOf(ctx, m), nil }
	} else {
		f.Value = func(m reflect.Value) (reflect.Value, error) {
			value, _ := field.ValueOf(ctx, m)
			return c.argument(value)
		}
	}
	if defaultsInDatabase(field) {
		f.Defaults = func(m reflect.Value) bool { return c.isZero(field, m) }
	}
	if field.Readable {
		f.Scan = func(m reflect.Value, stored any) error { return c.scan(field, m, stored) }
	}
	return f
}

// goesAsItIs reports whether GORM hands the field itself to the driver. A negative index
// marks an embedded pointer, which ReflectValueOf would allocate.
func goesAsItIs(field *schema.Field) bool {
	return field.Serializer == nil &&
		!hasValueByAddressOnly(field.FieldType) &&
		field.FieldType.Kind() != reflect.Interface &&
		!field.FieldType.Implements(reflect.TypeFor[gorm.Valuer]()) &&
		!field.FieldType.Implements(reflect.TypeFor[clause.Expression]()) &&
		slices.Min(field.StructField.Index) >= 0
}

// hasValueByAddressOnly reports whether pgtemp would find a Value method that the driver, given a copy, would not.
func hasValueByAddressOnly(t reflect.Type) bool {
	valuer := reflect.TypeFor[driver.Valuer]()
	return !t.Implements(valuer) && reflect.PointerTo(t).Implements(valuer)
}

func (c *call) isZero(field *schema.Field, m reflect.Value) bool {
	_, zero := field.ValueOf(c.stmt.Context, m)
	return zero
}

// argument returns the parameter that GORM would send for a value.
func (c *call) argument(value any) (reflect.Value, error) {
	v := reflect.ValueOf(value)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return reflect.Value{}, nil
	}
	const fix = "store it as a driver.Valuer, or leave the field out with Omit"
	switch value := value.(type) {
	case gorm.Valuer:
		expr := value.GormValue(c.stmt.Context, c.stmt.DB)
		if expr.SQL == "NULL" {
			return reflect.Value{}, nil
		}
		if expr.SQL != "?" || len(expr.Vars) != 1 {
			return v, model.Refuse(fmt.Sprintf("the SQL %q from the GormValue of %T", expr.SQL, value), fix)
		}
		return c.argument(expr.Vars[0])
	case clause.Expression:
		return v, model.Refuse(fmt.Sprintf("the SQL expression %T", value), fix)
	case driver.Valuer:
		stored, err := value.Value()
		return reflect.ValueOf(stored), err
	}
	return v, nil
}

// fill sets the fields that GORM sets just before a write: times, and the defaults that it knows.
func (c *call) fill(now time.Time) error {
	creatable := c.chosen(true, false)
	creates := c.verb != model.Update && c.verb != model.Delete
	for _, column := range c.stmt.Schema.DBNames {
		field := c.stmt.Schema.FieldsByDBName[column]
		var ifZero, ifSet any
		switch {
		case c.verb == model.Update && c.touches(field):
			ifZero = now
			ifSet = now
		case creates && c.stampsOnCreate(field):
			ifZero = now
			if c.verb != model.Insert && field.AutoUpdateTime > 0 {
				ifSet = now
			}
		}
		if creates && creatable(column) && field.DefaultValueInterface != nil {
			ifZero = field.DefaultValueInterface
		}
		if err := c.setEach(field, ifZero, ifSet); err != nil {
			return err
		}
	}
	return nil
}

// setEach gives the field of each model one of two values, by whether it is zero. nil leaves it alone.
func (c *call) setEach(field *schema.Field, ifZero, ifSet any) error {
	if ifZero == nil {
		return nil
	}
	for _, m := range c.models {
		value := ifSet
		if c.isZero(field, m) {
			value = ifZero
		}
		if value == nil {
			continue
		}
		if err := field.Set(c.stmt.Context, m, value); err != nil {
			return err
		}
	}
	return nil
}
