package session

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Repeats is what an upsert does when its input has a key twice.
type Repeats uint8

// The policies for repeated keys.
const (
	RefuseRepeats Repeats = iota
	FirstWins
	LastWins
)

// UpsertSpec holds an upsert's options. Package pgtemp documents each of them.
type UpsertSpec struct {
	Table         []string // the name, after the schema if there is one
	Key           []string
	Columns       []string
	Update        []string
	SkipConflicts bool
	SkipUnchanged bool
	Repeats       Repeats
}

func (sp *UpsertSpec) signature() string {
	b := append(make([]byte, 0, 64), byte(sp.Repeats))
	for _, flag := range []bool{sp.SkipConflicts, sp.SkipUnchanged, sp.Columns == nil, sp.Update == nil} {
		b = strconv.AppendBool(b, flag)
	}
	for _, names := range [][]string{sp.Table, sp.Key, sp.Columns, sp.Update} {
		for _, name := range names {
			b = append(append(b, name...), 0)
		}
		b = append(b, 0)
	}
	return string(b)
}

// UpsertResult counts what became of the input. The three add up to its length.
type UpsertResult struct {
	Inserted int64
	Updated  int64
	// Skipped rows met a conflict that was to be skipped, changed nothing, or lost
	// to another row with their key.
	Skipped int64
}

// upsertArrays is the most that an upsert sends as array parameters. They beat a table
// at any size, so the limit is there to bound memory.
var upsertArrays = size{1 << 20, 4 << 20}

const ordinalColumn = "pgtemp_ordinal"

var ordinalType = builtinType(&pgtype.Type{Name: "int8", OID: pgtype.Int8OID, Codec: pgtype.Int8Codec{}})

// Upsert writes rows to a table in one statement.
func (s *Session) Upsert(ctx context.Context, spec *UpsertSpec, rows *rowenc.Source, owner pool.Owner, exposed bool) (UpsertResult, error) {
	if err := s.enter(ctx); err != nil {
		return UpsertResult{}, err
	}
	defer s.hold()()
	key := targetKey{rows.Record, spec.signature()}
	for {
		tg, cached := s.targets[key]
		var err error
		if !cached {
			if tg, err = s.describeTarget(ctx, spec, rows.Record); err != nil {
				return UpsertResult{}, err
			}
			remember(&s.targets, key, tg)
		}
		u := upsert{Session: s, target: tg, rows: rows, owner: owner, exposed: exposed}
		if cached && rows.Len < 0 {
			err = s.fly(ctx, flight{guard: []step{{sql: tg.check, hot: true}}}) // a stream gets no second try
		}
		repeatable := err != nil || rows.Len >= 0
		if err == nil {
			err = u.run(ctx, upsertArrays)
		}
		if errors.Is(err, ErrUnavailable) && rows.Len >= 0 {
			err = u.run(ctx, size{math.MaxInt, maxArrayBytes}) // the role may make no temp table
		}
		if err == nil {
			return u.result, nil
		}
		if staleTarget(err) {
			if delete(s.targets, key); cached && repeatable && s.status() != aborted {
				continue
			}
		}
		if serverError(err).Code == pgerrcode.InvalidColumnReference {
			err = explain("the key ("+quoteAll(tg.key)+") needs a unique index on those columns, with no expression", err)
		}
		return UpsertResult{}, explain("upsert into "+tg.name, err)
	}
}

// staleTarget reports whether a change to the target could explain the error.
func staleTarget(err error) bool {
	code := serverError(err).Code
	return targetUnchanged.failed(err) || staleTypes(err) || code == pgerrcode.CardinalityViolation ||
		pgerrcode.IsSyntaxErrororAccessRuleViolation(code)
}

type upsert struct {
	*Session
	*target
	rows    *rowenc.Source
	owner   pool.Owner
	exposed bool
	result  UpsertResult
}

func (u *upsert) run(ctx context.Context, limit size) (err error) {
	lay := u.target.layout
	buf := buffers.Get().(*rowenc.Buffer)
	defer recycle(buf)

	// Past the limit, what is in the buffer and the rest stream into a leased table.
	var scope *Scope
	var staged *Lease
	err = errSourceFailed // for a panic
	defer func() {
		if scope != nil {
			err = scope.Close(ctx, err)
		}
	}()
	copied, feedErr := u.feed(ctx, u.rows, lay.forArrays, buf, limit, func() (f flight, err error) {
		scope = u.Scope(u.exposed)
		if staged, err = scope.Open(ctx, &Request{Owner: u.owner, layout: lay}, false); err != nil {
			return f, err
		}
		return flight{body: steps(copySQL(staged.Table(), lay, lay.forArrays))}, nil // only to be sorted, so no ANALYZE
	})
	switch {
	case feedErr != nil:
		return feedErr
	case staged != nil:
		u.filled(staged, copied, false)
		source := "TABLE " + qualified(staged.Table().Name())
		return u.write(ctx, copied.rows, func(careful bool) step { return step{sql: u.statement(source, careful)} })
	}
	arrays := lay.forArrays.Arrays(buf)
	return u.write(ctx, buf.Rows, func(careful bool) step {
		sql := &u.sql[0]
		if careful {
			sql = &u.sql[1]
		}
		if *sql == "" {
			*sql = u.statement("SELECT "+lay.unnest(lay.forArrays, 1), careful)
		}
		return step{sql: *sql, args: arrays, binary: true, hot: true}
	})
}

