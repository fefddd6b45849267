package session

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// step is one statement of our own. Results come as text.
type step struct {
	sql    string
	args   [][]byte
	binary bool // the format of the arguments
	hot    bool // worth preparing
	// truncates is the table's name, if the step is a TRUNCATE.
	truncates string

	row  func(values [][]byte)
	done func(fields []pgconn.FieldDescription, tag pgconn.CommandTag)
}

func steps(statements ...string) []step {
	all := make([]step, len(statements))
	for i, sql := range statements {
		all[i].sql = sql
	}
	return all
}

// flight is the statements of one round trip. Outside a transaction they succeed or
// fail together.
type flight struct {
	// head starts or ends a transaction.
	head []step
	// guard is whatever may fail for reasons of our own: checks and DDL. In the user's
	// transaction it runs in a savepoint, so that failure costs the user nothing.
	guard []step
	// body runs after that savepoint is released. A savepoint that wrote would use up a
	// subtransaction ID, and past 64 of those a transaction slows the whole server.
	body []step
	// ends is set if head ends the transaction.
	ends bool
}

const (
	savepoint = "SAVEPOINT pgtemp_guard"
	release   = "RELEASE pgtemp_guard"
	retreat   = "ROLLBACK TO pgtemp_guard; " + release
)

// lineUp returns the steps in order, and the number of them up to the body.
func (f *flight) lineUp(status byte) (all []step, guarded int) {
	all = append(make([]step, 0, len(f.head)+len(f.guard)+len(f.body)+2), f.head...)
	if status != idle && !f.ends && len(f.guard) > 0 {
		all = append(append(append(all, step{sql: savepoint}), f.guard...), step{sql: release})
	} else {
		all = append(all, f.guard...)
	}
	return append(all, f.body...), len(all)
}

// unguard moves a flight's TRUNCATEs out of the savepoint, if the server sees nothing that
// would make them fail. In a savepoint each keeps its old file until the transaction ends.
// Outside one, all but the first reuse theirs.
func (s *Session) unguard(ctx context.Context, f *flight) error {
	var moved []step
	var names []string
	for _, st := range f.guard {
		if st.truncates != "" {
			moved, names = append(moved, st), append(names, st.truncates)
		}
	}
	if len(moved) == 0 || s.status() == idle || f.ends {
		return nil
	}
	safe := false
	err := s.ask(ctx, truncatableSQL, [][]byte{s.textArray(names)}, func(v [][]byte) { safe = boolean(v[0]) })
	if safe {
		f.guard = slices.DeleteFunc(f.guard, func(st step) bool { return st.truncates != "" })
		f.body = append(moved, f.body...)
	}
	return err
}

// fly sends a flight and reads its results.
func (s *Session) fly(ctx context.Context, f flight) error {
	if err := s.unguard(ctx, &f); err != nil {
		return err
	}
	for try := 0; ; try++ {
		status := s.status()
		all, guarded := f.lineUp(status)
		s.keepOnPrimary(all)
		done, err := s.pipeline(ctx, all, status != idle && !f.ends, guarded)
		if err == nil {
			return nil
		}
		s.regroup(ctx, status, !f.ends && done > 0 && done < guarded)
		if serverError(err).Code == pgerrcode.InvalidSQLStatementName {
			// A DEALLOCATE or DISCARD ALL went around the wrapper.
			if s.statements.forgetAll(); try == 0 && !f.ends && s.status() == status {
				continue
			}
		}
		return s.observe(ctx, err)
	}
}

// regroup undoes what a failed flight left open.
func (s *Session) regroup(ctx context.Context, before byte, inGuard bool) {
	var sql string
	switch {
	case s.conn.IsClosed() || s.status() == idle:
		return
	case before == idle:
		sql = "ROLLBACK"
	case inGuard:
		sql = retreat
	default:
		return
	}
	ctx, cancel := Detach(ctx)
	defer cancel()
	_ = s.conn.PgConn().Exec(ctx, sql).Close() // the status tells the caller how it went
}

var binaryFormat = []int16{pgx.BinaryFormatCode}

// pipeline returns how many steps succeeded. In a transaction of the user's, set fragile.
func (s *Session) pipeline(ctx context.Context, all []step, fragile bool, guarded int) (done int, err error) {
	if s.tracer != nil {
		ctx = s.tracer.TraceQueryStart(ctx, s.conn, pgx.TraceQueryStartData{SQL: script(all)})
		defer func() { s.tracer.TraceQueryEnd(ctx, s.conn, pgx.TraceQueryEndData{Err: err}) }()
	}
	p := s.conn.PgConn().StartPipeline(ctx)
	s.statements.trim(p)
	// The guard finds out whether prepared statements still exist, but vouches only for
	// those prepared since its own. An older one that failed would abort the transaction.
	vouched := 0
	if fragile {
		vouched = s.statements.oldest(all[:guarded])
	}
	for i := range all {
		st := &all[i]
		var formats []int16
		if st.binary {
			formats = binaryFormat
		}
		if st.hot && s.started && !s.roaming() && (!fragile || guarded > 0) {
			p.SendQueryPrepared(s.statements.prepare(p, st.sql, vouched), st.args, formats, nil)
		} else {
			p.SendQueryParams(st.sql, st.args, nil, formats, nil)
		}
	}
	for err = p.Sync(); err == nil && done < len(all); {
		var result any
		switch result, err = p.GetResults(); result := result.(type) {
		case *pgconn.StatementDescription:
			s.statements.confirm()
		case *pgconn.ResultReader:
			if err = all[done].read(result); err == nil {
				done++
			}
		}
	}
	s.statements.settle()
	if closeErr := p.Close(); err == nil {
		err = closeErr
	}
	return done, err
}

func (st *step) read(r *pgconn.ResultReader) error {
	for st.row != nil && r.NextRow() {
		st.row(r.Values())
	}
	tag, err := r.Close()
	if err == nil && st.done != nil {
		st.done(r.FieldDescriptions(), tag)
	}
	return err
}

func script(all []step) string {
	sqls := make([]string, len(all))
	for i := range all {
		sqls[i] = all[i].sql
	}
	return strings.Join(sqls, "; ")
}

// ask runs one query, whose failure aborts no transaction, and calls row for each row.
func (s *Session) ask(ctx context.Context, sql string, args [][]byte, row func([][]byte)) error {
	return s.fly(ctx, flight{guard: []step{{sql: sql, args: args, row: row}}})
}

func texts(values ...string) [][]byte {
	args := make([][]byte, len(values))
	for i, v := range values {
		args[i] = []byte(v)
	}
	return args
}

// textArray returns an array parameter.
func (s *Session) textArray(values []string) []byte {
	array, _ := s.conn.TypeMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, values, nil) // any string encodes
	return array
}

// integer reads a number that the server wrote. NULL is zero.
func integer(text []byte) int {
	n, _ := strconv.Atoi(string(text))
	return n
}

func boolean(text []byte) bool { return string(text) == "t" }
