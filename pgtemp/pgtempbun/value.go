package pgtempbun

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/uptrace/bun/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// readFunc returns a field's value in a model. The zero Value is NULL.
type readFunc = func(m reflect.Value) (reflect.Value, error)

// reader returns the type of a field's values, and the function that reads them.
//
// Bun has no parameters: it turns each value into a literal, by rules that tags, types and
// the dialect all change. So only the simplest values go as they are, and the rest as the
// text of Bun's own literal.
func reader(gen schema.QueryGen, field *schema.Field) (reflect.Type, readFunc) {
	switch {
	case field.Tag.HasOption("msgpack") || strings.HasPrefix(strings.ToLower(field.UserSQLType), "json"):
	case field.IndirectType == reflect.TypeFor[time.Time]():
		return field.IndirectType, timeReader(field)
	case isSimple(field.IndirectType):
		return field.StructField.Type, func(m reflect.Value) (reflect.Value, error) { return stored(field, m), nil }
	}
	return reflect.TypeFor[string](), literalReader(gen, field)
}

func isSimple(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Bool, reflect.String, reflect.Float64, reflect.Int, reflect.Int16, reflect.Int32, reflect.Int64:
		return reflect.PointerTo(t).NumMethod() == 0
	default:
		return false
	}
}

// stored returns the field, or the zero Value where Bun writes NULL for it.
func stored(field *schema.Field, m reflect.Value) reflect.Value {
	v, err := m.FieldByIndexErr(field.Index)
	if err != nil || field.NullZero && field.IsZero(v) {
		return reflect.Value{}
	}
	return v
}

// timeReader gives times in UTC as Bun does, which shows in a timestamp or a date column.
func timeReader(field *schema.Field) readFunc {
	var utc time.Time
	cell := reflect.ValueOf(&utc).Elem()
	return func(m reflect.Value) (reflect.Value, error) {
		v := reflect.Indirect(stored(field, m))
		if !v.IsValid() {
			return v, nil
		}
		utc = v.Addr().Interface().(*time.Time).UTC()
		return cell, nil
	}
}

func literalReader(gen schema.QueryGen, field *schema.Field) readFunc {
	var literal []byte
	return func(m reflect.Value) (reflect.Value, error) {
		if field.Append == nil {
			return reflect.Value{}, fmt.Errorf("a %s is not a value that Bun can store", field.StructField.Type)
		}
		literal = field.AppendValue(gen, literal[:0], m)
		return unquote(string(literal))
	}
}

// textWriter returns the function that gives what Bun's literal for a simple value leaves in a text column.
func textWriter(gen schema.QueryGen) func(reflect.Value) (reflect.Value, error) {
	return func(v reflect.Value) (reflect.Value, error) {
		v = reflect.Indirect(v)
		if !v.IsValid() || v.Kind() == reflect.String && utf8.ValidString(v.String()) {
			return v, nil
		}
		return unquote(string(gen.AppendValue(nil, v)))
	}
}

var bareLiteral = regexp.MustCompile(`^(?i:true|false|-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?)$`)

// unquote returns the text that a literal stands for, and refuses any other SQL.
func unquote(literal string) (reflect.Value, error) {
	if literal == "NULL" {
		return reflect.Value{}, nil
	}
	inner, opened := strings.CutPrefix(literal, "'")
	inner, closed := strings.CutSuffix(inner, "'")
	if opened && closed && !strings.Contains(strings.ReplaceAll(inner, "''", ""), "'") {
		return reflect.ValueOf(strings.ReplaceAll(inner, "''", "'")), nil
	}
	if bareLiteral.MatchString(literal) {
		return reflect.ValueOf(strings.ToLower(literal)), nil
	}
	// Bun reports a failure by writing it into the SQL.
	_, failure, failed := strings.Cut(literal, "?!(")
	if failed {
		return reflect.Value{}, fmt.Errorf("encoding it for Bun: %s", strings.TrimSuffix(failure, ")"))
	}
	return reflect.Value{}, model.Refuse("a value that is an SQL expression", "store the field as a driver.Valuer")
}
