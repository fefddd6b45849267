package sqltext

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ListKind says what a ParamList is a list of.
type ListKind uint8

// The kinds of list.
const (
	InValues     ListKind = iota // a IN ($1, $2)
	InTuples                     // (a, b) IN (($1, $2), ($3, $4))
	InsertValues                 // INSERT INTO t VALUES ($1, $2), ($3, $4)
)

// ParamList is a list whose rows differ only in their slots. A slot holds NULL or a parameter.
// The parameters are numbered in order, and stand nowhere else in the statement.
// A list of tuples may have literals in place of all its parameters.
type ParamList struct {
	Kind ListKind
	Not  bool // NOT IN
	Rows int

	start, end    int // from NOT, IN or the INSERT's columns to the last parenthesis
	first, params int // the number of the first parameter, and how many there are
	literals      []any
	nulls         []int
	row           row
	target        target
}

// Width returns the number of slots in a row.
func (p *ParamList) Width() int { return len(p.row.parts) - 1 }

// HasLiterals reports whether the slots hold literals, and so no parameters.
func (p *ParamList) HasLiterals() bool { return len(p.literals) > 0 }

// Values returns the value of each slot, row after row, given all the statement's arguments.
// A literal is a Number, a bool or a string.
func (p *ParamList) Values(args []any) []any {
	own := p.literals
	if !p.HasLiterals() {
		own = args[p.first-1:][:p.params]
	}
	if len(p.nulls) == 0 {
		return own
	}
	values := make([]any, 0, p.Rows*p.Width())
	for _, slot := range p.nulls {
		n := slot - len(values)
		values = append(values, own[:n]...)
		values = append(values, nil)
		own = own[n:]
	}
	return append(values, own...)
}

// FindLists returns the lists in sql that have at least minRows rows and minValues parameters or literals.
// If it passed over something like a list, passedOver gives the reason for the longest.
func FindLists(sql string, backslashes bool, args, minRows, minValues int) (lists []*ParamList, passedOver error) {
	f := listFinder{lexer: lexer{src: sql, backslashes: backslashes}, uses: make([]int32, args+1)}
	if err := f.scan(minRows, minValues); err != nil {
		return nil, err
	}
	for _, list := range f.lists {
		if !list.HasLiterals() && slices.Max(f.uses[list.first:][:list.params]) > 1 {
			f.passOver(errors.New("a parameter of the list is used twice"), list.params)
		} else {
			lists = append(lists, list)
		}
	}
	return lists, f.reason
}

type listFinder struct {
	lexer
	lists []*ParamList
	uses  []int32 // of each parameter

	reason       error
	reasonParams int // how many parameters the reason accounts for
}

func (f *listFinder) passOver(reason error, params int) {
	if reason != nil && params > f.reasonParams {
		f.reason = reason
		f.reasonParams = params
	}
}

func (f *listFinder) scan(minRows, minValues int) error {
	var (
		prev        token
		lastParen   token
		afterTuple  bool  // the last token but for NOT closed parentheses that hold no others
		refusal     error // of the latest list
		paramsSince int   // that refusal
	)
	for t := f.next(); t.kind != endOfText; t = f.next() {
		var list *ParamList
		var err error
		switch {
		case prev.is(";") && !t.is(";"): // the server would refuse to describe it, and log that
			return errors.New("the text holds several statements")
		case t.kind == param:
			paramsSince++
			f.passOver(refusal, paramsSince)
			if err := f.use(paramNumber(t), 1); err != nil {
				return err
			}
		case t.is("in"):
			list, err = f.inList(prev, t, afterTuple)
		case t.is("into") && prev.is("insert"):
			list, err = f.valuesList()
		}
		if list != nil || err != nil {
			refusal = err
			paramsSince = 0
		}
		if list != nil && list.Rows >= minRows && list.params+len(list.literals) >= max(minValues, 1) {
			if err := f.use(list.first, list.params); err != nil {
				return err
			}
			f.lists = append(f.lists, list)
			f.pos = list.end
			t = token{kind: other, text: ")", start: list.end - 1}
			lastParen = t
		}
		if !t.is("not") {
			afterTuple = t.is(")") && lastParen.is("(")
		}
		if t.is("(") || t.is(")") {
			lastParen = t
		}
		prev = t
	}
	return nil
}

