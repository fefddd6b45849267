package sqltext

import (
	"slices"
	"strconv"
	"strings"
)

// Outline is a statement with some of its lists cut out, and its other parameters numbered from $1.
type Outline struct {
	// Args is the values of those parameters.
	Args []any

	parts       []string
	backslashes bool
}

// CutLists cuts lists out of the statement in which FindLists found them.
func CutLists(sql string, backslashes bool, args []any, lists []*ParamList) Outline {
	outline := Outline{backslashes: backslashes}
	inList := make([]bool, len(args)+1)
	for _, list := range lists {
		for i := range list.params {
			inList[list.first+i] = true
		}
	}
	numbers := make(map[int]int)
	for i, arg := range args {
		if !inList[i+1] {
			outline.Args = append(outline.Args, arg)
			numbers[i+1] = len(outline.Args)
		}
	}
	start := 0
	for _, list := range lists {
		outline.parts = append(outline.parts, renumber(sql[start:list.start], backslashes, numbers))
		start = list.end
	}
	outline.parts = append(outline.parts, renumber(sql[start:], backslashes, numbers))
	return outline
}

func renumber(sql string, backslashes bool, numbers map[int]int) string {
	var out strings.Builder
	l := lexer{src: sql, backslashes: backslashes}
	copied := 0
	for t := l.next(); t.kind != endOfText; t = l.next() {
		if t.kind == param {
			out.WriteString(sql[copied:t.start] + "$" + strconv.Itoa(numbers[paramNumber(t)]))
			copied = t.end()
		}
	}
	return out.String() + sql[copied:]
}

// SQL returns the statement with a replacement in the place of each list.
func (o Outline) SQL(replacements []string) string {
	// The spaces keep a replacement from joining the token on either side.
	spaced := make([]string, len(replacements))
	for i, replacement := range replacements {
		spaced[i] = " " + replacement + " "
	}
	return fill(o.parts, spaced)
}

// MayLockRows reports whether the statement may change or lock rows that are already stored.
func (o Outline) MayLockRows() bool { return o.hasWord("update", "delete", "merge", "share") }

// DeclaresCursor reports whether the statement may declare a cursor.
func (o Outline) DeclaresCursor() bool { return o.hasWord("declare") }

func (o Outline) hasWord(words ...string) bool {
	l := lexer{src: strings.Join(o.parts, " "), backslashes: o.backslashes}
	for t := l.next(); t.kind != endOfText; t = l.next() {
		if slices.ContainsFunc(words, t.is) {
			return true
		}
	}
	return false
}

// ShortRows is the length of a short copy. The server treats a list of one by other rules.
const ShortRows = 2

// Short returns a replacement that is the list cut to ShortRows, with a parameter in every slot.
func (p *ParamList) Short(firstParam int) string {
	rows := make([]string, ShortRows)
	params := make([]string, p.Width())
	for i := range rows {
		for j := range params {
			params[j] = "$" + strconv.Itoa(firstParam+i*len(params)+j)
		}
		rows[i] = fill(p.row.parts, params)
	}
	if p.Kind == InsertValues {
		return p.target.sql(nil) + "VALUES " + strings.Join(rows, ", ")
	}
	return p.in(strings.Join(rows, ", "))
}

// Select returns a replacement that reads the rows from a FROM item. It takes an expression for each slot.
func (p *ParamList) Select(slots []string, from string) string {
	if p.Kind == InsertValues {
		// A SELECT cannot say DEFAULT, but a column that is left out gets its default.
		return p.target.sql(p.row.defaults) + "SELECT " + fill(p.row.selected, slots) + " FROM " + from
	}
	return p.in("SELECT " + strings.Join(slots, ", ") + " FROM " + from)
}

// Subplan is Select for an IN list, in a form that never becomes a join.
//
// The planner looks for joins before it drops the comparison with true. That is written with IN
// so that it ends in a parenthesis, and binds to what follows as the list did.
func (p *ParamList) Subplan(slots []string, from string) string {
	return p.Select(slots, from) + " IN (true)"
}

// Any returns a replacement for a list of InValues that reads them from an array.
//
// A comparison binds less tightly than IN. That matters only directly after another
// comparison, as in a = b IN (…), and there the server refuses the result as a syntax error.
func (p *ParamList) Any(array string) string {
	if p.Not {
		return "<> ALL (" + array + ")"
	}
	return "= ANY (" + array + ")"
}

func (p *ParamList) in(items string) string {
	if p.Not {
		return "NOT IN (" + items + ")"
	}
	return "IN (" + items + ")"
}

func (t target) sql(leftOut []int) string {
	var columns []string
	for i, column := range t.columns {
		if !slices.Contains(leftOut, i) {
			columns = append(columns, column)
		}
	}
	if len(columns) == 0 {
		return t.overriding
	}
	return "(" + strings.Join(columns, ", ") + ") " + t.overriding
}
