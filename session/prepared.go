package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// prepared is a statement that the user prepared through the session. Each use of its name
// is checked like the SQL itself.
type prepared struct {
	sql  string // as the user wrote it
	text string // as the server has it; empty if it must be prepared again
	// tables has the table of each lease that it names.
	tables map[*Lease]*table
}

// tablesOf picks the leases that the references name.
func tablesOf(leases []*Lease, refs []sqltext.Ref) map[*Lease]*table {
	tables := make(map[*Lease]*table)
	for _, l := range leases {
		if slices.ContainsFunc(refs, func(ref sqltext.Ref) bool { return ref.Lease == l.hold.ID() }) {
			tables[l] = l.table()
		}
	}
	return tables
}

// checkExecute checks the leases behind an EXECUTE. Their tables are retired, but may not
// be dropped yet, and after a rollback would hold an earlier owner's rows.
func (rw *rewriter) checkExecute(ctx context.Context, sc *script, name string) error {
	if name == "" {
		return nil
	}
	for _, p := range []prepared{rw.declared[name], rw.prepared[name]} {
		for l, t := range p.tables {
			if err := rw.checkLease(ctx, sc, l); err != nil {
				return err
			}
			if l.table() != t {
				return fmt.Errorf("%w: the lease of %s was rebuilt after %q was prepared; prepare it again", pool.ErrLost, l.hold.Owner(), name)
			}
		}
	}
	return nil
}

// Prepare is pgx's Prepare for SQL that may name leases.
func (s *Session) Prepare(ctx context.Context, via Sender, name, sql string) (*pgconn.StatementDescription, error) {
	var st Statement
	if err := s.Start(ctx, &st, via); err != nil {
		return nil, err
	}
	if err := s.loader.sendPending(ctx); err != nil {
		return nil, err
	}
	st.script.onlyPrepared = true
	text, err := st.add(sql, nil)
	if err != nil {
		return nil, err
	}
	hasName := name != ""
	if name == sql && text != sql {
		// Its only handle is the text with the lease names, which is checked anyway.
		name = text
		hasName = false
	}
	old, exists := s.rewriter.prepared[name]
	if exists && old.text != old.sql && old.text != text {
		// The same name for the next lease is what a loop would write.
		if err := s.rewriter.deallocate(ctx, name); err != nil {
			return nil, err
		}
	}
	description, err := st.Sender().Prepare(ctx, name, text)
	if err != nil {
		return nil, st.Observe(err)
	}
	if hasName {
		p := prepared{sql: sql, text: text, tables: make(map[*Lease]*table)}
		for _, l := range st.script.leases {
			p.tables[l] = l.table()
			l.table().Retire() // EXECUTE could reach the statement around the session
		}
		s.rewriter.prepared[name] = p
	}
	shown := *description
	shown.SQL = sql
	return &shown, nil
}

// Deallocate is pgx's Deallocate.
func (s *Session) Deallocate(ctx context.Context, name string) error {
	return s.rewriter.deallocate(ctx, name)
}

// DeallocateAll is pgx's DeallocateAll.
func (s *Session) DeallocateAll(ctx context.Context) error { return s.rewriter.deallocateAll(ctx) }

func (rw *rewriter) deallocate(ctx context.Context, name string) error {
	if _, known := rw.prepared[name]; !known {
		name = rw.textAsSent(name)
	}
	err := rw.backend.conn.Deallocate(ctx, name)
	if err == nil {
		delete(rw.prepared, name)
		delete(rw.declared, name)
	}
	return rw.registry.observe(ctx, err)
}

// textAsSent returns SQL as the server saw it, even if its leases have ended since.
func (rw *rewriter) textAsSent(sql string) string {
	parts := sqltext.Scan(sql, rw.backend.wire.Backslashes())
	var tables []string
	for _, part := range parts {
		for _, ref := range part.Refs {
			if hold, err := rw.registry.pool.Lease(ref.Lease); err == nil {
				tables = append(tables, hold.Table().Name())
			} else if ref.Lease != 0 {
				tables = append(tables, ref.Table)
			}
		}
	}
	return replaceLeaseNames(sql, 0, len(sql), parts, tables)
}

func (rw *rewriter) deallocateAll(ctx context.Context) error {
	clear(rw.prepared)
	clear(rw.declared)
	rw.backend.wire.ForgetPrepared()
	return rw.registry.observe(ctx, rw.backend.conn.DeallocateAll(ctx))
}

// followPrepared takes in each PREPARE, DEALLOCATE and DISCARD ALL that has succeeded.
//
// pgx can only empty its cache of statements by deallocating all once more. That takes the
// later PREPAREs of the same string with it, so those are sent again.
func (rw *rewriter) followPrepared(ctx context.Context, sent *script) {
	declares := sent.declares
	repeated := false
	for _, part := range sent.parts {
		switch {
		case part.Verb == sqltext.Prepare:
			p := declares[0]
			declares = declares[1:]
			rw.declared[part.Name] = p
			if repeated {
				rw.registry.runMaintenance(ctx, func(ctx context.Context) error { return rw.registry.query(ctx, pipeline.Statement{SQL: p.text}) })
			}
		case part.Verb == sqltext.DiscardAll, part.Verb == sqltext.Deallocate && part.Name == "":
			repeated = rw.registry.runMaintenance(ctx, rw.deallocateAll)
		case part.Verb == sqltext.Deallocate:
			delete(rw.declared, part.Name)
			if repeated {
				rw.registry.runMaintenance(ctx, func(ctx context.Context) error { return rw.deallocate(ctx, part.Name) })
			}
		}
	}
}
