package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// Request asks for a lease.
type Request struct {
	Spec
	Rows  rowenc.Source
	Owner pool.Owner
	// Refill, if set, fills the lease again after it was lost. It gets an empty table.
	Refill func(context.Context, *Lease) error
	// Scope, if set, ends the lease and empties its table.
	Scope *Scope

	layout *layout // in place of Spec, where the server has supplied the types
	begin  bool    // open a transaction once the rows are in
}

// Lease hands out a table that holds exactly the request's rows.
func (s *Session) Lease(ctx context.Context, req *Request) (*Lease, error) {
	if err := s.admit(ctx, req); err != nil {
		return nil, err
	}
	defer s.hold()()
	h := handout{Session: s, req: req}
	defer h.withdraw()
	if err := s.withLayout(ctx, req, req.Rows.Len < 0, func(lay *layout) error { return h.load(ctx, lay) }); err != nil {
		return nil, err
	}
	return h.grant(), nil
}

// admit checks that a lease can live here, and does the housekeeping that is due.
func (s *Session) admit(ctx context.Context, req *Request) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	if s.roaming() && (s.status() == idle || s.sight == foreign && req.Scope == nil) {
		return fmt.Errorf("%w: a pooler may give each transaction another backend; use With, take the lease in a "+
			"transaction begun through pgtemp or, if the proxy pins backends, pass PinnedBackend", ErrUnavailable)
	}
	if s.status() != idle && (s.sight == foreign || s.chores.chained || s.roaming()) {
		s.tend(ctx) // such a connection may never be ours outside a transaction
	}
	if s.markers.Incident() {
		return s.survey(ctx, s.pool.Tables())
	}
	return nil
}

// handout is a lease on its way to its owner.
type handout struct {
	*Session
	req   *Request
	lease *Lease

	deferred bool // the rows follow in another round trip, with their ANALYZE
	keepFile bool // TRUNCATE is not possible at the moment
	replace  bool // a table of ours with the user's name must be dropped first
	created  bool
	granted  bool
}

// grant completes the hand-out.
func (h *handout) grant() *Lease {
	h.granted = true
	h.term.leases++
	kind := EventHit
	if h.created {
		kind = EventMiss
	}
	h.emit(leaseEvent(kind, h.lease))
	return h.lease
}

// withdraw ends a lease that was never granted, also on a panic.
func (h *handout) withdraw() {
	if h.lease != nil && !h.granted {
		h.lease.Release()
	}
}

// load picks the way that the rows travel.
func (h *handout) load(ctx context.Context, lay *layout) error {
	rows := &h.req.Rows
	buf := buffers.Get().(*rowenc.Buffer)
	defer recycle(buf)

	open := overflow
	if rows.Len < 0 {
		open = func() (flight, error) { return h.openStream(ctx, lay) }
	}
	if rows.Len <= small.rows && rows.Len*len(lay.fields) <= arrayValues {
		copied, err := h.feed(ctx, rows, lay.forArrays, buf, small, open)
		switch {
		case err == nil && copied.rows > 0:
			h.filled(h.lease, copied, true)
			return nil
		case err == nil:
			return h.sendArrays(ctx, lay, buf)
		case !errors.Is(err, errOverflow):
			return err
		}
	}
	return h.sendCopy(ctx, lay, buf)
}

// openStream hands out an empty table before the COPY starts. A stream cannot be read
// twice, so whatever might have to be retried comes first.
func (h *handout) openStream(ctx context.Context, lay *layout) (flight, error) {
	h.deferred = true
	if err := h.sendArrays(ctx, lay, new(rowenc.Buffer)); err != nil {
		return flight{}, err
	}
	t := h.lease.Table()
	return flight{body: h.analyzing(t, step{sql: copySQL(t, lay, lay.forArrays)})}, nil
}

// errBloated makes a hand-out start again, with a reset.
var errBloated = errors.New("pgtemp: the table's last owner left it far bigger than expected")

