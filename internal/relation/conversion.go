package relation

import (
	"reflect"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// conversion returns nil if the values of the ith column go as they are.
func (l *Layout) conversion(i int, column *rowset.Column) *rowset.Conversion {
	if column.Converter == nil {
		return nil
	}
	return column.Converter.For(l.Types[i].Base.OID, l.conn.Mode())
}

// each is the source's Each, with its columns' conversions applied.
func (l *Layout) each(source rowset.Source, yield func([]reflect.Value) error) error {
	if !l.converts {
		return source.Each(yield)
	}
	columns, err := source.Columns()
	if err != nil {
		return err
	}
	conversions := make([]*rowset.Conversion, len(columns))
	for i := range columns {
		conversions[i] = l.conversion(i, &columns[i])
	}
	values := make([]reflect.Value, len(columns))
	number := 0
	return source.Each(func(row []reflect.Value) (err error) {
		number++
		for i, conversion := range conversions {
			values[i], err = conversion.Convert(row[i])
			if err != nil {
				return &rowenc.ValueError{Row: number, Column: l.Names[i], Err: err}
			}
		}
		return yield(values)
	})
}
