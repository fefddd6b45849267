package bulk

import (
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// assignments returns the new values of a stored row. isOmitted gives the condition that the input row lacks one.
func (s *statement) assignments(isOmitted func(*column) string) (all []assignment) {
	for _, c := range s.columns {
		if !c.updated {
			continue
		}
		name := sqltext.Quote(c.Name)
		value := "excluded." + name
		ifOmitted := "t." + name
		if s.omits && !c.Serial() {
			ifOmitted = s.defaultOf(c.Name)
		}
		switch s.presenceOf(c) {
		case someOmitted:
			value = ifOmitted
		case someOmitted | someGiven:
			value = "CASE WHEN " + isOmitted(c) + " THEN " + ifOmitted + " ELSE " + value + " END"
		}
		all = append(all, assignment{c.Name, value})
	}
	return append(all, s.clauses.set...)
}

// setAndCondition returns the SET list of an update, and the condition under which it applies.
func (s *statement) setAndCondition(isOmitted func(*column) string) (set, condition string) {
	all := s.assignments(isOmitted)
	conditions := slices.Clone(s.clauses.where)
	if s.spec.SkipUnchanged || len(all) == 0 {
		conditions = append(conditions, s.changed(all))
	}
	condition = and(conditions...)
	if s.mark != nil { // a marked row counts as deleted, so nothing in it is worth keeping
		all = append(all, assignment{s.mark.Name, s.markValue(false)})
		condition = "(" + condition + " OR " + s.isMarked() + ")"
	}
	set = sqltext.List(all, func(_ int, a assignment) string { return sqltext.Quote(a.column) + " = " + a.value })
	return set, condition
}

// changed compares stored bytes, which works for types without equality, and tells 1.0 from 1.00.
func (s *statement) changed(all []assignment) string {
	var before, after []string
	for _, a := range all {
		if !slices.Contains(s.spec.NotCompared, a.column) {
			before = append(before, "t."+sqltext.Quote(a.column)+"::"+s.types[a.column].Base.Name)
			after = append(after, s.asStored(a.column, a.value))
		}
	}
	return "NOT record_image_eq(ROW(" + strings.Join(before, ", ") + "), ROW(" + strings.Join(after, ", ") + "))"
}

func (s *statement) markValue(marked bool) string {
	switch {
	case s.marksWithBool() && marked:
		return "true"
	case s.marksWithBool():
		return "false"
	case marked && s.clauses.mark != "":
		return s.clauses.mark
	case marked:
		return "now()"
	}
	return "NULL"
}

func (s *statement) isMarked() string {
	if s.marksWithBool() {
		return "t." + sqltext.Quote(s.mark.Name) + " IS TRUE"
	}
	return "t." + sqltext.Quote(s.mark.Name) + " IS NOT NULL"
}

// isUnmarked returns the condition that a stored row has not been deleted already, or "" if none needs it.
func (s *statement) isUnmarked() string {
	if s.mark == nil {
		return ""
	}
	return "NOT (" + s.isMarked() + ")"
}

// matchesAnd returns the condition that the input row stands for the stored row, and that another holds.
// If the planner takes that one to leave a single stored row, as for a tenant newer than the statistics, it
// reads the whole input for each. So a CASE holds it back until the rows are joined, unless it may be what finds
// them: no index is known for the key, and the condition is on other columns.
func (s *statement) matchesAnd(condition string) string {
	isInKey := func(name string) bool { return slices.Contains(s.key.columns, name) }
	mayFindRows := s.key.OID == 0 && !slices.ContainsFunc(sqltext.ColumnsOf(storedRow, condition, s.backslashes), isInKey)
	if mayFindRows || condition == "true" {
		return and(s.matches(), condition)
	}
	joined := "num_nulls(" + s.keyOf(inputRow)[0] + ") >= 0"
	return and(s.matches(), "CASE WHEN "+joined+" THEN "+condition+" END")
}

func (s *statement) addUpdate() {
	set, condition := s.setAndCondition(func(c *column) string { return "excluded." + s.omittedFlag(c) })
	rows, condition := s.lockFirst(condition, "NO KEY UPDATE")
	s.addWrite("UPDATE "+s.table.Name+" t SET "+set+" FROM "+rows+" WHERE "+condition, "excluded."+ordinalColumn, "false")
}

// isToDelete returns the condition under which Delete removes a stored row that matches.
func (s *statement) isToDelete() string {
	return and(append(slices.Clone(s.clauses.where), s.isUnmarked())...)
}

func (s *statement) addDelete() {
	rows, condition := s.lockFirst(s.isToDelete(), s.removalLock())
	if s.countsByTag() {
		condition = and(s.unchanged, condition)
	}
	s.addWrite(s.removalUsing(rows)+" WHERE "+condition, "excluded."+ordinalColumn, "false")
}

// removalUsing returns the start of a statement that deletes or marks the stored rows that join to a step.
func (s *statement) removalUsing(step string) string {
	if s.mark == nil {
		return "DELETE FROM " + s.table.Name + " t USING " + step
	}
	return "UPDATE " + s.table.Name + " t SET " + sqltext.Quote(s.mark.Name) + " = " + s.markValue(true) + " FROM " + step
}

func (s *statement) removalLock() string {
	if s.mark == nil {
		return "UPDATE"
	}
	return "NO KEY UPDATE"
}

// locksEveryMatch reports whether pgtemp_locked has each stored row that matches, as it is once locked.
// The statement's snapshot has it as it was before any wait, so it must not say what to return or to insert.
func (p *plan) locksEveryMatch() bool {
	joinsStoredRows := p.spec.Verb == Delete || p.updatesRows() && !p.usesOnConflict()
	canLockAll := p.locksRows() && !p.table.LockMayMissRows
	return joinsStoredRows && canLockAll && (len(p.returned) > 0 || p.spec.Verb.inserts())
}

// lockFirst adds a step that locks the stored rows which match and meet the condition, and returns the input rows and the
// condition for writing them afterwards. UPDATE and DELETE take no ORDER BY, and two that go in different orders deadlock.
func (s *statement) lockFirst(condition, strength string) (rows, _ string) {
	const chosen = "pgtemp_chosen excluded"
	condition = s.matchesAnd(condition)
	if !s.locksRows() {
		return chosen, condition
	}
	rows = chosen
	var results []string
	switch {
	case s.spec.Verb == Update && s.key.OID != 0: // in the order of the key, new index entries lie close together
		rows = "pgtemp_locked excluded"
		results = []string{"excluded.*"}
	case s.locksEveryMatch():
		results = []string{"excluded." + ordinalColumn}
	}
	results = append(results, s.returnedValues()...)
	locked := condition
	if s.locksEveryMatch() {
		locked = s.matches()
	}
	order := strings.Join(s.keyOf(storedRow), ", ")
	if s.key.OID == 0 && s.table.CanSelect && s.table.PrimaryKey() != nil {
		order += ", " + sqltext.QuoteAll("t.", s.table.PrimaryKey())
	}
	s.add("pgtemp_locked", "SELECT "+strings.Join(results, ", ")+" FROM "+s.table.Name+" t, "+chosen+
		" WHERE "+locked+" ORDER BY "+order+" FOR "+strength+" OF t")
	// All are locked before any is written, since a lock passes over a row that a trigger of this statement has changed.
	return rows, and(after("pgtemp_locked"), condition)
}
