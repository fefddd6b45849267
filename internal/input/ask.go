package input

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// maxRounds bounds how often a statement is analyzed.
const maxRounds = 4

// askAboutUses finds the types that columns are compared with, assigned to or cast to. A question
// may be valid only once another has given a column its type, so after a refusal it starts again.
func (a *typeResolver) askAboutUses(text *sqltext.InputStatement, literals bool) {
	for range maxRounds {
		before := a.chosen
		a.uses = text.FindUses(a, literals)
		var inPlace []sqltext.Use
		for _, use := range a.uses.All {
			switch {
			case use.Cast && castsLikeAParameter(inferred(a.column(use.Column))):
			case use.Query == "":
				inPlace = append(inPlace, use)
			default:
				a.askQuery(use)
			}
		}
		// A conflict is reported once every use is known.
		_ = a.chooseAll()
		a.unanswered = a.askInPlace(inPlace, anyType)
		_ = a.chooseAll()
		anyRefused := slices.Contains(slices.Collect(maps.Values(a.descriptions)), nil)
		if !anyRefused || maps.Equal(before, a.chosen) {
			return
		}
	}
}

// castsLikeAParameter reports whether a cast from the type gives what a parameter would. Such a
// cast is better left to the server, which applies it only to the rows that reach it.
func castsLikeAParameter(inferred string) bool { return inferred == "text" || inferred == "int8" }

func (a *typeResolver) askQuery(use sqltext.Use) {
	description := a.describe(use.Query)
	if description != nil && use.Field < len(description.Fields) {
		field := description.Fields[use.Field]
		a.fields = append(a.fields, field.Name)
		a.addCandidate(use, field.DataTypeOID, anyType)
	}
}

// askInPlace asks about the uses together, and then about each that is left. It returns those that got no answer.
func (a *typeResolver) askInPlace(uses []sqltext.Use, accept filter) (unanswered []sqltext.Use) {
	for _, use := range a.probe(uses, sqltext.PlainProbe, accept) {
		left := []sqltext.Use{use}
		for _, style := range []sqltext.ProbeStyle{sqltext.PlainProbe, sqltext.SharedParams, sqltext.NullOperands} {
			left = a.probe(left, style, accept)
		}
		unanswered = append(unanswered, left...)
	}
	return unanswered
}

// probe returns the uses that got no answer.
func (a *typeResolver) probe(asked []sqltext.Use, style sqltext.ProbeStyle, accept filter) (unanswered []sqltext.Use) {
	if len(asked) == 0 {
		return nil
	}
	sql, numbers := a.uses.Probe(asked, style)
	description := a.describe(sql)
	for i, use := range asked {
		if description == nil || numbers[i] == 0 {
			unanswered = append(unanswered, use)
		} else {
			a.addCandidate(use, description.ParamOIDs[numbers[i]-1], accept)
		}
	}
	return unanswered
}

// filter says whether a type counts for a column that has the inferred one.
type filter func(inferred string, c candidate) bool

func anyType(string, candidate) bool { return true }

// differsSilently reports whether the server would accept the inferred type in the place of the
// candidate, and might give another result.
func differsSilently(inferred string, c candidate) bool {
	switch inferred {
	case "text":
		return c.IsString && c.OID != pgtype.TextOID
	case "timestamptz":
		return c.OID == pgtype.DateOID || c.OID == pgtype.TimestampOID
	case "float4", "float8":
		return c.OID == pgtype.NumericOID
	}
	return false
}

// mayDifferSilently reports whether differsSilently holds for any candidate.
func mayDifferSilently(inferred string) bool {
	return slices.Contains([]string{"text", "timestamptz", "float4", "float8"}, inferred)
}

