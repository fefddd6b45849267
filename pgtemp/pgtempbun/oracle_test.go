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

// stored is how many users each case starts with. Their ids count from 1, and the first is deleted.
const stored = 12

// oracleCase is a call of a verb, and the query of Bun's that it must match.
type oracleCase struct {
	name string
	verb string
	opts []pgtemp.WriteOption
	// ids are those of the models, with 0 for one that the database is to choose.
	ids  []int64
	bun  func(ctx context.Context, db *bun.DB, users *[]user) error
	want pgtemp.WriteResult
}

func insert(ctx context.Context, db *bun.DB, users *[]user) error {
	return errOf(db.NewInsert().Model(users).Exec(ctx))
}

func upsert(ctx context.Context, db *bun.DB, users *[]user) error {
	return errOf(db.NewInsert().Model(users).On("CONFLICT (id) DO UPDATE").Exec(ctx))
}

func missing(db *bun.DB, users []user) *bun.DeleteQuery {
	ids := []int64{12}
	for _, u := range users {
		ids = append(ids, u.ID)
	}
	return db.NewDelete().Model((*user)(nil)).Where("id NOT IN (?)", bun.List(ids))
}

var (
	newIDs    = []int64{0, 0, 500, 0, 501, 0}
	mixedIDs  = []int64{1, 0, 2, 3, 500, 0, 6, 4}
	storedIDs = []int64{1, 2, 3, 4, 6, 500}
	within    = pgtemp.Within("t.id <> $1", 12)
	unscoped  = pgtempbun.Unscoped()

	oracleCases = []oracleCase{
		{"Insert", "Insert", nil, newIDs, insert, pgtemp.WriteResult{Inserted: 6}},
		{"Upsert", "Upsert", nil, mixedIDs, upsert, pgtemp.WriteResult{Inserted: 3, Updated: 5}},
		{"Update", "Update", nil, storedIDs, func(ctx context.Context, db *bun.DB, users *[]user) error {
			return errOf(db.NewUpdate().Model(users).Bulk().Exec(ctx))
		}, pgtemp.WriteResult{Updated: 4, Skipped: 2}},
		{"Update unscoped", "Update", []pgtemp.WriteOption{unscoped}, storedIDs, func(ctx context.Context, db *bun.DB, users *[]user) error {
			return errOf(db.NewUpdate().Model(users).Bulk().WhereAllWithDeleted().Exec(ctx))
		}, pgtemp.WriteResult{Updated: 5, Skipped: 1}},
		{"Delete", "Delete", nil, storedIDs, func(ctx context.Context, db *bun.DB, users *[]user) error {
			return errOf(db.NewDelete().Model(users).WherePK().Exec(ctx))
		}, pgtemp.WriteResult{Deleted: 4, Skipped: 2}},
		{"Delete unscoped", "Delete", []pgtemp.WriteOption{unscoped}, storedIDs, func(ctx context.Context, db *bun.DB, users *[]user) error {
			return errOf(db.NewDelete().Model(users).WherePK().ForceDelete().Exec(ctx))
		}, pgtemp.WriteResult{Deleted: 5, Skipped: 1}},
		{"Sync", "Sync", []pgtemp.WriteOption{within}, mixedIDs, func(ctx context.Context, db *bun.DB, users *[]user) error {
			return errors.Join(upsert(ctx, db, users), errOf(missing(db, *users).Exec(ctx)))
		}, pgtemp.WriteResult{Inserted: 3, Updated: 5, Deleted: 6}},
		{"Sync unscoped", "Sync", []pgtemp.WriteOption{within, unscoped}, mixedIDs, func(ctx context.Context, db *bun.DB, users *[]user) error {
			return errors.Join(upsert(ctx, db, users), errOf(missing(db, *users).ForceDelete().Exec(ctx)))
		}, pgtemp.WriteResult{Inserted: 3, Updated: 5, Deleted: 6}},
	}
)

func callVerb[T any](ctx context.Context, verb string, db bun.IDB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return map[string]func(context.Context, bun.IDB, []T, ...pgtemp.WriteOption) (pgtemp.WriteResult, error){
		"Insert": pgtempbun.Insert[T], "Upsert": pgtempbun.Upsert[T], "Update": pgtempbun.Update[T],
		"Delete": pgtempbun.Delete[T], "Sync": pgtempbun.Sync[T],
	}[verb](ctx, db, models, opts...)
}

// variant is the circumstances of a call.
type variant struct {
	stdlib, inTx, pointers bool
	// padding is how many bytes to add to each model.
	padding int
}

func TestVerbsStoreWhatBunStores(t *testing.T) {
	const pastArrays = 1 << 20 // a write of more than 4 MB goes through a temp table
	for name, v := range map[string]variant{
		"driver":                        {},
		"driver, transaction, pointers": {inTx: true, pointers: true},
		"driver, large":                 {padding: pastArrays},
		"stdlib, pointers":              {stdlib: true, pointers: true},
		"stdlib, transaction, large":    {stdlib: true, inTx: true, padding: pastArrays},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ours := open(t, v.stdlib)
			twin := open(t, true)
			for _, c := range oracleCases {
				t.Run(c.name, func(t *testing.T) { v.compare(t, c, seed(t, ours), seed(t, twin)) })
			}
		})
	}
}

func (v variant) compare(t *testing.T, c oracleCase, ours, twin *bun.DB) {
	want := v.models(c.ids)
	require.NoError(t, c.bun(t.Context(), twin, &want))

	got := v.models(c.ids)
	var result pgtemp.WriteResult
	call := func(db bun.IDB) (err error) {
		if v.pointers {
			result, err = callVerb(t.Context(), c.verb, db, pointersTo(got), c.opts...)
		} else {
			result, err = callVerb(t.Context(), c.verb, db, got, c.opts...)
		}
		return err
	}
	if v.inTx {
		require.NoError(t, ours.RunInTx(t.Context(), nil, func(_ context.Context, tx bun.Tx) error { return call(tx) }))
	} else {
		require.NoError(t, call(ours))
	}

	require.Equal(t, dump(t, twin), dump(t, ours))
	require.Equal(t, summarize(want), summarize(got))
	require.Equal(t, c.want, result)
}

func (v variant) models(ids []int64) []user {
	users := make([]user, len(ids))
	for i, id := range ids {
		users[i] = newUser(100+i, v.padding)
		users[i].ID = id
	}
	return users
}

// seed gives the table its first rows.
func seed(t *testing.T, db *bun.DB) *bun.DB {
	t.Helper()
	require.NoError(t, errOf(db.ExecContext(t.Context(), "TRUNCATE users RESTART IDENTITY")))
	users := make([]user, stored)
	for i := range users {
		users[i] = newUser(i+1, 0)
	}
	users[0].DeletedAt = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	require.NoError(t, insert(t.Context(), db, &users))
	return db
}

func pointersTo(users []user) []*user {
	pointers := make([]*user, len(users))
	for i := range users {
		pointers[i] = &users[i]
	}
	return pointers
}

// summarize drops the padding and the time zone, and keeps of a deletion only that it is recent.
func summarize(users []user) []user {
	for i := range users {
		u := &users[i]
		u.Home.City = ""
		u.CreatedAt = u.CreatedAt.UTC()
		if time.Since(u.DeletedAt) < time.Hour {
			u.DeletedAt = evening
		}
	}
	return users
}