func (h *handout) sendArrays(ctx context.Context, lay *layout, buf *rowenc.Buffer) error {
	n := size{buf.Rows, len(buf.Data)}
	err := h.place(ctx, lay, n, func(t *table, p plan, witness string) (size, error) {
		sql := h.sqlFor(t, lay)
		var fill step
		if n.rows > 0 {
			fill = step{sql: sql.insert, args: lay.forArrays.Arrays(buf), binary: true, hot: true}
		}
		if t.Data.trusted--; t.Data.trusted > 0 && p.routine() && witness == "" && !h.req.exposed() {
			return n, h.fly(ctx, h.flight(t, p, step{}, fill))
		}
		pages := 0
		probe := step{sql: sql.probe, hot: true, row: func(v [][]byte) { pages = integer(v[0]) / pageSize }}
		if witness != "" {
			probe.sql, probe.args = sql.witnessed, texts(witness)
		}
		t.Data.trusted = loadsPerProbe
		if err := h.fly(ctx, h.flight(t, p, probe, fill)); err != nil || p.create || p.reset {
			return n, err
		}
		if t.Data.pages = pages; pages > 2*p.budget && !h.keepFile {
			return n, errBloated
		}
		return n, nil
	})
	if err == nil || !badData(err) || h.status() != idle || h.req.Rows.Len < 0 {
		return err
	}
	// Only COPY says in which row and column the server found fault.
	return h.sendCopy(ctx, lay, buf)
}

func (h *handout) sendCopy(ctx context.Context, lay *layout, buf *rowenc.Buffer) error {
	guess := size{h.req.Rows.Len, h.req.Rows.Len * len(lay.fields) * valueBytes}
	return h.place(ctx, lay, guess, func(t *table, p plan, witness string) (size, error) {
		probe := step{sql: h.sqlFor(t, lay).probe}
		if limit := 2 * p.budget * pageSize; limit > 0 && !p.create && !p.reset && !h.keepFile {
			// No result comes back from this flight, so the server must be the one to object.
			probe.sql += ", " + notBloated.sql(fmt.Sprintf("pg_relation_size(%s) <= %d", regclass(t.Name()), limit))
		}
		if witness != "" {
			probe.sql += ", " + t.Data.seat.write(literal(witness))
		}
		f := h.flight(t, p, probe, step{sql: copySQL(t, lay, lay.forCopy)})
		return h.feed(ctx, &h.req.Rows, lay.forCopy, buf, size{}, func() (flight, error) { return f, nil })
	})
}

// flight puts a hand-out together: make the table right, empty it, fill it. "It was
// emptied on return" is never trusted, because a rollback brings rows back.
func (h *handout) flight(t *table, p plan, probe, fill step) (f flight) {
	if t.Shape().Name != "" {
		f.guard = append(f.guard, nameCheck(t))
	}
	switch {
	case p.create && t.Data.foreign:
		f.guard = append(f.guard, steps(asOwner(t.Name(), "DROP TABLE "+qualified(t.Name()))...)...)
		fallthrough
	case p.create:
		f.guard = append(append(f.guard, steps(createSQL(t)...)...), probe)
	case p.reset:
		f.guard = append(f.guard, probe, truncate(t))
	case probe.sql == "": // outside a transaction, where failure needs no guard
		f.body = append(make([]step, 0, 3), step{sql: t.Data.sql.checked, hot: true})
	default:
		f.guard = append(f.guard, probe)
		f.body = append(make([]step, 0, 3), step{sql: t.Data.sql.delete, hot: true})
	}
	if fill.sql != "" {
		f.body = append(f.body, fill)
	}
	if p.analyze {
		f.body = append(f.body, h.analyze(t, p.create)...)
	}
	if !p.routine() && h.status() == idle {
		f.body = append(f.body, step{sql: asyncCommit, hot: true})
	}
	if h.req.begin {
		// The load commits on its own, so it neither slows the caller's commit nor dies with a rollback.
		f.head, f.body = steps("BEGIN"), append(f.body, step{sql: "COMMIT AND CHAIN"})
	}
	return f
}

// maxTries allows for a dead name, a changed shape and a table that cannot be reset, in turn.
const maxTries = 5

