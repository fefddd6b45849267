package rowenc

import (
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"regexp"
	"strings"
)

var valuerType = reflect.TypeFor[driver.Valuer]()

func isValuer(t reflect.Type) bool { return reflect.PointerTo(t).Implements(valuerType) }

// stored returns what pgx would store for the value behind a pointer, going by its methods, or nil.
func stored(pointer reflect.Value) (v driver.Value) {
	defer func() { _ = recover() }() // a zero value may be one that its methods do not expect
	switch value := pointer.Interface().(type) {
	case driver.Valuer:
		v, _ = value.Value()
	case interface {
		fmt.Stringer
		encoding.TextMarshaler
	}:
		v = value.String()
	}
	return v
}

var (
	zeroText      = regexp.MustCompile(`^0(\.0+)?$`)
	dateText      = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)
	timeText      = regexp.MustCompile(`^\d\d:\d\d:\d\d$`)
	timestampText = regexp.MustCompile(`^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d$`)
)

// printedType returns the type of a number, a date or a time that is stored as a string, or "".
func printedType(t reflect.Type) string {
	zero := stored(reflect.New(t))
	text, _ := zero.(string)
	switch {
	case dateText.MatchString(text), isValuer(t) && hasDateFields(t):
		return "date"
	case timeText.MatchString(text):
		return "time"
	case timestampText.MatchString(text):
		return "timestamp"
	case isValuer(t) && zeroText.MatchString(text) && (text != "0" || isDecimal(t)):
		return "numeric"
	}
	return ""
}

func hasDateFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.NumField() == 3 &&
		t.Field(0).Name == "Year" && t.Field(1).Name == "Month" && t.Field(2).Name == "Day"
}

// isDecimal tells a number from an identifier whose zero also prints as 0, such as one in base 36.
func isDecimal(t reflect.Type) bool {
	for _, method := range []string{"Sign", "Float64"} {
		_, found := reflect.PointerTo(t).MethodByName(method)
		if found {
			return true
		}
	}
	if t.Kind() != reflect.Struct {
		return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64
	}
	for i := range t.NumField() {
		field := t.Field(i)
		name := strings.ToLower(field.Name)
		if indirect(field.Type) == reflect.TypeFor[big.Int]() || name == "exp" || name == "exponent" || name == "scale" {
			return true
		}
	}
	return false
}

// inferFromMethods goes by what a type stores for its zero value. If that decides nothing, the
// type's kind must. If it leaves a doubt, the name is empty.
func inferFromMethods(t reflect.Type) (name string, decided bool) {
	if t.Kind() == reflect.Struct || isValuer(t) {
		name = printedType(t)
	}
	if name != "" || !isValuer(t) {
		return name, name != ""
	}
	zero := stored(reflect.New(t))
	text := fmt.Sprintf("%s", zero)
	_, isBytes := zero.([]byte)
	isArray := isList(t) && !isByteList(t)
	switch {
	case zero == "0":
		return "", true // as text it would sort wrongly, and as a number it might be refused
	case basicTypes[t.Kind()] == "" && (text == "null" || text == "[]" || strings.HasPrefix(text, `{"`)):
		return "jsonb", true
	case text == "{}" && isBytes && !isArray: // as a string, it may be an array literal
		return "jsonb", true
	case t.Kind() == reflect.Map, isArray && strings.HasPrefix(text, "{"):
		return "", false
	case zero != nil:
		return registered(reflect.TypeOf(zero)), true
	case isByteList(t) && t.Kind() == reflect.Slice:
		return inferBytes(t)
	}
	return "", false
}

// inferBytes finds bytes that store themselves as a string, which bytea would take for its escape format.
func inferBytes(t reflect.Type) (name string, decided bool) {
	const document = `{"a":1}`
	sample := reflect.New(t)
	sample.Elem().SetBytes([]byte(document))
	text, isString := stored(sample).(string)
	_, marshals := sample.Interface().(json.Marshaler)
	if marshals && text == document {
		return "jsonb", true
	}
	return "text", isString
}
