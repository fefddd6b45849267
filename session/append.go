package session

import (
	"context"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// append adds rows to a lease, and analyzes it whenever they have doubled. It never
// creates the table: that would revive a lost lease without its rows.
func (ld *loader) append(ctx context.Context, l *Lease, source rowset.Source) error {
	source, layout, err := l.layout.ForAppend(ld.backend.catalog, source, int(l.rows.Load()))
	if err != nil {
		return err
	}
	before := int(l.rows.Load())
	analyzed := false
	analyzeAfter := func(added int) []pipeline.Statement {
		t := l.table()
		analyzed = added < 0 || before+added >= 2*max(t.Data.size.statRows, fewRows)
		if !analyzed {
			return nil
		}
		return ld.backend.committing(ld.backend.analyze(t))
	}

	rows, err := layout.Read(ctx, source, relation.Options{Limit: loadLimit, Table: func() (*relation.Table, error) {
		if err := ld.readyToAppend(ctx, l); err != nil {
			return nil, err
		}
		t := l.table()
		// Under row-level security, only a table's owner may COPY into it.
		return &relation.Table{
			Name:   qualified(t.Name()),
			Before: []pipeline.Statement{sameTypes(t, layout), becomeOwner(t.Name())},
			After:  append([]pipeline.Statement{leaveOwner}, analyzeAfter(source.Len())...),
		}, nil
	}})
	if err != nil {
		return err
	}
	if ld.addToPending(l, rows) {
		return nil
	}
	defer rows.Close()
	if !rows.Copied && rows.Count > 0 {
		if err := ld.readyToAppend(ctx, l); err != nil {
			return err
		}
		insert := insertArrays(l.table(), rows)
		insert.Prepare = false // a rule of the owner's could leave it a no-op that outlives the table
		body := append([]pipeline.Statement{sameTypes(l.table(), layout), insert}, analyzeAfter(rows.Count)...)
		if err := ld.backend.wire.Send(ctx, pipeline.Batch{Body: body}); err != nil {
			return err
		}
	}
	l.noteAdded(loadSize{rows.Count, rows.Bytes}, analyzed)
	if analyzed {
		ld.addStatisticsIfLarge(ctx, l.table(), before+rows.Count)
	}
	return nil
}

// readyToAppend comes once a source has run. That is the user's code, and may have ended the lease.
func (ld *loader) readyToAppend(ctx context.Context, l *Lease) error {
	if err := ld.sendPending(ctx); err != nil {
		return err
	}
	return l.Err()
}

// sameTypes returns a statement that fails if the owner has changed the columns' types.
func sameTypes(t *table, layout *relation.Layout) pipeline.Statement {
	check := catalog.SameTypes(sqltext.QuoteAll("t.", layout.Names), layout.Types)
	return pipeline.Statement{SQL: "SELECT " + check + catalog.FromNullRow(qualified(t.Name()))}
}

// analyze renews a lease's statistics, after its owner may have written any number of rows.
func (ld *loader) analyze(ctx context.Context, l *Lease) error {
	if err := ld.sendPending(ctx); err != nil {
		return err
	}
	t := l.table()
	t.Data.size.statPages = 0
	rows := 0
	count := pipeline.Statement{SQL: "SELECT reltuples::int8 FROM pg_class WHERE oid = " + regclass(t.Name()), Scan: []any{&rows}}
	body := ld.backend.committing(append(ld.backend.analyze(t), count))
	if err := ld.backend.wire.Send(ctx, pipeline.Batch{Body: body}); err != nil {
		return err
	}
	ld.addStatisticsIfLarge(ctx, t, rows)
	return nil
}

// maxGrownLoads is how many loads a small table serves after it has got column statistics.
const maxGrownLoads = 100

// addStatisticsIfLarge gives column statistics to a small table that has become large. They
// show to the role that owns the table, so no other role's rows get any.
func (ld *loader) addStatisticsIfLarge(ctx context.Context, t *table, rows int) {
	if rows <= pool.SmallRows || t.Shape().Class == pool.Large {
		return
	}
	ld.registry.runMaintenance(ctx, func(ctx context.Context) error {
		var hasThem, ownsIt bool // only the server knows, since a rollback undoes the change
		err := ld.registry.query(ctx, pipeline.Statement{
			SQL:  "SELECT relrowsecurity, pg_get_userbyid(relowner) = current_user FROM pg_class WHERE oid = " + regclass(t.Name()),
			Scan: []any{&hasThem, &ownsIt},
		})
		if err != nil || !ownsIt {
			return err
		}
		t.Data.grownLoads = maxGrownLoads
		if hasThem {
			return nil
		}
		return ld.addStatistics(ctx, t)
	})
}

func (ld *loader) addStatistics(ctx context.Context, t *table) error {
	var before, after tableCheck
	statements := slices.Concat(
		[]pipeline.Statement{before.statement(t, "", "")},
		pipeline.Statements(hiddenStatisticsSQL(t)...),
		ld.backend.analyze(t),
		[]pipeline.Statement{after.statement(t, "", "")},
	)
	if err := ld.registry.send(ctx, pipeline.Batch{Guarded: ld.backend.committing(statements)}); err != nil {
		return err
	}
	if before.definition != t.Data.definition {
		t.Retire() // its owner has altered it too
	}
	after.declare(t)
	ld.tx.noteDDL(t)
	return nil
}
