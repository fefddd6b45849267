package rowset

import (
	"reflect"

	"github.com/jackc/pgx/v5"
)

// Converter is for an ORM that stores a value otherwise than a typed parameter would.
type Converter interface {
	// For returns the conversion for a column of a base type, on a connection with that exec mode, or
	// nil for none. Converters of one Go type must agree on whether there is one, and on its Type.
	For(oid uint32, mode pgx.QueryExecMode) *Conversion
}

// Conversion changes a column's values before they are sent.
type Conversion struct {
	// Type is that of the results, or nil if each has its own.
	Type reflect.Type
	// Apply is not called for the zero Value, and may return it for NULL.
	Apply func(value reflect.Value) (reflect.Value, error)
}

// Convert returns the value to send. A nil Conversion changes nothing.
func (c *Conversion) Convert(value reflect.Value) (reflect.Value, error) {
	if c == nil || !value.IsValid() {
		return value, nil
	}
	return c.Apply(value)
}
