package sqltext

import (
	"slices"
	"strconv"
)

// A parameter that meets only constants, as in coalesce($1, '') or VALUES ($1), is text. That
// serves a string. An instant would be refused, where a timestamptz column is converted to a date
// by the session's time zone. So instants are followed through whatever only picks among values.

var (
	pickArgument = []string{"coalesce", "nullif", "greatest", "least"}
	pickRow      = []string{"min", "max", "any_value", "lag", "lead", "first_value", "last_value", "nth_value"}
)

func (a *analysis) isTime(column *InputColumn) bool {
	if column == nil {
		return false
	}
	rows := a.inputs[column.Input]
	return slices.Contains(rows.Times, rows.Columns[column.Column])
}

// timeAmong returns a column of instants that is one of the values, unless any has a type of its own.
func (a *analysis) timeAmong(values []span) *InputColumn {
	i := slices.IndexFunc(values, func(value span) bool { return a.isTime(a.origin(value)) })
	if i < 0 || slices.ContainsFunc(values, a.hasOwnType) {
		return nil
	}
	for _, value := range values {
		a.pair(a.origin(values[i]), a.origin(value))
	}
	return a.origin(values[i])
}

// followTimes makes a reference of the expression whose brackets open at i, if it picks among instants.
func (a *analysis) followTimes(i int) {
	whole := span{i - 1, a.skip(i)}
	values := a.split(a.inside(i), ",")
	switch {
	case a.isAny(i, "case"):
		whole.start = i
		_, _, values = a.caseParts(i)
	case a.isAny(i-1, pickRow...):
		for a.isAny(whole.end, "filter", "over") {
			whole.end = a.skip(whole.end + 1)
		}
	case !a.isAny(i-1, pickArgument...) && !a.isAny(i-1, "array"):
		return
	}
	column := a.timeAmong(values)
	switch {
	case column == nil || whole.end > len(a.tokens):
	case a.isAny(whole.start, "array"):
		a.timeArrays[whole.start] = *column
	default:
		a.addReference(whole, *column)
	}
}

// valuesResult returns the columns of a VALUES list.
func (a *analysis) valuesResult(s span) (r result) {
	var columns [][]span
	for _, row := range a.split(span{s.start + 1, s.end}, ",") {
		for i, value := range a.split(a.inside(row.start), ",") {
			if i == len(columns) {
				columns = append(columns, nil)
			}
			columns[i] = append(columns[i], value)
		}
	}
	for i, values := range columns {
		a.unify(values)
		r.outputs = append(r.outputs, output{
			name: "column" + strconv.Itoa(i+1), origin: a.timeAmong(values), constant: !slices.ContainsFunc(values, a.hasOwnType),
		})
	}
	return r
}
