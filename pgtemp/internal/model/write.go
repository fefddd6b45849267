package model

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

var verbs = map[Verb]func(context.Context, pgtempsql.DB, string, []bulk.Rows, ...pgtemp.WriteOption) (pgtemp.WriteResult, error){
	Insert: pgtempsql.Insert[bulk.Rows],
	Upsert: pgtempsql.Upsert[bulk.Rows],
	Update: pgtempsql.Update[bulk.Rows],
	Delete: pgtempsql.Delete[bulk.Rows],
	Sync:   pgtempsql.Sync[bulk.Rows],
}

// write is one use of a verb.
type write struct {
	*Table
	// spec starts as the user's options, and the model fills in what they leave open.
	spec    bulk.Spec
	scanErr error
}

// Write writes the models, and then sets in them what the database chose.
func (t *Table) Write(ctx context.Context, db pgtempsql.DB, verb Verb, opts []pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	w := &write{Table: t, spec: bulk.Spec{Verb: verb, Table: t.Name}}
	for _, opt := range opts {
		opt(&w.spec)
	}
	w.chooseKey()
	w.chooseUpdated()
	if err := w.chooseSoftDelete(); err != nil {
		return pgtemp.WriteResult{}, err
	}
	if err := w.chooseReturned(); err != nil {
		return pgtemp.WriteResult{}, err
	}
	result, err := verbs[verb](ctx, db, "", bulk.Ready(w.rows()), func(spec *bulk.Spec) { *spec = w.spec })
	if err != nil {
		return pgtemp.WriteResult{}, err
	}
	w.markModels()
	return result, w.scanErr
}

func (w *write) inserts() bool      { return w.spec.Verb != Update && w.spec.Verb != Delete }
func (w *write) inKey(f Field) bool { return slices.Contains(w.spec.Key, f.Column) }

func (w *write) chooseKey() {
	if w.spec.Verb != Insert && len(w.spec.Key) == 0 {
		w.spec.Key = w.columns(func(f Field) bool { return f.Key })
	}
}

func (w *write) chooseUpdated() {
	spec := &w.spec
	if spec.Verb == Insert || spec.Verb == Delete || spec.SkipConflicts || spec.SkipAnyConflict {
		return
	}
	if spec.Update == nil {
		spec.Update = w.columns(func(f Field) bool {
			return f.Update && (spec.Columns == nil || slices.Contains(spec.Columns, f.Column))
		})
	}
	if spec.SkipUnchanged {
		spec.NotCompared = append(spec.NotCompared, w.columns(func(f Field) bool { return f.Touched })...)
	}
}

// chooseReturned adds each column with a default whose stored value may not be the model's.
func (w *write) chooseReturned() error {
	spec := &w.spec
	for _, column := range spec.Returning {
		f := w.field(column)
		if f == nil || f.Scan == nil {
			return fmt.Errorf("pgtemp: Returning names %q, but the model has no readable field for that column", column)
		}
	}
	if !w.inserts() {
		return nil
	}
	spec.Returning = append(spec.Returning, w.columns(func(f Field) bool {
		if f.Defaults == nil || f.Scan == nil || slices.Contains(spec.Returning, f.Column) {
			return false
		}
		mayBeKept := spec.Verb != Insert && !w.inKey(f) && !slices.Contains(spec.Update, f.Column)
		leftOut := spec.Columns != nil && !slices.Contains(spec.Columns, f.Column) && !w.inKey(f)
		return mayBeKept || leftOut || w.anyOmits(f)
	})...)
	return nil
}

func (w *write) anyOmits(f Field) bool { return slices.ContainsFunc(w.Models, f.isOmitted) }

func (w *write) rows() bulk.Rows {
	sent := w.filter(func(f Field) bool {
		switch {
		case w.inKey(f):
			return true
		case w.spec.Verb == Update:
			return f.Update
		case w.spec.Verb == Delete:
			return f.Insert && w.spec.Where != nil // which may read excluded
		}
		return f.Insert
	})
	omits := w.inserts() && slices.ContainsFunc(sent, w.anyOmits)
	return bulk.Rows{
		Source:     &source{models: w.Models, fields: sent, omits: omits},
		Omits:      omits,
		KeepsZeros: true,
		Converter:  w.Converter,
		StoreType:  reflect.TypeFor[driverValue](),
		Store: func(row int, column string, value reflect.Value) {
			w.set(row, w.field(column), value.Addr().Interface().(*driverValue).value)
		},
	}
}

// set sets a model's field, and keeps the first error.
func (w *write) set(row int, f *Field, value any) {
	if err := f.Scan(w.Models[row], value); err != nil {
		w.scanErr = cmp.Or(w.scanErr, fmt.Errorf("pgtemp: the rows were written, but column %q of row %d does not fit its field: %w", f.Column, row+1, err))
	}
}

// driverValue receives a column as database/sql would give it to the ORM.
type driverValue struct{ value any }

func (d *driverValue) Scan(value any) error {
	bytes, isBytes := value.([]byte)
	if isBytes {
		value = slices.Clone(bytes) // they are pgx's buffer
	}
	d.value = value
	return nil
}
