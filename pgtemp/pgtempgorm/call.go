package pgtempgorm

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/gorm"
	"gorm.io/gorm/callbacks"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// call is one use of a verb.
type call struct {
	verb model.Verb
	// stmt is a copy of the user's, set up as GORM's callbacks would find it.
	stmt   *gorm.Statement
	models []reflect.Value
}

func newCall[T any](db *gorm.DB, verb model.Verb, models []T) (*call, error) {
	if db.Error != nil {
		return nil, db.Error
	}
	structs, err := model.Structs(models)
	if err != nil {
		return nil, err
	}
	// Scopes, given none, returns the statement that db's next call would start from.
	stmt := db.Scopes().Session(&gorm.Session{Initialized: true}).Statement
	if stmt.Model != nil {
		return nil, model.Refuse("db.Model", "the slice gives the model, and db.Table another table")
	}
	stmt.Dest = &models
	stmt.Model = &models
	stmt.ReflectValue = reflect.ValueOf(&models).Elem()
	if err := stmt.Parse(stmt.Model); err != nil {
		return nil, err
	}
	c := &call{verb: verb, stmt: stmt, models: structs}
	if err := c.checkChain(); err != nil {
		return nil, err
	}
	return c, nil
}

// transact calls fn in the statement's transaction. If there is none, it begins one where needed.
func (c *call) transact(fn func(tx *gorm.DB) error) error {
	_, hasDeadline := c.stmt.Context.Deadline()
	if c.stmt.DefaultContextTimeout > 0 && !hasDeadline && c.verb != model.Load {
		ctx, cancel := context.WithTimeout(c.stmt.Context, c.stmt.DefaultContextTimeout)
		defer cancel()
		c.stmt.Context = ctx
	}
	// NewDB alone would keep our statement, and fn's tx.WithContext would bring it back.
	db := c.stmt.Session(&gorm.Session{NewDB: true, Initialized: true}).Session(&gorm.Session{NewDB: true})
	_, inTx := c.stmt.ConnPool.(gorm.TxCommitter)
	if inTx || !c.needsTx() {
		return fn(db)
	}
	return db.Transaction(func(tx *gorm.DB) error {
		c.stmt.ConnPool = tx.Statement.ConnPool
		return fn(tx)
	})
}

// needsTx reports whether the call is more than one statement. A hook that fails must undo the
// write, and a pool of the user's may set a role or a tenant as it begins a transaction.
func (c *call) needsTx() bool {
	pool := c.stmt.ConnPool
	prepared, ok := pool.(*gorm.PreparedStmtDB)
	if ok {
		pool = prepared.ConnPool
	}
	_, isPlain := pool.(*sql.DB)
	return !isPlain || c.verb == model.Load || c.hasHooks()
}

func (c *call) hasHooks() bool {
	s := c.stmt.Schema
	return s.BeforeSave || s.BeforeCreate || s.BeforeUpdate || s.BeforeDelete ||
		s.AfterSave || s.AfterCreate || s.AfterUpdate || s.AfterDelete
}

// write follows the order of GORM's callbacks.
func (c *call) write(opts []pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	var none pgtemp.WriteResult
	if err := c.checkCallbacks(); err != nil {
		return none, err
	}
	if err := c.runHooks(callbacks.BeforeCreate, callbacks.BeforeUpdate, callbacks.BeforeDelete); err != nil {
		return none, err
	}
	// A hook may have added a clause or filled an association.
	if err := c.checkChain(); err != nil {
		return none, err
	}
	if err := c.checkAssociations(); err != nil {
		return none, err
	}
	table, err := c.table()
	if err != nil {
		return none, err
	}
	if err := c.fill(table.Now); err != nil {
		return none, err
	}
	result, err := table.Write(c.stmt.Context, c.stmt.ConnPool, c.verb, opts)
	if err != nil {
		return none, c.translate(err)
	}
	return result, c.runHooks(callbacks.AfterCreate, callbacks.AfterUpdate, callbacks.AfterDelete)
}

// runHooks has GORM call the models' hooks, through whichever of its callbacks suits the verb.
func (c *call) runHooks(onCreate, onUpdate, onDelete func(*gorm.DB)) error {
	if !c.hasHooks() {
		return nil
	}
	switch c.verb {
	case model.Update:
		// GORM updates one model at a time, and Statement.Changed panics on a slice.
		for _, m := range c.models {
			c.stmt.Dest = m.Addr().Interface()
			c.stmt.Model = c.stmt.Dest
			c.stmt.ReflectValue = m
			onUpdate(c.stmt.DB)
		}
	case model.Delete:
		onDelete(c.stmt.DB)
	default:
		onCreate(c.stmt.DB)
	}
	return c.stmt.Error
}

// translate honours TranslateError. GORM's translator does not look inside a wrapped error.
func (c *call) translate(err error) error {
	translator, ok := c.stmt.Dialector.(gorm.ErrorTranslator)
	var serverErr *pgconn.PgError
	if !ok || !c.stmt.TranslateError || !errors.As(err, &serverErr) {
		return err
	}
	translated := translator.Translate(serverErr)
	if errors.Is(err, translated) {
		return err
	}
	return fmt.Errorf("%w (%w)", err, translated)
}
