package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/cancel"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Statement is SQL of the user's on its way through the wrapper: one string, or
// those of a batch. Call Start, then Add for each string, send them, and call Finish.
type Statement struct {
	status byte // of the transaction, before
	count  int  // of statements
	dry    bool // the SQL is only being prepared
	parts  []sqltext.Statement
	leases []*Lease
	// declares has an entry for each PREPARE among the parts.
	declares []prepared
	// suspects are tables that the statements may drop or reshape.
	suspects []*table
	trial    *trial
}

// trial plays the control statements ahead of the server.
type trial struct {
	levels *levels
	played int
	failed bool
	undone map[*Lease]bool
}

// Start prepares the session for SQL of the user's.
func (s *Session) Start(ctx context.Context, st *Statement) error {
	if s.streaming {
		return errBusy
	}
	if !s.conn.PgConn().IsBusy() {
		s.catchUp(ctx)
	}
	st.status = s.status()
	return nil
}

// Add checks a string and returns it with each stamp replaced by its table's name.
func (s *Session) Add(ctx context.Context, st *Statement, sql string, args []any) (string, error) {
	if p, ok := s.prepared[sql]; ok {
		text, err := s.add(ctx, st, p.sql, args)
		if err == nil && text != p.text {
			_, err = s.Prepare(ctx, sql, p.sql) // a refill has moved its lease
		}
		return sql, err
	}
	return s.add(ctx, st, sql, args)
}

func (s *Session) add(ctx context.Context, st *Statement, sql string, args []any) (string, error) {
	if sqltext.Plain(sql) {
		st.count++
		return sql, nil
	}
	parts := sqltext.Scan(sql, s.backslashes())
	var tables []string // for the stamps, in order
	for _, part := range parts {
		if err := s.anticipate(ctx, st, &part); err != nil {
			return "", err
		}
		if err := s.admitExecute(ctx, st, part.Executes); err != nil {
			return "", err
		}
		first := len(tables)
		for _, ref := range part.Refs {
			t, err := s.resolve(ctx, st, part.Verb, ref)
			if err != nil {
				return "", err
			}
			if t != nil && !part.Reads {
				t.Data.trusted = 0
			}
			if ref.Lease != 0 {
				tables = append(tables, t.Name())
			}
		}
		if st.count++; st.dry || part.Verb == sqltext.Other && len(part.Settings) == 0 {
			continue
		}
		if s.settings.touch(&part, args); part.Block && s.dial != nil {
			s.inBlocks.addSpelled(sql[part.Start:part.End])
		}
		if st.parts = append(st.parts, part); part.Verb == sqltext.Prepare {
			st.declares = append(st.declares, prepared{
				text:  unstamp(sql, part.Start, part.End, []sqltext.Statement{part}, tables[first:]),
				holds: holdsOf(st.leases, part.Refs),
			})
		}
	}
	return unstamp(sql, 0, len(sql), parts, tables), nil
}

// unstamp returns sql[start:end] with the stamps of the parts replaced by the tables' names.
func unstamp(sql string, start, end int, parts []sqltext.Statement, tables []string) string {
	if len(tables) == 0 {
		return sql[start:end]
	}
	var out strings.Builder
	out.Grow(end - start)
	for _, part := range parts {
		for _, ref := range part.Refs {
			if ref.Lease != 0 {
				out.WriteString(sql[start:ref.Start])
				out.WriteString(identifier(tables[0]))
				start, tables = ref.End, tables[1:]
			}
		}
	}
	out.WriteString(sql[start:end])
	return out.String()
}

// anticipate does what must come before a transaction begins or commits.
func (s *Session) anticipate(ctx context.Context, st *Statement, part *sqltext.Statement) error {
	if st.dry || part.Verb != sqltext.Begin && part.Verb != sqltext.Commit || s.conn.PgConn().IsBusy() || s.conn.IsClosed() {
		return nil
	}
	switch {
	case part.Verb == sqltext.Begin && st.status == idle && st.count == 0 && !s.roaming():
		s.beforeBegin(ctx)
	case part.Verb == sqltext.Commit && s.roaming() && len(s.levels.Pending()) > 0:
		if st.count > 0 {
			return errors.New("pgtemp: behind a pooler, leased tables must be emptied just before COMMIT; send COMMIT on its own")
		}
		if st.status == inTx {
			return s.leaveBackend(ctx)
		}
	}
	return nil
}

// resolve returns the table that an identifier stands for, which is nil for a name
// that is not ours, or refuses the statement.
func (s *Session) resolve(ctx context.Context, st *Statement, verb sqltext.Verb, ref sqltext.Ref) (*table, error) {
	t := s.pool.Table(ref.Table)
	if ref.Glued && t != nil {
		// The server's answer would read just like the table's death.
		return nil, fmt.Errorf("pgtemp: table %s and its schema are quoted as one name; write SQL() as it is, or quote the parts of Identifier()", ref.Table)
	}
	if ref.Lease != 0 {
		l, err := s.pool.Lease(ref.Lease)
		if err == nil {
			err = s.admitLease(ctx, st, l)
		}
		if err != nil {
			return nil, err
		}
		t = l.Table()
	} else if t == nil {
		return nil, nil
	} else if l := t.Lease(); l != nil && l.Data.exposed {
		if err := cmp.Or(l.Err(), s.survives(st, l)); errors.Is(err, pool.ErrLost) {
			return nil, err
		}
	}
	switch verb {
	case sqltext.Define, sqltext.Drop, sqltext.Prepare:
		t.Retire()
		fallthrough
	case sqltext.Maintain:
		st.suspects = append(st.suspects, t)
	default:
	}
	return t, nil
}

