package bulk

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Neither ON CONFLICT nor RETURNING can see the query that an INSERT reads. But it writes each row
// before it reads the next, so that query can leave what they need to know in a setting.
const (
	ordinalSetting = "pgtemp.ordinal"
	omittedSetting = "pgtemp.omitted"
	// updatedSetting is cleared as a row is read and set when that meets a conflict, so a
	// trigger that skips the row upsets no count.
	updatedSetting = "pgtemp.updated"
)

func setting(name string) string { return "current_setting('" + name + "')" }

func setTo(name, value string) string {
	return "set_config('" + name + "', " + value + ", true) IS NOT NULL"
}

// insertion is one INSERT.
type insertion struct {
	// filter picks its share of the chosen rows.
	filter string
	// leftOut is a column that none of them has a value for.
	leftOut string
	// allNew is set if none of them can stand for a stored row.
	allNew bool
}

// addInserts adds one INSERT or, if rows that lack a column's value must leave the column out, two.
func (s *statement) addInserts() {
	for _, c := range s.columns {
		// A sequence can lag behind keys that were given. The row that it then hits must not be overwritten.
		if s.isChosenKey(c) && s.presenceOf(c) != someGiven {
			s.addInsert(insertion{filter: "NOT " + s.omittedFlag(c)})
			s.addInsert(insertion{filter: s.omittedFlag(c), leftOut: c.Name, allNew: true})
			return
		}
	}
	for _, stored := range s.table.Columns {
		known := s.knownValue(stored)
		c := s.column(stored.Name)
		alwaysGiven := c != nil && s.presenceOf(c) == someGiven
		if !stored.CanDefault && known != "" && !alwaysGiven {
			s.addInsert(insertion{filter: known + " IS NOT NULL"})
			s.addInsert(insertion{filter: known + " IS NULL", leftOut: stored.Name})
			return
		}
	}
	s.addInsert(insertion{})
}

// reuses reports whether some rows take a column's value from their stored row.
func (s *statement) reuses(stored catalog.Column) bool {
	c := s.column(stored.Name)
	return s.reusesSerials() && s.isSpareSerial(stored) && (c == nil || s.presenceOf(c) != someGiven)
}

// knownValue returns the value to insert where it is not the default, or "" if it always is.
func (s *statement) knownValue(stored catalog.Column) string {
	c := s.column(stored.Name)
	name := sqltext.Quote(stored.Name)
	switch {
	case s.reuses(stored) && c == nil:
		return "t." + name
	case s.reuses(stored):
		return "coalesce(excluded." + name + ", t." + name + ")"
	case c == nil || !c.inserted || s.presenceOf(c) == someOmitted && !s.fillsEarly(c):
		return ""
	}
	return "excluded." + name
}

func (s *statement) addInsert(in insertion) {
	read := []string{"excluded." + ordinalColumn}
	var names, values []string
	overriding := ""
	for i, stored := range s.table.Columns {
		known := s.knownValue(stored)
		if known == "" || stored.Name == in.leftOut {
			continue
		}
		value := fmt.Sprint("v", i)
		read = append(read, known+" AS "+value)
		c := s.column(stored.Name)
		switch {
		case !stored.CanDefault: // addInserts has set the rows without a value apart
		case s.reuses(stored):
			value = "coalesce(" + value + ", " + s.defaultOf(stored.Name) + ")"
		case s.presenceOf(c) != someGiven && !s.fillsEarly(c):
			read = append(read, s.omittedFlag(c))
			value = "CASE WHEN " + s.omittedFlag(c) + " THEN " + s.defaultOf(c.Name) + " ELSE " + value + " END"
		}
		names = append(names, stored.Name)
		values = append(values, value)
		if stored.Always {
			overriding = " OVERRIDING SYSTEM VALUE"
		}
	}
	target := s.table.Name + " AS t"
	if len(names) > 0 {
		target += " (" + sqltext.QuoteAll("", names) + ")" + overriding
	}

	c := s.conflictClause(in)
	ordinal := "0"
	if len(s.returned) > 0 || s.spec.Verb == Sync {
		c.asRead = append(c.asRead, setTo(ordinalSetting, ordinalColumn+"::text"))
		ordinal = setting(ordinalSetting) + "::int8"
	}
	rows := s.rowsToInsert(in, append(read, c.reads...), and(c.asRead...))
	s.addWrite("INSERT INTO "+target+" SELECT "+strings.Join(values, ", ")+" FROM "+rows+c.sql, ordinal, c.isNew)
}

