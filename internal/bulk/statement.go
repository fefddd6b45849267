package bulk

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// variant is what a plan's statement depends on beside the plan.
type variant struct {
	// relation is the query that gives the rows, and inTable is set if it may give them in any order.
	relation string
	inTable  bool
	presence string // a byte for each of the plan's columns
	// optimistic is set if the statement writes without first looking for a repeated key, and fails if there is one.
	optimistic bool
	// restore is set if the statement is planned without nested loops. It is the query that allows them again.
	restore string
}

// maxStatements bounds the texts that a plan keeps.
const maxStatements = 32

func (p *plan) statementFor(v variant) string {
	sql, ok := p.statements[v]
	if !ok {
		if len(p.statements) >= maxStatements {
			clear(p.statements)
		}
		s := statement{plan: p, variant: v}
		sql = s.build()
		p.statements[v] = sql
	}
	return sql
}

// statement builds one WITH query out of these steps, each of which reads those before it:
//
//	pgtemp_input     the rows, with the columns of the key's index as the table would store them
//	pgtemp_repeated  a key that they have twice
//	pgtemp_chosen    the rows to write: one for each key, or none if a repeat is refused
//	pgtemp_missing   the keys in a sync's scope that the rows lack
//	pgtemp_locked    the stored rows that match, locked in the order of their keys
//	pgtemp_write_N   each INSERT, UPDATE or DELETE of chosen rows
//	pgtemp_removed   the removal of what is missing
//
// Its result is a [summary], followed by the values of Returning, unless [plan.countsByTag].
type statement struct {
	*plan
	variant
	steps  []string
	writes []string
}

func (s *statement) add(name, query string) { s.steps = append(s.steps, name+" AS ("+query+")") }

// addView adds a step that is too cheap to be worth storing.
func (s *statement) addView(name, query string) {
	s.steps = append(s.steps, name+" AS NOT MATERIALIZED ("+query+")")
}

// addWrite adds a statement that writes chosen rows. For each it returns the ordinal, whether it is new, and Returning's values.
func (s *statement) addWrite(query, ordinal, isNew string) {
	if s.countsByTag() {
		s.writes = append(s.writes, query)
		return
	}
	results := []string{ordinal + " AS " + ordinalColumn, isNew + " AS pgtemp_new"}
	results = append(results, s.returnedValues()...)
	if s.spec.Verb == Sync {
		results = append(results, s.assertInScope(ordinal), s.namedKeyOf(storedRow)) // only now have defaults and triggers had their say
	}
	if s.spec.Verb == Delete && len(s.returned) > 0 && !s.locksEveryMatch() {
		results = append(results, s.namedKeyOf(storedRow))
	}
	name := fmt.Sprint("pgtemp_write_", len(s.writes))
	s.add(name, query+" RETURNING "+strings.Join(results, ", "))
	s.writes = append(s.writes, "TABLE "+name)
}

func (s *statement) build() string {
	s.addInput()
	s.addChosen()
	if s.spec.Verb == Sync {
		s.addMissing()
	}
	if s.spec.Verb == Sync && s.removesFirst() {
		s.addRemoval("")
	}
	switch {
	case s.spec.Verb == Delete:
		s.addDelete()
	case s.updatesRows() && !s.usesOnConflict():
		s.addUpdate()
	}
	if s.spec.Verb.inserts() {
		s.addInserts()
	}
	if s.countsByTag() {
		return "WITH " + strings.Join(s.steps, ", ") + " " + s.writes[0]
	}
	s.addView("pgtemp_written", strings.Join(s.writes, " UNION ALL "))
	if s.spec.Verb == Sync && !s.removesFirst() {
		s.addRemoval(after("pgtemp_written"))
	}
	result := s.summarySQL()
	if len(s.returned) > 0 {
		result = s.withReturned(result)
	}
	return "WITH " + strings.Join(s.steps, ", ") + " " + result
}

// countsByTag reports whether the statement is a single write whose command tag tells all. It then
// needs no RETURNING and no summary, and asserts in its own WHERE that the table is unchanged.
func (p *plan) countsByTag() bool {
	switch {
	case len(p.returned) > 0:
		return false
	case p.spec.Verb == Delete:
		return p.keyIsUnique()
	}
	maySplit := slices.ContainsFunc(p.columns, func(c *column) bool { return !c.CanDefault })
	return p.key == nil && !maySplit
}

// after returns a condition that is true, and that runs a step to its end before the first row is read.
func after(step string) string { return "(SELECT count(*) FROM " + step + ") >= 0" }

// without returns a query for the rows of one step whose ordinals another lacks.
func without(step, other string) string {
	return "SELECT kept.* FROM " + step + " kept FULL JOIN " + other + " other USING (" + ordinalColumn + ") " +
		"WHERE " + lacksPartner("other."+ordinalColumn)
}

// presenceOf says which rows have a value for the column. If there are no rows, all have.
func (s *statement) presenceOf(c *column) presence {
	if c.place < 0 {
		return someOmitted
	}
	return max(s.presence[slices.Index(s.columns, c)], someGiven)
}

// omittedFlag names the column of pgtemp_input that is true if the row has no value for c.
func (s *statement) omittedFlag(c *column) string {
	return fmt.Sprint(omittedColumn, "_", slices.Index(s.columns, c))
}

// isChosenKey reports whether a row that omits the column gets a key that no other row has.
func (p *plan) isChosenKey(c *column) bool {
	return c.zeroIsOmitted && p.key != nil && slices.Contains(p.key.Columns, c.Name)
}