func (s *Session) admitLease(ctx context.Context, st *Statement, l *Lease) error {
	if slices.Contains(st.leases, l) {
		return s.survives(st, l)
	}
	if s.sight != watched && s.status() == inTx && !s.conn.PgConn().IsBusy() {
		s.verify(ctx, []*Lease{l})
	}
	if !l.Live() {
		if err := s.revive(ctx, l); err != nil {
			return err
		}
		st.trial = nil // the refill has added to the levels
		// The refill may have taken the table of a lease that was released meanwhile.
		for _, earlier := range st.leases {
			if err := earlier.Err(); err != nil {
				return err
			}
		}
	}
	st.leases = append(st.leases, l)
	return s.survives(st, l)
}

// survives refuses a lease that a rollback earlier in the same string or batch will
// have undone. By then its table would hold the last owner's rows.
func (s *Session) survives(st *Statement, l *Lease) error {
	if len(st.parts) == 0 {
		return nil
	}
	if st.trial == nil {
		st.trial = &trial{levels: s.levels.Clone(), failed: st.status == aborted, undone: make(map[*Lease]bool)}
	}
	tr := st.trial
	for ; tr.played < len(st.parts); tr.played++ {
		part := &st.parts[tr.played]
		e := apply(tr.levels, part, &tr.failed)
		if e.unknown || s.sight != watched && part.Verb == sqltext.RollbackTo {
			e.undone = s.levels.Pending()
		}
		for _, undone := range leasesIn(e.undone) {
			tr.undone[undone] = true
		}
	}
	if tr.undone[l] {
		return fmt.Errorf("%w: table %s, owner %s: the SQL rolls back its load before using it", pool.ErrLost, l.Table().Name(), l.Owner())
	}
	return nil
}

// Observe learns from an error that comes before the statement's end.
func (s *Session) Observe(ctx context.Context, st *Statement, err error) error {
	return s.observe(ctx, err, st.leases...)
}

// Finish takes in the outcome, and returns the error for the user.
func (s *Session) Finish(ctx context.Context, st *Statement, err error) error {
	err = s.observe(ctx, err, st.leases...)
	if len(st.parts) == 0 || s.conn.IsClosed() || s.conn.PgConn().IsBusy() {
		return err
	}
	if slices.ContainsFunc(st.parts, func(part sqltext.Statement) bool { return part.Verb.Controls() }) {
		s.track(ctx, st, err)
	}
	if err == nil {
		s.follow(ctx, st)
	}
	for _, t := range st.suspects {
		t.Data.doubted = true
	}
	if len(st.suspects) > 0 && s.status() != aborted && (s.status() != idle || !s.roaming()) {
		s.housekeep(ctx, func(ctx context.Context) error { return s.survey(ctx, st.suspects) })
	}
	s.saveSettings(ctx)
	return err
}

// follow takes in what the statements did to the session outside its transaction.
func (s *Session) follow(ctx context.Context, st *Statement) {
	flushed := false
	for _, part := range st.parts {
		switch part.Verb {
		case sqltext.Prepare:
			p := st.declares[0]
			if s.declared[part.Name], st.declares = p, st.declares[1:]; flushed {
				s.housekeep(ctx, func(ctx context.Context) error { return s.fly(ctx, flight{guard: steps(p.text)}) })
			}
		case sqltext.Deallocate:
			if delete(s.declared, part.Name); part.Name == "" {
				// pgx can only empty its cache by sending the same again, which takes later PREPAREs with it.
				flushed = s.housekeep(ctx, s.DeallocateAll)
			} else if flushed {
				s.housekeep(ctx, func(ctx context.Context) error { return s.Deallocate(ctx, part.Name) })
			}
		case sqltext.Reset:
			if s.status() == idle {
				s.settings.reset(part.Name)
			}
		case sqltext.DiscardAll:
			s.settings.reset("all")
			s.housekeep(ctx, s.DeallocateAll) // or pgx's cached statements would each fail once
			fallthrough
		case sqltext.DiscardTemp:
			s.housekeep(ctx, func(ctx context.Context) error { return s.survey(ctx, s.pool.Tables()) })
		default:
		}
	}
}

// Run sends SQL of the user's by calling send with the checked text.
func (s *Session) Run(ctx context.Context, sql string, args []any, send func(text string) error) error {
	var st Statement
	if err := s.Start(ctx, &st); err != nil {
		return err
	}
	text, err := s.Add(ctx, &st, sql, args)
	if err != nil {
		return err
	}
	return s.Finish(ctx, &st, send(text))
}

// Exec is pgx's Exec, through Run.
func (s *Session) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = s.Run(ctx, sql, args, func(text string) error {
		tag, err = s.conn.Exec(ctx, text, args...)
		return err
	})
	return tag, err
}

// CopyFrom is pgx's CopyFrom, through Run.
func (s *Session) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (n int64, err error) {
	if len(table) == 1 && strings.HasPrefix(table[0], "pg_temp.t_") {
		table = strings.SplitN(table[0], ".", 2) // a lease's SQL
	}
	var st Statement
	if err := s.Start(ctx, &st); err != nil {
		return 0, err
	}
	if _, err := s.add(ctx, &st, "COPY "+table.Sanitize(), nil); err != nil {
		return 0, err
	}
	if len(st.leases) > 0 {
		table = pgx.Identifier{"pg_temp", st.leases[0].Table().Name()}
	}
	n, err = s.conn.CopyFrom(ctx, table, columns, cancel.Source(ctx, rows))
	return n, s.Finish(ctx, &st, err)
}
