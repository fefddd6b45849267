package pgtempgorm_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempgorm"
)

// stored is how many users each case starts with. Their ids count from 1, and the first is deleted.
const stored = 12

// oracleCase is a call of a verb, and the call of GORM's that it must match.
type oracleCase struct {
	name  string
	verb  string
	chain func(*gorm.DB) *gorm.DB
	opts  []pgtemp.WriteOption
	// ids are those of the models, with 0 for one that the database is to choose.
	ids  []uint
	gorm func(db *gorm.DB, users []*user) error
	want pgtemp.WriteResult
}

func create(db *gorm.DB, users []*user) error { return db.Create(users).Error }
func save(db *gorm.DB, users []*user) error   { return db.Save(users).Error }
func remove(db *gorm.DB, users []*user) error { return db.Delete(users).Error }

func updateEach(db *gorm.DB, users []*user) (err error) {
	if len(db.Statement.Selects) == 0 {
		db = db.Select("*").Session(&gorm.Session{})
	}
	for _, u := range users {
		err = errors.Join(err, db.Updates(u).Error)
	}
	return err
}

func saveAndPrune(db *gorm.DB, users []*user) error {
	err := save(db, users)
	var ids []uint
	for _, u := range users {
		ids = append(ids, u.ID)
	}
	return errors.Join(err, db.Where("id NOT IN ? AND id <> 12", ids).Delete(&user{}).Error)
}

func selecting(fields ...string) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Select(fields) }
}

func omitting(fields ...string) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Omit(fields...) }
}

func skipHooks(db *gorm.DB) *gorm.DB { return db.Session(&gorm.Session{SkipHooks: true}) }

var (
	newIDs    = []uint{0, 0, 500, 0, 501, 0}
	mixedIDs  = []uint{1, 0, 2, 3, 500, 0, 6, 4}
	storedIDs = []uint{1, 2, 3, 4, 6, 500}
	within    = []pgtemp.WriteOption{pgtemp.Within("t.id <> $1", 12)}
	unscoped  = (*gorm.DB).Unscoped

	plainCases = []oracleCase{
		{"Insert", "Insert", nil, nil, newIDs, create, pgtemp.WriteResult{Inserted: 6}},
		{"Upsert", "Upsert", nil, nil, mixedIDs, save, pgtemp.WriteResult{Inserted: 3, Updated: 5}},
		{"Update", "Update", nil, nil, storedIDs, updateEach, pgtemp.WriteResult{Updated: 4, Skipped: 2}},
		{"Delete", "Delete", nil, nil, storedIDs, remove, pgtemp.WriteResult{Deleted: 4, Skipped: 2}},
		{"Sync", "Sync", nil, within, mixedIDs, saveAndPrune, pgtemp.WriteResult{Inserted: 3, Updated: 5, Deleted: 6}},
	}
	chainedCases = []oracleCase{
		{"Insert with Select", "Insert", selecting("Email", "Role"), nil, newIDs, create, pgtemp.WriteResult{Inserted: 6}},
		{"Insert with Omit", "Insert", omitting("Rank", "CreatedAt", "home_zip"), nil, newIDs, create, pgtemp.WriteResult{Inserted: 6}},
		{"Insert with SkipHooks", "Insert", skipHooks, nil, newIDs, create, pgtemp.WriteResult{Inserted: 6}},
		{"Upsert with Select", "Upsert", selecting("ID", "Email"), nil, mixedIDs, save, pgtemp.WriteResult{Inserted: 3, Updated: 5}},
		{"Upsert with Omit", "Upsert", omitting("UpdatedAt", "Nick"), nil, mixedIDs, save, pgtemp.WriteResult{Inserted: 3, Updated: 5}},
		{"Upsert with no id", "Upsert", omitting("ID"), nil, mixedIDs, save, pgtemp.WriteResult{Inserted: 8}},
		{"Upsert with UpdateOnly", "Upsert", nil, []pgtemp.WriteOption{pgtemp.UpdateOnly("rank")}, mixedIDs, func(db *gorm.DB, users []*user) error {
			return save(db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.AssignmentColumns([]string{"rank"})}), users)
		}, pgtemp.WriteResult{Inserted: 3, Updated: 5}},
		{"Update with Select", "Update", selecting("Role", "Origin"), nil, storedIDs, updateEach, pgtemp.WriteResult{Updated: 4, Skipped: 2}},
		{"Update with Omit", "Update", omitting("CreatedAt", "UpdatedAt"), nil, storedIDs, updateEach, pgtemp.WriteResult{Updated: 4, Skipped: 2}},
		{"Update with SkipHooks", "Update", skipHooks, nil, storedIDs, updateEach, pgtemp.WriteResult{Updated: 4, Skipped: 2}},
		{"Update unscoped", "Update", unscoped, nil, storedIDs, updateEach, pgtemp.WriteResult{Updated: 5, Skipped: 1}},
		{"Delete unscoped", "Delete", unscoped, nil, storedIDs, remove, pgtemp.WriteResult{Deleted: 5, Skipped: 1}},
		{"Sync unscoped", "Sync", unscoped, within, mixedIDs, saveAndPrune, pgtemp.WriteResult{Inserted: 3, Updated: 5, Deleted: 6}},
	}
)

