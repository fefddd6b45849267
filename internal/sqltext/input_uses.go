package sqltext

import (
	"maps"
	"slices"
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
	// partner, unless it is empty, is the one operand to compare with. The place is then a whole BETWEEN or IN.
	partner span
}

// Operands are the input columns that one expression passes to functions, or to operators that are
// not comparisons.
type Operands struct {
	Uses []Use
	// BesideTyped is set if the expression also holds something that has a type of its own.
	BesideTyped bool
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
	All      []Use
	Operands []Operands
	// Pairs are input columns that meet each other.
	Pairs [][2]InputColumn
	// Tables are the tables and views that the statement names, quoted.
	Tables []string

	analysis *analysis
}

type analysis struct {
	*InputStatement
	server Describer
	// literalParams is set if the statement's parameters will be sent as literals.
	literalParams bool

	uses        []Use
	operandUses []Operands
	pairs       [][2]InputColumn
	tables      []string
	depth       int // of the expression being read
	// refs and subqueries are kept by their first token.
	refs       map[int]reference
	subqueries map[int]result
	// timeArrays has a column for each ARRAY[…] of instants, by its first token.
	timeArrays map[int]InputColumn
	// reads counts where a column appears without a cast. A subquery that only passes it on does not count.
	reads map[InputColumn]int
}

// FindUses analyzes the statement. A cast counts as a use only if the column never appears
// without one, because giving the column that type would change its value there.
func (s *InputStatement) FindUses(server Describer, literalParams bool) *Uses {
	a := &analysis{
		InputStatement: s.withCasesAsBrackets(), server: server, literalParams: literalParams,
		refs: make(map[int]reference), subqueries: make(map[int]result),
		timeArrays: make(map[int]InputColumn), reads: make(map[InputColumn]int),
	}
	statement := span{0, s.find(span{0, len(s.tokens)}, ";")}
	statement.start = a.queryStart(statement)
	a.countReads(a.query(statement, nil), 1)
	a.uses = slices.DeleteFunc(a.uses, func(u Use) bool { return u.Cast && a.reads[u.Column] > 0 })
	return &Uses{All: a.uses, Operands: a.operandUses, Pairs: a.pairs, Tables: a.tables, analysis: a}
}

// withCasesAsBrackets returns a copy in which END closes CASE.
func (s *InputStatement) withCasesAsBrackets() *InputStatement {
	clone := *s
	clone.closers = maps.Clone(s.closers)
	var open []int
	for i := range s.tokens {
		switch {
		case s.isAny(i-1, "as"):
		case s.isAny(i, "case"):
			open = append(open, i)
		case s.isAny(i, "end") && len(open) > 0:
			clone.closers[open[len(open)-1]] = i
			open = open[:len(open)-1]
		}
	}
	return &clone
}

func (a *analysis) countReads(r result, n int) {
	for _, o := range r.outputs {
		if o.origin != nil {
			a.reads[*o.origin] += n
		}
	}
}

// pair notes that two columns meet, unless either is nil.
func (a *analysis) pair(x, y *InputColumn) {
	if x != nil && y != nil {
		a.pairs = append(a.pairs, [2]InputColumn{*x, *y})
		a.reads[*x]++
		a.reads[*y]++
	}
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
