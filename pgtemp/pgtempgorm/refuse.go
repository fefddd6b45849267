package pgtempgorm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// checkChain refuses what was chained to db and would change GORM's statement.
func (c *call) checkChain() error {
	const useOptions = "start from a db without it, and use options such as pgtemp.Where, Within and Key"
	// GORM exports no way to see scopes before it runs them.
	scopes := reflect.ValueOf(c.stmt).Elem().FieldByName("scopes")
	switch {
	case len(c.stmt.Clauses) > 0:
		names := slices.Sorted(maps.Keys(c.stmt.Clauses))
		return model.Refuse("the clause "+strings.Join(names, ", "), useOptions)
	case len(c.stmt.Joins) > 0:
		return model.Refuse("db.Joins", useOptions)
	case c.stmt.SQL.Len() > 0:
		return model.Refuse("db.Raw", useOptions)
	case scopes.Kind() != reflect.Slice || scopes.Len() > 0:
		return model.Refuse("db.Scopes", useOptions)
	case c.stmt.DryRun:
		return model.Refuse("DryRun", "write in a transaction and roll it back")
	}
	return nil
}

// ownCallbacks are those that GORM registers, and that call.write stands in for.
var ownCallbacks = []string{
	"gorm:begin_transaction", "gorm:commit_or_rollback_transaction", "gorm:setup_reflect_value",
	"gorm:save_before_associations", "gorm:save_after_associations", "gorm:delete_before_associations",
	"gorm:before_create", "gorm:create", "gorm:after_create",
	"gorm:before_update", "gorm:update", "gorm:after_update",
	"gorm:before_delete", "gorm:delete", "gorm:after_delete",
}

// checkCallbacks refuses code that GORM would run and the verb cannot. A plugin's
// callback may be what sets the tenant or picks the database.
func (c *call) checkCallbacks() error {
	s := c.stmt.Schema
	if c.verb == model.Sync && !c.stmt.SkipHooks && (s.BeforeDelete || s.AfterDelete) {
		return model.Refuse("the BeforeDelete or AfterDelete hook of "+s.Name+" in Sync", "use Upsert and Delete, or a session with SkipHooks")
	}
	_, skipped := c.stmt.Get(skipCallbacksKey)
	if skipped {
		return nil
	}
	all := c.stmt.Callback()
	switch c.verb {
	case model.Update:
		return checkProcessor(reflect.ValueOf(all.Update()))
	case model.Delete:
		return checkProcessor(reflect.ValueOf(all.Delete()))
	case model.Sync:
		if err := checkProcessor(reflect.ValueOf(all.Delete())); err != nil {
			return err
		}
	}
	return checkProcessor(reflect.ValueOf(all.Create()))
}

// checkProcessor reads unexported fields, since GORM has no way to list its callbacks.
func checkProcessor(processor reflect.Value) error {
	const fix = "if the write may go without it, pass pgtempgorm.SkipCallbacks(db)"
	list := processor.Elem().FieldByName("callbacks")
	if list.Kind() != reflect.Slice {
		return model.Refuse("the callbacks of this version of GORM", fix)
	}
	for i := range list.Len() {
		callback := reflect.Indirect(list.Index(i))
		name := callback.FieldByName("name").String()
		replaced := callback.FieldByName("replace")
		if !slices.Contains(ownCallbacks, name) || replaced.Kind() != reflect.Bool || replaced.Bool() {
			return model.Refuse(fmt.Sprintf("the callback %q", name), fix)
		}
	}
	return nil
}

// checkAssociations refuses those that GORM would save or delete along with the models.
func (c *call) checkAssociations() error {
	chosen := c.chosen(c.verb != model.Update && c.verb != model.Delete, c.verb == model.Update)
	all := &c.stmt.Schema.Relationships
	for _, relation := range slices.Concat(all.BelongsTo, all.HasOne, all.HasMany, all.Many2Many) {
		field := relation.Field
		if !chosen(field.Name) {
			continue
		}
		what := fmt.Sprintf("the association %s.%s", c.stmt.Schema.Name, field.Name)
		if c.verb == model.Delete && len(c.stmt.Selects) > 0 {
			return model.Refuse(what, "leave it out of Select, and delete its rows in a call of their own")
		}
		if c.verb != model.Delete && c.anyHolds(field) {
			return model.Refuse(what, "pass db.Omit(clause.Associations), and write its rows in a call of their own")
		}
	}
	return nil
}

// anyHolds reports whether a model has a value in the field. An empty slice is none.
func (c *call) anyHolds(field *schema.Field) bool {
	return slices.ContainsFunc(c.models, func(m reflect.Value) bool {
		value, zero := field.ValueOf(c.stmt.Context, m)
		if zero {
			return false
		}
		held := reflect.Indirect(reflect.ValueOf(value))
		return held.Kind() != reflect.Slice || held.Len() > 0
	})
}