// use counts one use of each of n parameters.
func (f *listFinder) use(first, n int) error {
	if n > 0 && (first < 1 || first > len(f.uses)-n) {
		return fmt.Errorf("the statement's parameters do not match its %d arguments", len(f.uses)-1)
	}
	for i := range n {
		f.uses[first+i]++
	}
	return nil
}

// inList reads ahead from IN. It returns nil and no error if no parenthesis follows.
func (l lexer) inList(prev, in token, afterTuple bool) (*ParamList, error) {
	if !l.next().is("(") {
		return nil, nil
	}
	list := &ParamList{Kind: InValues, start: in.start, row: row{parts: []string{"", ""}}}
	if prev.is("not") {
		list.Not = true
		list.start = prev.start
	}
	if l.peek().is("(") {
		// The server evaluates the left side again for each tuple, which a volatile function could tell.
		if !afterTuple {
			return nil, errors.New("the left side of IN is not a plain list of columns")
		}
		list.Kind = InTuples
		tuple, ok := l.tupleRow()
		if !ok {
			return nil, errNotBare
		}
		list.row = tuple
	}
	if !l.readRows(list) || !l.next().is(")") {
		return nil, errNotBare
	}
	list.end = l.pos
	return list, nil
}

var errNotBare = errors.New("the items of an IN list must all be NULL or parameters in order, with no casts")

// valuesList reads ahead from INSERT INTO. It returns nil and no error if VALUES does not follow.
func (l lexer) valuesList() (*ParamList, error) {
	target, ok := l.insertTarget()
	if !ok {
		return nil, nil
	}
	first, err := l.valuesRow()
	if err != nil {
		return nil, err
	}
	list := &ParamList{Kind: InsertValues, start: target.start, row: first, target: target}
	if !l.readRows(list) {
		if len(first.defaults) > 0 || l.peek().is("default") {
			return nil, errors.New("DEFAULT stands in only some rows of VALUES, or the rows differ in another way; insert each kind of row by itself")
		}
		return nil, errors.New("the rows of VALUES must be the same but for NULLs and parameters in order")
	}
	list.end = l.pos
	// With ORDER BY, LIMIT or UNION, the values would not take the types of the table's columns.
	next := l.next()
	if next.kind != endOfText && !next.is(";") && !next.is(")") && !next.is("on") && !next.is("returning") {
		return nil, errors.New("VALUES is followed by something other than ON CONFLICT or RETURNING")
	}
	if len(first.defaults) > 0 && len(target.columns) != first.items {
		return nil, errors.New("DEFAULT stands in VALUES, and the INSERT does not name its columns")
	}
	return list, nil
}

// readRows reads rows with commas between, and reports whether all were like the list's row.
// It stops after the last row, or at the first difference.
func (l *lexer) readRows(list *ParamList) bool {
	for slot := 0; ; {
		l.skipSpace()
		for i, part := range list.row.parts {
			if !strings.HasPrefix(l.src[l.pos:], part) {
				return false
			}
			l.pos += len(part)
			if i == list.Width() {
				break
			}
			if !l.readSlot(list, slot) {
				return false
			}
			slot++
		}
		list.Rows++
		end := l.pos
		if !l.next().is(",") {
			l.pos = end
			return true
		}
	}
}

func (l *lexer) readSlot(list *ParamList, slot int) bool {
	// No comment may come first: a minus sign before it would be part of it.
	t := l.slotToken()
	if t.kind == param && list.params == 0 {
		list.first = paramNumber(t)
	}
	switch {
	case t.kind == param && paramNumber(t) == list.first+list.params && !list.HasLiterals():
		list.params++
		return true
	case t.is("null"):
		list.nulls = append(list.nulls, slot)
		return true
	case list.Kind == InTuples && list.params == 0:
		value, ok := l.literalValue(t)
		if ok {
			list.literals = append(list.literals, value)
			return true
		}
	}
	l.pos = t.start
	return false
}

// peek returns the next token without moving past it.
func (l lexer) peek() token { return l.next() }
