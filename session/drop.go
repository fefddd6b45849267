package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// pinnedFor is how long a table is left alone after something of the user's kept it from being dropped.
const pinnedFor = time.Minute

var errPinned = errors.New("data would go with it")

func pinned(t *table) bool { return time.Now().Before(t.Data.pinnedUntil) }

// dropRetired drops the tables that are retired as it starts, each on its own so that
// one cannot hold up the rest. A name is forgotten only once its drop has committed.
// Once until has passed, unless it is zero, the rest wait for the next pass.
func (s *Session) dropRetired(ctx context.Context, until time.Time) error {
	retired := slices.DeleteFunc(s.pool.Tables(pool.Retired), pinned)
	if len(retired) == 0 {
		return nil
	}
	err := s.survey(ctx, retired)
	if err != nil {
		return err
	}
	for _, t := range retired {
		if !t.Data.present {
			continue
		}
		if dropErr := s.drop(ctx, t.Name()); dropErr != nil {
			if t.Data.doubted = true; errors.Is(dropErr, errPinned) {
				t.Data.pinnedUntil = time.Now().Add(pinnedFor)
			}
			err = errors.Join(err, dropErr)
			continue
		}
		t.Data.present = false
		if s.changed(t, false); s.status() == idle || s.roaming() {
			s.forget(t)
		}
		if !until.IsZero() && time.Now().After(until) {
			break
		}
	}
	return err
}

// drop drops a table of ours with the views on it, unless data of the user's would go too.
func (s *Session) drop(ctx context.Context, name string) error {
	run := func(statements ...string) error {
		if statements = asOwner(name, statements...); s.status() == idle {
			statements = append(statements, asyncCommit)
		}
		return s.fly(ctx, flight{guard: steps(statements...)})
	}
	sql := "DROP TABLE " + qualified(name)
	err := run(sql)
	if serverError(err).Code == pgerrcode.DependentObjectsStillExist {
		var detach []string
		if detach, err = s.beforeCascade(ctx, name); err == nil {
			err = run(append(detach, sql+" CASCADE")...)
		}
	}
	if err != nil {
		return fmt.Errorf("pgtemp: dropping %s: %w", name, err)
	}
	s.emit(Event{Kind: EventDrop, Table: name})
	return nil
}

const heirsSQL = `SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass)
FROM pg_inherits WHERE inhparent = $1::text::regclass`

// casualtiesSQL follows pg_depend as CASCADE would, and finds the columns of other tables
// that would go. A part takes its owner with it, as a view's rule does the view.
const casualtiesSQL = `WITH RECURSIVE doomed(classid, objid, objsubid) AS (
  SELECT 'pg_class'::regclass::oid, $1::text::regclass::oid, 0
  UNION SELECT next.* FROM doomed d, LATERAL (
    SELECT classid, objid, objsubid FROM pg_depend WHERE (refclassid, refobjid) = (d.classid, d.objid)
      AND (classid, objsubid, deptype) <> ('pg_class'::regclass, 0, 'n') -- an heir
    UNION ALL SELECT refclassid, refobjid, refobjsubid FROM pg_depend WHERE (classid, objid, deptype) = (d.classid, d.objid, 'i')
  ) next WHERE d.objsubid = 0)
SELECT pg_describe_object(classid, objid, objsubid), CASE WHEN relnamespace = pg_my_temp_schema() THEN relname END
FROM doomed JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
WHERE relkind IN ('r', 'p', 'm') AND c.oid <> $1::text::regclass`

// beforeCascade returns the statements that part a table from those that inherit from it.
// It refuses a table whose row type is that of a column in use.
func (s *Session) beforeCascade(ctx context.Context, name string) (detach []string, err error) {
	var casualties []string
	args := texts(qualified(name))
	err = s.fly(ctx, flight{guard: []step{
		{sql: heirsSQL, args: args, row: func(v [][]byte) { detach = append(detach, string(v[0])) }},
		{sql: casualtiesSQL, args: args, row: func(v [][]byte) {
			if other := s.pool.Table(string(v[1])); other != nil && other.Lease() == nil {
				other.Retire()
			} else {
				casualties = append(casualties, string(v[0]))
			}
		}},
	}})
	if err == nil && casualties != nil {
		err = fmt.Errorf("%w: %s", errPinned, strings.Join(casualties, ", "))
	}
	return detach, err
}

// tempObjectsSQL finds the contents of the temp schema through pg_depend, which has
// an index for the purpose where pg_class has none.
const tempObjectsSQL = `FROM pg_depend d LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = pg_my_temp_schema()`

// dropStrays drops the tables of ours that the registry lacks, but for the newest few.
func (s *Session) dropStrays(ctx context.Context, keep int) error {
	var strays []string
	err := s.ask(ctx, "SELECT c.relname "+tempObjectsSQL+" AND "+markedSQL+" ORDER BY c.oid", nil, func(v [][]byte) {
		if t := s.pool.Table(string(v[0])); t == nil || s.roaming() && t.Lease() == nil {
			strays = append(strays, string(v[0]))
		}
	})
	if err != nil {
		return err
	}
	for _, name := range strays[:max(len(strays)-keep, 0)] {
		err = errors.Join(err, s.drop(ctx, name))
	}
	return err
}

// Sweep compares the registry with the catalog: it forgets the dead, and drops what
// has expired and the tables of ours that the registry lacks. With purge, it drops
// every idle table too.
func (s *Session) Sweep(ctx context.Context, purge bool) (err error) {
	if err := s.enter(ctx); err != nil {
		return err
	}
	if s.roaming() && s.status() == idle {
		// Only a transaction keeps one backend for the whole pass.
		scope := s.Scope(false)
		if err := scope.begin(ctx); err != nil {
			return err
		}
		defer func() { err = scope.Close(ctx, err) }()
	}
	if s.pool.Evict(time.Now()); purge {
		s.pool.EvictAll()
		s.types, s.targets, s.chores.undone = typeCache{}, nil, nil
	}
	for _, t := range s.pool.Tables(pool.Retired) {
		t.Data.pinnedUntil = time.Time{}
	}
	if err := s.survey(ctx, s.pool.Tables()); err != nil {
		return err
	}
	keep := 0
	if s.roaming() && !purge {
		keep = s.config.Load().MaxIdle // other clients' tables are not strays
	}
	work, cancel := Detach(ctx)
	defer cancel()
	return errors.Join(s.dropRetired(work, time.Time{}), s.dropStrays(work, keep))
}
