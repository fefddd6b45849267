package session

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// prepared is a statement that the user prepared through the wrapper. Each use of
// its name is checked like the SQL itself.
type prepared struct {
	sql  string // as the user wrote it
	text string // as the server has it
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
		s.prepared[name] = prepared{sql, text}
		for _, l := range st.leases {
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
	if _, ok := s.prepared[name]; !ok && !sqltext.Plain(name) {
		// Stamped text was prepared under its table's name, and stays for the next lease.
		for _, part := range sqltext.Scan(name, s.backslashes()) {
			if len(part.Refs) > 0 {
				return nil
			}
		}
	}
	err := s.conn.Deallocate(ctx, name)
	if err == nil {
		delete(s.prepared, name)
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
