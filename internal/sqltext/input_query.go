package sqltext

import "slices"

// The analysis knows enough grammar to follow an input's columns through aliases, subqueries
// and WITH queries. It passes over what it does not know, which leaves a column without a use.

// output is a column of a query or of a FROM item.
type output struct {
	name string
	// origin is nil unless the column is one of an input's, unchanged, and has yet to be typed.
	origin *InputColumn
}

// result is the columns of a query.
type result struct {
	outputs []output
	// partial is set if a * of unknown width leaves the outputs' positions in doubt.
	partial bool
}

func (r result) hasInputColumn() bool {
	return slices.ContainsFunc(r.outputs, func(o output) bool { return o.origin != nil })
}

// renamed applies a list of column aliases.
func (r result) renamed(names []string) result {
	if r.partial && len(names) > 0 {
		return result{partial: true}
	}
	r.outputs = slices.Clone(r.outputs)
	for i := range min(len(names), len(r.outputs)) {
		r.outputs[i].name = names[i]
	}
	return r
}

// scope is the names that one level of a query adds.
type scope struct {
	parent *scope
	// with is a WITH clause, and queries what it defines.
	with    span
	queries map[string]result
	items   []item
	// merged has the columns of USING and NATURAL, whose bare names are not an input's own.
	merged []string
}

func (sc *scope) withQuery(name string) (result, bool) {
	for ; sc != nil; sc = sc.parent {
		found, ok := sc.queries[name]
		if ok {
			return found, true
		}
	}
	return result{}, false
}

// query reads a query or a data change.
func (a *analysis) query(s span, outer *scope) result {
	if a.isAny(s.start, "with") {
		outer, s.start = a.withClause(s, outer)
	}
	if a.follows(s.start, "insert", "into") {
		a.insert(span{s.start + 2, s.end}, outer)
		return result{partial: true}
	}
	arms := a.split(s, "union", "intersect", "except")
	results := make([]result, len(arms))
	for i := range arms {
		if a.isAny(arms[i].start, "all", "distinct") {
			arms[i].start++
		}
		results[i] = a.block(arms[i], outer)
	}
	if len(arms) == 1 {
		return results[0]
	}
	// The arms of a set operation are compared by position.
	other := slices.IndexFunc(results, func(r result) bool { return !r.hasInputColumn() })
	if other >= 0 && a.find(arms[other], "from", "table") < arms[other].end {
		arm := span{arms[other].start, a.find(arms[other], "order", "limit", "offset", "fetch")}
		for _, r := range results {
			a.meetByPosition(r, a.standalone("SELECT * FROM (", arm, ") arm", outer))
		}
	}
	return result{partial: true}
}

// withClause returns the scope of a WITH clause, and the index after it.
func (a *analysis) withClause(s span, outer *scope) (*scope, int) {
	sc := &scope{parent: outer, queries: make(map[string]result)}
	i := s.start + 1
	if a.isAny(i, "recursive") {
		i++
	}
	for i < s.end {
		as := a.find(span{i, s.end}, "as")
		body := a.find(span{as, s.end}, "(")
		if body == s.end {
			return sc, s.end
		}
		defined := a.query(a.inside(body), sc)
		if a.opens(i + 1) {
			defined = defined.renamed(a.names(i + 1))
		}
		sc.queries[a.at(i).identifier()] = defined
		i = a.skip(body)
		for i < s.end && !a.isAny(i, ",", "(") && !a.startsQuery(i) {
			i++ // SEARCH and CYCLE
		}
		sc.with = span{s.start, i}
		if !a.isAny(i, ",") {
			break
		}
		i++
	}
	return sc, i
}

// insert reads what follows INSERT INTO.
func (a *analysis) insert(s span, outer *scope) {
	name, i := a.tableName(s.start)
	a.tables = append(a.tables, name)
	if a.isAny(i, "as") {
		i += 2
	}
	list := "*"
	if a.opens(i) && !a.startsQuery(i+1) {
		list = QuoteAll("", a.names(i))
		if a.find(a.inside(i), ".", "[") < a.inside(i).end {
			list = "" // a part of a column has another type than the column
		}
		i = a.skip(i)
	}
	if a.isAny(i, "overriding") {
		i += 3
	}
	end := min(i, s.end)
	for end < s.end && !a.follows(end, "on", "conflict") && !a.isAny(end, "returning") {
		end = a.skip(end)
	}
	source := a.query(span{i, end}, outer)
	a.meetByPosition(source, "SELECT "+list+" FROM "+name)
	a.expression(span{end, s.end}, outer)
}

