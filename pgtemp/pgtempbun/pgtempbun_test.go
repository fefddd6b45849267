package pgtempbun_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempbun"
)

var errStop = errors.New("stop")

type audited struct {
	bun.BaseModel `bun:"table:users"`
	ID            int64 `bun:",pk"`
}

func (*audited) AfterInsert(context.Context, *bun.InsertQuery) error  { return nil }
func (*audited) BeforeUpdate(context.Context, *bun.UpdateQuery) error { return nil }
func (*audited) BeforeDelete(context.Context, *bun.DeleteQuery) error { return nil }

type meddling struct {
	bun.BaseModel `bun:"table:users"`
	ID            int64 `bun:",pk"`
}

func (*meddling) BeforeAppendModel(_ context.Context, query bun.Query) error {
	insert, ok := query.(*bun.InsertQuery)
	if !ok {
		return errStop
	}
	insert.Value("slug", "now()")
	return nil
}

type computed struct {
	bun.BaseModel `bun:"table:users"`
	Slug          bun.Safe
}

type tenanted struct {
	bun.BaseModel `bun:"table:?tenant.users"`
	Slug          string
}

type deletedByNumber struct {
	bun.BaseModel `bun:"table:users"`
	ID            int64 `bun:",pk"`
	Rank          int64 `bun:",soft_delete,nullzero"`
}

type deletedByZero struct {
	bun.BaseModel `bun:"table:users"`
	ID            int64     `bun:",pk"`
	DeletedAt     time.Time `bun:",soft_delete"`
}

type unencodable struct {
	bun.BaseModel `bun:"table:users"`
	Labels        map[string]func()
}

type wrappedDB struct{ *bun.DB }

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db := seed(t, open(t, false))
	before := dump(t, db)
	deleted := newUser(50, 0)
	deleted.DeletedAt = evening
	for name, err := range map[string]error{
		"audited.AfterInsert":        errOf(pgtempbun.Upsert(ctx, db, []audited{{ID: 50}})),
		"audited.BeforeUpdate":       errOf(pgtempbun.Update(ctx, db, []audited{{ID: 2}})),
		"audited.BeforeDelete":       errOf(pgtempbun.Delete(ctx, db, []audited{{ID: 2}})),
		"meddling.BeforeAppendModel": errOf(pgtempbun.Insert(ctx, db, []meddling{{ID: 50}})),
		`column "slug"`:              errOf(pgtempbun.Insert(ctx, db, []computed{{Slug: "'a' || 'b'"}})),
		"?tenant.users":              errOf(pgtempbun.Insert(ctx, db, []tenanted{{}})),
		"deletedByNumber.Rank":       errOf(pgtempbun.Delete(ctx, db, []deletedByNumber{{ID: 2}})),
		"deletedByZero.DeletedAt":    errOf(pgtempbun.Delete(ctx, db, []deletedByZero{{ID: 2}})),
		"deleted_at of row 1":        errOf(pgtempbun.Sync(ctx, db, []user{deleted}, pgtemp.Within("true"))),
		"wrappedDB":                  errOf(pgtempbun.Insert(ctx, wrappedDB{db}, []user{newUser(50, 0)})),
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			require.ErrorContains(t, err, name)
		})
	}
	require.NotContains(t, errOf(pgtempbun.Insert(ctx, db, []computed{{Slug: "lower('secret')"}})).Error(), "secret")
	require.ErrorIs(t, errOf(pgtempbun.Delete(ctx, db, []meddling{{ID: 2}})), errStop)
	require.ErrorContains(t, errOf(pgtempbun.Insert(ctx, db, []unencodable{{Labels: map[string]func(){"f": nil}}})), `row 1, column "labels"`)
	require.ErrorContains(t, errOf(pgtempbun.Insert(ctx, db, []*user{nil})), "row 1 is a nil pointer")
	require.ErrorContains(t, errOf(pgtempbun.Delete(ctx, db, []int{2})), "use package pgtempsql")
	require.Equal(t, before, dump(t, db))
}

func TestAWriteIsUndoneWithItsTransaction(t *testing.T) {
	t.Parallel()
	db := open(t, false)
	err := db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		require.NoError(t, errOf(pgtempbun.Insert(ctx, &tx, []user{newUser(1, 0)})))
		require.Len(t, dump(t, tx), 1)
		return errStop
	})
	require.ErrorIs(t, err, errStop)
	require.Empty(t, dump(t, db))
}

type note struct {
	bun.BaseModel `bun:"table:pg_temp.Notes"`
	ID            int64 `bun:",pk,autoincrement,identity"`
	Text          string
	DeletedAt     *time.Time `bun:",soft_delete"`
}

func TestATableInASchemaOnOneConnection(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	conn, err := open(t, false).Conn(ctx)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, errOf(conn.NewCreateTable().Model((*note)(nil)).Exec(ctx)))

	notes := []note{{Text: "kept"}, {Text: "deleted"}}
	require.NoError(t, errOf(pgtempbun.Insert(ctx, conn, notes)))
	require.NoError(t, errOf(pgtempbun.Delete(ctx, conn, notes[1:])))
	require.NotNil(t, notes[1].DeletedAt)

	var found []note
	require.NoError(t, conn.NewSelect().Model(&found).Scan(ctx))
	require.Equal(t, []note{{ID: 1, Text: "kept"}}, found)
}

func TestWithHoldsTheModelsAsTheirTableWould(t *testing.T) {
	for name, stdlib := range map[string]bool{"driver": false, "stdlib": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			db := open(t, stdlib)
			users := []user{newUser(6, 0), newUser(12, 0)}
			require.NoError(t, insert(ctx, db, &users))
			const fields = "SELECT (id, mail, tags, labels, title, score, photo, born, host, work_city, pg_typeof(mood))::text FROM "
			compare := func(db bun.IDB) error {
				return pgtempbun.With(ctx, db, users, func(tx bun.Tx, temp *pgtemp.Table) error {
					require.ElementsMatch(t, column(t, tx, fields+"users"), column(t, tx, fields+temp.SQL()))
					return errOf(tx.ExecContext(ctx, "UPDATE users SET rank = rank + 1 WHERE id IN (SELECT id FROM ?)", bun.Safe(temp.SQL())))
				})
			}
			require.NoError(t, compare(db))
			err := db.RunInTx(ctx, nil, func(_ context.Context, tx bun.Tx) error { return errors.Join(compare(tx), errStop) })
			require.EqualError(t, err, errStop.Error())
			require.Equal(t, []string{"7", "13"}, column(t, db, "SELECT rank::text FROM users ORDER BY id"), "only the first call commits")
		})
	}
}
