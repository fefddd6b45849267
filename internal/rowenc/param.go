package rowenc

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// Param is an array from Arrays as an argument for pgx. It prints as nothing, so
// that a tracer which logs arguments shows no row values.
type Param struct{ array func() []byte }

// NewParam wraps an encoded array.
func NewParam(array []byte) Param { return Param{func() []byte { return array }} }

// Register teaches a type map to send a Param as it is.
func Register(types *pgtype.Map) {
	types.TryWrapEncodePlanFuncs = slices.Insert(slices.Clip(types.TryWrapEncodePlanFuncs), 0,
		func(value any) (pgtype.WrappedEncodePlanNextSetter, any, bool) {
			_, ok := value.(Param)
			// pgx insists on a next plan. Any array codec has one for FlatArray.
			return paramPlan{}, pgtype.FlatArray[any]{}, ok
		})
}

type paramPlan struct{}

func (paramPlan) SetNext(pgtype.EncodePlan) {}

func (paramPlan) Encode(value any, buf []byte) ([]byte, error) {
	return append(buf, value.(Param).array()...), nil
}

// TextParam is an argument that pgx sends as text, in any exec mode and for any type. Like a
// Param, it prints as nothing.
type TextParam struct{ text func() string }

// NewTextParam wraps the text.
func NewTextParam(text string) TextParam { return TextParam{func() string { return text }} }

// TextValue implements pgtype.TextValuer.
func (p TextParam) TextValue() (pgtype.Text, error) {
	return pgtype.Text{String: p.text(), Valid: true}, nil
}
