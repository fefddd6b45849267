package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/pool"
)

// pinnedFor is how long a table is left alone after something of the user's kept it from being dropped.
const pinnedFor = time.Minute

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
	var blocked []*table
	dropped := false
	for _, t := range retired {
		if !t.Data.present {
			continue
		}
		if dropErr := s.drop(ctx, t.Name()); dropErr != nil {
			if t.Data.doubted = true; hasDependents(dropErr) {
				blocked = append(blocked, t)
			}
			err = errors.Join(err, dropErr)
			continue
		}
		t.Data.present, dropped = false, true
		if s.changed(t, false); s.status() == idle || s.roaming() {
			s.forget(t)
		}
		if !until.IsZero() && time.Now().After(until) {
			return err
		}
	}
	if dropped && len(blocked) > 0 {
		return s.dropRetired(ctx, until) // what depended on them may have been one of ours
	}
	for _, t := range blocked {
		t.Data.pinnedUntil = time.Now().Add(pinnedFor)
	}
	return err
}

func hasDependents(err error) bool {
	return serverError(err).Code == pgerrcode.DependentObjectsStillExist
}

// detachSQL gives the statements that free a table of its views, of foreign keys to it and
// of its heirs. None of them loses a row, as CASCADE would with a column of the table's type.
const detachSQL = `WITH RECURSIVE reader(oid) AS (
  SELECT $1::text::regclass::oid
  UNION SELECT ev_class FROM reader
  JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = reader.oid AND classid = 'pg_rewrite'::regclass
  JOIN pg_rewrite r ON r.oid = objid AND rulename = '_RETURN')
SELECT 'DROP VIEW ' || string_agg(oid::regclass::text, ', ') FROM reader WHERE oid <> $1::text::regclass HAVING count(*) > 0
UNION ALL SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint WHERE confrelid = $1::text::regclass
UNION ALL SELECT format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass) FROM pg_inherits WHERE inhparent = $1::text::regclass`

// drop drops a table of ours, with the views on it. It fails if anything else of the user's would go too.
func (s *Session) drop(ctx context.Context, name string) error {
	run := func(statements ...string) error {
		if statements = asOwner(name, statements...); s.status() == idle {
			statements = append(statements, asyncCommit)
		}
		return s.fly(ctx, flight{guard: steps(statements...)})
	}
	sql := "DROP TABLE " + qualified(name)
	err := run(sql)
	if hasDependents(err) {
		var detach []string
		err = s.ask(ctx, detachSQL, texts(qualified(name)), func(v [][]byte) { detach = append(detach, string(v[0])) })
		if err == nil {
			err = run(append(detach, sql)...)
		}
	}
	if hasDependents(err) {
		err = fmt.Errorf("%w (%s)", err, serverError(err).Detail) // what they are
	}
	if err != nil {
		return fmt.Errorf("pgtemp: dropping %s: %w", name, err)
	}
	s.emit(Event{Kind: EventDrop, Table: name})
	return nil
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
