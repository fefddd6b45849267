package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// prepared is a statement that the user prepared through the wrapper. Each use of
// its name is checked like the SQL itself.
type prepared struct {
	sql  string // as the user wrote it
	text string // as the server has it; empty if it must be prepared again
	// holds has the table of each lease that it names.
	holds map[*Lease]*table
}

// holdsOf picks the leases that the references name.
func holdsOf(leases []*Lease, refs []sqltext.Ref) map[*Lease]*table {
	holds := make(map[*Lease]*table)
	for _, l := range leases {
		if slices.ContainsFunc(refs, func(ref sqltext.Ref) bool { return ref.Lease == l.ID() }) {
			holds[l] = l.Table()
		}
	}
	return holds
}

// admitExecute checks the leases behind an EXECUTE. Their tables are retired, but may
// not be dropped yet, and after a rollback would hold an earlier owner's rows.
func (s *Session) admitExecute(ctx context.Context, st *Statement, name string) error {
	if name == "" {
		return nil
	}
	for _, p := range []prepared{s.declared[name], s.prepared[name]} {
		for l, t := range p.holds {
			if err := s.admitLease(ctx, st, l); err != nil {
				return err
			}
			if l.Table() != t {
				return fmt.Errorf("%w: the lease of %s was rebuilt after %q was prepared; prepare it again", pool.ErrLost, l.Owner(), name)
			}
		}
	}
	return nil
}

// Prepare is pgx's Prepare for SQL that may name leases.
func (s *Session) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	var st Statement
	if err := s.Start(ctx, &st); err != nil {
		return nil, err
	}
	text, err := s.rewrite(ctx, &st, sql)
	if err != nil {
		return nil, err
	}
	keep := name != ""
	if name == sql && text != sql {
		name, keep = text, false // its only handle is the stamped text, which is checked anyway
	}
	if old, ok := s.prepared[name]; ok && old.text != old.sql && old.text != text {
		// The same name for the next lease is what a loop would write.
		if err := s.Deallocate(ctx, name); err != nil {
			return nil, err
		}
	}
	description, err := s.conn.Prepare(ctx, name, text)
	if err != nil {
		return nil, s.observe(ctx, err, st.leases...)
	}
	if keep {
		p := prepared{sql, text, make(map[*Lease]*table)}
		s.prepared[name] = p
		for _, l := range st.leases {
			p.holds[l] = l.Table()
			l.Table().Retire() // EXECUTE could reach the statement around the wrapper
		}
	}
	shown := *description
	shown.SQL = sql
	return &shown, nil
}

// rewrite replaces the stamps in SQL that is not about to run.
func (s *Session) rewrite(ctx context.Context, st *Statement, sql string) (string, error) {
	st.dry = true
	return s.add(ctx, st, sql, nil)
}

// Deallocate is pgx's Deallocate.
func (s *Session) Deallocate(ctx context.Context, name string) error {
	if _, ok := s.prepared[name]; !ok {
		// Stamped text was prepared as the text that the server saw, and its lease may have ended since.
		parts := sqltext.Scan(name, s.backslashes())
		var tables []string
		for _, part := range parts {
			for _, ref := range part.Refs {
				if l, err := s.pool.Lease(ref.Lease); err == nil {
					tables = append(tables, l.Table().Name())
				} else if ref.Lease != 0 {
					tables = append(tables, ref.Table)
				}
			}
		}
		name = unstamp(name, 0, len(name), parts, tables)
	}
	err := s.conn.Deallocate(ctx, name)
	if err == nil {
		delete(s.prepared, name)
		delete(s.declared, name)
	}
	return s.observe(ctx, err)
}

// DeallocateAll is pgx's DeallocateAll.
func (s *Session) DeallocateAll(ctx context.Context) error {
	clear(s.prepared)
	clear(s.declared)
	s.statements.forgetAll()
	return s.observe(ctx, s.conn.DeallocateAll(ctx))
}
