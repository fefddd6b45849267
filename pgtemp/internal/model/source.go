package model

import (
	"reflect"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// source is models as a rowset.Source.
type source struct {
	models []reflect.Value
	fields []Field
	// converter is nil for a write, which converts by the target's types itself.
	converter rowset.Converter
	// omits is set if a value that is left to the database is given as bulk.Omitted.
	omits bool
}

func (s *source) Len() int { return len(s.models) }

func (s *source) Columns() ([]rowset.Column, error) {
	columns := make([]rowset.Column, len(s.fields))
	for i, f := range s.fields {
		columns[i] = rowset.Column{Name: f.Column, GoType: f.Type, Converter: s.converter}
	}
	return columns, nil
}

func (s *source) Each(yield func([]reflect.Value) error) error {
	row := make([]reflect.Value, len(s.fields))
	for number, m := range s.models {
		for i := range s.fields {
			f := &s.fields[i]
			if s.omits && f.isOmitted(m) {
				row[i] = bulk.Omitted
				continue
			}
			value, err := f.Value(m)
			if err != nil {
				return &rowenc.ValueError{Row: number + 1, Column: f.Column, Err: err}
			}
			row[i] = value
		}
		if err := yield(row); err != nil {
			return err
		}
	}
	return nil
}

// isOmitted reports whether the ORM's INSERT would have no value for the model's field.
func (f *Field) isOmitted(m reflect.Value) bool {
	return !f.Insert || f.Defaults != nil && f.Defaults(m)
}
