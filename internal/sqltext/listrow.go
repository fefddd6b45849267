package sqltext

import (
	"errors"
	"strings"
)

// row is the first row of a list, which all the others must be like.
type row struct {
	// parts is the text before, between and after the slots.
	parts []string
	// selected is the same as a select list: without the parentheses, and without DEFAULT.
	selected []string
	items    int
	defaults []int // the items that are DEFAULT
}

// fill returns the parts with the values between them.
func fill(parts, values []string) string {
	var out strings.Builder
	for i, value := range values {
		out.WriteString(parts[i] + value)
	}
	return out.String() + parts[len(values)]
}

// tupleRow reads ahead through parentheses that hold two or more items of one token each.
func (l lexer) tupleRow() (r row, ok bool) {
	copied := l.next().start
	for {
		l.skipSpace()
		slot := l.slotToken()
		r.parts = append(r.parts, l.src[copied:slot.start])
		r.items++
		copied = slot.end()
		if next := l.next(); !next.is(",") {
			r.parts = append(r.parts, l.src[copied:next.end()])
			return r, next.is(")") && r.items > 1
		}
	}
}

// valuesRow reads ahead through one row of VALUES. Every parameter in it is a slot, and so is
// a NULL that is a whole item.
func (l lexer) valuesRow() (r row, err error) {
	open := l.next()
	if !open.is("(") {
		return r, errors.New("VALUES has no rows")
	}
	copied := open.start
	r.selected = []string{""}
	separator := ""
	for {
		first := l.peek()
		slots, end, err := l.valuesItem()
		if err != nil {
			return r, err
		}
		isOneToken := lexer{src: l.src, pos: first.end()}.peek() == end
		if isOneToken && first.is("null") {
			slots = []token{first}
		}
		for _, slot := range slots {
			r.parts = append(r.parts, l.src[copied:slot.start])
			copied = slot.end()
		}
		if isOneToken && first.is("default") {
			r.defaults = append(r.defaults, r.items)
		} else {
			r.addSelected(separator, l.src[:end.start], first.start, slots)
			separator = ", "
		}
		r.items++
		if end.is(")") {
			r.parts = append(r.parts, l.src[copied:end.end()])
			return r, nil
		}
		if r.items == maxColumns {
			return r, errors.New("a row of VALUES has more items than a table has columns")
		}
	}
}

// maxColumns is PostgreSQL's limit for a table.
const maxColumns = 1600

// addSelected adds the item that runs from start to the end of src.
func (r *row) addSelected(separator, src string, start int, slots []token) {
	r.selected[len(r.selected)-1] += separator
	for _, slot := range slots {
		r.selected[len(r.selected)-1] += src[start:slot.start]
		r.selected = append(r.selected, "")
		start = slot.end()
	}
	r.selected[len(r.selected)-1] += src[start:]
}

// valuesItem reads an expression, and the comma or parenthesis that ends it.
func (l *lexer) valuesItem() (params []token, end token, err error) {
	for depth := 0; ; {
		t := l.next()
		switch {
		case t.kind == endOfText:
			return nil, t, errors.New("a row of VALUES does not end")
		case t.is("select") || t.is("values") || t.is("table"):
			// It would run once in all, not once for each row. Stopping here also keeps the scan linear.
			return nil, t, errors.New("a row of VALUES holds a subquery")
		case t.kind == param:
			params = append(params, t)
		case depth == 0 && (t.is(",") || t.is(")")):
			return params, t, nil
		case t.is("(") || t.is("["):
			depth++
		case t.is(")") || t.is("]"):
			depth--
		}
	}
}

// target is what stands between an INSERT's table and its rows.
type target struct {
	start      int
	columns    []string
	overriding string
}

// insertTarget reads from after INSERT INTO, and reports whether it came to VALUES.
func (l *lexer) insertTarget() (target target, ok bool) {
	t := l.next()
	for t.isIdentifier() {
		t = l.next()
		if !t.is(".") && !t.is("as") {
			break
		}
		t = l.next()
	}
	target.start = t.start
	if t.is("(") {
		for !t.is(")") {
			column := l.next()
			t = l.next()
			if !column.isIdentifier() || !t.is(",") && !t.is(")") {
				return target, false
			}
			target.columns = append(target.columns, column.text)
		}
		t = l.next()
	}
	if t.is("overriding") {
		l.next() // SYSTEM or USER
		value := l.next()
		target.overriding = l.src[t.start:value.end()] + " "
		t = l.next()
	}
	return target, t.is("values")
}
