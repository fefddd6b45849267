package bulk

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

const (
	// inScope is followed by the row's ordinal.
	inScope  pipeline.Assertion = "pgtemp: outside the scope is row "
	ourTurn  pipeline.Assertion = "pgtemp: another transaction is writing to the table"
	keysKept pipeline.Assertion = "pgtemp: a trigger has changed a key"
)

// scope returns the condition that the stored row belongs to the sync.
func (s *statement) scope() string { return and(and(s.clauses.within...), s.indexed(storedRow)) }

// assertInScope returns a condition that is true, or fails and names the input row.
func (s *statement) assertInScope(ordinal string) string {
	return "(CASE WHEN " + s.scope() + " THEN '0' ELSE '" + string(inScope) + "' || " + ordinal + " END)::int = 0"
}

// checkStoredScope returns a condition that fails if an input row has the key of a stored
// row outside the scope. ON CONFLICT DO UPDATE sees to that itself.
func (s *statement) checkStoredScope() string {
	if s.usesOnConflict() && s.updatesRows() {
		return ""
	}
	return "(SELECT bool_and(" + s.assertInScope("excluded."+ordinalColumn) + ") FROM " + s.table.Name + " t " +
		"JOIN pgtemp_chosen excluded ON " + s.matches() + ") IS NOT FALSE"
}

var errKeyChanged = errors.New("a BEFORE INSERT trigger has changed a row's key or skipped the row, so a stored row that " +
	"the feed has may have been taken for missing; give the keys as they are stored")

// checkKeysKept returns a condition that fails if a trigger may have given an input row the key of a removed
// row. What is missing is settled before any trigger runs, so that row would be lost, or replaced by a new one.
func (s *statement) checkKeysKept() string {
	key := s.keyNames("")
	isInsertedKey := "pgtemp_new"
	if !s.key.NullsEqual {
		isInsertedKey += " AND NOT " + hasNull(key)
	}
	names := strings.Join(key, ", ")
	kept := "NOT EXISTS (SELECT " + names + " FROM pgtemp_written WHERE " + isInsertedKey + " INTERSECT SELECT " + names + " FROM pgtemp_missing)"
	if s.usesOnConflict() { // it returns nothing for a row that it skips, so each must have a stored row under the key as given
		skipped := "(SELECT count(*) FROM pgtemp_chosen) - (SELECT count(*) FROM pgtemp_written)"
		kept += " AND " + skipped + " = (SELECT count(*)" + s.fromStoredRowsOfUnwritten() + ")"
	}
	mayBeLost := "EXISTS (TABLE pgtemp_removed) AND " + s.table.MayChangeInserts()
	return keysKept.SQL("CASE WHEN "+mayBeLost+" THEN "+kept+" ELSE true END") + " = 0"
}

// keyNames returns the names that a step gives to the key's parts.
func (s *statement) keyNames(prefix string) []string {
	names := make([]string, len(s.key.Parts))
	for i := range names {
		names[i] = fmt.Sprint(prefix, "pgtemp_key_", i)
	}
	return names
}

func (s *statement) namedKeyOf(row string) string {
	names := s.keyNames("")
	return sqltext.List(s.keyOf(row), func(i int, value string) string { return value + " AS " + names[i] })
}

// lacksPartner returns the condition that a FULL JOIN found no row with this ordinal. NOT EXISTS would say the
// same, but where statistics are out of date it runs as a nested loop, in quadratic time. A FULL JOIN never does.
func lacksPartner(ordinal string) string { return "coalesce(" + ordinal + ", 0) = 0" }

func (s *statement) addMissing() {
	storedKey := s.keyNames("stored.")
	var same []string
	for i, given := range s.keyOf(inputRow) {
		if s.key.NullsEqual && s.mayBeNull(i) {
			same = append(same, "("+nullsAsValues(storedKey[i])+") = ("+nullsAsValues(given)+")")
		} else {
			same = append(same, storedKey[i]+" "+s.key.Equals[i]+" "+given)
		}
	}
	stored := "SELECT " + s.namedKeyOf(storedRow) + " FROM " + s.table.Name + " t WHERE " + and(s.scope(), s.isUnmarked())
	conditions := []string{lacksPartner("excluded." + ordinalColumn)}
	if s.refusesRepeats() {
		conditions = append(conditions, noRepeat)
	}
	s.add("pgtemp_missing", "SELECT DISTINCT "+strings.Join(storedKey, ", ")+", true AS pgtemp_missing FROM ("+stored+") stored "+
		"FULL JOIN pgtemp_input excluded ON "+and(same...)+" WHERE "+and(conditions...))
}

