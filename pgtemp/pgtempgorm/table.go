package pgtempgorm

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// table describes the models by GORM's schema, and by its rules for the verb.
func (c *call) table() (*model.Table, error) {
	name, err := c.tableName()
	if err != nil {
		return nil, err
	}
	softDelete, err := c.softDelete()
	if err != nil {
		return nil, err
	}
	t := &model.Table{Name: name, Models: c.models, Converter: model.AsParameters{}, SoftDelete: softDelete, Now: c.stmt.NowFunc()}
	selected := c.chosen(false, false)
	creatable := c.chosen(true, false)
	updatable := c.chosen(false, true)
	for _, column := range c.stmt.Schema.DBNames {
		field := c.stmt.Schema.FieldsByDBName[column]
		f := c.field(field)
		switch c.verb {
		case model.Load:
			f.Insert = selected(column)
		case model.Update:
			f.Update = !field.PrimaryKey && (updatable(column) || c.touches(field))
		default:
			f.Insert = creatable(column) || c.stampsOnCreate(field)
			f.Update = f.Insert && updatable(column) && c.updatesOnConflict(field)
		}
		t.Fields = append(t.Fields, f)
	}
	return t, nil
}

// chosen returns a test of whether Select, Omit and the model's permissions let a column
// or an association through.
func (c *call) chosen(mustCreate, mustUpdate bool) func(name string) bool {
	named, restricted := c.stmt.SelectAndOmitColumns(mustCreate, mustUpdate)
	return func(name string) bool {
		allowed, ok := named[name]
		return allowed || !ok && !restricted
	}
}

// barred reports whether Omit or the model's permissions rule out a column. Merely being
// left out of Select does not stop an automatic timestamp.
func (c *call) barred(column string, mustCreate, mustUpdate bool) bool {
	named, _ := c.stmt.SelectAndOmitColumns(mustCreate, mustUpdate)
	allowed, ok := named[column]
	return ok && !allowed
}

// touches reports whether an update sets the field to the time.
func (c *call) touches(field *schema.Field) bool {
	return field.AutoUpdateTime > 0 && !c.stmt.SkipHooks && !c.barred(field.DBName, false, true)
}

// stampsOnCreate reports whether a creation sets the field to the time.
func (c *call) stampsOnCreate(field *schema.Field) bool {
	automatic := field.AutoCreateTime > 0 || field.AutoUpdateTime > 0
	return automatic && !defaultsInDatabase(field) && !c.barred(field.DBName, true, false)
}

// updatesOnConflict is the rule of clause.OnConflict's UpdateAll.
func (c *call) updatesOnConflict(field *schema.Field) bool {
	if field.PrimaryKey || field.AutoCreateTime > 0 {
		return false
	}
	if !defaultsInDatabase(field) {
		return true
	}
	hasValue := func(m reflect.Value) bool { return !c.isZero(field, m) }
	return strings.EqualFold(field.DefaultValue, "null") && slices.ContainsFunc(c.models, hasValue)
}

// defaultsInDatabase reports whether the field's default is one that GORM cannot compute.
func defaultsInDatabase(field *schema.Field) bool {
	return field.HasDefaultValue && field.DefaultValueInterface == nil
}

// tableName returns the name, after the schema if there is one.
func (c *call) tableName() ([]string, error) {
	expr := c.stmt.TableExpr
	if expr == nil {
		expr = &clause.Expr{SQL: c.stmt.Quote(c.stmt.Table)} // a name may bring its own quotes
	}
	// GORM keeps the schema only in quoted form. Quoting it again shows that it is just a name.
	name := strings.ReplaceAll(expr.SQL, `"`, "")
	parts := strings.Split(name, ".")
	if len(expr.Vars) > 0 || len(parts) > 2 || c.stmt.Quote(name) != expr.SQL {
		return nil, model.Refuse(fmt.Sprintf("the table expression %q", expr.SQL), `give db.Table a "table" or a "schema.table"`)
	}
	return parts, nil
}

// softDelete returns the column of the model's gorm.DeletedAt, if it applies. It refuses
// any other clause that a field's type adds to the verb's statements.
func (c *call) softDelete() (column string, err error) {
	if c.stmt.Unscoped {
		return "", nil
	}
	s := c.stmt.Schema
	var added []clause.Interface
	switch c.verb {
	case model.Insert, model.Upsert:
		added = s.CreateClauses
	case model.Update:
		added = s.UpdateClauses
	case model.Delete:
		added = s.DeleteClauses
	case model.Sync:
		added = slices.Concat(s.CreateClauses, s.DeleteClauses)
	}
	for _, each := range added {
		var soft gorm.SoftDeleteQueryClause
		switch each := each.(type) {
		case gorm.SoftDeleteUpdateClause:
			soft = gorm.SoftDeleteQueryClause(each)
		case gorm.SoftDeleteDeleteClause:
			soft = gorm.SoftDeleteQueryClause(each)
		}
		if soft.Field == nil || soft.ZeroValue.Valid || column != "" {
			return "", model.Refuse(fmt.Sprintf("the %T that a field of %s adds", each, s.Name),
				"only one gorm.DeletedAt with no zeroValue is understood; db.Unscoped() writes without the clause")
		}
		column = soft.Field.DBName
	}
	return column, nil
}
