package sqltext

func (a *analysis) compare(left, right span) {
	a.meet(left, right)
	a.meet(right, left)
}

// between notes the uses in "value BETWEEN low AND high".
func (a *analysis) between(value, low, high span) {
	a.compare(value, low)
	a.meet(high, value)
	column := a.origin(value)
	if column == nil || a.hasOwnType(low) || !a.hasOwnType(high) {
		a.meet(value, high)
		return
	}
	// A parameter would be text once it had met low.
	a.uses = append(a.uses, Use{Column: *column, place: span{value.start, high.start}, upToBound: true})
}

// member notes the uses in "left IN right".
func (a *analysis) member(left, right span) {
	a.meet(left, right)
	input, isInput := a.mentions[right.start]
	sub, isSubquery := a.subqueries[right.start]
	switch {
	case isInput:
		a.meetRows(a.inputResult(input), Use{place: span{right.start, right.start + 1}, inList: true}, left)
	case isSubquery:
		a.meetRows(sub, Use{place: span{right.start, a.skip(right.start)}, inList: true}, left)
	default:
		for _, element := range a.elements(right) {
			a.meet(element, left)
		}
	}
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
	elements := a.elements(group)
	if elements == nil && a.hasOwnType(other) {
		a.useReference(side)
	}
	a.pair(a.origin(side), a.origin(other))
	for i, partner := range a.partners(other, len(elements)) {
		a.meet(elements[i], partner)
	}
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
