package pgtempgorm

import (
	"fmt"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"
	"gorm.io/gorm/clause"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

func (c *call) hasHooks() bool {
	s := c.stmt.Schema
	return s.BeforeSave || s.BeforeCreate || s.BeforeUpdate || s.BeforeDelete ||
		s.AfterSave || s.AfterCreate || s.AfterUpdate || s.AfterDelete
}

// runBeforeHooks has GORM call the models' hooks, through whichever of its callbacks suits the verb.
func (c *call) runBeforeHooks() error {
	switch {
	case !c.hasHooks():
	case c.verb == model.Update:
		return c.runBeforeUpdate()
	case c.verb == model.Delete:
		callbacks.BeforeDelete(c.stmt.DB)
	default:
		callbacks.BeforeCreate(c.stmt.DB)
	}
	return c.stmt.Error
}

func (c *call) runAfterHooks() error {
	switch {
	case !c.hasHooks():
	case c.verb == model.Update:
		for _, m := range c.models {
			c.runOn(m, callbacks.AfterUpdate)
		}
	case c.verb == model.Delete:
		callbacks.AfterDelete(c.stmt.DB)
	default:
		callbacks.AfterCreate(c.stmt.DB)
	}
	return c.stmt.Error
}

// runOn runs a callback for one model, as GORM's updates do. Statement.Changed panics on a slice.
func (c *call) runOn(m reflect.Value, callback func(*gorm.DB)) {
	c.stmt.Dest = m.Addr().Interface()
	c.stmt.Model = c.stmt.Dest
	c.stmt.ReflectValue = m
	callback(c.stmt.DB)
}

// runBeforeUpdate refuses hooks that would give the models different statements, since all go in one.
func (c *call) runBeforeUpdate() error {
	chained := targetOf(c.stmt)
	var first target
	for i, m := range c.models {
		chained.applyTo(c.stmt)
		c.runOn(m, callbacks.BeforeUpdate)
		switch {
		case c.stmt.Error != nil:
			return c.stmt.Error
		case i == 0:
			first = targetOf(c.stmt)
		case !reflect.DeepEqual(first, targetOf(c.stmt)):
			what := fmt.Sprintf("a hook of %s that chooses other columns or another table for row %d than for row 1", c.stmt.Schema.Name, i+1)
			return model.Refuse(what, "update each kind of model in a call of its own")
		}
	}
	return nil
}

// target is the parts of a statement by which a hook can say what is written.
type target struct {
	table          string
	tableExpr      *clause.Expr
	selects, omits []string
	unscoped       bool
}

func targetOf(stmt *gorm.Statement) target {
	return target{stmt.Table, stmt.TableExpr, slices.Clone(stmt.Selects), slices.Clone(stmt.Omits), stmt.Unscoped}
}

func (t target) applyTo(stmt *gorm.Statement) {
	stmt.Table = t.table
	stmt.TableExpr = t.tableExpr
	stmt.Selects = slices.Clone(t.selects)
	stmt.Omits = slices.Clone(t.omits)
	stmt.Unscoped = t.unscoped
}
