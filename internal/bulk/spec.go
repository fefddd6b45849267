package bulk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Repeats is what a write does when its input has a key twice.
type Repeats uint8

// The policies for repeated keys.
const (
	RefuseRepeats Repeats = iota
	FirstWins
	LastWins
)

// Clause is SQL of the programmer's, with arguments that it numbers from $1.
type Clause struct {
	// Column is set if the SQL is a value to assign to it, and not a condition.
	Column string
	SQL    string
	Args   []any
}

// Spec holds a write's options. Package pgtemp documents each of them.
type Spec struct {
	Verb  Verb
	Table []string // the name, after the schema if there is one

	Key       []string
	Columns   []string // nil means every field
	Update    []string // nil means every written column
	Returning []string

	Set, Where, Within []Clause
	// Mark may have one clause with one argument, the time that SoftDelete stores in place of now(). An ORM has a clock of its own.
	Mark []Clause

	SkipConflicts   bool
	SkipAnyConflict bool
	SkipUnchanged   bool
	NotCompared     []string // by SkipUnchanged
	Repeats         Repeats
	SoftDelete      *string
	AllowEmpty      bool
}

// validate refuses the options that make no sense for the verb, or with each other.
func (s *Spec) validate() error {
	const updating = Upsert | Update | Sync
	for _, option := range [...]struct {
		name        string
		given       bool
		verbs       Verb
		needsUpdate bool
	}{
		{"Key", len(s.Key) > 0, updating | Delete, false},
		{"UpdateOnly", s.Update != nil, updating, len(s.Update) > 0},
		{"Set", s.Set != nil, updating, true},
		{"Where", s.Where != nil, updating | Delete, true},
		{"SkipUnchanged", s.SkipUnchanged, updating, false},
		{"SkipConflicts", s.SkipConflicts, Insert | Upsert | Sync, false},
		{"SkipAnyConflict", s.SkipAnyConflict, Insert | Upsert, false},
		{"FirstWins", s.Repeats == FirstWins, updating, false},
		{"LastWins", s.Repeats == LastWins, updating, false},
		{"Within", s.Within != nil, Sync, false},
		{"AllowEmpty", s.AllowEmpty, Sync, false},
		{"SoftDelete", s.SoftDelete != nil, Delete | Sync, false},
	} {
		switch {
		case !option.given:
		case option.verbs&s.Verb == 0:
			return fmt.Errorf("%s is not an option of %s", option.name, s.Verb)
		case option.needsUpdate && s.skipsConflicts():
			return fmt.Errorf("option SkipConflicts updates nothing, so it cannot go with %s", option.name)
		}
	}
	switch {
	case s.Verb == Sync && s.Within == nil:
		return errors.New(`a sync deletes what the feed lacks, so it needs a scope; pass Within, or Within("true") for the whole table`)
	case s.keyless() && s.Repeats != RefuseRepeats:
		return errors.New("with SkipAnyConflict, FirstWins and LastWins need a Key")
	case s.keyless() && s.skipsConflicts() && len(s.Returning) > 0:
		return errors.New("option Returning cannot find the stored row of a skipped one without a key; use Upsert with Key")
	}
	for _, clause := range s.clauses() {
		if strings.TrimSpace(clause.SQL) == "" {
			return errors.New("the SQL of Set, Where or Within is empty")
		}
	}
	return nil
}

func (s *Spec) skipsConflicts() bool { return s.SkipConflicts || s.SkipAnyConflict }

// keyless reports whether the write matches no stored row to an input row.
func (s *Spec) keyless() bool { return s.Verb == Insert || s.SkipAnyConflict && len(s.Key) == 0 }

// clauses returns the programmer's SQL in the order in which its arguments are sent.
func (s *Spec) clauses() []Clause { return slices.Concat(s.Set, s.Where, s.Within, s.Mark) }

// withoutArgs returns a copy that can be cached without keeping the caller's values.
func (s *Spec) withoutArgs() *Spec {
	bare := *s
	for _, clauses := range []*[]Clause{&bare.Set, &bare.Where, &bare.Within, &bare.Mark} {
		*clauses = slices.Clone(*clauses)
		for i, clause := range *clauses {
			(*clauses)[i].Args = make([]any, len(clause.Args))
		}
	}
	return &bare
}

// signature returns a string that only a spec with the same SQL has.
func (s *Spec) signature() string {
	b := append(make([]byte, 0, 128), byte(s.Verb), byte(s.Repeats))
	addNumber := func(n int) { b = binary.AppendUvarint(b, uint64(n)) }
	addTexts := func(texts ...string) {
		addNumber(len(texts))
		for _, text := range texts {
			addNumber(len(text))
			b = append(b, text...)
		}
	}
	for _, flag := range [...]bool{s.SkipConflicts, s.SkipAnyConflict, s.SkipUnchanged, s.Columns == nil, s.Update == nil} {
		b = append(b, 0)
		if flag {
			b[len(b)-1] = 1
		}
	}
	for _, names := range [...][]string{s.Table, s.Key, s.Columns, s.Update, s.Returning, s.NotCompared} {
		addTexts(names...)
	}
	for _, clauses := range [...][]Clause{s.Set, s.Where, s.Within, s.Mark} {
		addNumber(len(clauses))
		for _, clause := range clauses {
			addTexts(clause.Column, clause.SQL)
			addNumber(len(clause.Args))
		}
	}
	if s.SoftDelete != nil {
		addTexts(*s.SoftDelete)
	}
	return string(b)
}
