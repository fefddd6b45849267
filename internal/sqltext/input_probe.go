package sqltext

import (
	"slices"
	"strconv"
	"strings"
)

// probe writes a copy of parts of the statement. The server refuses a statement that skips a
// parameter's number, so the copy numbers them anew.
type probe struct {
	*analysis
	numbers map[int]int // by the statement's own number
	count   int
	// blanks are the places, by their first token, that get NULL or a parameter.
	blanks map[int]Use
	// asked has the keys of those parameters.
	asked map[field]int
}

// field is one value of a place.
type field struct{ start, index int }

// newProbe returns a probe that puts NULL in the places of the uses, whose types could make the copy invalid.
func (a *analysis) newProbe(uses []Use) *probe {
	p := &probe{analysis: a, numbers: make(map[int]int), blanks: make(map[int]Use), asked: make(map[field]int)}
	for _, use := range uses {
		if use.Query == "" {
			p.blanks[use.place.start] = use
		}
	}
	return p
}

// number returns the copy's number for a parameter. Those that the statement lacks have negative keys.
func (p *probe) number(key int) int {
	if p.numbers[key] == 0 {
		p.count++
		p.numbers[key] = p.count
	}
	return p.numbers[key]
}

func (p *probe) text(part span) string { return p.rewrite(part, p.replace) }

// replace is a replace function for rewrite.
func (p *probe) replace(i int) (text string, next int) {
	use, isBlank := p.blanks[i]
	if isBlank {
		return p.blank(use), use.place.end
	}
	text, next = p.replaceMention(i, p.server.StandIn)
	switch {
	case next > i || p.at(i).kind != param:
		return text, next
	case p.literalParams:
		return "(NULL)", i + 1 // like a literal, it need not have a type
	}
	return "$" + strconv.Itoa(p.number(paramNumber(p.at(i)))), i + 1
}

func (p *probe) blank(use Use) string {
	values := slices.Repeat([]string{"NULL"}, max(use.width, 1))
	for i := range values {
		key, isAsked := p.asked[field{use.place.start, i}]
		if isAsked {
			values[i] = "$" + strconv.Itoa(p.number(key))
		}
	}
	row := "(" + strings.Join(values, ", ") + ")"
	switch {
	case use.inList:
		return "(" + row + ")"
	case use.partner.len() > 0:
		return row + " = " + p.text(use.partner)
	}
	return row
}

// standalone returns a query for the columns of a part of the statement that can stand in FROM.
// The query has the WITH clauses that the part needs and, if it must, the items that it can refer to.
func (a *analysis) standalone(before string, part span, after string, sc *scope) string {
	needsWith := slices.ContainsFunc(a.tokens[part.start:part.end], func(t token) bool {
		_, isDefined := sc.withQuery(t.identifier())
		return t.isIdentifier() && isDefined
	})
	p := a.newProbe(a.uses)
	query := before + p.text(part) + after
	for outer := sc; needsWith && outer != nil; outer = outer.parent {
		query = p.inWith(query, outer)
	}
	if a.server.Columns(query) != nil {
		return query
	}
	p = a.newProbe(a.uses)
	query = before + p.text(part) + after
	for outer := sc; outer != nil; outer = outer.parent {
		query = p.inWith(p.afterItems(query, outer), outer)
	}
	return query
}

func (p *probe) inWith(query string, sc *scope) string {
	if sc.with.len() == 0 {
		return query
	}
	return p.text(sc.with) + sc.withCloser + " SELECT * FROM (" + query + ") pgtemp_part"
}

func (p *probe) afterItems(query string, sc *scope) string {
	if len(sc.items) == 0 {
		return query
	}
	items := List(sc.items, func(_ int, it item) string { return p.text(it.text) })
	return "SELECT pgtemp_part.* FROM " + items + ", LATERAL (" + query + ") pgtemp_part"
}

// ProbeStyle is a way to write a probe. A statement may be valid in only one of them.
type ProbeStyle uint8

const (
	// PlainProbe gives each asked use a parameter, and the other uses in All a NULL.
	PlainProbe ProbeStyle = iota
	// SharedParams gives all the uses of an asked column one parameter, so that an expression still matches its GROUP BY.
	SharedParams
	// NullOperands gives the Operands a NULL too.
	NullOperands
)

// Probe returns a copy of the statement with a parameter in the place of each asked use. For each
// it returns the parameter's number, or zero if the place lies within that of another.
func (u *Uses) Probe(asked []Use, style ProbeStyle) (sql string, numbers []int) {
	others := slices.Clone(u.All)
	if style == NullOperands {
		for _, operands := range u.Operands {
			others = append(others, operands.Uses...)
		}
	}
	others = slices.DeleteFunc(others, func(other Use) bool {
		return slices.ContainsFunc(asked, func(use Use) bool { return other.place != use.place && other.place.contains(use.place) })
	})
	p := u.analysis.newProbe(append(others, asked...))
	for i, use := range asked {
		p.asked[use.field()] = -1 - i
		for _, other := range others {
			if style == SharedParams && other.Query == "" && other.Column == use.Column {
				p.asked[other.field()] = -1 - i
			}
		}
	}
	sql = p.text(span{0, len(p.tokens)})
	for _, use := range asked {
		numbers = append(numbers, p.numbers[p.asked[use.field()]])
	}
	return sql, numbers
}

func (u Use) field() field { return field{u.place.start, u.Field} }

// StandIns returns the statement with a stand-in for each input.
func (u *Uses) StandIns() string {
	return u.analysis.newProbe(nil).text(span{0, len(u.analysis.tokens)})
}
