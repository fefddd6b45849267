package session

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gopgtemp/go-pgtemp/pool"
)

const surveySQL = `SELECT relname, pg_relation_size(oid), reltuples::int8, relpages,
  CASE WHEN $2 THEN obj_description(oid, 'pg_class') END
FROM pg_class WHERE relname = ANY ($1::name[]) AND relnamespace = pg_my_temp_schema()`

// finding is what the catalog says of a table.
type finding struct {
	pages, statRows, statPages int
	comment                    string
}

// survey asks the catalog about the tables, and brings the registry into line.
func (s *Session) survey(ctx context.Context, tables []*table) error {
	if len(tables) == 0 {
		s.markers.Resolve()
		return nil
	}
	named := slices.ContainsFunc(tables, func(t *table) bool { return t.Shape().Name != "" })
	found := make(map[string]finding)
	var xid string
	err := s.fly(ctx, flight{guard: []step{
		{sql: surveySQL, hot: true, args: [][]byte{s.textArray(namesOf(tables)), []byte(strconv.FormatBool(named))}, row: func(v [][]byte) {
			found[string(v[0])] = finding{integer(v[1]) / pageSize, integer(v[2]), integer(v[3]), string(v[4])}
		}},
		{sql: "SELECT pg_current_xact_id_if_assigned()", hot: true, row: func(v [][]byte) { xid = string(v[0]) }},
	}})
	if err != nil {
		return fmt.Errorf("pgtemp: checking the temp tables: %w", err)
	}

	dead := 0
	for _, t := range tables {
		expected := t.Data.present && !t.Data.doubted && !s.roaming()
		f, exists := found[t.Name()]
		if s.accept(t, f, exists, xid); expected && !t.Data.present {
			dead++
		}
	}
	if s.markers.Resolve(); dead > 0 {
		s.emit(Event{Kind: EventHeal, Detail: fmt.Sprintf("%d of %d tables were gone", dead, len(tables))})
	}
	return nil
}

func namesOf(tables []*table) []string {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.Name()
	}
	return names
}

func (s *Session) accept(t *table, f finding, exists bool, xid string) {
	r := &t.Data
	was := r.present
	r.present = exists && (t.Shape().Name == "" || f.comment == mark(t))
	r.foreign = exists && !r.present && strings.HasPrefix(f.comment, "pgtemp ")
	r.pages, r.statRows, r.statPages = f.pages, f.statRows, f.statPages
	if r.resetAt.IsZero() {
		r.resetAt = time.Now()
	}
	s.markers.Clear(t.Name())

	// What we see may be the work of the open transaction, unless that has written
	// nothing or we saw the same from an earlier one.
	committed := s.status() == idle || xid == "" || r.doubted && r.present == was && r.seenIn != "" && r.seenIn != xid
	r.doubted, r.seenIn = !committed && s.sight != watched, xid
	if !committed {
		s.levels.Note(t, record{Changed: true})
		r.revivable = r.revivable || !r.present
	}
	if r.present {
		return
	}
	l := t.Lease()
	if l != nil {
		s.lose(l, CauseDrop, nil)
	}
	if t.Lease() == nil && (committed || s.roaming() && t.State() == pool.Retired) {
		// Two transactions may each have dropped it, and both roll back.
		s.chores.sweepOwed = s.chores.sweepOwed || xid != "" && !s.roaming()
		s.forget(t)
	}
}
