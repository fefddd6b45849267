package bulk

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// The most that a write sends as array parameters. They beat a table at any size, so the limits are there to bound memory.
const (
	maxArrayRows  = 1 << 20
	maxArrayBytes = 4 << 20
)

// Write writes the rows to a table, in one statement. exposed is as for [session.Session.Scope].
func Write(ctx context.Context, s *session.Session, spec *Spec, rows Rows, owner pool.Owner, exposed bool) (Result, error) {
	w := &write{session: s, spec: spec, rows: rows, owner: owner, exposed: exposed}
	if err := spec.validate(); err != nil {
		return Result{}, w.named(err)
	}
	err := s.Do(ctx, func(conn *pgx.Conn) error {
		w.catalog = catalog.For(conn)
		w.conn = w.catalog.Conn
		err := w.catalog.Retry(w.repeatable, func() error { return w.attempt(ctx) })
		if err != nil {
			return w.named(w.locate(ctx, err))
		}
		return nil
	})
	if err != nil {
		return Result{}, err
	}
	if w.receiver != nil {
		w.receiver.deliver(rows, w.reader.fields)
	}
	return w.result, nil
}

// write is one call of a verb.
type write struct {
	session *session.Session
	catalog *catalog.Catalog
	conn    *pipeline.Conn
	spec    *Spec
	rows    Rows
	owner   pool.Owner
	exposed bool

	plan     *plan
	reader   *reader // nil until the rows have been read
	receiver *receiver
	result   Result
}

func (w *write) repeatable() bool { return w.reader == nil || w.rows.Len() >= 0 }

func (w *write) attempt(ctx context.Context) (err error) {
	w.plan, err = planFor(ctx, w.catalog, w.spec, w.rows)
	if err != nil {
		return err
	}
	if w.checksFirst() {
		if err := w.conn.Send(ctx, pipeline.Batch{Guarded: w.check()}); err != nil {
			return err
		}
	}
	spec, err := w.convertedSpec()
	if err != nil {
		return err
	}
	args, err := w.plan.encodeArgs(w.conn.Pgx().TypeMap(), spec)
	if err != nil {
		return err
	}
	w.reader = &reader{
		Source:      w.rows.Source,
		plan:        w.plan,
		conversions: w.conversions(),
		isUTF8:      w.conn.Pgx().PgConn().ParameterStatus("client_encoding") == "UTF8",
		keepsFields: len(w.plan.returned) > 0 && w.rows.Store == nil,
	}
	request := session.RelationRequest{Rows: w.reader, MaxRows: maxArrayRows, MaxValues: math.MaxInt, MaxBytes: maxArrayBytes}
	if w.plan.numbersRows() {
		request.Rows = rowset.Numbered(w.reader, ordinalColumn)
	}
	return w.withRelation(ctx, request, w.plan.scanMayFail(), func(r *session.Relation) error { return w.send(ctx, r, args) })
}

// withRelation calls use with the rows, in a scope of their own, and with needTx in a transaction.
func (w *write) withRelation(ctx context.Context, request session.RelationRequest, needTx bool, use func(*session.Relation) error) (err error) {
	request.Owner = w.owner
	request.Mode = pgx.QueryExecModeCacheStatement // any mode that allows binary arrays, since pgx does not send them
	scope := w.session.Scope(w.exposed)
	err = pipeline.ErrSourceFailed // in case of a panic
	defer func() { err = scope.Close(ctx, err) }()
	if needTx {
		if err := scope.Begin(ctx, "BEGIN"); err != nil {
			return err
		}
	}
	// The error of use goes around WithRelation, whose own retry would have the same plan.
	var useErr error
	readErr := scope.WithRelation(ctx, request, func(r *session.Relation) error {
		useErr = use(r)
		return nil
	})
	if readErr != nil {
		return readErr
	}
	return useErr
}

func (w *write) check() []pipeline.Statement {
	return []pipeline.Statement{{SQL: w.plan.check, Prepare: true}}
}

// checksFirst reports whether a plan that is out of date would be found out too late: after a stream has
// been read, or after COPY has refused a value for its column's old type and so aborted the transaction.
func (w *write) checksFirst() bool {
	if w.rows.Len() < 0 {
		return true
	}
	return w.conn.Status() != pipeline.Idle && slices.ContainsFunc(w.plan.sent, w.serverMayRefuse)
}

func (w *write) serverMayRefuse(c rowset.Column) bool {
	t := w.plan.types[c.Name]
	if t == nil || rowenc.IsText(t.Base.OID) {
		return false
	}
	goType := c.GoType
	if goType != nil && goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	isNumber := goType != nil && reflect.Bool <= goType.Kind() && goType.Kind() <= reflect.Float64
	return !t.Builtin() || !isNumber && goType != reflect.TypeFor[time.Time]()
}