// rowsToInsert returns the FROM and WHERE of an INSERT's query. asRead is evaluated just before each row is written.
func (s *statement) rowsToInsert(in insertion, read []string, asRead string) string {
	from := "pgtemp_chosen excluded"
	conditions := []string{in.filter}
	switch {
	case slices.ContainsFunc(s.table.Columns, s.reuses):
		from += " LEFT JOIN " + s.matchedTable() + " t ON " + s.matches()
	case s.locksEveryMatch():
		from = "(" + without("pgtemp_chosen", "pgtemp_locked") + ") excluded"
	case s.key != nil && !s.usesOnConflict():
		conditions = append(conditions, "NOT EXISTS (SELECT FROM "+s.table.Name+" t WHERE "+s.matches()+")")
	}
	if s.countsByTag() {
		conditions = append(conditions, s.unchanged)
	}
	if s.spec.Verb == Sync && s.removesFirst() {
		conditions = append(conditions, after("pgtemp_removed"))
	}

	order := s.insertOrder()
	rest := " FROM " + from + " WHERE " + and(conditions...)
	if s.spec.Verb == Sync && s.locksMissing() && len(s.writes) == 0 {
		return s.amongMissing(read, rest, asRead)
	}
	if len(order) > 0 {
		rest += " ORDER BY " + strings.Join(order, ", ")
	}
	if asRead != "true" {
		rest += " OFFSET 0" // keeps asRead from being moved below a join or the sort
	}
	return "(SELECT " + strings.Join(read, ", ") + rest + ") sorted WHERE " + asRead
}

// insertOrder returns the order in which rows are inserted: that of their keys where they may
// wait for another writer, so that concurrent calls cannot deadlock, and otherwise that of the input.
func (s *statement) insertOrder() []string {
	byInput := []string{"excluded." + ordinalColumn}
	switch {
	case s.key != nil && strings.Trim(s.presence, string(someGiven)) == "":
		return s.keyOf(inputRow)
	case s.key != nil:
		return append(s.keyOf(inputRow), byInput...)
	case s.spec.skipsConflicts():
		for _, index := range s.table.Indexes {
			if !slices.ContainsFunc(s.inputsOf(index.Parts...), s.isNeverGiven) {
				return append(s.valuesOf(&index, inputRow), byInput...)
			}
		}
	}
	if s.inTable {
		return byInput
	}
	return nil
}

func (s *statement) isNeverGiven(name string) bool {
	c := s.column(name)
	return c == nil || s.presenceOf(c) == someOmitted
}

// conflict is an ON CONFLICT clause, and what it needs of the INSERT's query.
type conflict struct {
	sql string
	// isNew tells a row that was inserted from one that was updated.
	isNew string
	// asRead makes the settings that the clause reads, from the further columns in reads.
	asRead, reads []string
}

func (s *statement) conflictClause(in insertion) conflict {
	c := conflict{isNew: "true"}
	switch {
	case s.spec.SkipAnyConflict || s.key == nil && s.spec.SkipConflicts:
		c.sql = " ON CONFLICT DO NOTHING"
		return c
	case !s.usesOnConflict() || in.allNew:
		return c
	}
	c.sql = " ON CONFLICT (" + sqltext.List(s.key.Parts, func(_ int, part string) string { return "(" + part + ")" }) + ")"
	if s.key.Predicate != "" {
		c.sql += " WHERE " + s.key.Predicate
	}
	if !s.updatesRows() {
		c.sql += " DO NOTHING"
		return c
	}

	var flags []string
	set, condition := s.setAndCondition(func(lacking *column) string {
		flags = append(flags, s.omittedFlag(lacking))
		return fmt.Sprintf("substr(%s, %d, 1) = 't'", setting(omittedSetting), len(flags))
	})
	if len(flags) > 0 {
		c.reads = []string{"array_to_string(ARRAY[" + strings.Join(flags, ", ") + "], '') AS " + omittedColumn}
		c.asRead = append(c.asRead, setTo(omittedSetting, omittedColumn))
	}
	c.isNew = "t.xmax = 0"
	if !s.readsXmax() {
		c.asRead = append(c.asRead, setTo(updatedSetting, "''"))
		c.isNew = setting(updatedSetting) + " = ''"
		condition = and(setTo(updatedSetting, "'yes'"), condition)
	}
	if s.spec.Verb == Sync {
		condition = "CASE WHEN " + s.assertInScope(setting(ordinalSetting)) + " THEN " + condition + " END"
	}
	c.sql += " DO UPDATE SET " + set + " WHERE " + condition
	return c
}
