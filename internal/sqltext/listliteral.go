package sqltext

import "strings"

// Number is a numeric literal: digits, perhaps with a minus sign and a fraction.
type Number string

// MayHoldTuples reports whether IN and two parentheses stand anywhere in sql, with only white
// space between. It is much faster than FindLists, because it does not look for quotes.
func MayHoldTuples(sql string) bool {
	const space = " \t\n\r"
	for {
		before, after, found := strings.Cut(sql, "(")
		if !found {
			return false
		}
		if strings.HasPrefix(strings.TrimLeft(after, space), "(") {
			before = strings.TrimRight(before, space)
			if strings.EqualFold(before[max(len(before)-2, 0):], "in") {
				return true
			}
		}
		sql = after
	}
}

// slotToken reads the token that starts here. It takes the whole of a Number for one token.
func (l *lexer) slotToken() token {
	start := l.pos
	kind := other
	if !l.skipNumber() {
		kind = l.advance()
	}
	return token{kind, l.src[start:l.pos], start}
}

// skipNumber moves past a Number, and reports whether there was one.
func (l *lexer) skipNumber() bool {
	if !l.skipDigitsAfter("") && !l.skipDigitsAfter("-") {
		return false
	}
	l.skipDigitsAfter(".")
	return true
}

func (l *lexer) skipDigitsAfter(prefix string) bool {
	first := l.pos + len(prefix)
	if !l.at(prefix) || first == len(l.src) || !isDigit(l.src[first]) {
		return false
	}
	l.pos = first
	l.skipWhile(isDigit)
	return true
}

// literalValue returns the Number, bool or string that a slot's token stands for.
func (l *lexer) literalValue(t token) (value any, ok bool) {
	switch {
	case t.is("true"), t.is("false"):
		return t.is("true"), true
	case t.kind == literal:
		text := t.unquoted()
		hasEscapes := l.backslashes && strings.Contains(text, `\`)
		// A string that goes on in the next line has quotes that are not doubled.
		isOnePiece := strings.Count(t.text, "'") == 2+2*strings.Count(text, "'")
		return text, isOnePiece && !hasEscapes
	}
	digits := lexer{src: t.text}
	return Number(t.text), digits.skipNumber()
}
