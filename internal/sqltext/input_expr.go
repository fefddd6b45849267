package sqltext

import (
	"cmp"
	"slices"
)

var (
	comparisons = []string{"=", "<>", "!=", "<", "<=", ">", ">="}
	// separators are the other tokens that end an operand.
	separators = []string{
		",", ";", "and", "or", "not", "is", "as", "case", "when", "then", "else", "end", "select", "distinct", "from", "on", "set",
		"where", "group", "having", "window", "order", "by", "asc", "desc", "limit", "offset", "fetch", "for", "returning", "do",
	}
)

// operator is the kind of what stands between two operands.
type operator uint8

const (
	noOperator operator = iota
	separator
	comparison
	membership
	between
)

// operatorAt returns the operator at i, and the index after it.
func (a *analysis) operatorAt(i int) (operator, int) {
	word := i
	if a.isAny(i, "not") {
		word++
	}
	switch {
	case a.isAny(i, comparisons...):
		return comparison, i + 1
	case a.follows(i, "is", "distinct", "from"):
		return comparison, i + 3
	case a.follows(i, "is", "not", "distinct", "from"):
		return comparison, i + 4
	case a.isAny(word, "in"):
		return membership, word + 1
	case a.follows(word, "between", "symmetric"):
		return between, word + 2
	case a.isAny(word, "between"):
		return between, word + 1
	case a.isAny(i, separators...) && a.skip(i) == i+1:
		return separator, i + 1
	}
	return noOperator, i
}

// operand is a run of tokens, and the operator before it.
type operand struct {
	span
	after operator
}

func (a *analysis) operands(s span) []operand {
	all := []operand{{span: span{s.start, s.start}}}
	for i := s.start; i < s.end; {
		op, next := a.operatorAt(i)
		if op == noOperator {
			i = a.skip(i)
			all[len(all)-1].end = i
			continue
		}
		i = next
		all = append(all, operand{span{i, i}, op})
	}
	return all
}

// maxDepth keeps the analysis linear, since each level of brackets may read all that it holds.
const maxDepth = 64

// expression notes the uses in a list of expressions, or in whole clauses.
func (a *analysis) expression(s span, sc *scope) {
	if a.depth >= maxDepth {
		return
	}
	a.depth++
	defer func() { a.depth-- }()

	operands := a.operands(s)
	inSet := false
	for i, o := range operands {
		inSet = a.isAny(o.start-1, "set") || inSet && !a.isAny(o.start-1, "where", "returning")
		isAssigned := inSet && a.isAny(o.start-1, "set", ",") && i+1 < len(operands) && operands[i+1].after == comparison
		if !isAssigned && !a.isAny(o.start-1, "as") {
			a.readOperand(o.span, sc)
		}
	}
	for i := 1; i < len(operands); i++ {
		left, right := operands[i-1].span, operands[i].span
		switch operands[i].after {
		case comparison:
			a.compare(left, right)
		case membership:
			a.member(left, right)
		case between:
			if i+1 < len(operands) {
				a.compareWithEach(left, []span{right, operands[i+1].span}, operands[i+1].end)
			}
		}
	}
}

// holdsQuery reports whether the parentheses at i hold a query, or an input alone.
func (a *analysis) holdsQuery(i int) bool {
	inner := a.inside(i)
	_, isInput := a.mentions[inner.start]
	startsWithArm := a.opens(inner.start) && a.isAny(a.skip(inner.start), "union", "intersect", "except")
	return a.startsQuery(inner.start) || startsWithArm || isInput && inner.len() == 1
}

func (a *analysis) subquery(i int, sc *scope) result {
	inner := a.inside(i)
	input, isInput := a.mentions[inner.start]
	if isInput {
		a.subqueries[i] = a.inputResult(input)
	} else {
		a.subqueries[i] = a.query(inner, sc)
	}
	return a.subqueries[i]
}

// arguments notes the uses among what the brackets at i hold.
func (a *analysis) arguments(i int) {
	switch {
	case a.isAny(i, "case"):
		a.caseUses(i)
	case a.isAny(i-1, pickArgument...):
		a.unify(a.split(a.inside(i), ","))
	case a.isAny(i-1, "values") && (a.isAny(i-2, "insert", "value") || a.at(i-2).is(")")): // in MERGE
		for _, value := range a.split(a.inside(i), ",") {
			a.useReference(value)
		}
	}
}

// caseParts returns the subject, the conditions and the results of the CASE at i.
func (a *analysis) caseParts(i int) (subject span, conditions, results []span) {
	subject = span{i + 1, i + 1}
	for _, part := range a.split(a.inside(i), "when", "then", "else") {
		switch {
		case part.start == i+1:
			subject = part
		case a.isAny(part.start-1, "when"):
			conditions = append(conditions, part)
		default:
			results = append(results, part)
		}
	}
	return subject, conditions, results
}

// caseUses notes that the results of the CASE at i have one type, and what its subject is compared with.
func (a *analysis) caseUses(i int) {
	subject, conditions, results := a.caseParts(i)
	a.unify(results)
	if subject.len() == 0 {
		return
	}
	for _, condition := range conditions {
		a.meet(condition, subject)
		if a.isTime(a.origin(subject)) { // a parameter there is text
			a.meet(subject, condition)
		}
	}
}

// unify notes the uses among values that PostgreSQL gives one type.
func (a *analysis) unify(values []span) {
	isTyped := slices.ContainsFunc(values, a.hasOwnType)
	var previous *InputColumn
	for _, value := range values {
		if isTyped {
			a.useReference(value)
		}
		a.pair(previous, a.origin(value))
		previous = cmp.Or(a.origin(value), previous)
	}
}

// useReference notes a use if the operand is an input's column.
func (a *analysis) useReference(s span) {
	s = a.withoutTrailingWords(s)
	column := a.origin(s)
	if column != nil {
		a.uses = append(a.uses, Use{Column: *column, place: s})
	}
}

// hasOwnType reports whether an operand's type says anything about what it meets. That of a
// constant does not: an id that is compared with 0 need not fit an integer. Nor does that of a
// parameter, or of an input's column, which may itself be a guess.
func (a *analysis) hasOwnType(s span) bool {
	s = a.withoutTrailingWords(s)
	var hasFunction, hasReference bool
	for i := s.start; i < s.end; i++ {
		ref, isRef := a.refs[i]
		sub, isSubquery := a.subqueries[i]
		input, isInput := a.mentions[i]
		switch {
		case isInput:
			return slices.ContainsFunc(a.inputResult(input).outputs, output.hasOwnType)
		case isSubquery:
			return sub.partial || slices.ContainsFunc(sub.outputs, output.hasOwnType)
		case isRef:
			hasReference = true
			i = ref.end - 1
		case a.isAny(i, "case"):
			_, _, results := a.caseParts(i)
			if slices.ContainsFunc(results, a.hasOwnType) {
				return true
			}
			i = a.skip(i) - 1
		case !a.at(i).isIdentifier() || a.isAny(i, "null", "true", "false", "any", "all", "some", "row", "array"):
		case a.opens(i + 1):
			hasFunction = true
		default:
			return true
		}
	}
	return hasFunction && !hasReference
}
