// Package fold sends the long parameter lists that ORMs write as a few array parameters. The
// statement then has no limit of 65,535 values, and its text does not change with their number.
// It does the same for long lists of tuples of literals, which would overflow the server's stack.
//
// Package sqltext finds the lists, the server says what types their parameters would have had,
// and package relation makes the arrays. A list that cannot be folded exactly is left as it is.
package fold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

const (
	// MinParams is the fewest parameters or literals that a folded list has. With fewer,
	// folding saves less than the round trip that finds their types.
	MinParams = 256
	// minRows leaves alone a few wide rows, whose arrays would be nearly as many as their
	// parameters. So few rows cannot pass maxParams, since a table has at most 1,600 columns.
	minRows = 32
	// maxParams is the extended protocol's limit.
	maxParams = math.MaxUint16
	// maxWrittenTuples is the most tuples after IN that the server is trusted to take as written.
	// It nests one OR for each, and runs out of its default stack at about twice as many.
	maxWrittenTuples = 5000
)

// MayFold reports whether a statement with that many arguments could hold a list to fold.
func MayFold(sql string, args int) bool {
	if args >= MinParams {
		return true
	}
	// Each literal takes a character and a comma.
	return len(sql) >= 2*MinParams && sqltext.MayHoldTuples(sql) && strings.Count(sql, ",") >= MinParams-1
}

// Fold returns the statement and arguments to pass to conn in place of sql and args, which
// may start with pgx's options. It does not change args. conn must have a description cache.
//
// It returns an error if the statement has too many parameters to go out unfolded, if a
// rewriter fails, or if a question to the server is interrupted. It aborts no transaction.
func Fold(ctx context.Context, conn *pgx.Conn, sql string, args []any) (string, []any, error) {
	if !MayFold(sql, len(args)) {
		return sql, args, nil
	}
	return foldLong(ctx, conn, sql, args, maxWrittenTuples)
}

func foldLong(ctx context.Context, conn *pgx.Conn, sql string, args []any, maxTuples int) (string, []any, error) {
	c := catalog.For(conn)
	if c.Conn.Closed() || c.Conn.Busy() || c.Conn.Status() == pipeline.Aborted {
		return sql, args, nil // pgx has the right error for each
	}
	mode, rewriter, values := pipeline.SplitArgs(args)
	options := slices.DeleteFunc(slices.Clone(args[:len(args)-len(values)]), isRewriter)
	if rewriter != nil {
		var err error
		sql, values, err = rewriter.RewriteQuery(ctx, conn, sql, values)
		if err != nil {
			return "", nil, fmt.Errorf("rewrite query failed: %w", err)
		}
		args = slices.Concat(options, values) // it must not run twice
	}

	f := folder{catalog: c, mode: cmp.Or(mode, c.Conn.Mode()), maxTuples: maxTuples}
	folded, err := f.fold(ctx, statement{sql, values})
	switch {
	case err == nil:
		return folded.sql, slices.Concat(options, f.unprepared(), folded.args), nil
	case ctx.Err() != nil || c.Conn.Closed() || c.Conn.Status() == pipeline.Aborted || interrupted(err):
		return "", nil, err
	case !f.fits(values):
		return "", nil, fmt.Errorf("pgtemp: the statement has %d parameters, PostgreSQL takes %d, and they cannot be sent as arrays: %w",
			len(values), maxParams, err)
	}
	return sql, args, nil
}

func isRewriter(arg any) bool {
	_, ok := arg.(pgx.QueryRewriter)
	return ok
}

// interrupted reports whether a cancel request or a timeout ended a wait, which the
// unfolded statement must not then start again.
func interrupted(err error) bool {
	code := pipeline.ServerError(err).Code
	return code == pgerrcode.QueryCanceled || code == pgerrcode.LockNotAvailable
}

type statement struct {
	sql  string
	args []any
}

type foldedStatement struct {
	statement
	description *pgconn.StatementDescription
}

// folder folds statements for one connection and exec mode.
type folder struct {
	catalog *catalog.Catalog
	mode    pgx.QueryExecMode
	// maxTuples is the most tuples after IN that may be left as written.
	maxTuples int
}

// unprepared returns the options that keep a folded statement out of pgx's statement cache.
//
// A prepared statement may move to a generic plan. That takes any array for 10 elements, so it
// looks cheap, and it searches the whole array for every row where a custom plan would hash it.
func (f folder) unprepared() []any {
	if f.mode != pgx.QueryExecModeCacheStatement {
		return nil
	}
	return []any{pgx.QueryExecModeCacheDescribe}
}

// fits reports whether pgx can send that many values. The simple protocol has no parameters.
func (f folder) fits(values []any) bool {
	return len(values) <= maxParams || f.mode == pgx.QueryExecModeSimpleProtocol
}

// fold folds as many of the statement's lists as it can. If that is none, or too few, the error says why.
func (f folder) fold(ctx context.Context, st statement) (statement, error) {
	if err := f.checkSettings(); err != nil {
		return st, err
	}
	backslashes := f.catalog.Conn.Backslashes()
	lists, reason := sqltext.FindLists(st.sql, backslashes, len(st.args), minRows, MinParams)
	isOptional := func(list *sqltext.ParamList) bool {
		return list.Kind == sqltext.InTuples && list.Rows <= f.maxTuples && f.fits(st.args)
	}
	for len(lists) > 0 {
		outline := sqltext.CutLists(st.sql, backslashes, st.args, lists)
		if !f.fits(outline.Args) {
			break
		}
		folded, err := f.foldLists(ctx, outline, lists, st.args)
		if err == nil && slices.ContainsFunc(lists, isOptional) {
			err = f.checkCost(ctx, folded, lists)
		}
		var unfit *listError
		switch {
		case errors.As(err, &unfit):
			lists = slices.Delete(lists, unfit.index, unfit.index+1)
		case errors.Is(err, errBetterAsWritten):
			lists = slices.DeleteFunc(lists, isOptional)
		default:
			return folded.statement, err
		}
		reason = err
	}
	return st, cmp.Or(reason, errNoList)
}

// checkSettings fails if arrays cannot travel on the connection.
func (f folder) checkSettings() error {
	encoding := f.catalog.Conn.Pgx().PgConn().ParameterStatus("client_encoding")
	switch encoding {
	case "BIG5", "GB18030", "GBK", "JOHAB", "SHIFT_JIS_2004", "SJIS", "UHC":
		// The second byte of a character can look like a backslash, which an array literal would escape.
		return fmt.Errorf("the client encoding is %s", encoding)
	}
	if f.mode == pgx.QueryExecModeSimpleProtocol && (encoding != "UTF8" || f.catalog.Conn.Backslashes()) {
		return errors.New("with these settings, pgx takes no arguments in the simple protocol")
	}
	return nil
}

var errNoList = errors.New("they are not in a long list after IN or INSERT … VALUES")

// listError says why one list cannot be folded, though the others may be.
type listError struct {
	error
	index int
}

func (e *listError) Unwrap() error { return e.error }