// checkFeed refuses a sync that would keep no stored row, unless that is meant.
func (w *write) checkFeed(rows int) error {
	if w.spec.Verb != Sync || w.spec.AllowEmpty {
		return nil
	}
	if rows == 0 {
		return fmt.Errorf("%w, so every row in the scope would go; pass AllowEmpty if that is meant", ErrEmptyFeed)
	}
	for i, c := range w.plan.columns {
		if w.plan.isChosenKey(c) && w.reader.presence[i] == someOmitted {
			return fmt.Errorf("%w of keys: every row leaves %q to the database, so every stored row in the scope would go; "+
				"name other columns with Key, or pass AllowEmpty if that is meant", ErrEmptyFeed, c.Name)
		}
	}
	return nil
}

// maxSends bounds the tries of a statement that fails for reasons that the next will not have.
const maxSends = 4

func (w *write) send(ctx context.Context, r *session.Relation, args [][]byte) error {
	if err := w.checkFeed(r.Len()); err != nil {
		return err
	}
	restore, err := w.askPlanner(ctx, r.Len())
	if err != nil {
		return err
	}
	v := variant{
		relation:   r.SQL(len(args) + 1),
		inTable:    r.InTable(),
		presence:   string(w.reader.presence),
		optimistic: w.canBeOptimistic(),
		restore:    restore,
	}
	args = append(args, r.Arrays()...)
	for sends := 1; ; sends++ {
		sum, err := w.sendOnce(ctx, v, args, r.Len())
		canResend := sends < maxSends && w.conn.Status() != pipeline.Aborted
		switch {
		case err == nil:
			return w.conclude(ctx, sum, r.Len())
		case canResend && v.optimistic && isRepeat(err):
			v.optimistic = false
		case canResend && w.plan.skipsStoredRows() && allFound.Failed(err):
			// ON CONFLICT met a row that is newer than the statement's snapshot. The next will see it.
		default:
			return explain(err)
		}
	}
}

// canBeOptimistic reports whether a repeated key is sure to fail the statement, and a second try could then name it.
func (w *write) canBeOptimistic() bool {
	p := w.plan
	switch {
	case !p.keyIsUnique() || p.spec.Repeats != RefuseRepeats || w.conn.Status() != pipeline.Idle:
		return false
	case p.spec.Verb == Update:
		return true
	}
	// ON CONFLICT notices a repeat only if it has updated the row the first time.
	updatesEveryRow := p.assigns() && !p.spec.SkipUnchanged && p.spec.Where == nil
	return updatesEveryRow && !p.table.MayHaveTriggers
}

func (w *write) sendOnce(ctx context.Context, v variant, args [][]byte, rows int) (*summary, error) {
	p := w.plan
	sum := new(summary)
	st := pipeline.Statement{SQL: p.statementFor(v), Args: args, Formats: pipeline.Binary, Prepare: p.prepares(v, rows), Scan: sum.destinations()}
	if p.countsByTag() {
		st.Done = func(_ []pgconn.FieldDescription, tag pgconn.CommandTag) {
			n := tag.RowsAffected()
			*sum = summary{written: n, inserted: n, used: n}
		}
	}
	if len(p.returned) > 0 {
		w.receiver = newReceiver(p, w.conn.Pgx().TypeMap(), rows)
		summaryColumns := len(st.Scan)
		destinations := append(sum.destinations(), w.receiver.destinations()...)
		st.Scan = destinations
		st.Row = func() {
			clear(destinations[:summaryColumns]) // every row has the same summary, and Scan passes over nil
			w.receiver.receive()
		}
	}

	var batch pipeline.Batch
	if p.needsAdvisoryLock() {
		batch.Body = append(batch.Body, pipeline.Statement{SQL: p.advisoryLockSQL(), Prepare: true})
	}
	if v.restore == "" {
		batch.Body = append(batch.Body, st)
	} else { // a statement that reads no input does not restore the settings itself
		batch.Body = append(batch.Body, pipeline.Statement{SQL: withoutNestedLoops}, st, pipeline.Statement{SQL: v.restore})
	}
	if p.checksCascade() {
		batch.Body = append(batch.Body, pipeline.Statement{SQL: p.cascadeCheckSQL(), Prepare: true})
	}
	if w.conn.Status() != pipeline.Idle {
		batch.Guarded = w.check() // the statement's own check would abort the transaction
	}
	if p.skipsStoredRows() { // it may have to be sent again
		batch = pipeline.Batch{Guarded: append(batch.Guarded, batch.Body...)}
	}
	return sum, w.conn.Send(ctx, batch)
}

// conclude reads the result of a statement that the server has run.
func (w *write) conclude(ctx context.Context, sum *summary, rows int) error {
	if sum.repeated != nil {
		return fmt.Errorf("%w: (%s) = %s; pass FirstWins or LastWins to choose a row", ErrRepeatedKey, w.plan.key, *sum.repeated)
	}
	if w.receiver != nil && w.receiver.err != nil {
		return w.abort(ctx, w.receiver.err)
	}
	w.result = Result{Inserted: sum.inserted, Updated: sum.written - sum.inserted, Deleted: sum.removed, Skipped: int64(rows) - sum.used}
	if w.spec.Verb == Delete {
		w.result = Result{Deleted: sum.written, Skipped: w.result.Skipped}
	}
	return nil
}
