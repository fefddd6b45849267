package session

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gopgtemp/go-pgtemp/events"
	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// loader hands tables out and fills them.
type loader struct {
	config   *Config
	backend  *backend
	tx       *openTx
	registry *registry
	cleaner  *cleaner

	// pending are the hand-outs whose loads are waiting for the next statement.
	pending []*handout
	// namedColumns has the columns that each name of the user's stands for.
	namedColumns map[string]string
}

func newLoader(config *Config, b *backend, tx *openTx, r *registry, c *cleaner) *loader {
	return &loader{config: config, backend: b, tx: tx, registry: r, cleaner: c, namedColumns: make(map[string]string)}
}

// handOut gives a new lease a table, which load fills. After an error or a panic the lease has ended.
func (ld *loader) handOut(ctx context.Context, l *Lease, load func(*handout) error) error {
	if err := ld.admit(ctx, l); err != nil {
		return err
	}
	granted := false
	defer func() {
		if !granted && l.hold != nil {
			l.pending = false
			l.hold.Release()
			ld.registry.noteEnded(l.table())
		}
	}()
	h := &handout{loader: ld, lease: l}
	if err := load(h); err != nil {
		return err
	}
	granted = true
	ld.backend.leases++
	if h.created {
		ld.registry.emitFor(events.Miss, l, "")
	} else {
		ld.registry.emitFor(events.Hit, l, "")
	}
	return nil
}

// admit checks that a lease can live here, and does the maintenance that is due.
func (ld *loader) admit(ctx context.Context, l *Lease) error {
	shared := ld.backend.shared()
	endsUnseen := ld.tx.visibility == begunElsewhere
	if shared && (!ld.backend.inTx() || endsUnseen && l.request.Scope == nil) {
		return fmt.Errorf("%w: a pooler may give each transaction another backend; use With, take the lease in a "+
			"transaction begun through pgtemp or, if the proxy pins backends, pass PinnedBackend", ErrUnavailable)
	}
	if ld.backend.inTx() && (shared || endsUnseen || ld.tx.chained) {
		ld.cleaner.runDue(ctx) // such a connection may never be ours outside a transaction
	}
	if ld.registry.markers.Incident() {
		return ld.registry.refreshAll(ctx)
	}
	return nil
}

type shapeKey struct {
	layout       *relation.Layout
	class        pool.Class
	backend      uint64
	dropOnCommit bool
	options      string
}

var shapes catalog.Cache[shapeKey, *pool.Shape]

// shapeFor returns the shape of the table that a lease needs for a load of the given class.
func (ld *loader) shapeFor(l *Lease, class pool.Class) (*pool.Shape, error) {
	req := &l.request
	// Neither a name nor statistics may outlast a lease that ends with its transaction.
	// The server sees to that even where we miss the COMMIT.
	endsWithTx := ld.backend.inTx() && (req.Scope != nil || ld.backend.shared())
	key := shapeKey{layout: l.layout, class: class, backend: ld.backend.id, dropOnCommit: endsWithTx && (class == pool.Large || req.Name != "")}
	if req.Key != nil || req.Indexes != nil || req.Name != "" {
		key.options = fmt.Sprintf("%q %q %q", req.Key, req.Indexes, req.Name)
	}
	return shapes.Get(ld.backend.catalog, key, func() (*pool.Shape, error) {
		shape := &pool.Shape{Key: req.Key, Indexes: req.Indexes, Name: req.Name, Class: class, Backend: key.backend, DropOnCommit: key.dropOnCommit}
		toasted := false
		for i, t := range l.layout.Types {
			shape.Columns = append(shape.Columns, pool.Column{Name: l.layout.Names[i], Type: t.Name, OID: t.OID, Collation: t.Collation})
			toasted = toasted || !t.FixedSize()
		}
		shape.Locks = locksToDrop(shape, toasted)
		return shape, shape.Validate()
	})
}

// maxNames bounds the names whose columns are remembered.
const maxNames = 256

// bindName ties a name of the user's to one set of columns for the life of the connection.
// pgx caches column types by SQL text, and would send the old columns' bytes to the new.
func (ld *loader) bindName(shape *pool.Shape) error {
	columns := sqltext.List(shape.Columns, func(_ int, c pool.Column) string { return sqltext.Quote(c.Name) + " " + c.Type })
	first := cmp.Or(ld.namedColumns[shape.Name], columns)
	if first != columns {
		return fmt.Errorf("%w: %q has the columns (%s) on this connection; give (%s) another name", pool.ErrNameTaken, shape.Name, first, columns)
	}
	if len(ld.namedColumns) >= maxNames {
		clear(ld.namedColumns)
	}
	ld.namedColumns[shape.Name] = columns
	return nil
}

// take points the lease at a table of the class, of which nothing is in doubt.
func (ld *loader) take(ctx context.Context, l *Lease, class pool.Class) (*table, error) {
	for {
		shape, err := ld.shapeFor(l, class)
		if err != nil {
			return nil, err
		}
		if shape.Name != "" {
			return ld.takeNamed(ctx, l, shape)
		}
		t, err := ld.assign(l, shape)
		if err != nil {
			return nil, err
		}
		if err := ld.refresh(ctx, t); err != nil {
			return nil, err
		}
		// The refresh may show that the table was altered, or that a pooler has given us another backend.
		if t.State() == pool.Leased && shape.Backend == ld.backend.id {
			return t, nil
		}
	}
}

func (ld *loader) assign(l *Lease, shape *pool.Shape) (t *table, err error) {
	l.loaded = false
	if l.hold == nil {
		l.hold, err = ld.registry.pool.Acquire(shape, l.request.Owner, l)
	} else {
		err = l.hold.Renew(shape)
	}
	if err != nil {
		return nil, err
	}
	t = l.table()
	ld.registry.tokenSettings.assign(t)
	return t, nil
}

// refresh asks the catalog about a table, unless there is no reason to doubt it.
func (ld *loader) refresh(ctx context.Context, t *table) error {
	shared := ld.backend.shared()
	if shared && !ld.tx.levels.Has(t) {
		t.Data.definition = "" // another client may have made it anew, and has checked it on leaving
	}
	switch {
	case ld.registry.markers.Incident():
		return ld.registry.refreshAll(ctx)
	case shared || t.Data.inDoubt():
		return ld.registry.refreshFromCatalog(ctx, []*table{t})
	}
	return nil
}

// takeNamed points the lease at a table that has a name of the user's, and is yet to be created.
func (ld *loader) takeNamed(ctx context.Context, l *Lease, shape *pool.Shape) (*table, error) {
	if err := ld.bindName(shape); err != nil {
		return nil, err
	}
	earlier := ld.registry.pool.Table(shape.Name)
	if earlier != nil && (holder(earlier) == nil || holder(earlier) == l) {
		l.loaded = false
		if err := ld.cleaner.dropNow(ctx, earlier); err != nil {
			return nil, fmt.Errorf("%w: the earlier table %q could not be dropped: %w", pool.ErrNameTaken, shape.Name, err)
		}
		ld.registry.forget(earlier) // if a rollback brings it back, the new table's doubt finds it
	}
	t, err := ld.assign(l, shape)
	if err == nil {
		t.Retire()
	}
	return t, err
}