// addRemoval deletes or marks the missing rows. It tests the scope again, because another transaction may
// have moved a row. The CASE keeps the planner from starting with the scope, whose size it may misjudge.
func (s *statement) addRemoval(turn string) {
	stillDue := "CASE WHEN missing.pgtemp_missing THEN " + and(s.scope(), s.isUnmarked()) + " END"
	condition := and(turn, s.sameKey(s.keyNames("missing."), false), stillDue)
	byKey := s.removalUsing("pgtemp_missing missing") + " WHERE " + condition + " RETURNING true"
	if !s.keyMayBeNull() {
		s.add("pgtemp_removed", byKey)
		return
	}
	// One join for both kinds of key would need an OR, which can run in quadratic time.
	s.add("pgtemp_removed_by_key", byKey)
	s.add("pgtemp_removed_with_null", s.removalOfNullKeys(turn))
	s.add("pgtemp_removed", "TABLE pgtemp_removed_by_key UNION ALL TABLE pgtemp_removed_with_null")
}

// removalOfNullKeys deletes or marks the missing rows that have a NULL in their key. Unless the
// index takes NULLs for equal, no input row can stand for such a row, so all of them are missing.
func (s *statement) removalOfNullKeys(turn string) string {
	missing := " FROM pgtemp_missing WHERE " + hasNull(s.keyNames(""))
	conditions := []string{turn, hasNull(s.keyOf(storedRow)), s.scope(), s.isUnmarked()}
	if s.key.NullsEqual {
		// IS TRUE keeps the subquery from becoming a join, so it is hashed.
		isMissing := "((" + nullsAsValues(s.keyOf(storedRow)...) + ") IN (SELECT " + nullsAsValues(s.keyNames("")...) + missing + ")) IS TRUE"
		conditions = append(conditions, isMissing)
	}
	return s.removalUsing("(SELECT"+missing+" LIMIT 1) missing") + " WHERE " + and(conditions...) + " RETURNING true"
}

// hasNull returns the condition that one of the values is NULL, in a form that the planner takes to be rare.
func hasNull(values []string) string {
	return "least(num_nulls(" + strings.Join(values, ", ") + "), 1) = 1"
}

// removesFirst reports whether the missing rows must go before the feed is written, because they
// may hold values that it needs for another unique index.
func (s *statement) removesFirst() bool {
	return !s.usesOnConflict() || slices.ContainsFunc(s.table.Indexes, func(index catalog.Index) bool {
		isWritten := func(name string) bool { return !s.isNeverGiven(name) }
		return index.OID != s.key.OID && slices.ContainsFunc(s.inputsOf(index.Parts...), isWritten)
	})
}

func (s *statement) locksMissing() bool { return s.locksRows() && !s.removesFirst() }

// amongMissing is rowsToInsert for a sync. It sorts the missing keys in among the rows, and locks each as its
// turn comes. So a sync too takes all its locks in the order of the key, and deadlocks with no other verb.
func (s *statement) amongMissing(read []string, rest, asRead string) string {
	given := "SELECT " + strings.Join(read, ", ") + ", " + s.namedKeyOf(inputRow) + rest
	missingKey := s.keyNames("missing.")
	lockedKey := s.keyNames("locked_")
	parts := sqltext.List(missingKey, func(i int, part string) string { return part + " AS " + lockedKey[i] })
	order := sqltext.List(s.keyNames("given."), func(i int, part string) string { return "coalesce(" + part + ", " + missingKey[i] + ")" })
	sorted := "SELECT given.*, missing.pgtemp_missing, " + parts + " FROM (" + given + ") given " +
		"FULL JOIN pgtemp_missing missing ON false ORDER BY " + order + " OFFSET 0"
	locked := "SELECT FROM " + s.table.Name + " t WHERE " + s.sameKey(s.keyNames("sorted.locked_"), false) + " FOR " + s.removalLock()
	lock := "(SELECT count(*) < 0 FROM (" + locked + ") locked)" // a parent and its children may each have the key
	return "(" + sorted + ") sorted WHERE CASE WHEN sorted.pgtemp_missing THEN " + lock + " ELSE " + asRead + " END"
}

// advisoryLockClass is "pgtp" in ASCII, and the upper half of our advisory locks' keys.
const advisoryLockClass = 0x70677470

// needsAdvisoryLock reports whether the write goes by what its snapshot lacks, which no row lock can protect.
func (p *plan) needsAdvisoryLock() bool {
	return p.spec.Verb == Sync || p.key != nil && p.spec.Verb.inserts() && !p.usesOnConflict()
}

// advisoryLockSQL waits until no other such write to the table is open. It is a statement of its own, so that the next
// takes a new snapshot. Under REPEATABLE READ there would be no new one, so there it fails and does not wait.
func (p *plan) advisoryLockSQL() string {
	key := fmt.Sprint(int64(advisoryLockClass)<<32 | int64(p.table.OID))
	return "SELECT CASE WHEN " + setting("transaction_isolation") + " = 'repeatable read' THEN " +
		ourTurn.SQL("pg_try_advisory_xact_lock("+key+")") + " ELSE length(pg_advisory_xact_lock(" + key + ")::text) END"
}
