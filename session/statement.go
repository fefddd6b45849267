package session

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/cancel"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Sender sends the user's SQL. A *pgx.Conn is one, and so is a pgx.Tx.
type Sender interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
	Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error)
}

// Statement is SQL of the user's on its way to the server: one string, or those of a batch.
// It is the only way out for such SQL. Call [Session.Start], then Add or AddBatch, send
// what that returns with Sender, and call Finish once the results have been read.
type Statement struct {
	ctx     context.Context
	session *Session
	via     Sender
	script  script
	// carried is the one string, if pending loads are to go in its round trip.
	carried string
}

// Start readies st, which must be zero. via, unless it is nil, is a transaction on the
// session's connection whose own methods are to send the SQL.
func (s *Session) Start(ctx context.Context, st *Statement, via Sender) error {
	st.ctx = ctx
	st.session = s
	st.via = via
	if s.backend.wire.Copying() {
		return pipeline.ErrBusy
	}
	if !s.backend.wire.Busy() {
		s.catchUp(ctx)
		s.cleaner.dropEndedNames(ctx)
	}
	st.script.statusBefore = s.backend.status()
	return nil
}

// Add checks the one string, and returns it with each lease name replaced by its table's.
func (st *Statement) Add(sql string, args []any) (string, error) {
	if st.script.count > 0 {
		return "", errors.New("pgtemp: a Statement takes one string, or one batch")
	}
	if st.canCarry(sql, args) {
		st.carried = sql
		st.script.checksLater = true
		return st.add(sql, args)
	}
	s := st.session
	if len(s.loader.pending) > 0 && st.ctx.Err() == nil && isRollback(sql, s.backend.wire.Backslashes()) {
		s.loader.undoPending() // sending them could fail, and must not hold it up
	}
	if err := s.loader.sendPending(st.ctx); err != nil {
		return "", err
	}
	st.script.statusBefore = s.backend.status()
	return st.addOrExecute(sql, args)
}

// isRollback reports whether sql starts with one, and names no lease for which it could be refused.
func isRollback(sql string, backslashes bool) bool {
	parts := sqltext.Scan(sql, backslashes)
	if len(parts) == 0 || slices.ContainsFunc(parts, func(part sqltext.Statement) bool { return len(part.Refs) > 0 }) {
		return false
	}
	return parts[0].Verb == sqltext.Rollback || parts[0].Verb == sqltext.RollbackTo
}

// AddBatch is Add for a batch. The caller's keeps its text, so that sending it again is checked again.
func (st *Statement) AddBatch(b *pgx.Batch) (*pgx.Batch, error) {
	if err := st.session.loader.sendPending(st.ctx); err != nil {
		return nil, err
	}
	st.script.statusBefore = st.session.backend.status()
	checked := b
	for i, query := range b.QueuedQueries {
		text, err := st.addOrExecute(query.SQL, query.Arguments)
		if err != nil {
			return nil, err
		}
		if text == query.SQL {
			continue
		}
		if checked == b {
			clone := *b
			clone.QueuedQueries = slices.Clone(b.QueuedQueries)
			checked = &clone
		}
		checked.QueuedQueries[i] = &pgx.QueuedQuery{SQL: text, Arguments: query.Arguments, Fn: query.Fn}
	}
	return checked, nil
}

// addOrExecute takes SQL or, as pgx does, the name of a prepared statement.
func (st *Statement) addOrExecute(sql string, args []any) (string, error) {
	s := st.session
	p, isPrepared := s.rewriter.prepared[sql]
	if !isPrepared {
		return st.add(sql, args)
	}
	text, err := st.add(p.sql, args)
	if err == nil && text != p.text {
		_, err = s.Prepare(st.ctx, st.via, sql, p.sql) // a refill has moved its lease
	}
	return sql, err
}

func (st *Statement) add(sql string, args []any) (string, error) {
	s := st.session
	s.restarts.noteSQL(sql)
	if sqltext.Plain(sql) {
		st.script.count++
		return sql, s.rewriter.refuseEndedNames(&st.script, sql)
	}
	parts := sqltext.Scan(sql, s.backend.wire.Backslashes())
	var tables []string // for the lease names, in order
	for i := range parts {
		part := &parts[i]
		if err := st.beforeControl(part.Verb); err != nil {
			return "", err
		}
		named, err := s.rewriter.check(st.ctx, &st.script, sql, part)
		if err != nil {
			return "", err
		}
		tables = append(tables, named...)
		s.restarts.noteStatement(sql, part, args, st.script.onlyPrepared)
	}
	return replaceLeaseNames(sql, 0, len(sql), parts, tables), s.rewriter.refuseEndedNames(&st.script, sql)
}

