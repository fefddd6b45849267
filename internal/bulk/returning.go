package bulk

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

const (
	allFound  pipeline.Assertion = "pgtemp: a stored row was not found"
	allFinite pipeline.Assertion = "pgtemp: Returning cannot put infinity in a time.Time"
)

var errNotFound = errors.New("option Returning cannot tell which stored row belongs to each input row; a trigger has skipped " +
	"one or changed its key, it conflicts on another index, several rows have its key, or another transaction has just written it")

// returned is a column of Returning.
type returned struct {
	name   string
	place  int // in the caller's rows, or -1
	goType reflect.Type
	// alwaysScans is set if goType can hold every value that the statement lets through.
	alwaysScans bool
}

func (p *plan) chooseReturned(c *catalog.Catalog, f fields, rows Rows) error {
	if len(p.spec.Returning) > 0 && !p.spec.Verb.inserts() && p.key.OID == 0 {
		return fmt.Errorf("option Returning needs one stored row for each input row, but the key (%s) has no plain unique index", p.key)
	}
	isoDates := strings.HasPrefix(c.Conn.Pgx().PgConn().ParameterStatus("DateStyle"), "ISO")
	for _, name := range p.spec.Returning {
		r := returned{name: name, place: f.place(name), goType: reflect.TypeFor[any]()}
		if r.place < 0 && rows.Store == nil {
			return fmt.Errorf("option Returning has no field for %q; the rows have only %s", name, f)
		}
		if r.place >= 0 && f.all[r.place].GoType != nil {
			r.goType = f.all[r.place].GoType
		}
		if rows.StoreType != nil {
			r.goType = rows.StoreType
		}
		t := p.types[name]
		r.alwaysScans = alwaysScans(r.goType, t.Base.OID, p.table.Column(name).NotNull) && (isoDates || !isTime(t))
		p.returned = append(p.returned, r)
	}
	return nil
}

// alwaysScans knows the common pairs of types for which a scan cannot fail.
func alwaysScans(t reflect.Type, oid uint32, notNull bool) bool {
	isAny := t == reflect.TypeFor[any]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	} else if !notNull && !isAny {
		return false
	}
	is := func(kinds ...reflect.Kind) bool { return isAny || slices.Contains(kinds, t.Kind()) && !hasMethods(t) }
	switch oid {
	case pgtype.Int8OID:
		return is(reflect.Int64) || is(reflect.Int) && t.Size() >= 8
	case pgtype.Int2OID, pgtype.Int4OID:
		return is(reflect.Int64, reflect.Int, reflect.Int32)
	case pgtype.BoolOID:
		return is(reflect.Bool)
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return is(reflect.String)
	case pgtype.UUIDOID:
		return is(reflect.String) || t.Kind() == reflect.Array && t.ConvertibleTo(reflect.TypeFor[[16]byte]())
	case pgtype.TimestamptzOID, pgtype.TimestampOID, pgtype.DateOID:
		return isAny || t == reflect.TypeFor[time.Time]()
	}
	return false
}

// scanMayFail reports whether the write must not commit before its results have been read.
func (p *plan) scanMayFail() bool {
	return slices.ContainsFunc(p.returned, func(r returned) bool { return !r.alwaysScans })
}

// skipsStoredRows reports whether Returning may have to look for a row that ON CONFLICT did not return.
func (p *plan) skipsStoredRows() bool {
	return len(p.returned) > 0 && p.usesOnConflict() && (!p.assigns() || p.spec.SkipUnchanged || p.spec.Where != nil)
}

func (s *statement) returnedValues() []string {
	values := make([]string, len(s.returned))
	for i, r := range s.returned {
		values[i] = "t." + sqltext.Quote(r.name) + " AS " + returnedName(i)
	}
	return values
}

// returnedName is the name that a step gives to the ith value of Returning.
func returnedName(i int) string { return fmt.Sprint("pgtemp_value_", i) }

// fromStoredRowsOfUnwritten returns the FROM and WHERE that join each chosen row that wrote nothing to its stored row.
func (s *statement) fromStoredRowsOfUnwritten() string {
	return " FROM (" + without("pgtemp_chosen", "pgtemp_written") + ") excluded JOIN " + s.matchedTable() + " t ON " + s.matches() +
		" WHERE (SELECT count(*) FROM pgtemp_written) < (SELECT count(*) FROM pgtemp_chosen)"
}

// unwrittenValues returns a query for the ordinal and the stored values of each chosen row that wrote nothing.
func (s *statement) unwrittenValues() string {
	if s.locksEveryMatch() {
		return without("pgtemp_locked", "pgtemp_written")
	}
	query := "SELECT excluded." + ordinalColumn + ", " + strings.Join(s.returnedValues(), ", ") + s.fromStoredRowsOfUnwritten()
	switch {
	case s.spec.Verb == Delete:
		// A row that the snapshot has as due, but that was not deleted here, has since been deleted or changed.
		// One that was is unwritten only for an input row that repeats its key.
		deletedHere := "(" + nullsAsValues(s.keyOf(storedRow)...) + ") IN (SELECT " + nullsAsValues(s.keyNames("")...) + " FROM pgtemp_written)"
		query += " AND ((" + s.isToDelete() + ") IS NOT TRUE OR " + deletedHere + ")"
	case s.usesOnConflict() && s.updatesRows() && !s.table.LockMayMissRows:
		// ON CONFLICT has locked and judged the latest version, which may be newer than the snapshot. Locking again reads it.
		query += " FOR NO KEY UPDATE OF t"
	}
	return query
}

