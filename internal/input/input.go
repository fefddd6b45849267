// Package input binds rows to a statement of the user's, in which sqltext.Input and parameters
// stand for them. A column that has no type of its own takes the one that the server would give
// a parameter in its place.
package input

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// Arrays are faster than a table up to about a million values, and both sides hold them
// whole, several times over.
const (
	maxValues = 1 << 20
	maxBytes  = 32 << 20
)

// maxShortList is the most values that NOT IN compares with one by one.
const maxShortList = 32

// Statement is SQL with its rows and its own arguments. Those may start with pgx's options,
// and may hold further Rows.
type Statement struct {
	SQL  string
	Args []any
	Rows Rows
	// NoTable is set if the end of the statement will not be seen.
	NoTable bool
	Owner   pool.Owner
}

// Bound is a statement that is ready for pgx. Pass its outcome to Observe.
type Bound struct {
	SQL  string
	Args []any

	types  *typing
	inputs []input
}

// input is Rows in their place in a statement.
type input struct {
	Rows
	param   int // zero for sqltext.Input
	columns []rowset.Column
}

// binder is one call of Bind.
type binder struct {
	Statement
	session *session.Session
	scope   *session.Scope
	mode    pgx.QueryExecMode
	inputs  []input
	values  []any // the arguments that are not inputs
}

// Bind readies a statement. Any table lasts until the scope closes.
func Bind(ctx context.Context, s *session.Session, scope *session.Scope, st Statement) (bound Bound, err error) {
	mode, rewriter, args := pipeline.SplitArgs(st.Args)
	if rewriter != nil {
		st.SQL, args, err = rewriter.RewriteQuery(ctx, s.Conn(), st.SQL, args)
		if err != nil {
			return Bound{}, err
		}
	}
	b := binder{Statement: st, session: s, scope: scope, mode: mode}
	if err := b.findInputs(args); err != nil {
		return Bound{}, err
	}
	// A value that does not fit may fit what its column has become.
	err = catalog.For(s.Conn()).Retry(func() bool { return true }, func() (err error) {
		bound, err = b.bind(ctx)
		return err
	})
	return bound, err
}

func (b *binder) findInputs(args []any) (err error) {
	b.inputs = []input{{Rows: b.Rows}}
	for i, arg := range args {
		rows, isRows := arg.(Rows)
		if isRows {
			b.inputs = append(b.inputs, input{Rows: rows, param: i + 1})
		} else {
			b.values = append(b.values, arg)
		}
	}
	for i := range b.inputs {
		in := &b.inputs[i]
		if in.err != nil {
			return in.err
		}
		if in.source == nil {
			return fmt.Errorf("pgtemp: $%d is a zero InputRows; make one with pgtemp.Rows", in.param)
		}
		in.columns, err = in.source.Columns()
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *binder) bind(ctx context.Context) (Bound, error) {
	p, err := b.plan(ctx)
	if err != nil {
		return Bound{}, err
	}
	values := slices.Clip(b.values)
	replacements := make([]sqltext.Replacement, len(b.inputs))
	for i, in := range b.inputs {
		request := session.RelationRequest{
			Rows: p.types.apply(i, in.source), MaxRows: maxValues, MaxValues: maxValues, MaxBytes: maxBytes,
			NoTable: b.NoTable, Analyze: true, Mode: b.mode, Owner: in.owner(b.Owner),
		}
		err := b.scope.WithRelation(ctx, request, func(rows *session.Relation) error {
			var args []any
			replacements[i], args = replacement(rows, len(values)+1, p.text.OnlyList(i), p.types.condition)
			values = append(values, args...)
			return nil
		})
		if err != nil {
			return Bound{}, err
		}
	}
	options := Options(b.Args)
	if len(options) > 0 {
		values = append(options, values...)
	}
	return Bound{SQL: p.sql(replacements), Args: values, types: p.types, inputs: b.inputs}, nil
}

// replacement returns the SQL for an input, which checks the condition, and its arguments.
func replacement(rows *session.Relation, firstParam int, onlyList bool, condition string) (sqltext.Replacement, []any) {
	r := sqltext.Replacement{Long: rows.Scalars() && rows.Len() > maxShortList}
	var list any
	if onlyList {
		r.Array, list = rows.List(firstParam)
	}
	if r.Array == "" {
		r.Query = rows.SQLWhere(firstParam, condition)
		return r, rows.Args()
	}
	r.Condition = condition
	return r, []any{list}
}

// errChanged means that a statement was refused because its inputs' types were out of date.
var errChanged = errors.New("pgtemp: a table or the search path has changed the types that the rows meet; the next call will use the new ones")

// Observe takes in the statement's outcome, and returns the error for the user. It is safe
// from any goroutine.
func (b Bound) Observe(err error) error {
	if err == nil || b.types == nil || !catalog.Refused(err) {
		return err
	}
	b.types.stale.Store(true)
	switch {
	case b.Outdated(err) || catalog.Unchanged.Failed(err):
		return fmt.Errorf("%w: %w", errChanged, err)
	case pipeline.ServerError(err).Code == pgerrcode.UndefinedColumn && slices.ContainsFunc(b.inputs, lacksName):
		return fmt.Errorf("%w; an input of single values has the column %q, unless pgtemp.As names it", err, rowset.DefaultName)
	}
	return err
}

func lacksName(in input) bool {
	columns, err := in.source.Columns()
	return err == nil && columns[0].Name == ""
}

// Outdated reports whether the statement was refused before it began to run, because of a type that has changed.
func (b Bound) Outdated(err error) bool {
	return err != nil && b.types != nil && b.types.condition != "" && catalog.ColumnsDiffer(err)
}

// Options returns pgx's options at the front of the arguments, but for a rewriter.
func Options(args []any) []any {
	_, _, values := pipeline.SplitArgs(args)
	return slices.DeleteFunc(slices.Clone(args[:len(args)-len(values)]), func(arg any) bool {
		_, isRewriter := arg.(pgx.QueryRewriter)
		return isRewriter
	})
}
