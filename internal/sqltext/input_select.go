package sqltext

import "slices"

func (a *analysis) selectBlock(s span, sc *scope) result {
	list := span{s.start + 1, a.clauses(s, "from", sc)}
	switch {
	case a.follows(list.start, "distinct", "on"):
		list.start = a.skip(list.start + 2)
	case a.isAny(list.start, "distinct", "all"):
		list.start++
	}
	r := a.selectList(list, sc)
	if a.find(s, "distinct", "group", "order") < s.end {
		a.countReads(r, 1)
	}
	return r
}

// selectList returns the columns of a list whose expressions have been read.
func (a *analysis) selectList(list span, sc *scope) (r result) {
	for _, part := range a.split(list, ",") {
		selected := a.selectItem(part, sc)
		r.outputs = append(r.outputs, selected.outputs...)
		r.partial = r.partial || selected.partial
	}
	return r
}

// selectItem takes back the read of a column that is only passed on.
func (a *analysis) selectItem(s span, sc *scope) result {
	switch {
	case s.len() == 1 && a.at(s.start).is("*"):
		return a.star(sc, "")
	case s.len() == 3 && a.follows(s.start+1, ".", "*"):
		all := a.star(sc, a.at(s.start).identifier())
		a.countReads(all, -1)
		return all
	case a.follows(s.end-2, ".", "*"):
		return result{partial: true}
	}
	name := a.outputName(s)
	if a.isAny(s.end-2, "as") {
		s.end -= 2
	}
	selected := output{name: name, origin: a.origin(s), constant: !a.hasOwnType(s)}
	r := result{outputs: []output{selected}}
	a.countReads(r, -1)
	return r
}

// outputName returns the name of a select item that is a column or has an alias. That of any other may be wrong.
func (a *analysis) outputName(s span) string {
	sub := a.subqueries[s.start]
	switch {
	case a.isGroup(s) && len(sub.outputs) == 1:
		return sub.outputs[0].name
	case a.isGroup(s):
		return a.outputName(a.inside(s.start))
	case a.isCall(s.start+1) && a.refs[s.start].end == s.end:
		return a.at(s.start).identifier()
	case s.len() > 2 && a.isAny(s.end-2, "collate"):
		return a.outputName(span{s.start, s.end - 2})
	}
	return a.at(s.end - 1).identifier()
}

// star returns the columns of the items with the alias, or of all items.
func (a *analysis) star(sc *scope, alias string) result {
	items := sc.items
	list := "*"
	if alias != "" {
		items = sc.itemsNamed(alias)
		list = Quote(alias) + ".*"
	}
	all := result{partial: len(items) == 0 || sc.reordered && len(items) > 1}
	for _, it := range items {
		all.outputs = append(all.outputs, it.outputs...)
		all.partial = all.partial || it.partial
	}
	readsInput := slices.ContainsFunc(sc.items, func(it item) bool { return it.hasInputColumn() })
	if !all.partial || !readsInput || sc.from.len() == 0 {
		return all
	}
	names := a.server.Columns(a.standalone("SELECT "+list+" ", sc.from, "", sc.parent))
	if names == nil {
		return all
	}
	return a.placed(names, items, sc.merged)
}

// placed returns the named columns of the items. A name that several have goes to each in turn.
func (a *analysis) placed(names []string, items []item, merged []string) (r result) {
	seen := make(map[string]int)
	for _, name := range names {
		o := output{name: name}
		known, _ := firstOutput(items, name)
		if known.origin != nil && !slices.Contains(merged, name) {
			o.origin = a.nthOrigin(items, name, seen[name])
		}
		seen[name]++
		r.outputs = append(r.outputs, o)
	}
	return r
}

// nthOrigin returns the origin of the column in the nth item that has one of that name.
func (a *analysis) nthOrigin(items []item, name string, n int) *InputColumn {
	for _, it := range items {
		o, found := it.output(name)
		if !found && !a.hasColumn([]item{it}, name) {
			continue
		}
		if n == 0 {
			return o.origin
		}
		n--
	}
	return nil
}