// fillsEarly reports whether pgtemp_input has the column's default in place, because the key depends on it.
func (s *statement) fillsEarly(c *column) bool {
	return c.indexed && s.spec.Verb.inserts() && !s.isChosenKey(c)
}

func (s *statement) addInput() {
	values := []string{ordinalColumn}
	if !s.numbersRows() {
		values[0] = "0 AS " + ordinalColumn
	}
	for i, c := range s.columns {
		t := s.types[c.Name]
		value := sqltext.Quote(c.Name)
		isOmitted := fmt.Sprintf("substr(%s, %d, 1) = 't'", omittedColumn, i+1)
		if c.zeroIsOmitted {
			isOmitted = "num_nulls(" + value + ") = 1"
		}
		switch {
		case c.place < 0:
			value = s.defaultOf(c.Name)
		case s.presenceOf(c) != someGiven:
			values = append(values, isOmitted+" AS "+s.omittedFlag(c))
			if s.fillsEarly(c) {
				value = "CASE WHEN " + isOmitted + " THEN " + s.defaultOf(c.Name) + " ELSE " + value + " END"
			}
		}
		if s.fillsEarly(c) && t != t.Base { // it may make two keys into one
			value = s.asStored(c.Name, value)
		}
		if c.Collation != "" && (c.indexed || s.spec.clauses() != nil) {
			value = "(" + value + ") COLLATE " + c.Collation
		}
		values = append(values, value+" AS "+sqltext.Quote(c.Name))
	}
	input := "SELECT " + strings.Join(values, ", ") + " FROM (" + s.relation + ") given"
	if s.restore != "" { // before a trigger plans its own queries
		input += " WHERE (" + s.restore + ")"
	}
	s.add("pgtemp_input", input)
}

func (s *statement) defaultOf(column string) string {
	value := s.table.Column(column).Default
	if value == "" {
		value = "NULL"
	}
	return "(" + value + ")::" + s.types[column].Base.Name
}

// refusesRepeats reports whether the statement looks for a repeated key. To delete twice is harmless.
func (s *statement) refusesRepeats() bool {
	return s.key != nil && s.spec.Verb != Delete && s.spec.Repeats == RefuseRepeats && !s.optimistic
}

func (s *statement) addChosen() {
	chosen := "TABLE pgtemp_input"
	switch {
	case s.refusesRepeats():
		s.add("pgtemp_repeated", s.repeatedKeySQL())
		chosen = "SELECT * FROM pgtemp_input WHERE " + noRepeat
	case s.spec.Repeats != RefuseRepeats:
		window := "PARTITION BY " + strings.Join(s.keyOf(inputRow), ", ") + ", " + s.canRepeat() + " ORDER BY " + ordinalColumn
		if s.spec.Repeats == LastWins {
			window += " DESC"
		}
		s.add("pgtemp_ranked", "SELECT *, CASE WHEN "+s.canRepeat()+" THEN first_value("+ordinalColumn+") OVER ("+window+") "+
			"ELSE "+ordinalColumn+" END AS pgtemp_winner FROM pgtemp_input excluded")
		// The planner would expect a bare equality to leave almost no rows.
		chosen = "SELECT * FROM pgtemp_ranked WHERE CASE WHEN pgtemp_winner = " + ordinalColumn + " THEN true END"
	}
	s.addView("pgtemp_chosen", chosen)
}

func (s *statement) repeatedKeySQL() string {
	key := strings.Join(s.keyOf(inputRow), ", ")
	return "SELECT ROW(" + key + ")::text FROM pgtemp_input excluded WHERE " + s.canRepeat() + " GROUP BY " + key + " HAVING count(*) > 1 LIMIT 1"
}

const allDifferent pipeline.Assertion = "pgtemp: a key is repeated"

// assertNoRepeat is for after an update by a unique key. If each input row has updated a stored row, there is no need to look.
func (s *statement) assertNoRepeat() string {
	allUsed := "(SELECT count(*) FROM pgtemp_written) = (SELECT count(*) FROM pgtemp_input)"
	return allDifferent.SQL(allUsed+" OR NOT EXISTS ("+s.repeatedKeySQL()+")") + " = 0"
}

const noRepeat = "NOT EXISTS (TABLE pgtemp_repeated)"

// summary is the first columns of a statement's result.
type summary struct {
	written  int64 // stored rows, by the input's rows
	inserted int64 // those of them that are new
	used     int64 // input rows that wrote any
	removed  int64 // stored rows, for being missing from a sync
	repeated *string
}

func (s *summary) destinations() []any {
	return []any{&s.written, &s.inserted, &s.used, &s.removed, &s.repeated}
}

func (s *statement) summarySQL() string {
	used := "count(*)"
	if s.key != nil && !s.usesOnConflict() && !s.keyIsUnique() {
		// An INSERT may not return its ordinals, but each new row comes from an input row of its own.
		used = "count(*) FILTER (WHERE pgtemp_new) + count(DISTINCT " + ordinalColumn + ") FILTER (WHERE NOT pgtemp_new)"
	}
	removed := "0"
	conditions := []string{s.unchanged, s.checkChildren()}
	if s.spec.Verb == Sync {
		removed = s.countRemoved()
		conditions = append(conditions, s.checkStoredScope(), s.checkKeysKept())
	}
	if s.spec.Verb == Update && s.optimistic {
		conditions = append(conditions, s.assertNoRepeat())
	}
	repeated := "NULL"
	if s.refusesRepeats() {
		repeated = "(TABLE pgtemp_repeated)"
	}
	return "SELECT count(*), count(*) FILTER (WHERE pgtemp_new), " + used + ", " + removed + ", " + repeated +
		" FROM pgtemp_written WHERE " + and(conditions...)
}
