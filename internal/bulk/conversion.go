package bulk

import (
	"reflect"
	"slices"

	"github.com/gopgtemp/go-pgtemp/rowset"
)

func (w *write) conversionOf(column string) *rowset.Conversion {
	if w.rows.Converter == nil {
		return nil
	}
	return w.rows.Converter.For(w.plan.types[column].Base.OID, w.conn.Mode())
}

// conversions has an entry for each of the plan's columns.
func (w *write) conversions() []*rowset.Conversion {
	all := make([]*rowset.Conversion, len(w.plan.columns))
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
	value, err := w.conversionOf(mark.Column).Convert(reflect.ValueOf(mark.Args[0]))
	if err != nil {
		return nil, err
	}
	mark.Args = []any{value.Interface()}
	return &spec, nil
}