// settle makes the final choice. A function or an operator gives a column its type only where the
// inferred one would silently differ or is refused, since id + 1 must not make an id an integer.
func (a *typeResolver) settle() error {
	fromUses := a.chosen
	for _, operands := range a.uses.Operands {
		if operands.BesideTyped {
			// Not one by one, since a function such as concat refuses a parameter in every place.
			left := a.probe(a.stillInferred(operands.Uses, mayDifferSilently), sqltext.PlainProbe, differsSilently)
			a.probe(left, sqltext.NullOperands, differsSilently)
		}
	}
	if err := a.askAgain(); err != nil {
		return err
	}
	if len(a.chosen) == 0 && len(a.uses.Operands) == 0 && len(a.unanswered) == 0 {
		return nil
	}
	if a.isValid() {
		return a.refuseDoubt()
	}
	first := a.chosen
	if a.chooseForOperands() {
		return a.refuseDoubt()
	}
	a.chosen = nil
	if !a.isValid() {
		a.chosen = first // the statement will fail with the server's own error
		return nil
	}
	return cmp.Or(a.keepThoseValid(first, fromUses), a.refuseDoubt())
}

// keepThoseValid chooses each wanted type that leaves the statement valid, which it is with the inferred
// ones. An id that meets an integer may also go in an array of bigint.
func (a *typeResolver) keepThoseValid(wanted, fromUses map[sqltext.InputColumn]string) error {
	a.chosen = make(map[sqltext.InputColumn]string)
	for input, columns := range a.columns {
		for i := range columns {
			id := sqltext.InputColumn{Input: input, Column: i}
			a.chosen[id] = wanted[id]
			if wanted[id] != "" && a.isValid() {
				continue
			}
			delete(a.chosen, id)
			own := inferred(&columns[i])
			if fromUses[id] != "" && slices.ContainsFunc(a.candidates[id], func(c candidate) bool { return differsSilently(own, c) }) {
				return conflict(&columns[i], fromUses[id], own)
			}
		}
	}
	return nil
}

// askAgain chooses types, and repeats the questions that were refused without them.
func (a *typeResolver) askAgain() error {
	_ = a.chooseAll()
	a.unanswered = a.askInPlace(a.unanswered, anyType)
	return a.chooseAll()
}

func (a *typeResolver) isValid() bool { return a.describe(a.uses.StandIns()) != nil }

// stillInferred returns the uses of the columns that have no chosen type, and whose inferred one is wanted.
func (a *typeResolver) stillInferred(uses []sqltext.Use, wanted func(inferred string) bool) []sqltext.Use {
	return slices.DeleteFunc(slices.Clone(uses), func(use sqltext.Use) bool {
		return a.chosen[use.Column] != "" || !wanted(inferred(a.column(use.Column)))
	})
}

// chooseForOperands gives as few columns as it can the types that their functions and operators
// take. It reports whether that makes the statement valid.
func (a *typeResolver) chooseForOperands() bool {
	before := a.chosen
	var asked []sqltext.Use
	for _, operands := range a.uses.Operands {
		uses := a.stillInferred(operands.Uses, func(string) bool { return true })
		a.askInPlace(uses, anyType)
		asked = append(asked, uses...)
	}
	asked = slices.DeleteFunc(asked, func(use sqltext.Use) bool {
		return slices.ContainsFunc(a.unanswered, func(other sqltext.Use) bool { return other.Column == use.Column })
	})
	_ = a.askAgain() // a column in conflict keeps its inferred type
	maps.Copy(a.chosen, before)
	if !a.isValid() {
		return false
	}
	for _, use := range asked {
		spelling, isChosen := a.chosen[use.Column]
		delete(a.chosen, use.Column)
		if isChosen && !a.isValid() {
			a.chosen[use.Column] = spelling
		}
	}
	return true
}

// refuseDoubt reports a column whose inferred type may silently differ from one that it meets.
func (a *typeResolver) refuseDoubt() error {
	for _, use := range a.stillInferred(a.unanswered, mayDifferSilently) {
		if len(a.candidates[use.Column]) == 0 {
			name := cmp.Or(a.column(use.Column).Name, rowset.DefaultName)
			return fmt.Errorf("pgtemp: the server cannot tell which type column %q of the rows meets; "+
				"give it one with a `pgtemp:\"…\"` tag or pgtemp.Type(%q, …)", name, name)
		}
	}
	return nil
}
