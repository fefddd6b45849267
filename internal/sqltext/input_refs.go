package sqltext

// reference is a name that means an input's column, with any parentheses around it.
type reference struct {
	column InputColumn
	end    int
}

// wordOperators are the operators that are written as words, and are not comparisons.
var wordOperators = []string{"like", "ilike", "similar", "to", "escape", "at", "overlaps", "operator"}

// origin returns the input column that an operand consists of, or nil.
func (a *analysis) origin(s span) *InputColumn {
	s = a.withoutTrailingWords(s)
	ref, isRef := a.refs[s.start]
	sub, isSubquery := a.subqueries[s.start]
	switch {
	case isRef && ref.end == s.end:
		return &ref.column
	case isSubquery && a.isGroup(s) && !sub.partial && len(sub.outputs) == 1:
		return sub.outputs[0].origin
	}
	return nil
}

// withoutTrailingWords cuts an alias, COLLATE or NULLS LAST from a reference or a subquery.
func (a *analysis) withoutTrailingWords(s span) span {
	end := s.end
	ref, isRef := a.refs[s.start]
	_, isSubquery := a.subqueries[s.start]
	switch {
	case isRef:
		end = ref.end
	case isSubquery:
		end = a.skip(s.start)
	}
	for i := end; i < s.end; i++ {
		if !a.at(i).isIdentifier() || a.isAny(i, "isnull", "notnull") || i == end && a.isAny(i, wordOperators...) && i+1 < s.end {
			return s
		}
	}
	return span{s.start, min(end, s.end)}
}

// readOperand finds the references in an operand, and the uses inside its brackets.
func (a *analysis) readOperand(s span, sc *scope) {
	var passed []span // to a function or an operator
	for i := s.start; i < s.end; i = a.skip(i) {
		switch {
		case a.opens(i) && a.holdsQuery(i):
			a.countReads(a.subquery(i, sc), 1)
		case a.skip(i) > i+1:
			a.expression(a.inside(i), sc)
			a.arguments(i)
			a.followTimes(i)
			if a.isCall(i) || a.isAny(a.skip(i), "overlaps") {
				passed = append(passed, a.split(a.inside(i), ",")...)
			}
		case a.at(i).isIdentifier() && !a.isAny(i-1, ".", "::"):
			a.readName(i, sc)
		}
		ref, isRef := a.refs[i]
		besideOperator := i > s.start && a.operates(i-1) || ref.end < s.end && a.operates(ref.end)
		if isRef && besideOperator && !a.isAny(ref.end, "::", "[") {
			passed = append(passed, span{i, ref.end})
		}
	}
	a.noteOperands(passed, s)
}

// operates reports whether the token is an operator, or the end of OPERATOR(…).
func (a *analysis) operates(i int) bool {
	return isOperator(a.at(i)) || a.isAny(i, wordOperators...) || a.isAny(a.openers[i]-1, "operator")
}

// isCall reports whether the parentheses at i belong to the word before them.
func (a *analysis) isCall(i int) bool {
	return a.opens(i) && a.at(i-1).isIdentifier() && !a.isAny(i-1, separators...)
}

func (a *analysis) noteOperands(values []span, expression span) {
	var uses []Use
	for _, value := range values {
		ref, isRef := a.refs[value.start]
		if isRef && ref.end == value.end {
			uses = append(uses, Use{Column: ref.column, place: value})
		}
	}
	if len(uses) > 0 {
		a.operandUses = append(a.operandUses, Operands{Uses: uses, BesideTyped: a.hasOwnType(expression)})
	}
}

func (a *analysis) readName(i int, sc *scope) {
	alias := ""
	end := i + 1
	if a.at(end).is(".") {
		alias = a.at(i).identifier()
		end += 2
	}
	if a.isAny(end, ".", "(") {
		return
	}
	var column *InputColumn
	if a.at(end - 1).isIdentifier() {
		column = a.resolve(sc, alias, a.at(end-1).identifier())
	}
	switch {
	case column != nil:
		a.readReference(span{i, end}, *column)
	case alias == "" || a.at(end-1).is("*"): // perhaps a whole row
		for _, it := range sc.itemsNamed(a.at(i).identifier()) {
			a.countReads(it.result, 1)
		}
	}
}

// addReference returns the span with any parentheses around it.
func (a *analysis) addReference(s span, column InputColumn) span {
	a.refs[s.start] = reference{column, s.end}
	for a.isGroup(span{s.start - 1, s.end + 1}) && !a.isCall(s.start-1) {
		s = span{s.start - 1, s.end + 1}
		a.refs[s.start] = reference{column, s.end}
	}
	return s
}

func (a *analysis) readReference(s span, column InputColumn) {
	s = a.addReference(s, column)
	isCast := a.at(s.end).is("::") || a.follows(s.start-2, "cast", "(") && a.isAny(s.end, "as")
	if !isCast {
		a.reads[column]++
		return
	}
	typeName := a.newProbe(nil).text(a.typeName(s.end + 1))
	a.uses = append(a.uses, Use{Column: column, Cast: true, Query: "SELECT NULL::" + typeName})
}

// typeName returns the name of a type that starts at i.
func (a *analysis) typeName(i int) span {
	_, end := a.tableName(i)
	for a.isAny(end, "(", "[", "precision", "varying", "time", "zone", "array") || a.isAny(end, "with", "without") && a.isAny(end+1, "time") {
		end = a.skip(end)
	}
	return span{i, min(end, len(a.tokens))}
}