// withReturned returns a query that repeats the summary beside each input row's ordinal and stored values.
func (s *statement) withReturned(summary string) string {
	names := sqltext.List(s.returned, func(i int, _ returned) string { return returnedName(i) })
	found := "SELECT " + ordinalColumn + ", " + names + " FROM pgtemp_written"
	if s.key != nil {
		found += " UNION ALL SELECT " + ordinalColumn + ", " + names + " FROM (" + s.unwrittenValues() + ") unwritten"
	}
	if s.spec.Repeats != RefuseRepeats { // a row that lost gets the values of the one that won
		found = "SELECT ranked." + ordinalColumn + ", " + names + " FROM pgtemp_ranked ranked FULL JOIN (" + found + ") found " +
			"ON found." + ordinalColumn + " = ranked.pgtemp_winner WHERE NOT " + lacksPartner("found."+ordinalColumn)
	}
	s.add("pgtemp_returned", found)

	var conditions []string
	if s.spec.Verb.inserts() {
		expected := "pgtemp_chosen"
		if s.spec.Repeats != RefuseRepeats {
			expected = "pgtemp_input"
		}
		conditions = append(conditions, allFound.SQL("(SELECT count(*) FROM pgtemp_returned) = (SELECT count(*) FROM "+expected+")")+" = 0")
	}
	if s.key != nil && (s.key.Deferrable || s.table.MayHaveChildren) { // several stored rows can have one key
		conditions = append(conditions, allFound.SQL("(SELECT count(*) = count(DISTINCT "+ordinalColumn+") FROM pgtemp_returned)")+" = 0")
	}
	for i, r := range s.returned {
		if r.alwaysScans && isTime(s.types[r.name]) && r.goType.Kind() != reflect.Interface {
			conditions = append(conditions, allFinite.SQL("isfinite("+returnedName(i)+") IS NOT FALSE")+" = 0")
		}
	}
	s.steps = append(s.steps, "pgtemp_summary AS MATERIALIZED ("+summary+")")
	return "SELECT * FROM pgtemp_summary LEFT JOIN pgtemp_returned ON true WHERE " + and(conditions...)
}

// receiver holds the values of Returning until the write has succeeded.
type receiver struct {
	plan  *plan
	types *pgtype.Map

	ordinal pgtype.Int8 // NULL if the result has only the summary
	texts   []pgtype.UndecodedBytes
	scans   []pgtype.ScanPlan

	found  []bool          // for each input row
	values []reflect.Value // for each column, a slice with a value for each input row
	err    error
}

func newReceiver(p *plan, types *pgtype.Map, rows int) *receiver {
	r := &receiver{plan: p, types: types, texts: make([]pgtype.UndecodedBytes, len(p.returned)), found: make([]bool, rows)}
	for _, column := range p.returned {
		r.values = append(r.values, reflect.MakeSlice(reflect.SliceOf(column.goType), rows, rows))
		r.scans = append(r.scans, types.PlanScan(scanOID(types, p.types[column.name]), pgtype.TextFormatCode, reflect.New(column.goType).Interface()))
	}
	return r
}

// scanOID returns the type to read a column as. One that pgx does not know, such as an array of an enum, is read as it is sent.
func scanOID(types *pgtype.Map, t *catalog.Type) uint32 {
	if _, known := types.TypeForOID(t.Base.OID); known {
		return t.Base.OID
	}
	return cmp.Or(t.Wire.OID, t.Base.OID)
}

func (r *receiver) destinations() []any {
	all := []any{&r.ordinal}
	for i := range r.texts {
		all = append(all, &r.texts[i])
	}
	return all
}

// receive decodes the row that has just been read.
func (r *receiver) receive() {
	if !r.ordinal.Valid || r.err != nil {
		return
	}
	row := int(r.ordinal.Int64 - 1)
	r.found[row] = true
	for i, text := range r.texts {
		if err := r.scans[i].Scan(text, r.values[i].Index(row).Addr().Interface()); err != nil {
			r.err = fmt.Errorf("option Returning cannot read column %q of row %d: %w", r.plan.returned[i].name, row+1, err)
			return
		}
	}
}

// deliver writes the values into the caller's rows. One that matched no stored row stays as it is.
func (r *receiver) deliver(rows Rows, fields []reflect.Value) {
	for row, found := range r.found {
		for i, column := range r.plan.returned {
			switch {
			case !found:
			case rows.Store != nil:
				rows.Store(row, column.name, r.values[i].Index(row))
			default:
				fields[row*len(r.values)+i].Set(r.values[i].Index(row))
			}
		}
	}
}
