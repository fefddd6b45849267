package pgtempgorm

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/gorm"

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

// write follows the order of GORM's callbacks.
func (c *call) write(opts []pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	var none pgtemp.WriteResult
	if err := c.checkCallbacks(); err != nil {
		return none, err
	}
	if err := c.runBeforeHooks(); err != nil {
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
	return result, c.runAfterHooks()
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
