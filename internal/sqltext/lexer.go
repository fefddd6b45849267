// Package sqltext reads as much of a SQL string as pgtemp needs: where statements
// start, which of them control the transaction or change session state, and where
// pooled tables are named. It follows PostgreSQL's lexical rules, in linear time,
// and leaves the grammar to the server.
package sqltext

import (
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endOfText    tokenKind = iota
	word                   // keyword or unquoted identifier
	quotedWord             // "identifier"
	literal                // 'string'
	dollarQuoted           // $tag$string$tag$
	param                  // $1
	other                  // one byte of punctuation, or digits
)

type token struct {
	kind  tokenKind
	text  string
	start int
}

func (t token) end() int { return t.start + len(t.text) }

// is compares with a lower-case keyword or with punctuation.
func (t token) is(s string) bool {
	return (t.kind == word || t.kind == other) && len(t.text) == len(s) && strings.EqualFold(t.text, s)
}

func (t token) isIdentifier() bool { return t.kind == word || t.kind == quotedWord }

// identifier returns the name as the server stores it: folded unless quoted, and
// cut to 63 bytes at a character boundary.
func (t token) identifier() string {
	name := t.unquoted()
	if t.kind == word {
		name = LowerASCII(name)
	}
	if n := 63; len(name) > n {
		for n > 0 && !utf8.RuneStart(name[n]) {
			n--
		}
		name = name[:n]
	}
	return name
}

func (t token) unquoted() string {
	if t.kind != quotedWord && t.kind != literal {
		return t.text
	}
	q := t.text[:1]
	return strings.ReplaceAll(strings.TrimSuffix(t.text[1:], q), q+q, q)
}

// LowerASCII folds a name as the server does, which leaves other letters alone.
func LowerASCII(s string) string {
	isUpper := func(r rune) bool { return 'A' <= r && r <= 'Z' }
	if !strings.ContainsFunc(s, isUpper) {
		return s
	}
	b := []byte(s)
	for i, c := range b {
		if isUpper(rune(c)) {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}

type lexer struct {
	src string
	pos int
	// backslashes is set while standard_conforming_strings is off.
	backslashes bool
}

// next returns the next token. An unterminated one runs to the end of the text.
func (l *lexer) next() token {
	l.skipSpace()
	start := l.pos
	kind := l.advance()
	return token{kind, l.src[start:l.pos], start}
}

func (l *lexer) advance() tokenKind {
	if l.pos == len(l.src) {
		return endOfText
	}
	c := l.src[l.pos]
	l.pos++
	switch {
	case c|0x20 == 'e' && l.at("'"):
		l.pos++
		l.skipString(true)
		return other // an escape string is never read as a name
	case isLetter(c):
		l.skipWhile(func(c byte) bool { return isLetter(c) || isDigit(c) || c == '$' })
		return word
	case c == '\'':
		l.skipString(l.backslashes)
		return literal
	case c == '"':
		l.skipQuoted('"', false)
		return quotedWord
	case c == '$':
		return l.dollar()
	case isDigit(c):
		l.skipWhile(isDigit)
	}
	return other
}

func (l *lexer) dollar() tokenKind {
	start := l.pos - 1
	l.skipWhile(isDigit)
	if l.pos > start+1 {
		return param
	}
	l.skipWhile(func(c byte) bool { return isLetter(c) || isDigit(c) })
	if !l.at("$") {
		l.pos = start + 1
		return other
	}
	l.pos++
	tag := l.src[start:l.pos]
	if i := strings.Index(l.src[l.pos:], tag); i >= 0 {
		l.pos += i + len(tag)
	} else {
		l.pos = len(l.src)
	}
	return dollarQuoted
}

// skipString also skips continuations: a string goes on, under the same escape
// rules, if only white space with a newline parts it from the next.
func (l *lexer) skipString(backslashes bool) {
	for {
		l.skipQuoted('\'', backslashes)
		end := l.pos
		for l.skipWhile(isSpace); l.at("--"); l.skipWhile(isSpace) {
			l.skipLine()
		}
		if !l.at("'") || !strings.ContainsAny(l.src[end:l.pos], "\n\r") {
			l.pos = end
			return
		}
		l.pos++
	}
}

func (l *lexer) skipQuoted(quote byte, backslashes bool) {
	for l.pos < len(l.src) {
		c := l.src[l.pos]
		l.pos++
		more := l.pos < len(l.src)
		if more && (c == '\\' && backslashes || c == quote && l.src[l.pos] == quote) {
			l.pos++
		} else if c == quote {
			return
		}
	}
}

func (l *lexer) skipSpace() {
	for {
		l.skipWhile(isSpace)
		switch {
		case l.at("--"):
			l.skipLine()
		case l.at("/*"):
			l.skipComment()
		default:
			return
		}
	}
}

func (l *lexer) skipLine() { l.skipWhile(func(c byte) bool { return c != '\n' && c != '\r' }) }

// skipComment skips a block comment. They nest.
func (l *lexer) skipComment() {
	l.pos += 2
	for depth := 1; depth > 0 && l.pos < len(l.src); l.pos++ {
		if l.at("/*") {
			depth++
			l.pos++
		} else if l.at("*/") {
			depth--
			l.pos++
		}
	}
}

func (l *lexer) at(s string) bool { return strings.HasPrefix(l.src[l.pos:], s) }

func (l *lexer) skipWhile(match func(byte) bool) {
	for l.pos < len(l.src) && match(l.src[l.pos]) {
		l.pos++
	}
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80 }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isSpace(c byte) bool  { return c == ' ' || '\t' <= c && c <= '\r' }
