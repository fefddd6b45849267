package sqltext

import (
	"slices"
	"strings"
)

// span is the tokens from start up to, and not including, end.
type span struct{ start, end int }

func (s span) len() int { return s.end - s.start }

func (s span) contains(inner span) bool { return s.start <= inner.start && inner.end <= s.end }

// tokenList is a statement's tokens. Unlike in the lexer, an operator is one token.
type tokenList struct {
	sql    string
	tokens []token
	// closers has the index of the bracket that closes each opening one.
	closers map[int]int
	// openers is the reverse.
	openers map[int]int
}

func newTokenList(sql string, backslashes bool) tokenList {
	list := tokenList{sql: sql, closers: make(map[int]int), openers: make(map[int]int)}
	l := lexer{src: sql, backslashes: backslashes}
	var open []int
	for t := l.next(); t.kind != endOfText; t = l.next() {
		last := len(list.tokens) - 1
		previous := list.at(last)
		switch {
		case isOperator(t) && isOperator(previous) && previous.end() == t.start:
			list.tokens[last].text = sql[previous.start:t.end()]
			continue
		case t.is("(") || t.is("["):
			open = append(open, last+1)
		case (t.is(")") || t.is("]")) && len(open) > 0:
			list.closers[open[len(open)-1]] = last + 1
			list.openers[last+1] = open[len(open)-1]
			open = open[:len(open)-1]
		}
		list.tokens = append(list.tokens, t)
	}
	return list
}

func isOperator(t token) bool {
	return t.kind == other && strings.IndexByte("+-*/<>=~!@#%^&|`?:", t.text[0]) >= 0
}

// at returns the zero token for an index out of range.
func (l *tokenList) at(i int) token {
	if i < 0 || i >= len(l.tokens) {
		return token{}
	}
	return l.tokens[i]
}

// isAny reports whether the token is one of the keywords or signs. After a dot, a word is a name.
func (l *tokenList) isAny(i int, texts ...string) bool {
	t := l.at(i)
	if t.kind == word && l.at(i-1).is(".") {
		return false
	}
	return slices.ContainsFunc(texts, t.is)
}

// follows reports whether the tokens from i on are the given ones.
func (l *tokenList) follows(i int, texts ...string) bool {
	for n, text := range texts {
		if !l.isAny(i+n, text) {
			return false
		}
	}
	return true
}

// skip returns the index after the token or, for an opening bracket, after its partner.
func (l *tokenList) skip(i int) int {
	closer, opens := l.closers[i]
	if opens {
		return closer + 1
	}
	return i + 1
}

// opens reports whether the token is a parenthesis that is closed later.
func (l *tokenList) opens(i int) bool { return l.at(i).is("(") && l.skip(i) > i+1 }

// inside returns what the brackets that open at i hold.
func (l *tokenList) inside(i int) span { return span{i + 1, max(l.skip(i)-1, i+1)} }

// isGroup reports whether the span is one pair of parentheses.
func (l *tokenList) isGroup(s span) bool { return l.opens(s.start) && l.skip(s.start) == s.end }

// find returns the first of the keywords or signs outside brackets, or the span's end.
func (l *tokenList) find(s span, texts ...string) int {
	for i := s.start; i < s.end; i = l.skip(i) {
		isDistinctFrom := l.follows(i-1, "distinct", "from") && l.isAny(i-2, "is", "not")
		if l.isAny(i, texts...) && !isDistinctFrom {
			return i
		}
	}
	return s.end
}

// split cuts the span at each of the keywords or signs outside brackets.
func (l *tokenList) split(s span, texts ...string) (parts []span) {
	for s.start < s.end {
		end := l.find(s, texts...)
		parts = append(parts, span{s.start, end})
		s.start = end + 1
	}
	return parts
}

// names returns the identifiers of the list in parentheses at i.
func (l *tokenList) names(i int) (names []string) {
	for _, part := range l.split(l.inside(i), ",") {
		names = append(names, l.at(part.start).identifier())
	}
	return names
}

// startsQuery reports whether a query or a data change starts at i.
func (l *tokenList) startsQuery(i int) bool {
	return l.isAny(i, "select", "with", "table") || l.follows(i, "insert", "into") || l.follows(i, "delete", "from") ||
		l.follows(i, "merge", "into") || l.follows(i, "values", "(") || l.isAny(i, "update") && l.at(i+1).isIdentifier()
}

// rewrite returns the text of the span. replace may give other text for the tokens from i up to
// next. It returns i as next to leave the token alone.
func (l *tokenList) rewrite(s span, replace func(i int) (text string, next int)) string {
	if s.len() <= 0 {
		return ""
	}
	var out strings.Builder
	copied := l.tokens[s.start].start
	for i := s.start; i < s.end; {
		text, next := replace(i)
		if next == i {
			i++
			continue
		}
		out.WriteString(l.sql[copied:l.tokens[i].start])
		if i > s.start && l.tokens[i-1].end() == l.tokens[i].start && !l.at(i-1).is("(") {
			out.WriteByte(' ') // the text must not run into the token before it
		}
		out.WriteString(text)
		copied = l.tokens[next-1].end()
		i = next
	}
	out.WriteString(l.sql[copied:max(copied, l.tokens[s.end-1].end())])
	return out.String()
}