// meetByPosition notes that each input column of a result meets the query's column in its place.
func (a *analysis) meetByPosition(r result, query string) {
	if r.partial {
		return
	}
	for i, o := range r.outputs {
		if o.origin != nil {
			a.uses = append(a.uses, Use{Column: *o.origin, Query: query, Field: i})
		}
	}
}

var afterFrom = []string{"where", "group", "having", "window", "order", "limit", "offset", "fetch", "for", "returning"}

// block reads a query that has no WITH clause and no set operation, or an UPDATE, DELETE or MERGE.
func (a *analysis) block(s span, outer *scope) result {
	sc := &scope{parent: outer}
	switch {
	case s.len() <= 0:
	case a.opens(s.start):
		return a.query(a.inside(s.start), outer)
	case a.isAny(s.start, "table"):
		a.from(span{s.start + 1, a.find(s, afterFrom...)}, sc)
		return a.star(sc, "")
	case a.isAny(s.start, "select"):
		return a.selectBlock(s, sc)
	case a.isAny(s.start, "update"):
		set := a.find(s, "set")
		a.from(span{s.start + 1, set}, sc)
		a.clauses(span{set, s.end}, "from", sc)
	case a.follows(s.start, "delete", "from"):
		end := min(a.find(s, "using"), a.find(s, afterFrom...))
		a.from(span{s.start + 2, end}, sc)
		a.clauses(span{end, s.end}, "using", sc)
	case a.follows(s.start, "merge", "into"):
		using := a.find(s, "using")
		when := a.find(span{using, s.end}, "when")
		a.from(span{s.start + 2, using}, sc)
		a.from(span{using + 1, when}, sc)
		a.expression(span{when, s.end}, sc)
	default:
		a.expression(s, sc)
	}
	return result{partial: true}
}

// clauses reads the FROM items after the keyword, and the expressions around them. It returns the keyword's index.
func (a *analysis) clauses(s span, keyword string, sc *scope) int {
	from := min(a.find(s, keyword), a.find(s, "where", "returning", "order"))
	rest := from
	if from < s.end && a.isAny(from, keyword) {
		rest = a.find(span{from, s.end}, afterFrom...)
		a.from(span{from + 1, rest}, sc)
	}
	a.expression(span{s.start, from}, sc)
	a.expression(span{rest, s.end}, sc)
	return from
}

func (a *analysis) selectBlock(s span, sc *scope) (r result) {
	list := span{s.start + 1, a.clauses(s, "from", sc)}
	switch {
	case a.follows(list.start, "distinct", "on"):
		list.start = a.skip(list.start + 2)
	case a.isAny(list.start, "distinct", "all"):
		list.start++
	}
	for _, part := range a.split(list, ",") {
		selected := a.selectItem(part, sc)
		r.outputs = append(r.outputs, selected.outputs...)
		r.partial = r.partial || selected.partial
	}
	return r
}

func (a *analysis) selectItem(s span, sc *scope) result {
	switch {
	case s.len() == 1 && a.at(s.start).is("*"):
		return a.star(sc, "")
	case s.len() == 3 && a.follows(s.start+1, ".", "*"):
		return a.star(sc, a.at(s.start).identifier())
	case a.follows(s.end-2, ".", "*"):
		return result{partial: true}
	}
	ref, isRef := a.refs[s.start]
	rest := s.end - ref.end
	isAliased := rest == 1 && a.at(ref.end).isIdentifier() || rest == 2 && a.isAny(ref.end, "as")
	selected := output{name: a.at(s.end - 1).identifier()}
	if isRef && (rest == 0 || isAliased) {
		selected.origin = &ref.column
	}
	return result{outputs: []output{selected}}
}

// star returns the columns of the item with the alias, or of all items.
func (a *analysis) star(sc *scope, alias string) result {
	all := result{partial: alias == "" && len(sc.merged) > 0}
	found := false
	for _, it := range sc.items {
		if alias != "" && it.alias != alias {
			continue
		}
		found = true
		all.outputs = append(all.outputs, it.outputs...)
		all.partial = all.partial || it.partial
	}
	all.partial = all.partial || !found
	for _, o := range all.outputs {
		if o.origin != nil {
			a.readAsIs[*o.origin] = true
		}
	}
	return all
}
