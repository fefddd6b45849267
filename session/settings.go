package session

import (
	"context"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// These methods feed the settings tracker. A session that cannot restart has no use for it.

func (s *Session) noteSQL(sql string) {
	if s.dial != nil {
		s.settings.NoteSQL(sql)
	}
}

func (s *Session) noteStatement(sql string, part *sqltext.Statement, args []any, onlyPrepared bool) {
	if s.dial == nil {
		return
	}
	if onlyPrepared {
		s.settings.NotePrepared(part)
		return
	}
	_, rewriter, values := splitArgs(args)
	if rewriter != nil {
		values = nil
	}
	s.settings.NoteStatement(sql, part, values)
}

// NoteRawAccess records that the user has been given the pgx connection, and may keep it.
func (s *Session) NoteRawAccess() {
	if s.dial != nil && !s.conn.IsClosed() {
		s.settings.NoteRawAccess()
	}
}

// saveSettings reads changed settings back once no rollback can undo them.
func (s *Session) saveSettings(ctx context.Context) {
	if !s.settings.NeedsSave() || s.status() != idle {
		return
	}
	if s.roaming() {
		s.settings.SkipSave()
		return
	}
	s.housekeep(ctx, func(ctx context.Context) error { return s.observe(ctx, s.settings.Save(ctx, s.conn)) })
}