// write runs the statement. A careful one looks for repeated keys first. That can be
// left to the server where it would refuse them and a second try could name the key.
func (u *upsert) write(ctx context.Context, rows int, build func(careful bool) step) error {
	refuse := u.spec.Repeats == RefuseRepeats
	careful := refuse && (u.status() != idle || len(u.update) == 0 || u.spec.SkipUnchanged)
	for {
		var repeated []byte
		st := build(careful)
		st.row = func(v [][]byte) {
			written, inserted := integer(v[0]), integer(v[1])
			u.result = UpsertResult{int64(inserted), int64(written - inserted), int64(rows - written)}
			repeated = append(repeated, v[2]...)
		}
		f := flight{body: []step{st}}
		if u.status() != idle {
			f.guard = []step{{sql: u.check, hot: true}} // the statement's own check would abort the transaction
		}
		err := u.fly(ctx, f)
		switch {
		case err == nil && repeated != nil:
			return fmt.Errorf("%w: (%s) = %s; pass FirstWins or LastWins to choose a row", ErrRepeatedKey, quoteAll(u.key), repeated)
		case err != nil && refuse && !careful && serverError(err).Code == pgerrcode.CardinalityViolation:
			careful = true
		default:
			return err
		}
	}
}

// statement returns the upsert. Its result is the rows written, those of them inserted,
// and a repeated key. Rows are written in key order, so that concurrent calls cannot deadlock.
func (tg *target) statement(source string, careful bool) string {
	key, columns := tg.keyValues, quoteAll(tg.columns)
	whole := "num_nulls(" + key + ") = 0" // keys with a NULL in them are all different
	if tg.nullsRepeat {
		whole = "num_nulls(" + key + ") >= 0"
	}
	for _, condition := range tg.conditions {
		whole += " AND (" + condition + ") IS TRUE" // and so are those of rows that a partial index leaves out
	}
	with, from, repeated := "WITH input AS ("+source+")", columns+" FROM input ORDER BY "+key, "NULL"
	switch {
	case tg.spec.Repeats != RefuseRepeats:
		distinct := key + ", CASE WHEN NOT (" + whole + ") THEN " + ordinalColumn + " END"
		from = "DISTINCT ON (" + distinct + ") " + columns + " FROM input ORDER BY " + distinct + ", " + ordinalColumn
		if tg.spec.Repeats == LastWins {
			from += " DESC"
		}
	case careful:
		with += ", repeated AS (SELECT ROW(" + key + ")::text FROM input WHERE " + whole + " GROUP BY " + key + " HAVING count(*) > 1 LIMIT 1)"
		from, repeated = columns+" FROM input WHERE NOT EXISTS (TABLE repeated) ORDER BY "+key, "(TABLE repeated)"
	}
	insert := "INSERT INTO " + tg.name + " AS t (" + columns + ")"
	if tg.overriding {
		insert += " OVERRIDING SYSTEM VALUE"
	}
	action, isNew := tg.onConflict()
	if len(tg.update) > 0 && !tg.hasXmax {
		from = "* FROM (SELECT " + from + " OFFSET 0) sorted WHERE " + setFlag("")
	}
	if tg.predicate != "" {
		action = "WHERE " + tg.predicate + " " + action
	}
	return with + ", written AS (" + insert + " SELECT " + from + " ON CONFLICT (" + quoteAll(tg.key) + ") " + action + " RETURNING " + isNew +
		" AS new) SELECT count(*), count(*) FILTER (WHERE new), " + repeated + " FROM written WHERE " + tg.current
}

// Without xmax to go by, a setting tells updates from inserts. It is cleared as each row
// is read and set when that meets a conflict, so a trigger that skips the row upsets no count.
const unflagged = "current_setting('pgtemp.updated') = ''"

func setFlag(value string) string {
	return "set_config('pgtemp.updated', '" + value + "', true) IS NOT NULL"
}

// onConflict returns the action, and a test of whether a written row was inserted.
func (tg *target) onConflict() (action, isNew string) {
	if len(tg.update) == 0 {
		return "DO NOTHING", "true"
	}
	action = "DO UPDATE SET " + list(tg.update, func(_ int, name string) string { return quote(name) + " = excluded." + quote(name) })
	changed := "true"
	if tg.spec.SkipUnchanged {
		// Comparing stored bytes works for types without equality, and tells 1.0 from 1.00.
		changed = "NOT record_image_eq(ROW(" + prefixAll("t.", tg.update) + "), ROW(" + prefixAll("excluded.", tg.update) + "))"
	}
	if tg.hasXmax {
		return action + " WHERE " + changed, "t.xmax = 0"
	}
	return action + " WHERE " + setFlag("yes") + " AND " + changed, unflagged
}
