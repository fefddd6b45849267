package sqltext

import "slices"

func (a *analysis) compare(left, right span) {
	a.meet(left, right)
	a.meet(right, left)
}

// compareWithEach notes the uses in a test that compares one value with several, as BETWEEN and IN do.
func (a *analysis) compareWithEach(value span, others []span, end int) {
	typed := slices.IndexFunc(others, a.hasOwnType)
	anyUntyped := slices.ContainsFunc(others, func(other span) bool { return !a.hasOwnType(other) })
	column := a.origin(value)
	for _, other := range others {
		a.meet(other, value)
		a.pair(column, a.origin(other))
	}
	switch {
	case typed < 0:
	case column != nil && anyUntyped: // a parameter would become text where it met that one
		a.uses = append(a.uses, Use{Column: *column, place: span{value.start, end}, partner: others[typed]})
	default:
		a.meet(value, others[typed])
	}
}

// member notes the uses in "left IN right".
func (a *analysis) member(left, right span) {
	input, isInput := a.mentions[right.start]
	sub, isSubquery := a.subqueries[right.start]
	list := a.elements(right)
	switch {
	case isInput:
		a.meetRows(a.inputResult(input), Use{place: span{right.start, right.start + 1}, inList: true}, left)
	case isSubquery:
		a.meetRows(sub, Use{place: span{right.start, a.skip(right.start)}, inList: true}, left)
	case list != nil:
		a.compareWithEach(left, list, right.end)
		return
	}
	a.meet(left, right)
}

// meet notes the uses of the input columns that one side of a comparison consists of.
func (a *analysis) meet(side, other span) {
	group := side
	if a.isAny(side.start, "any", "all", "some") {
		group.start++
		group = a.withoutArrayOfQuery(group)
	}
	sub, isSubquery := a.subqueries[group.start]
	if isSubquery && a.isGroup(group) {
		a.meetRows(sub, Use{place: side}, other)
		return
	}
	array, isArray := a.timeArrays[group.start+1]
	if isArray && group != side && a.hasOwnType(other) {
		a.uses = append(a.uses, Use{Column: array, place: side})
	}
	elements := a.elements(group)
	if elements == nil && a.hasOwnType(other) {
		a.useReference(side)
	}
	a.pair(a.origin(side), a.origin(other))
	for i, partner := range a.partners(other, len(elements)) {
		if !a.isUntypedField(partner, i, len(elements)) {
			a.meet(elements[i], partner)
		}
	}
}

// isUntypedField reports whether the operand is a subquery of that width, whose ith column has no type of its own.
func (a *analysis) isUntypedField(s span, i, width int) bool {
	sub := a.subqueries[s.start]
	input, isInput := a.mentions[s.start]
	if isInput {
		sub = a.inputResult(input)
	}
	return !sub.partial && len(sub.outputs) == width && !sub.outputs[i].hasOwnType()
}

// withoutArrayOfQuery turns "(ARRAY(SELECT …))" into "(SELECT …)", which means the same after ANY.
func (a *analysis) withoutArrayOfQuery(group span) span {
	if !a.isGroup(group) {
		return group
	}
	inner := a.inside(group.start)
	query := span{inner.start + 1, inner.end}
	_, isSubquery := a.subqueries[query.start]
	if a.isAny(inner.start, "array") && isSubquery && a.isGroup(query) {
		return query
	}
	return group
}

// meetRows notes a use like the given one for each input column of a subquery.
func (a *analysis) meetRows(sub result, use Use, other span) {
	a.countReads(sub, 1)
	if sub.partial {
		return
	}
	use.width = len(sub.outputs)
	for i, partner := range a.partners(other, use.width) {
		origin := sub.outputs[i].origin
		if origin != nil && a.hasOwnType(partner) {
			use.Column = *origin
			use.Field = i
			a.uses = append(a.uses, use)
		}
		a.pair(origin, a.origin(partner))
	}
}

// elements returns the values of a row or of a list in parentheses, or nil for anything else.
func (a *analysis) elements(s span) []span {
	if a.isAny(s.start, "row") {
		s.start++
	}
	if !a.isGroup(s) || a.holdsQuery(s.start) {
		return nil
	}
	return a.split(a.inside(s.start), ",")
}

// partners returns what each of n values meets: its own element of a row, or else the whole operand.
func (a *analysis) partners(other span, n int) []span {
	elements := a.elements(other)
	if len(elements) == n {
		return elements
	}
	whole := make([]span, n)
	for i := range whole {
		whole[i] = other
	}
	return whole
}
