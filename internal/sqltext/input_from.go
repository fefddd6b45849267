package sqltext

import (
	"slices"
	"strings"
)

// item is a table, a subquery, a function or an input in a FROM clause.
type item struct {
	alias string
	result
	text span
	// query asks the server for the item's columns.
	query   func() string
	isInput bool
}

// output returns the item's column of that name, as far as the text shows it.
func (it *item) output(name string) (output, bool) {
	i := slices.IndexFunc(it.outputs, func(o output) bool { return o.name == name })
	if i < 0 {
		return output{}, false
	}
	return it.outputs[i], true
}

var joinWords = []string{"join", "inner", "left", "right", "full", "outer", "cross", "natural"}

func (a *analysis) isJoinWord(i int) bool {
	isFunction := a.isAny(i, "left", "right") && a.opens(i+1)
	return a.isAny(i, joinWords...) && !isFunction
}

// from adds the items of a FROM clause to the scope, and reads their join conditions.
func (a *analysis) from(s span, sc *scope) {
	left := len(sc.items) // the first item of the latest join's left side
	right := left
	natural := false
	for i := s.start; i < s.end; {
		switch {
		case a.isAny(i, ","):
			left = len(sc.items)
			right = left
			i++
		case a.isJoinWord(i):
			natural = natural || a.isAny(i, "natural")
			i++
		case a.isAny(i, "on"):
			end := i + 1
			for end < s.end && !a.isAny(end, ",") && !a.isJoinWord(end) {
				end = a.skip(end)
			}
			a.expression(span{i + 1, end}, sc)
			i = end
		case a.isAny(i, "using") && a.opens(i+1):
			a.join(sc, sc.items[left:right], sc.items[right:], a.names(i+1))
			i = a.skip(i + 1)
			if a.isAny(i, "as") {
				i += 2
			}
		default:
			right = len(sc.items)
			i = a.item(span{i, s.end}, sc)
			if natural {
				a.join(sc, sc.items[left:right], sc.items[right:], nil)
			}
			natural = false
		}
	}
}

// item adds the item at the start of the span to the scope, and returns the index after it.
func (a *analysis) item(s span, sc *scope) int {
	i := s.start
	visible := sc.parent
	if a.isAny(i, "lateral") {
		visible = sc
	}
	if a.isAny(i, "lateral", "only") {
		i++
	}
	it := item{result: result{partial: true}}
	input, isInput := a.mentions[i]
	switch {
	case isInput:
		it = item{alias: a.defaultAlias(input), result: a.inputResult(input), isInput: true}
		i++
	case a.opens(i) && a.holdsQuery(i):
		it.result = a.subquery(i, visible)
		i = a.skip(i)
	case a.opens(i):
		first := len(sc.items)
		a.from(a.inside(i), sc)
		i = a.alias(span{a.skip(i), s.end}, &it)
		for n := first; n < len(sc.items) && it.alias != ""; n++ {
			sc.items[n].alias = it.alias // that of a join hides those of its items
		}
		return i
	default:
		i = a.namedItem(i, sc, &it)
	}
	i = a.alias(span{i, s.end}, &it)
	it.text = span{s.start, min(i, s.end)}
	before := &scope{parent: sc.parent, items: sc.items}
	it.query = func() string { return a.standalone("SELECT * FROM ", it.text, "", before) }
	sc.items = append(sc.items, it)
	return i
}

// namedItem reads a table, a WITH query or a function, and returns the index after it.
func (a *analysis) namedItem(i int, sc *scope, it *item) int {
	name, end := a.tableName(i)
	it.alias = a.at(end - 1).identifier()
	defined, isDefined := sc.withQuery(it.alias)
	switch {
	case a.opens(end):
		a.expression(a.inside(end), sc)
		return a.skip(end)
	case isDefined && end == i+1:
		it.result = defined
	case a.at(i).isIdentifier():
		a.tables = append(a.tables, name)
	}
	return end
}

// tableName returns the dotted name at i, quoted, and the index after it.
func (a *analysis) tableName(i int) (name string, end int) {
	parts := []string{Quote(a.at(i).identifier())}
	for ; a.at(i+1).is(".") && a.at(i+2).isIdentifier(); i += 2 {
		parts = append(parts, Quote(a.at(i+2).identifier()))
	}
	return strings.Join(parts, "."), i + 1
}

// alias applies any alias at the start of the span, and returns the index after it.
func (a *analysis) alias(s span, it *item) int {
	i := s.start
	if a.follows(i, "with", "ordinality") {
		i += 2
	}
	if a.isAny(i, "as") {
		i++
	}
	if i >= s.end || !startsAlias(a.at(i)) {
		return i
	}
	it.alias = a.at(i).identifier()
	if !a.opens(i + 1) {
		return i + 1
	}
	it.result = it.renamed(a.names(i + 1))
	return a.skip(i + 1)
}

func (a *analysis) inputResult(input int) (r result) {
	for i, name := range a.inputs[input].Columns {
		column := output{name: name}
		if !slices.Contains(a.inputs[input].Typed, name) {
			column.origin = &InputColumn{input, i}
		}
		r.outputs = append(r.outputs, column)
	}
	return r
}

// join notes the uses in a join on the named columns or, if names is nil, a natural join.
func (a *analysis) join(sc *scope, left, right []item, names []string) {
	sc.reordered = true
	a.joinOneWay(sc, left, right, names)
	a.joinOneWay(sc, right, left, names)
}

func (a *analysis) joinOneWay(sc *scope, side, others []item, names []string) {
	for _, it := range side {
		for _, o := range it.outputs {
			if o.origin == nil || names != nil && !slices.Contains(names, o.name) {
				continue
			}
			for _, other := range others {
				partner, _ := other.output(o.name)
				a.pair(o.origin, partner.origin)
			}
			query, field := a.ownColumn(others, o.name)
			if field >= 0 {
				sc.merged = append(sc.merged, o.name)
				a.reads[*o.origin]++
				a.uses = append(a.uses, Use{Column: *o.origin, Query: query, Field: field})
			}
		}
	}
}

// ownColumn finds a column among the items that has a type of its own. It returns a
// query and the column's place in its result, or -1.
func (a *analysis) ownColumn(items []item, name string) (query string, field int) {
	for _, it := range items {
		known, found := it.output(name)
		if known.origin != nil || it.isInput && !found {
			continue
		}
		query = it.query()
		field = slices.Index(a.server.Columns(query), name)
		if field >= 0 {
			return query, field
		}
	}
	return "", -1
}

// resolve returns the input column that a name means in the scope, or nil. The alias may be empty.
func (a *analysis) resolve(sc *scope, alias, name string) *InputColumn {
	if alias != "" {
		o, _ := firstOutput(sc.itemsNamed(alias), name)
		return o.origin
	}
	var nearer []item
	for ; sc != nil && !slices.Contains(sc.merged, name); sc = sc.parent {
		o, found := firstOutput(sc.items, name)
		if found && (o.origin == nil || a.hasColumn(nearer, name)) {
			return nil
		}
		if found {
			return o.origin
		}
		nearer = append(nearer, sc.items...)
	}
	return nil
}

func firstOutput(items []item, name string) (output, bool) {
	for _, it := range items {
		o, found := it.output(name)
		if found {
			return o, true
		}
	}
	return output{}, false
}

func (a *analysis) hasColumn(items []item, name string) bool {
	_, field := a.ownColumn(items, name)
	return field >= 0
}
