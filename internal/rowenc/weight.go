package rowenc

import "reflect"

// Outweighs guesses whether a slice's rows take more than limit bytes, without encoding them.
func (s *Source) Outweighs(limit int) bool {
	for i := range s.Record.Fields {
		c := column{Field: s.Record.Fields[i]}
		if kind := indirect(c.goType).Kind(); kind != reflect.String && basicTypes[kind] != "" {
			continue // a number or a boolean
		}
		for row := 0; row < s.Len && limit >= 0; row++ {
			limit -= weight(c.value(s.slice.Index(row), row), weightDepth)
		}
	}
	return limit < 0
}

// weightDepth is how many pointers, structs and maps deep a value is weighed. They may form a cycle.
const weightDepth = 6

func weight(v reflect.Value, depth int) (bytes int) {
	if depth == 0 {
		return 0
	}
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer, reflect.Interface:
		return weight(v.Elem(), depth-1)
	case reflect.Slice, reflect.Array:
		if elem := v.Type().Elem(); elem.Kind() != reflect.String && basicTypes[elem.Kind()] != "" {
			return v.Len() * int(elem.Size())
		}
		for i := range v.Len() {
			bytes += weight(v.Index(i), depth-1)
		}
	case reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			bytes += weight(entry.Key(), depth-1) + weight(entry.Value(), depth-1)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() { // not the zone rules in a time.Time, say
				bytes += weight(field, depth-1)
			}
		}
	default:
		return 8
	}
	return bytes
}
