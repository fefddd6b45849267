package rowset

import (
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
)

// Maps returns rows that map column names to values. Each must have exactly the given keys, since
// a key that is missing could mean NULL or no change. length is their number, or -1 for a stream.
func Maps(names []string, rows iter.Seq2[map[string]any, error], length int) Source {
	split := func(row map[string]any, values []reflect.Value) error {
		for i, name := range names {
			value, ok := row[name]
			if !ok {
				return fmt.Errorf("it lacks the key %q; every map must have the same keys, with nil for NULL", name)
			}
			values[i] = reflect.ValueOf(value)
		}
		if len(row) > len(names) {
			return fmt.Errorf("it has the keys %q, not %q; every map must have the same keys", slices.Sorted(maps.Keys(row)), names)
		}
		return nil
	}
	return &dynamic[map[string]any]{names, rows, length, split}
}

// Lists returns rows that have a value for each name, in order. length is as for [Maps].
func Lists(names []string, rows iter.Seq2[[]any, error], length int) Source {
	split := func(row []any, values []reflect.Value) error {
		if len(row) != len(names) {
			return fmt.Errorf("%d values for %d columns", len(row), len(names))
		}
		for i, value := range row {
			values[i] = reflect.ValueOf(value)
		}
		return nil
	}
	return &dynamic[[]any]{names, rows, length, split}
}

// dynamic is rows whose columns are known only at run time.
type dynamic[T any] struct {
	names  []string
	rows   iter.Seq2[T, error]
	length int
	split  func(row T, values []reflect.Value) error
}

func (d *dynamic[T]) Len() int { return d.length }

func (d *dynamic[T]) Columns() ([]Column, error) {
	columns := make([]Column, len(d.names))
	for i, name := range d.names {
		if name == "" {
			return nil, fmt.Errorf("pgtemp: one of the column names %q is empty", d.names)
		}
		// As for a field of type any, a string may be a literal that only the server can read.
		columns[i] = Column{Name: name, GoType: reflect.TypeFor[any]()}
	}
	return columns, nil
}

func (d *dynamic[T]) Each(yield func([]reflect.Value) error) error {
	values := make([]reflect.Value, len(d.names))
	number := 0
	for row, err := range d.rows {
		number++
		if err == nil {
			err = d.split(row, values)
		}
		if err != nil {
			return readError(number, err)
		}
		if err := yield(values); err != nil {
			return err
		}
	}
	return nil
}