// place takes a table for a load of about the given size and calls send, again after
// any failure that is the table's fault.
func (h *handout) place(ctx context.Context, lay *layout, n size, send func(*table, plan, string) (size, error)) error {
	shape := lay.shape(pool.ClassOf(n.rows))
	for try := 1; ; try++ {
		t, err := h.take(ctx, lay, shape)
		if err != nil {
			return err
		}
		p := t.Data.plan(shape.Class, n, h.status() != idle, h.config.Load().MaxTableAge)
		p.reset = p.reset && !h.keepFile
		p.analyze = p.analyze && !h.deferred
		if p.create && h.term.leases == 0 {
			h.housekeep(ctx, func(ctx context.Context) error { return h.sizeBuffers(ctx, restoreBuffers) })
		}
		witness := ""
		if h.status() != idle {
			witness = newWitness()
		}
		t.Data.dirty = true
		sent, err := send(t, p, witness)
		if err == nil {
			h.placed(ctx, t, p, sent, witness)
			return nil
		}
		if again, err := h.mend(ctx, t, p, err); !again || try == maxTries || h.status() == aborted {
			return err
		}
	}
}

// take points the lease at a table of the shape, of which nothing is in doubt.
func (h *handout) take(ctx context.Context, lay *layout, shape *pool.Shape) (t *table, err error) {
	if shape.Name != "" {
		if err := h.clearName(lay, shape); err != nil {
			return nil, err
		}
	}
	if h.lease == nil {
		h.lease, err = h.pool.Acquire(shape, h.req.Owner, h.req.terms())
	} else {
		h.lease.Data.loaded = false
		err = h.lease.Renew(shape)
	}
	if err != nil {
		return nil, err
	}
	h.lease.Data.layout = lay
	t = h.lease.Table()
	switch {
	case h.markers.Incident():
		err = h.survey(ctx, h.pool.Tables())
	case t.Data.doubted || h.roaming() || h.replace:
		err = h.survey(ctx, []*table{t})
	}
	if h.replace && t.Data.present {
		t.Data.present, t.Data.foreign = false, true
	}
	return t, err
}

func (req *Request) exposed() bool { return req.Scope != nil && req.Scope.exposed }

func (req *Request) terms() (t terms) {
	t.exposed = req.exposed()
	if req.Refill != nil {
		t.refill = &Request{Spec: req.Spec, Refill: req.Refill, Scope: req.Scope, layout: req.layout}
		t.refill.Rows.Record = req.Rows.Record
	}
	return t
}

// clearName frees a name of the user's from a table that cannot serve the shape.
func (h *handout) clearName(lay *layout, shape *pool.Shape) error {
	if err := h.bind(lay); err != nil {
		return err
	}
	old := h.pool.Table(shape.Name)
	if old == nil || old.Lease() != nil && old.Lease() != h.lease {
		return nil
	}
	if state := old.State(); state == pool.Retired || state == pool.Doomed || old.Shape().Fingerprint() != shape.Fingerprint() {
		h.forget(old)
		h.replace = true
	}
	return nil
}

// placed records a load that succeeded.
func (h *handout) placed(ctx context.Context, t *table, p plan, n size, witness string) {
	l := h.lease
	if p.create || p.reset {
		t.Data.emptied()
		h.changed(t, p.create)
	}
	if p.reset {
		h.emit(Event{Kind: EventReset, Table: t.Name()})
	}
	if h.req.exposed() {
		t.Data.trusted = 0 // there is no knowing what this owner will write
	}
	if t.Data.described > 1 {
		t.Data.described--
	} else if t.Data.described == 1 {
		t.Retire()
	}
	h.created = p.create
	h.markers.Clear(t.Name())
	l.Data.loaded, l.Data.witness = true, witness
	l.Data.rows.Store(0)
	h.filled(l, n, p.analyze)
	if t.Data.budget = p.budget; t.Data.budget > 0 && t.Data.pages > t.Data.budget {
		h.chores.resetOwed = true
	}
	if h.req.begin {
		h.levels.Begin()
	}
	h.levels.Note(t, record{Lease: l})
	if h.req.Scope != nil {
		h.req.Scope.add(t, l)
	}
	if p.create && h.roaming() {
		// No client knows all the tables on a shared backend, so whoever adds one trims them.
		h.housekeep(ctx, func(ctx context.Context) error { return h.dropStrays(ctx, h.config.Load().MaxIdle) })
	}
}