func callVerb[T any](verb string, db *gorm.DB, models []T, opts ...pgtemp.WriteOption) (pgtemp.WriteResult, error) {
	return map[string]func(*gorm.DB, []T, ...pgtemp.WriteOption) (pgtemp.WriteResult, error){
		"Insert": pgtempgorm.Insert[T], "Upsert": pgtempgorm.Upsert[T], "Update": pgtempgorm.Update[T],
		"Delete": pgtempgorm.Delete[T], "Sync": pgtempgorm.Sync[T],
	}[verb](db, models, opts...)
}

// variant is the circumstances of a call.
type variant struct {
	setup
	inTx, pointers bool
	// padding is how many bytes to add to each model.
	padding int
}

func TestVerbsStoreWhatGORMStores(t *testing.T) {
	const pastArrays = 1 << 20 // a write of more than 4 MB goes through a temp table
	for name, v := range map[string]variant{
		"driver":                             {},
		"driver, transaction, pointers":      {inTx: true, pointers: true},
		"driver, PrepareStmt, large":         {setup: setup{prepare: true}, padding: pastArrays},
		"stdlib, pointers":                   {setup: setup{stdlib: true}, pointers: true},
		"stdlib, PrepareStmt":                {setup: setup{stdlib: true, prepare: true}},
		"stdlib, transaction, large":         {setup: setup{stdlib: true}, inTx: true, padding: pastArrays},
		"stdlib, PrepareStmt, a transaction": {setup: setup{stdlib: true, prepare: true}, inTx: true},
	} {
		t.Run(name, func(t *testing.T) { v.compare(t, plainCases) })
	}
}

func TestVerbsFollowTheChain(t *testing.T) { variant{}.compare(t, chainedCases) }

func (v variant) compare(t *testing.T, cases []oracleCase) {
	t.Parallel()
	ours := v.open(t)
	twin := setup{stdlib: true}.open(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			want := v.models(c)
			require.NoError(t, c.gorm(c.chained(seed(t, twin)), pointersTo(want)))

			got := v.models(c)
			var result pgtemp.WriteResult
			call := func(db *gorm.DB) (err error) {
				if v.pointers {
					result, err = callVerb(c.verb, c.chained(db), pointersTo(got), c.opts...)
				} else {
					result, err = callVerb(c.verb, c.chained(db), got, c.opts...)
				}
				return err
			}
			if v.inTx {
				require.NoError(t, seed(t, ours).Transaction(call))
			} else {
				require.NoError(t, call(seed(t, ours)))
			}

			require.Equal(t, dump(t, twin), dump(t, ours))
			require.Equal(t, summarize(want), summarize(got))
			require.Equal(t, c.want, result)
		})
	}
}

func (c oracleCase) chained(db *gorm.DB) *gorm.DB {
	if c.chain == nil {
		return db
	}
	return c.chain(db).Session(&gorm.Session{})
}

func (v variant) models(c oracleCase) []user {
	users := make([]user, len(c.ids))
	for i, id := range c.ids {
		users[i] = newUser(100+i, v.padding)
		users[i].ID = id
		if c.verb == "Update" {
			// Updates allocates a nil one midway, and so stores NULL for its first field and zeros for the rest.
			users[i].Work = &address{Zip: int32(i)}
		}
	}
	return users
}

// seed gives the table its first rows, as of the day before.
func seed(t *testing.T, db *gorm.DB) *gorm.DB {
	t.Helper()
	earlier := db.Session(&gorm.Session{NowFunc: func() time.Time { return clock.AddDate(0, 0, -1) }})
	require.NoError(t, earlier.Exec("TRUNCATE users RESTART IDENTITY").Error)
	users := make([]user, stored)
	for i := range users {
		users[i] = newUser(i+1, 0)
	}
	require.NoError(t, earlier.Create(&users).Error)
	require.NoError(t, earlier.Delete(&users[0]).Error)
	return db
}

func pointersTo(users []user) []*user {
	pointers := make([]*user, len(users))
	for i := range users {
		pointers[i] = &users[i]
	}
	return pointers
}

// summarize drops the padding, the embedded pointer that GORM allocates as it sets fields, and
// the note, which GORM does not clear when NULL was stored.
func summarize(users []user) []user {
	for i := range users {
		u := &users[i]
		u.Home.City = ""
		u.Note = ""
		if u.Work != nil && *u.Work == (address{}) {
			u.Work = nil
		}
	}
	return users
}
