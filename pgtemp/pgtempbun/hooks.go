package pgtempbun

import (
	"context"
	"reflect"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp/internal/model"
)

// The hooks that wrap a query of Bun's, or its scanning of the rows that an insert returns.
var (
	insertHooks = []string{"BeforeInsert", "AfterInsert", "BeforeScanRow", "AfterScanRow"}
	updateHooks = []string{"BeforeUpdate", "AfterUpdate"}
	deleteHooks = []string{"BeforeDelete", "AfterDelete"}

	refusedHooks = map[model.Verb][][]string{
		model.Insert: {insertHooks},
		model.Upsert: {insertHooks},
		model.Update: {updateHooks},
		model.Delete: {deleteHooks},
		model.Sync:   {insertHooks, deleteHooks},
	}
)

const withoutHook = "use Bun's own query, or a model without the hook"

// runHooks calls BeforeAppendModel for each model, and refuses the hooks that it cannot call.
func runHooks(ctx context.Context, db bun.IDB, verb model.Verb, table *schema.Table, models []reflect.Value) error {
	if err := checkHooks(verb, table); err != nil {
		return err
	}
	if !table.HasBeforeAppendModelHook() {
		return nil
	}
	blank := reflect.New(table.Type).Interface()
	query := standIn(db, verb, blank)
	for _, m := range models {
		hook := m.Addr().Interface().(bun.BeforeAppendModelHook)
		if err := hook.BeforeAppendModel(ctx, query); err != nil {
			return err
		}
	}
	// Its text would not do: that has the values, which may differ each time, as encrypted ones do.
	if !reflect.DeepEqual(query, standIn(db, verb, blank)) {
		return model.Refuse("the change that "+table.Type.Name()+".BeforeAppendModel makes to the query", withoutHook)
	}
	return nil
}

func checkHooks(verb model.Verb, table *schema.Table) error {
	methods := reflect.PointerTo(table.Type)
	for _, hooks := range refusedHooks[verb] {
		for _, name := range hooks {
			_, found := methods.MethodByName(name)
			if found {
				return model.Refuse("the hook "+table.Type.Name()+"."+name, withoutHook)
			}
		}
	}
	return nil
}

// standIn returns a query that is never run. A hook tells the verb by its type.
func standIn(db bun.IDB, verb model.Verb, blank any) bun.Query {
	switch verb {
	case model.Update:
		return db.NewUpdate().Model(blank)
	case model.Delete:
		return db.NewDelete().Model(blank)
	default:
		return db.NewInsert().Model(blank)
	}
}
