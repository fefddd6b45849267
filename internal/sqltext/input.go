package sqltext

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// Input is the identifier that stands for the caller's rows in a statement.
const Input = "pgtemp_input"

// InputRows describes rows that a statement reads.
type InputRows struct {
	// Param is the n of the $n that stands for them, or zero if Input does.
	Param   int
	Columns []string
	// Typed has the columns whose type is given. They count as a table's would.
	Typed []string
	// Times has the other columns that hold instants.
	Times []string
}

// InputStatement is a statement in which Input, and perhaps parameters, stand for rows.
type InputStatement struct {
	tokenList
	inputs []InputRows
	// mentions has the input that a token stands for.
	mentions map[int]int
	// lists has each test of membership in an input of single values, by its first token.
	lists map[int]listTest
	// asRelation is set for an input that is used in any other way.
	asRelation []bool
}

// listTest is IN or NOT IN with the input that follows.
type listTest struct {
	input   int
	end     int
	negated bool
}

// ParseInputs finds the inputs in a statement that has the given number of arguments, inputs included.
func ParseInputs(sql string, inputs []InputRows, args int, backslashes bool) (*InputStatement, error) {
	s := &InputStatement{
		tokenList: newTokenList(sql, backslashes), inputs: inputs,
		mentions: make(map[int]int), lists: make(map[int]listTest), asRelation: make([]bool, len(inputs)),
	}
	used := make([]bool, len(inputs))
	lastParam := 0
	for i, t := range s.tokens {
		lastParam = max(lastParam, paramNumber(t))
		input := s.inputAt(i)
		if input < 0 {
			continue
		}
		used[input] = true
		s.mentions[i] = input
		if !s.noteList(i, input) {
			s.asRelation[input] = true
		}
	}
	unused := slices.Index(used, false)
	switch {
	case s.hasSecondStatement(): // the server describes only one
		return nil, errors.New("pgtemp: Query and Exec take one statement; for several on the same rows, use With")
	case unused >= 0 && inputs[unused].Param == 0:
		return nil, errors.New("pgtemp: the statement does not use its rows; name pgtemp.Input in a FROM or USING clause")
	case unused >= 0:
		return nil, fmt.Errorf("pgtemp: the statement does not use the rows given as $%d", inputs[unused].Param)
	case lastParam > args: // it would be bound to the rows' first array
		return nil, fmt.Errorf("pgtemp: the statement uses $%d but has %d arguments", lastParam, args)
	case lastParam < args:
		return nil, fmt.Errorf("pgtemp: the statement has %d arguments but does not use $%d; write parameters as $1, $2 and so on", args, args)
	}
	return s, nil
}

func (s *InputStatement) hasSecondStatement() bool {
	end := s.find(span{0, len(s.tokens)}, ";")
	return slices.ContainsFunc(s.tokens[end:], func(t token) bool { return !t.is(";") })
}

// LastParam returns the highest n among the statement's $n.
func LastParam(sql string, backslashes bool) (last int) {
	l := lexer{src: sql, backslashes: backslashes}
	for t := l.next(); t.kind != endOfText; t = l.next() {
		last = max(last, paramNumber(t))
	}
	return last
}

// paramNumber returns zero for a token that is not a parameter.
func paramNumber(t token) int {
	if t.kind != param {
		return 0
	}
	n, _ := strconv.Atoi(t.text[1:]) // the largest int if there are too many digits
	return n
}

// inputAt returns the input that the token stands for, or -1.
func (s *InputStatement) inputAt(i int) int {
	t := s.at(i)
	number := paramNumber(t)
	isInput := t.isIdentifier() && len(t.text) >= len(Input) && t.identifier() == Input && !s.at(i+1).is(".") && !s.at(i-1).is("as")
	if number == 0 && !isInput {
		return -1
	}
	return slices.IndexFunc(s.inputs, func(rows InputRows) bool { return rows.Param == number })
}

// noteList reports whether the mention at i is all that follows an IN or a NOT IN.
func (s *InputStatement) noteList(i, input int) bool {
	if len(s.inputs[input].Columns) != 1 {
		return false
	}
	in, end := s.listAround(i, s.inputs[input].Columns[0])
	if in < 0 {
		return false
	}
	test := listTest{input: input, end: end, negated: s.isAny(in-1, "not")}
	if test.negated {
		in--
	}
	if s.followsComparison(in) {
		return false // a = b IN c is valid, and a = b = ANY(c) is not
	}
	s.lists[in] = test
	return true
}

// listAround returns the IN before the mention at i and the end of its operand, or -1.
func (s *InputStatement) listAround(i int, column string) (in, end int) {
	switch {
	case s.isAny(i-1, "in"):
		return i - 1, i + 1
	case s.follows(i-2, "in", "(") && s.at(i+1).is(")"):
		return i - 2, i + 2
	case s.follows(i-3, "in", "(", "table") && s.at(i+1).is(")"):
		return i - 3, i + 2
	}
	// Spelled out, IN stays a join, which needs no index. NOT IN has no such plan.
	selectsColumn := s.at(i-2).is("*") || s.at(i-2).isIdentifier() && s.at(i-2).identifier() == column
	if s.follows(i-6, "not", "in", "(", "select") && selectsColumn && s.isAny(i-1, "from") && s.at(i+1).is(")") {
		return i - 5, i + 2
	}
	return -1, 0
}

