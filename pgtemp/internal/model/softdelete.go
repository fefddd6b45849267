package model

import (
	"database/sql/driver"
	"fmt"
	"reflect"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// Unscoped is the option that turns off the model's soft deletion.
func Unscoped() pgtemp.WriteOption { return pgtemp.SoftDelete("") }

// chooseSoftDelete follows the model, unless an option says otherwise.
func (w *write) chooseSoftDelete() error {
	spec := &w.spec
	if spec.SoftDelete != nil {
		if *spec.SoftDelete == "" {
			spec.SoftDelete = nil
		}
		return nil
	}
	if w.SoftDelete == "" || spec.Verb == Insert || spec.Verb == Upsert {
		return nil
	}
	if w.SoftDeleteErr != nil {
		return w.SoftDeleteErr
	}
	if spec.Verb == Update {
		spec.Where = append(spec.Where, bulk.Clause{SQL: "t." + sqltext.Quote(w.SoftDelete) + " IS NULL"})
		return nil
	}
	spec.SoftDelete = &w.SoftDelete
	spec.Mark = []bulk.Clause{{Column: w.SoftDelete, SQL: "$1", Args: []any{w.Now}}}
	if spec.Verb == Sync {
		return w.checkLive()
	}
	return nil
}

// checkLive refuses a deleted model, which a sync would store as live.
func (w *write) checkLive() error {
	f := w.field(w.SoftDelete)
	for i, m := range w.Models {
		if !f.isOmitted(m) && !isNull(f, m) {
			return Refuse(fmt.Sprintf("the %s of row %d in Sync", f.Column, i+1), "leave deleted models out, and Sync marks their rows")
		}
	}
	return nil
}

func isNull(f *Field, m reflect.Value) bool {
	value, err := f.Value(m)
	if err != nil || !value.IsValid() {
		return err == nil
	}
	stored, err := driver.DefaultParameterConverter.ConvertValue(value.Interface())
	return err == nil && stored == nil
}

// markModels gives the models of a soft Delete its time, as their ORM does.
func (w *write) markModels() {
	f := w.field(w.SoftDelete)
	if w.spec.Verb != Delete || w.spec.Mark == nil || f.Scan == nil {
		return
	}
	for row := range w.Models {
		w.set(row, f, w.Now)
	}
}
