package session

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// maxArrayBytes keeps a statement's arrays well inside the protocol's limit of 1 GB.
const maxArrayBytes = 768 << 20

// input is an argument for pgx that supplies a statement's rows as array parameters.
// As a rewriter it works through any handle, and is given the connection that will
// run the statement.
type input struct {
	rows  func() *rowenc.Source // a func, so that a tracer which prints arguments shows no rows
	mode  pgx.QueryExecMode
	inner pgx.QueryRewriter
}

// WithInput splits a statement's arguments into pgx's options and the values, and returns
// the rewriter to pass between them, which binds sqltext.Input to the rows.
func WithInput(rows *rowenc.Source, args []any) (options []any, _ pgx.QueryRewriter, values []any) {
	in := &input{rows: func() *rowenc.Source { return rows }}
	in.mode, in.inner, values = splitArgs(args)
	options = slices.DeleteFunc(slices.Clone(args[:len(args)-len(values)]), func(arg any) bool {
		_, rewriter := arg.(pgx.QueryRewriter)
		return rewriter
	})
	return options, in, values
}

func (in *input) RewriteQuery(ctx context.Context, conn *pgx.Conn, sql string, args []any) (_ string, _ []any, err error) {
	if in.inner != nil {
		if sql, args, err = in.inner.RewriteQuery(ctx, conn, sql, args); err != nil {
			return "", nil, err
		}
	}
	s, req := For(conn), Request{Rows: *in.rows()}
	if s.streaming {
		return "", nil, errBusy
	}
	// Other types of the user's travel as text and are cast by name, so nothing about
	// them can be out of date. A domain travels as its base type.
	lay := s.types.layouts[layoutKey{record: req.Rows.Record}]
	fresh := lay != nil && slices.ContainsFunc(lay.types, func(t *colType) bool { return t.domain })
	err = s.withLayout(ctx, &req, fresh, func(lay *layout) error {
		sql, args, err = s.bindInput(ctx, lay, in, sql, args)
		return err
	})
	return sql, args, err
}

func (s *Session) bindInput(ctx context.Context, lay *layout, in *input, sql string, args []any) (string, []any, error) {
	mode, enc := in.mode, lay.forArrays
	if mode == 0 {
		mode = s.mode
	}
	// In these modes pgx sends every parameter as text.
	literals := mode == pgx.QueryExecModeExec || mode == pgx.QueryExecModeSimpleProtocol
	if literals && !enc.Text {
		enc = s.encoder(lay, true, true)
	}
	buf := buffers.Get().(*rowenc.Buffer)
	defer recycle(buf)
	if _, err := s.feed(ctx, in.rows(), enc, buf, size{math.MaxInt, maxArrayBytes}, overflow); errors.Is(err, errOverflow) {
		return sql, args, fmt.Errorf("pgtemp: the rows pass %d MB, the most that a statement can carry; use With", maxArrayBytes>>20)
	} else if err != nil {
		return sql, args, err
	}

	key := inputKey{sql, len(args), estimateFor(buf.Rows), literals}
	text, ok := lay.inputs[key]
	if !ok {
		if n := sqltext.LastParam(sql, s.backslashes()); n > len(args) {
			// It would be bound to the rows' first array.
			return sql, args, fmt.Errorf("pgtemp: the statement uses $%d but has %d arguments", n, len(args))
		}
		var err error
		if text, err = sqltext.ReplaceInput(sql, lay.inputSQL(enc, key), s.backslashes()); err != nil {
			return sql, args, err
		}
		remember(&lay.inputs, key, text)
	}
	args = slices.Clip(args)
	for _, array := range enc.TakeArrays(buf) {
		if literals {
			args = append(args, rowenc.Literal(array))
		} else {
			args = append(args, rowenc.NewParam(array))
		}
	}
	return text, args, nil
}

type inputKey struct {
	sql      string
	args     int
	estimate int
	literals bool
}

// estimateFor rounds down to 32, 256, 2048 and so on, or to zero where the planner's own
// guess will do. Each step is one more cached statement. Erring low leans towards index
// probes, which the planner's default costs take for reads from disk.
func estimateFor(rows int) (estimate int) {
	for step := 32; step <= rows; step *= 8 {
		estimate = step
	}
	return estimate
}

// inputSQL returns a query that gives exactly what a table of the layout would hold.
func (lay *layout) inputSQL(enc *rowenc.Encoder, key inputKey) string {
	oids := enc.ArrayOIDs()
	rows := "SELECT " + list(oids, func(i int, oid uint32) string {
		return "unnest(" + arrayParam(key.args+1+i, oid) + ") AS c" + strconv.Itoa(i)
	})
	if key.estimate > 0 {
		// A cached plan takes any array for 10 elements, but believes the longest series
		// beside it. This one is no longer than the arrays, so it adds no rows.
		rows += fmt.Sprintf(", generate_series(1, %d) AS estimate", key.estimate)
	}
	// FOR UPDATE would reach into a subquery, and refuse its unnest. It passes over a CTE.
	return "WITH u AS (" + rows + ") SELECT " + list(lay.types, func(i int, t *colType) string {
		value := "u.c" + strconv.Itoa(i)
		switch {
		case t.limited:
			// A cast would cut a long value. This goes through the type's input function, which refuses it.
			value = "(SELECT v FROM jsonb_to_record(jsonb_build_object('v', " + value + "::text)) r(v " + t.name + "))"
		case t.builtin() || t.domain:
			value += "::" + t.base.name + "::" + t.name
		default:
			value = cast(value, lay.fields[i].Type)
		}
		return value + " AS " + quote(lay.fields[i].Column)
	}) + " FROM u"
}

// OnTable returns sql with sqltext.Input standing for a lease.
func (s *Session) OnTable(sql string, l *Lease) (string, error) {
	return sqltext.ReplaceInput(sql, "TABLE "+SQL(l), s.backslashes())
}

// WorthTable reports whether a statement's rows should go through a table. Arrays are
// faster up to about a million values, and both sides hold them whole, several times over.
func WorthTable(rows *rowenc.Source) bool {
	many := rows.Len > small.rows && rows.Len*len(rows.Record.Fields) > queryCells
	return (many || rows.Outweighs(queryBytes)) && !slices.ContainsFunc(rows.Record.Fields, isSystemColumn)
}

const (
	queryCells = 1 << 20
	queryBytes = 32 << 20
)

// isSystemColumn reports whether the name is one that no table's column can have.
func isSystemColumn(f rowenc.Field) bool {
	return slices.Contains([]string{"tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"}, f.Column)
}

// splitArgs takes the exec mode and the rewriter off the front of pgx's arguments.
func splitArgs(args []any) (mode pgx.QueryExecMode, rewriter pgx.QueryRewriter, values []any) {
	for ; len(args) > 0; args = args[1:] {
		switch arg := args[0].(type) {
		case pgx.QueryExecMode:
			mode = arg
		case pgx.QueryRewriter:
			rewriter = arg
		case pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
		default:
			return mode, rewriter, args
		}
	}
	return mode, rewriter, nil
}