// followsComparison reports whether a comparison comes before the operand that ends at i.
func (s *InputStatement) followsComparison(i int) bool {
	for i--; i >= 0; i-- {
		opener, closes := s.openers[i]
		switch {
		case closes:
			i = opener
		case s.isAny(i, comparisons...):
			return true
		case s.isAny(i, "(", "[", "in") || s.isAny(i, separators...):
			return false
		}
	}
	return false
}

// OnlyList reports whether the statement does nothing with an input but test for membership in it.
func (s *InputStatement) OnlyList(input int) bool { return !s.asRelation[input] }

// Replacement is the SQL for an input.
type Replacement struct {
	// Query gives the rows. It is not needed if Array is set.
	Query string
	// Array gives the values of an input for which OnlyList holds.
	Array string
	// Condition, unless it is empty, is checked along with Array.
	Condition string
	// Long is set if NOT IN must not compare with each value in turn.
	Long bool
}

// Replace returns the statement with SQL in place of its inputs. Its other parameters are
// numbered as if the inputs were not among the arguments.
func (s *InputStatement) Replace(with []Replacement) string {
	all := span{0, len(s.tokens)}
	body := s.rewrite(all, func(i int) (string, int) {
		test, isList := s.lists[i]
		if isList {
			return with[test.input].membership(test.negated), test.end
		}
		text, next := s.replaceMention(i, func(input int) string { return with[input].Query })
		if next > i || s.at(i).kind != param {
			return text, next
		}
		return s.renumber(paramNumber(s.at(i))), i + 1
	})
	return s.sql[:s.at(0).start] + body + s.sql[s.at(all.end-1).end():]
}

func (s *InputStatement) renumber(number int) string {
	inputsBefore := 0
	for _, rows := range s.inputs {
		if rows.Param > 0 && rows.Param < number {
			inputsBefore++
		}
	}
	return "$" + strconv.Itoa(number-inputsBefore)
}

// membership returns what stands for IN, or NOT IN, and its operand.
//
// PostgreSQL hashes the array of <> ALL only from version 15, and only in a plan made for that
// array. It hashes a NOT IN subquery in any plan if it expects the rows to fit work_mem, and
// it expects few from an array that it cannot see.
func (r Replacement) membership(negated bool) string {
	if r.Array != "" && r.Condition != "" {
		r.Array = "CASE WHEN " + r.Condition + " THEN " + r.Array + " END"
	}
	switch {
	case negated && r.Long && r.Array != "":
		return "NOT IN (SELECT unnest((SELECT " + r.Array + ")))"
	case negated && r.Long:
		return "NOT IN (SELECT unnest(ARRAY(" + r.Query + ")))"
	case negated && r.Array != "":
		return "<> ALL(" + r.Array + ")"
	case negated:
		return "NOT IN (" + r.Query + ")"
	case r.Array != "":
		return "= ANY(" + r.Array + ")"
	}
	return "IN (" + r.Query + ")"
}

// replaceMention is a replace function for rewrite. Before PostgreSQL 16 a subquery needs an
// alias, so one is added where there is none.
func (s *InputStatement) replaceMention(i int, query func(input int) string) (text string, next int) {
	input, afterTable := s.mentions[i+1]
	if afterTable && s.isAny(i, "table") {
		return "SELECT * FROM (" + query(input) + ") AS " + s.defaultAlias(input), i + 2
	}
	input, isMention := s.mentions[i]
	switch {
	case !isMention:
		return "", i
	case s.at(i-1).is("(") && s.at(i+1).is(")"):
		return query(input), i + 1
	case s.isAny(i-1, "in") || startsAlias(s.at(i+1)):
		return "(" + query(input) + ")", i + 1
	}
	return "(" + query(input) + ") AS " + s.defaultAlias(input), i + 1
}

func (s *InputStatement) defaultAlias(input int) string {
	if s.inputs[input].Param == 0 {
		return Input
	}
	return Input + "_" + strconv.Itoa(s.inputs[input].Param)
}

func startsAlias(t token) bool {
	switch LowerASCII(t.text) {
	case "cross", "except", "fetch", "for", "full", "group", "having", "inner", "intersect", "join", "left",
		"limit", "natural", "offset", "on", "order", "returning", "right", "tablesample", "union", "using", "where", "window", "with":
		return false
	}
	return t.isIdentifier()
}

// WithTableNames returns sql with the table's own name in place of each lease name. The result
// is for describing: nothing checks that the leases are live.
func WithTableNames(sql string, backslashes bool) string {
	if Plain(sql) {
		return sql
	}
	var out []byte
	copied := 0
	for _, statement := range Scan(sql, backslashes) {
		for _, ref := range statement.Refs {
			if ref.Lease != 0 {
				out = append(out, sql[copied:ref.Start]...)
				out = append(out, ref.Table...)
				copied = ref.End
			}
		}
	}
	return string(out) + sql[copied:]
}
