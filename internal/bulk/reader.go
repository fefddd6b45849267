package bulk

import (
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// presence says which rows have a value for a column. It decides the form of the statement.
type presence = byte

const (
	someGiven presence = 1 << iota
	someOmitted
)

// reader is the caller's rows with the plan's columns.
type reader struct {
	rowset.Source
	plan *plan
	// conversions has an entry, which may be nil, for each of the plan's columns.
	conversions []*rowset.Conversion
	// isUTF8 is set if the server reads strings as Go does, so that their characters can be counted here.
	isUTF8 bool
	// keepsFields is set if Returning writes to the values that the source gives.
	keepsFields bool

	presence []presence // for each of the plan's columns
	// fields has, row after row, where the values of Returning go.
	fields []reflect.Value
}

func (r *reader) Columns() ([]rowset.Column, error) {
	columns := slices.Clone(r.plan.sent)
	for i, conversion := range r.conversions {
		if conversion != nil {
			columns[i].GoType = conversion.Type
		}
	}
	return columns, nil
}

func (r *reader) Each(yield func([]reflect.Value) error) error {
	p := r.plan
	r.presence = make([]presence, len(p.columns))
	r.fields = nil
	if r.keepsFields {
		r.fields = make([]reflect.Value, 0, max(r.Len(), 0)*len(p.returned))
	}
	values := make([]reflect.Value, len(p.sent))
	letters := make([]byte, len(p.columns))
	isText := make([]bool, len(p.columns))
	for i, c := range p.columns {
		isText[i] = rowenc.IsText(p.types[c.Name].Base.OID)
	}
	number := 0
	return r.Source.Each(func(row []reflect.Value) error {
		number++
		for i, c := range p.columns {
			letters[i] = 'f'
			switch {
			case c.place < 0:
				r.presence[i] = someOmitted
			case r.isOmitted(c, row[c.place]):
				r.presence[i] |= someOmitted
				letters[i] = 't'
				values[i] = reflect.Value{}
			default:
				r.presence[i] |= someGiven
				value, err := r.conversions[i].Convert(row[c.place])
				if err == nil && isText[i] {
					err = r.checkText(c, value)
				}
				if err != nil {
					return &rowenc.ValueError{Row: number, Column: c.Name, Err: err}
				}
				values[i] = value
			}
		}
		if p.omits {
			values[len(values)-1] = reflect.ValueOf(string(letters))
		}
		if err := r.keepFields(row, number); err != nil {
			return err
		}
		return yield(values)
	})
}

func (r *reader) isOmitted(c *column, v reflect.Value) bool {
	if r.plan.omits && v.IsValid() && v.Type() == Omitted.Type() {
		return true
	}
	if !c.zeroIsOmitted {
		return false
	}
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	return !v.IsValid() || v.IsZero()
}

// checkText finds the two commonest faults in a feed. The server would not say in which row
// of an array they are, and a stream cannot be read again to find out.
func (r *reader) checkText(c *column, v reflect.Value) error {
	text := stringIn(v)
	if strings.IndexByte(text, 0) >= 0 {
		return errors.New("the value has a NUL byte, which PostgreSQL cannot store in text")
	}
	mayBeTooLong := c.MaxLength > 0 && len(text) > c.MaxLength && (c.inserted || c.updated)
	if mayBeTooLong && r.isUTF8 && utf8.RuneCountInString(strings.TrimRight(text, " ")) > c.MaxLength {
		return fmt.Errorf("the value is too long for its limit of %d characters", c.MaxLength)
	}
	return nil
}

// stringIn returns the text that a value will be stored as, or "" if only its methods could tell.
func stringIn(v reflect.Value) string {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return ""
	}
	t := v.Type()
	switch {
	case t == stringType || v.Kind() == reflect.String && !hasMethods(t):
		return v.String()
	case slices.Contains(nullableStringTypes, t) && v.Field(1).Bool():
		return v.Field(0).String()
	}
	return ""
}

var (
	stringType = reflect.TypeFor[string]()
	// nullableStringTypes each have a string, and then whether it is valid.
	nullableStringTypes = []reflect.Type{reflect.TypeFor[sql.NullString](), reflect.TypeFor[sql.Null[string]](), reflect.TypeFor[pgtype.Text]()}
)

func hasMethods(t reflect.Type) bool { return reflect.PointerTo(t).NumMethod() > 0 }

func (r *reader) keepFields(row []reflect.Value, number int) error {
	if !r.keepsFields {
		return nil
	}
	for _, column := range r.plan.returned {
		field := row[column.place]
		if !field.CanSet() {
			return fmt.Errorf("option Returning cannot set %q in row %d, whose field is out of reach, as behind a nil embedded pointer", column.name, number)
		}
		previous := len(r.fields) - len(r.plan.returned)
		if previous >= 0 && r.fields[previous].Addr().Equal(field.Addr()) {
			return fmt.Errorf("option Returning needs a struct for each row, but rows %d and %d are the same one", number-1, number)
		}
		r.fields = append(r.fields, field)
	}
	return nil
}
