package sqltext

import (
	"slices"
	"strconv"
	"strings"
)

// InputColumn is a column of one of a statement's inputs.
type InputColumn struct{ Input, Column int }

// Use is a place where an input's column is compared, assigned or cast.
type Use struct {
	Column InputColumn
	// Query, if it is set, has what the column meets as its result's column number Field.
	// Otherwise Probe shows what a parameter would be in the use's place.
	Query string
	Field int
	// Cast is set if the column is only cast here.
	Cast bool

	// place is a reference or, if width is not zero, a subquery with that many columns.
	place  span
	width  int
	inList bool // the subquery follows IN
}

// Describer tells the analysis what the text cannot.
type Describer interface {
	// StandIn returns a query with the columns of an input, and no parameters.
	StandIn(input int) string
	// Columns returns the names of a query's columns, or nil if the server refuses it.
	Columns(query string) []string
}

// Uses is what a statement does with its inputs' columns.
type Uses struct {
	All []Use
	// Tables are the tables and views that the statement names, quoted.
	Tables []string

	analysis *analysis
}

type analysis struct {
	*InputStatement
	server Describer

	uses   []Use
	tables []string
	depth  int // of the expression being read
	// refs and subqueries are kept by their first token.
	refs       map[int]reference
	subqueries map[int]result
	// readAsIs has the columns that appear anywhere without a cast.
	readAsIs map[InputColumn]bool
}

// FindUses analyzes the statement. A cast counts as a use only if the column never appears
// without one, because giving the column that type would change its value there.
func (s *InputStatement) FindUses(server Describer) *Uses {
	a := &analysis{
		InputStatement: s, server: server,
		refs: make(map[int]reference), subqueries: make(map[int]result), readAsIs: make(map[InputColumn]bool),
	}
	for _, statement := range s.split(span{0, len(s.tokens)}, ";") {
		statement.start = a.queryStart(statement)
		a.query(statement, nil)
	}
	uses := slices.DeleteFunc(a.uses, func(u Use) bool { return u.Cast && a.readAsIs[u.Column] })
	return &Uses{All: uses, Tables: a.tables, analysis: a}
}

// queryStart passes over the head of a statement such as EXPLAIN or CREATE TABLE AS.
func (a *analysis) queryStart(s span) int {
	if a.opens(s.start) {
		return s.start
	}
	i := s.start
	for i < s.end && (!a.startsQuery(i) || a.isAny(i, "table", "with") && i > s.start && !a.isAny(i-1, "as", "for", "explain", ")")) {
		i = a.skip(i)
	}
	return i
}

// Identifiers returns every name in the statement.
func (s *InputStatement) Identifiers() (names []string) {
	for _, t := range s.tokens {
		if t.isIdentifier() {
			names = append(names, t.identifier())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// probe writes a copy of parts of the statement. The server refuses a statement that skips a
// parameter's number, so the copy numbers them anew.
type probe struct {
	*analysis
	numbers map[int]int // by the statement's own number
	count   int
}

func (a *analysis) newProbe() *probe { return &probe{analysis: a, numbers: make(map[int]int)} }

// replace is a replace function for rewrite.
func (p *probe) replace(i int) (text string, next int) {
	text, next = p.replaceMention(i, p.server.StandIn)
	if next > i || p.at(i).kind != param {
		return text, next
	}
	own := paramNumber(p.at(i))
	if p.numbers[own] == 0 {
		p.count++
		p.numbers[own] = p.count
	}
	return "$" + strconv.Itoa(p.numbers[own]), i + 1
}

// standalone returns a query made of a part of the statement, with the WITH clauses that it needs.
func (a *analysis) standalone(before string, part span, after string, sc *scope) string {
	p := a.newProbe()
	query := before + a.rewrite(part, p.replace) + after
	needsWith := slices.ContainsFunc(a.tokens[part.start:part.end], func(t token) bool {
		_, isDefined := sc.withQuery(t.identifier())
		return t.isIdentifier() && isDefined
	})
	for ; needsWith && sc != nil; sc = sc.parent {
		if sc.with.len() > 0 {
			query = a.rewrite(sc.with, p.replace) + " SELECT * FROM (" + query + ") part"
		}
	}
	return query
}

// Probe returns a copy of the statement with a parameter in the place of each asked use, and
// NULL in that of every other, whose type could make the copy invalid. For each asked use it
// returns the parameter's number, or zero if the place lies within that of another.
func (u *Uses) Probe(asked []Use) (sql string, numbers []int) {
	a := u.analysis
	places := make(map[int]Use)
	for _, use := range u.All {
		hidesAsked := len(asked) == 1 && use.place != asked[0].place && use.place.contains(asked[0].place)
		if use.Query == "" && !hidesAsked {
			places[use.place.start] = use
		}
	}
	askedAt := make(map[int][]int)
	for i, use := range asked {
		askedAt[use.place.start] = append(askedAt[use.place.start], i)
	}

	p := a.newProbe()
	numbers = make([]int, len(asked))
	sql = a.rewrite(span{0, len(a.tokens)}, func(i int) (string, int) {
		use, isPlace := places[i]
		if !isPlace {
			return p.replace(i)
		}
		values := slices.Repeat([]string{"NULL"}, max(use.width, 1))
		given := make(map[int]int) // BETWEEN makes two uses of one place
		for _, n := range askedAt[i] {
			field := asked[n].Field
			if given[field] == 0 {
				p.count++
				given[field] = p.count
			}
			numbers[n] = given[field]
			values[field] = "$" + strconv.Itoa(given[field])
		}
		row := "(" + strings.Join(values, ", ") + ")"
		if use.inList {
			row = "(" + row + ")"
		}
		return row, use.place.end
	})
	return sql, numbers
}

// StandIns returns the statement with a stand-in for each input.
func (u *Uses) StandIns() string {
	a := u.analysis
	return a.rewrite(span{0, len(a.tokens)}, a.newProbe().replace)
}
