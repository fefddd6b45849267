package input

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// candidate is a type that an input's column meets.
type candidate struct {
	*catalog.Type
	catalog.TypeInfo
	byCast bool
}

// addCandidate records the type of a use. A domain's rules and a length are left to the assignment,
// which applies them only to the rows that it stores.
func (a *typeResolver) addCandidate(use sqltext.Use, oid uint32, accept filter) {
	if a.err != nil {
		return
	}
	var c candidate
	c, a.err = a.candidateFor(oid)
	c.byCast = use.Cast
	if a.err != nil {
		return
	}
	a.answers = append(a.answers, c.OID)
	if !accept(inferred(a.column(use.Column)), c) {
		return
	}
	if !slices.ContainsFunc(a.candidates[use.Column], func(earlier candidate) bool { return earlier.OID == c.OID }) {
		a.candidates[use.Column] = append(a.candidates[use.Column], c)
	}
}

func (a *typeResolver) candidateFor(oid uint32) (candidate, error) {
	t, err := a.catalog.TypeOf(a.ctx, oid, catalog.NoModifier)
	switch {
	case err != nil:
		return candidate{}, err
	case t.Base.OID == pgtype.VarcharOID:
		return a.candidateFor(pgtype.TextOID)
	case t.Base.Builtin() && t.Wire.OID == t.Base.OID:
		return candidate{Type: t.Base, TypeInfo: builtinInfo(a.catalog.Conn.Pgx().TypeMap(), t.Base)}, nil
	}
	info, err := a.catalog.InfoOf(a.ctx, t.Base.OID)
	return candidate{Type: t.Base, TypeInfo: info}, err
}

// builtinInfo spares a round trip for a type that pgx knows.
func builtinInfo(types *pgtype.Map, t *catalog.Type) catalog.TypeInfo {
	known, _ := types.TypeForOID(t.OID)
	info := catalog.TypeInfo{
		Spelling: known.Name,
		IsString: t.OID == pgtype.TextOID || t.OID == pgtype.BPCharOID || t.OID == pgtype.NameOID,
		Usable:   t.OID != pgtype.RecordOID && t.OID != pgtype.RecordArrayOID && t.OID != pgtype.UnknownOID,
	}
	if t.OID == pgtype.BitOID || t.OID == pgtype.QCharOID {
		info.Spelling = t.Name // unquoted, the name would imply a length of one
	}
	return info
}

// chooseAll gives each column the type that it meets.
func (a *typeResolver) chooseAll() error {
	a.chosen = make(map[sqltext.InputColumn]string)
	candidates := a.sharedCandidates()
	var firstErr error
	for input, columns := range a.columns {
		for i := range columns {
			id := sqltext.InputColumn{Input: input, Column: i}
			spelling, err := choose(a.catalog.Conn.Pgx().TypeMap(), &columns[i], candidates[id])
			firstErr = cmp.Or(firstErr, err)
			if spelling != "" && spelling != inferred(&columns[i]) {
				a.chosen[id] = spelling
			}
		}
	}
	return firstErr
}

// sharedCandidates gives a column that meets only other inputs' columns what those meet, so that
// equal Go values stay equal. Integers compare alike in any type.
func (a *typeResolver) sharedCandidates() map[sqltext.InputColumn][]candidate {
	candidates := maps.Clone(a.candidates)
	for changed := true; changed; {
		changed = false
		for _, pair := range a.uses.Pairs {
			from, to := pair[0], pair[1]
			if len(candidates[from]) == 0 {
				from, to = to, from
			}
			own := inferred(a.column(to))
			isInteger := own == "int2" || own == "int4" || own == "int8"
			if len(candidates[from]) > 0 && len(candidates[to]) == 0 && own == inferred(a.column(from)) && !isInteger {
				candidates[to] = candidates[from]
				changed = true
			}
		}
	}
	return candidates
}

// choose returns a type for a column, or "" to leave it to inference.
func choose(types *pgtype.Map, column *rowset.Column, candidates []candidate) (string, error) {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return !c.Usable || !rowenc.Takes(types, column.GoType, c.Wire)
	})
	if len(candidates) == 2 && candidates[0].IsString && candidates[1].IsString {
		// The other type becomes text where it meets text.
		candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return c.OID == pgtype.TextOID })
	}
	switch {
	case len(candidates) == 0:
		return "", nil
	case len(candidates) == 1:
		return candidates[0].Spelling, nil
	case rowenc.IsNumber(inferred(column)) || candidates[0].byCast:
		return "", nil // the server converts it in each place, by its value
	}
	return "", conflict(column, candidates[0].Spelling, candidates[1].Spelling)
}

func conflict(column *rowset.Column, first, second string) error {
	name := cmp.Or(column.Name, rowset.DefaultName)
	return fmt.Errorf("pgtemp: column %q of the rows meets both %s and %s, and either type could change its value; "+
		"choose with a `pgtemp:\"…\"` tag or pgtemp.Type(%q, …)", name, first, second, name)
}
