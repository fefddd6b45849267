package bulk

import (
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5"
)

// Converter returns the conversion for a column of a base type, on a connection with that exec mode, or nil for none.
// It is for an adapter whose ORM stores a value otherwise than a typed parameter would.
type Converter func(oid uint32, mode pgx.QueryExecMode) *Conversion

// Conversion changes a column's values before they are sent.
type Conversion struct {
	// Type is that of the results, or nil if each has its own.
	Type reflect.Type
	// Apply is not called for the zero Value, and may return it for NULL.
	Apply func(value reflect.Value) (reflect.Value, error)
}

func (c *Conversion) apply(value reflect.Value) (reflect.Value, error) {
	if c == nil || !value.IsValid() {
		return value, nil
	}
	return c.Apply(value)
}

func (w *write) conversionOf(column string) *Conversion {
	if w.rows.Converter == nil {
		return nil
	}
	return w.rows.Converter(w.plan.types[column].Base.OID, w.conn.Mode())
}

// conversions has an entry for each of the plan's columns.
func (w *write) conversions() []*Conversion {
	all := make([]*Conversion, len(w.plan.columns))
	for i, c := range w.plan.columns {
		if c.place >= 0 {
			all[i] = w.conversionOf(c.Name)
		}
	}
	return all
}

// convertedSpec returns the spec with the time of Mark converted, as any other value for its column is.
func (w *write) convertedSpec() (*Spec, error) {
	if w.spec.Mark == nil {
		return w.spec, nil
	}
	spec := *w.spec
	spec.Mark = slices.Clone(spec.Mark)
	mark := &spec.Mark[0]
	value, err := w.conversionOf(mark.Column).apply(reflect.ValueOf(mark.Args[0]))
	if err != nil {
		return nil, err
	}
	mark.Args = []any{value.Interface()}
	return &spec, nil
}
