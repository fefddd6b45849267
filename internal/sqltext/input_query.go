package sqltext

import "slices"

// The analysis knows enough grammar to follow an input's columns through aliases, subqueries
// and WITH queries. It passes over what it does not know, which leaves a column without a use.

// output is a column of a query or of a FROM item.
type output struct {
	name string
	// origin is nil unless the column is one of an input's, unchanged, and has yet to be typed.
	origin *InputColumn
	// constant is set if its type says nothing about what it meets.
	constant bool
}

func (o output) hasOwnType() bool { return o.origin == nil && !o.constant }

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
	// with is a WITH clause, and queries what it defines. Within a recursive query the clause
	// ends with that query's first arm, and then needs withCloser.
	with       span
	withCloser string
	queries    map[string]result
	// from is the FROM clause of a SELECT.
	from  span
	items []item
	// reordered is set if USING or NATURAL changes what * stands for.
	reordered bool
	// merged has the columns that those join to a table's, whose bare names are not an input's own.
	merged []string
}

// itemsNamed returns the nearest items with the alias. Those of a join can share one.
func (sc *scope) itemsNamed(alias string) (named []item) {
	for ; sc != nil && named == nil; sc = sc.parent {
		for _, it := range sc.items {
			if it.alias == alias {
				named = append(named, it)
			}
		}
	}
	return named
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
	return a.recursiveQuery(s, outer, func(result, int) {})
}

// recursiveQuery is query, and calls define with the first arm of a set operation before it reads the others.
func (a *analysis) recursiveQuery(s span, outer *scope, define func(first result, end int)) result {
	if a.isAny(s.start, "with") {
		outer, s.start = a.withClause(s, outer)
	}
	if a.follows(s.start, "insert", "into") {
		a.insert(span{s.start + 2, s.end}, outer)
		return result{partial: true}
	}
	arms := a.split(s, "union", "intersect", "except")
	if len(arms) < 2 {
		return a.block(s, outer)
	}
	results := make([]result, len(arms))
	for i := range arms {
		if a.isAny(arms[i].start, "all", "distinct") {
			arms[i].start++
		}
		results[i] = a.block(arms[i], outer)
		a.countReads(results[i], 1)
		if i == 0 {
			define(results[0], arms[0].end)
		}
	}
	return a.combine(arms, results, outer)
}

// combine notes that the arms of a set operation meet by position. A column stays an input's
// unless some arm gives it a type.
func (a *analysis) combine(arms []span, results []result, outer *scope) result {
	combined := result{outputs: slices.Clone(results[0].outputs), partial: results[0].partial}
	for i := range combined.outputs {
		combined.outputs[i].origin = nil
	}
	for _, r := range results {
		for i, o := range r.outputs {
			if r.partial || o.origin == nil {
				continue
			}
			arm, isTyped := a.typedArm(arms, results, i)
			switch {
			case isTyped:
				query := a.standalone("SELECT * FROM (", arm, ") arm", outer)
				a.uses = append(a.uses, Use{Column: *o.origin, Query: query, Field: i})
			case !combined.partial && i < len(combined.outputs):
				a.pair(combined.outputs[i].origin, o.origin)
				combined.outputs[i].origin = o.origin
			}
		}
	}
	return combined
}

// typedArm returns the first arm in which a column has a type of its own.
func (a *analysis) typedArm(arms []span, results []result, column int) (span, bool) {
	for i, r := range results {
		isTyped := r.partial || column < len(r.outputs) && r.outputs[column].hasOwnType()
		if isTyped {
			return span{arms[i].start, a.find(arms[i], "order", "limit", "offset", "fetch")}, true
		}
	}
	return span{}, false
}

// withClause returns the scope of a WITH clause, and the index after it.
func (a *analysis) withClause(s span, outer *scope) (*scope, int) {
	sc := &scope{parent: outer, queries: make(map[string]result)}
	i := s.start + 1
	isRecursive := a.isAny(i, "recursive")
	if isRecursive {
		i++
	}
	for i < s.end {
		as := a.find(span{i, s.end}, "as")
		body := a.find(span{as, s.end}, "(")
		if body == s.end {
			return sc, s.end
		}
		define := func(r result) {
			if a.opens(i + 1) {
				r = r.renamed(a.names(i + 1))
			}
			sc.queries[a.at(i).identifier()] = r
		}
		define(a.recursiveQuery(a.inside(body), sc, func(first result, end int) {
			if isRecursive {
				define(first)
				sc.with = span{s.start, end}
				sc.withCloser = ")"
			}
		}))
		i = a.skip(body)
		for i < s.end && !a.isAny(i, ",", "(") && !a.startsQuery(i) {
			i++ // SEARCH and CYCLE
		}
		sc.with = span{s.start, i}
		sc.withCloser = ""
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
	a.countReads(source, 1)
	for place, o := range source.outputs {
		if o.origin != nil && !source.partial {
			a.uses = append(a.uses, Use{Column: *o.origin, Query: "SELECT " + list + " FROM " + name, Field: place})
		}
	}
	a.expression(span{end, s.end}, outer)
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
	case a.isAny(s.start, "values"):
		a.expression(s, sc)
		return a.valuesResult(s)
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
	returning := a.find(s, "returning")
	if returning == s.end {
		return result{partial: true}
	}
	return a.selectList(span{returning + 1, s.end}, sc)
}

// clauses reads the FROM items after the keyword, and the expressions around them. It returns the keyword's index.
func (a *analysis) clauses(s span, keyword string, sc *scope) int {
	from := min(a.find(s, keyword), a.find(s, "where", "returning", "order"))
	rest := from
	if from < s.end && a.isAny(from, keyword) {
		rest = a.find(span{from, s.end}, afterFrom...)
		a.from(span{from + 1, rest}, sc)
		if a.isAny(s.start, "select") {
			sc.from = span{from, rest}
		}
	}
	a.expression(span{s.start, from}, sc)
	a.expression(span{rest, s.end}, sc)
	return from
}