// beforeControl does what must come before a transaction begins or commits.
func (st *Statement) beforeControl(verb sqltext.Verb) error {
	s := st.session
	if st.script.onlyPrepared || !verb.Controls() || s.backend.wire.Busy() || s.backend.closed() {
		return nil
	}
	isFirst := st.script.count == 0
	switch shared := s.backend.shared(); {
	case verb == sqltext.Begin && !shared && isFirst && !s.backend.inTx():
		s.cleaner.beforeBegin(st.ctx)
	case verb != sqltext.Commit || !shared || len(s.tx.levels.Pending()) == 0:
	case !isFirst:
		return errors.New("pgtemp: behind a pooler, leased tables must be emptied just before COMMIT; send COMMIT on its own")
	case s.backend.status() == pipeline.InTx:
		return s.cleaner.leaveBackend(st.ctx)
	}
	return nil
}

// Sender returns what is to send the SQL. Loads that have been waiting go in the same round trip.
func (st *Statement) Sender() Sender {
	switch {
	case st.via != nil:
		return st.via
	case st.Carries():
		return &carrier{Sender: st.session.backend.conn, session: st.session, sql: st.carried, unchecked: st.script.unchecked}
	}
	return st.session.backend.conn
}

// Observe learns from an error that comes before the statement's end, and returns it for the user.
func (st *Statement) Observe(err error) error {
	return st.session.registry.observe(st.ctx, err, st.script.leases...)
}

// Finish takes in the outcome, and returns the error for the user.
func (st *Statement) Finish(err error) error {
	s, ctx, sent := st.session, st.ctx, &st.script
	err = st.Observe(err)
	if len(sent.parts) == 0 || s.backend.closed() || s.backend.wire.Busy() {
		return err
	}
	if slices.ContainsFunc(sent.parts, func(part sqltext.Statement) bool { return part.Verb.Controls() }) {
		s.tracker.follow(ctx, sent.parts, sent.statusBefore, sent.count > 1, err)
	}
	if err == nil {
		s.rewriter.followPrepared(ctx, sent)
		s.followResets(ctx, sent.parts)
	}
	s.registry.refreshAltered(ctx, sent.altered)
	s.saveSettings(ctx)
	return err
}

// followResets takes in the statements that reset the session.
func (s *Session) followResets(ctx context.Context, sent []sqltext.Statement) {
	for _, part := range sent {
		resetsAll := part.Verb == sqltext.Reset && part.Name == "all" && !s.backend.inTx()
		if resetsAll || part.Verb == sqltext.DiscardAll {
			s.restarts.settings.NoteReset()
		}
		if part.Verb == sqltext.DiscardAll || part.Verb == sqltext.DiscardTemp {
			s.registry.runMaintenance(ctx, s.registry.refreshAll)
		}
	}
}

// Run is Start, Add and Finish for one string, which send sends and whose results it reads.
func (s *Session) Run(ctx context.Context, via Sender, sql string, args []any, send func(sender Sender, text string) error) error {
	var st Statement
	if err := s.Start(ctx, &st, via); err != nil {
		return err
	}
	text, err := st.Add(sql, args)
	if err != nil {
		return err
	}
	return st.Finish(send(st.Sender(), text))
}

// Exec is pgx's Exec, through Run.
func (s *Session) Exec(ctx context.Context, via Sender, sql string, args ...any) (tag pgconn.CommandTag, err error) {
	err = s.Run(ctx, via, sql, args, func(sender Sender, text string) error {
		tag, err = sender.Exec(ctx, text, args...)
		return err
	})
	return tag, err
}

// CopyFrom is pgx's CopyFrom. The table may be a lease's Identifier.
func (s *Session) CopyFrom(ctx context.Context, via Sender, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if len(table) == 1 && strings.HasPrefix(table[0], "pg_temp.t_") {
		table = strings.SplitN(table[0], ".", 2) // a lease's SQL
	}
	var st Statement
	if err := s.Start(ctx, &st, via); err != nil {
		return 0, err
	}
	if _, err := st.Add("COPY "+table.Sanitize(), nil); err != nil {
		return 0, err
	}
	if leases := st.script.leases; len(leases) > 0 {
		table = pgx.Identifier{"pg_temp", leases[0].TableName()}
	}
	n, err := st.Sender().CopyFrom(ctx, table, columns, cancel.Source(ctx, rows))
	return n, st.Finish(err)
}

// WaitForNotification is pgx's WaitForNotification.
func (s *Session) WaitForNotification(ctx context.Context) (*pgconn.Notification, error) {
	n, err := s.backend.conn.WaitForNotification(cancel.NoStatement(ctx))
	return n, s.registry.observe(ctx, err)
}
