package pgtempgorm_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempgorm"
)

type point struct{}

func (point) GormDataType() string                            { return "text" }
func (point) GormValue(context.Context, *gorm.DB) clause.Expr { return gorm.Expr("point(?, ?)", 1, 2) }

type located struct {
	ID   uint
	Slug point
}

type oddlyDeleted struct {
	ID        uint
	DeletedAt gorm.DeletedAt `gorm:"zeroValue:1970-01-01 00:00:01"`
}

type guarded struct{ ID uint }

var errGuarded = errors.New("guarded")

func (*guarded) BeforeDelete(*gorm.DB) error { return errGuarded }
func (*guarded) AfterCreate(*gorm.DB) error  { return errGuarded }

type conflicting struct{ ID uint }

func (*conflicting) BeforeCreate(tx *gorm.DB) error {
	tx.Statement.AddClause(clause.OnConflict{DoNothing: true})
	return nil
}

func errOf(_ pgtemp.WriteResult, err error) error { return err }

func TestWhatCannotBeHonouredIsRefusedByName(t *testing.T) {
	t.Parallel()
	db := seed(t, setup{}.open(t))
	before := dump(t, db)
	upsert := func(db *gorm.DB) error { return errOf(pgtempgorm.Upsert(db, []user{{Email: "new"}})) }
	users := db.Table("users").Session(&gorm.Session{})
	all := pgtemp.Within("true")
	deleted := user{Model: gorm.Model{DeletedAt: gorm.DeletedAt{Time: clock, Valid: true}}}
	for name, err := range map[string]error{
		"WHERE":        upsert(db.Where("rank = 1")),
		"LIMIT":        upsert(db.Limit(1)),
		"db.Joins":     upsert(db.Joins("Pets")),
		"db.Raw":       upsert(db.Raw("SELECT 1")),
		"db.Scopes":    upsert(db.Scopes(unscoped)),
		"db.Model":     upsert(db.Model(&user{})),
		"DryRun":       upsert(db.Session(&gorm.Session{DryRun: true})),
		"users AS u":   upsert(db.Table("users AS u")),
		"ON CONFLICT":  errOf(pgtempgorm.Insert(users, []conflicting{{}})),
		"user.Pets":    errOf(pgtempgorm.Insert(db, []user{{}, {Pets: []pet{{}}}})),
		"Select":       errOf(pgtempgorm.Delete(db.Select(clause.Associations), []user{{Model: gorm.Model{ID: 2}}})),
		"point(?, ?)":  errOf(pgtempgorm.Insert(users, []located{{}})),
		"zeroValue":    errOf(pgtempgorm.Delete(users, []oddlyDeleted{{ID: 2}})),
		"BeforeDelete": errOf(pgtempgorm.Sync(users, []guarded{{ID: 2}}, all)),
		"deleted_at":   errOf(pgtempgorm.Sync(db, []user{deleted}, all)),
	} {
		t.Run(name, func(t *testing.T) {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			require.ErrorContains(t, err, name)
		})
	}
	require.ErrorContains(t, errOf(pgtempgorm.Insert(db, []*user{{}, nil})), "row 2 is a nil pointer")
	require.ErrorContains(t, errOf(pgtempgorm.Delete(db, []int{2})), "use package pgtempsql")
	require.ErrorContains(t, errOf(pgtempgorm.Insert(db, []user{{}}, pgtemp.Returning("scratch"))), "no readable field")
	require.Equal(t, before, dump(t, db))
}

func TestPluginCallbacksAreRefusedUntilSkipped(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Callback().Create().Before("gorm:create").Register("tenant:set", func(*gorm.DB) {}))
	require.ErrorContains(t, errOf(pgtempgorm.Insert(db, []user{{}})), `"tenant:set"`)
	require.Empty(t, dump(t, db))

	err := pgtempgorm.SkipCallbacks(db).Transaction(func(tx *gorm.DB) error { return errOf(pgtempgorm.Insert(tx, []user{{}})) })
	require.NoError(t, err)
	require.Len(t, dump(t, db), 1)
}

func TestOmittedAssociationsAreLeftAlone(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, errOf(pgtempgorm.Insert(db.Omit(clause.Associations), []user{{Pets: []pet{{}}}})))
	require.Len(t, dump(t, db), 1)
}

func TestAFailureLeavesNothingWritten(t *testing.T) {
	t.Parallel()
	db := seed(t, setup{}.open(t))
	before := dump(t, db)
	t.Run("in a hook before", func(t *testing.T) {
		require.ErrorIs(t, errOf(pgtempgorm.Delete(db.Table("users"), []guarded{{ID: 2}})), errGuarded)
	})
	t.Run("in a hook after", func(t *testing.T) {
		require.ErrorIs(t, errOf(pgtempgorm.Insert(db.Table("users"), []guarded{{}})), errGuarded)
	})
	t.Run("later in the transaction", func(t *testing.T) {
		err := db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, errOf(pgtempgorm.Insert(tx, []user{{}})))
			require.Len(t, dump(t, tx), stored+1)
			return errGuarded
		})
		require.ErrorIs(t, err, errGuarded)
	})
	t.Run("of the context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, errOf(pgtempgorm.Insert(db.WithContext(ctx), []user{{}})), context.Canceled)
	})
	t.Run("that GORM translates", func(t *testing.T) {
		translating := db.Session(&gorm.Session{})
		translating.TranslateError = true
		require.ErrorIs(t, errOf(pgtempgorm.Insert(translating, []user{newUser(2, 0)})), gorm.ErrDuplicatedKey)
	})
	require.Equal(t, before, dump(t, db))
}

func TestUpsertByANaturalKeyFindsTheIDs(t *testing.T) {
	t.Parallel()
	db := seed(t, setup{}.open(t))
	users := []user{newUser(7, 0), newUser(50, 0), newUser(5, 0)}
	users[2].Role = "changed"
	result, err := pgtempgorm.Upsert(db, users, pgtemp.Key("mail"), pgtemp.SkipUnchanged())
	require.NoError(t, err)
	require.Equal(t, pgtemp.WriteResult{Inserted: 1, Updated: 1, Skipped: 1}, result, "a new updated_at alone is no change")
	require.Equal(t, []uint{7, stored + 1, 5}, []uint{users[0].ID, users[1].ID, users[2].ID})
}

// tenantPool makes a setting in each transaction.
type tenantPool struct{ gorm.ConnPool }

func (p tenantPool) BeginTx(ctx context.Context, opts *sql.TxOptions) (gorm.ConnPool, error) {
	tx, err := p.ConnPool.(*sql.DB).BeginTx(ctx, opts)
	if err != nil {
		return nil, err
	}
	_, err = tx.ExecContext(ctx, "SET LOCAL app.tenant = 'acme'")
	return tx, err
}

type ticket struct {
	ID     string `gorm:"type:uuid;default:gen_random_uuid()"`
	Tenant string `gorm:"default:current_setting('app.tenant', true)"`
}

func TestAModelWithNoHooksGoesThroughAnyPool(t *testing.T) {
	for name, prepare := range map[string]bool{"plain": false, "PrepareStmt": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := setup{stdlib: true, prepare: prepare}.open(t)
			require.NoError(t, db.Migrator().CreateTable(&ticket{}))
			sqlDB, err := db.DB()
			require.NoError(t, err)
			scoped, err := gorm.Open(postgres.New(postgres.Config{Conn: tenantPool{sqlDB}}), &gorm.Config{PrepareStmt: prepare, DisableAutomaticPing: true})
			require.NoError(t, err)

			tickets := make([]ticket, 2)
			require.NoError(t, errOf(pgtempgorm.Upsert(db, tickets[:1])))
			require.NoError(t, errOf(pgtempgorm.Upsert(scoped, tickets[1:])))
			require.Equal(t, []string{" " + tickets[0].ID, "acme " + tickets[1].ID},
				column(t, db, "SELECT concat(tenant, ' ', id) FROM tickets ORDER BY tenant NULLS FIRST"))
			require.Equal(t, "acme", tickets[1].Tenant)
		})
	}
}

func TestNoModelsWriteNothing(t *testing.T) {
	t.Parallel()
	db := seed(t, setup{}.open(t))
	for _, verb := range []string{"Insert", "Upsert", "Update", "Delete"} {
		t.Run(verb, func(t *testing.T) {
			result, err := callVerb(verb, db, []user(nil))
			require.NoError(t, err)
			require.Zero(t, result)
		})
	}
	require.ErrorIs(t, errOf(pgtempgorm.Sync(db, []user{}, pgtemp.Within("true"))), pgtemp.ErrEmptyFeed)
}

type membership struct {
	UserID  uint `gorm:"primaryKey"`
	GroupID uint `gorm:"primaryKey"`
}

func TestAModelThatIsAllKey(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Migrator().CreateTable(&membership{}))
	require.NoError(t, errOf(pgtempgorm.Insert(db, []membership{{1, 1}, {1, 2}})))
	result, err := pgtempgorm.Sync(db, []membership{{1, 2}, {1, 0}}, pgtemp.Within("t.user_id = $1", 1))
	require.NoError(t, err)
	require.Equal(t, pgtemp.WriteResult{Inserted: 1, Deleted: 1, Skipped: 1}, result)
	require.Equal(t, []string{"0", "2"}, column(t, db, "SELECT group_id::text FROM memberships ORDER BY 1"))
}

func TestOptionsGoWithTheModelsRules(t *testing.T) {
	t.Parallel()
	db := seed(t, setup{}.open(t))
	withID := func(ids ...uint) []user { return variant{}.models(oracleCase{ids: ids}) }
	t.Run("Columns", func(t *testing.T) {
		require.NoError(t, errOf(pgtempgorm.Upsert(db, withID(2), pgtemp.Columns("role"))))
		require.Equal(t, []string{"User2@example.com"}, column(t, db, "SELECT mail FROM users WHERE id = 2"))
	})
	t.Run("SkipConflicts", func(t *testing.T) {
		users := withID(3, 0)
		result, err := pgtempgorm.Upsert(db, users, pgtemp.SkipConflicts())
		require.NoError(t, err)
		require.Equal(t, pgtemp.WriteResult{Inserted: 1, Skipped: 1}, result)
		require.EqualValues(t, stored+1, users[1].ID)
	})
	t.Run("Set and Returning", func(t *testing.T) {
		users := withID(4)
		require.NoError(t, errOf(pgtempgorm.Update(db, users, pgtemp.Set("rank", "t.rank + $1", 5), pgtemp.Returning("rank"))))
		require.Equal(t, 9, users[0].Rank)
	})
	t.Run("Where", func(t *testing.T) {
		result, err := pgtempgorm.Delete(db, withID(6, 7), pgtemp.Where("excluded.home_zip > $1", 100))
		require.NoError(t, err)
		require.Equal(t, pgtemp.WriteResult{Deleted: 1, Skipped: 1}, result)
	})
}

type gadget struct {
	ID       uint
	MadeAt   time.Time
	PartName string
}

type named struct{ PartName string }

func (named) TableName() string { return "Odd-Name" }

func TestTheTableIsGORMs(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	other := column(t, setup{}.open(t), "SELECT current_schema()")[0]
	prefixed, err := gorm.Open(db.Dialector, &gorm.Config{NamingStrategy: schema.NamingStrategy{TablePrefix: other + ".app_", NoLowerCase: true}})
	require.NoError(t, err)
	for name, db := range map[string]*gorm.DB{
		"Table":               db.Table("things"),
		"Table with a schema": db.Table(other + ".things"),
		"naming strategy":     prefixed,
	} {
		t.Run(name, func(t *testing.T) {
			db := db.Session(&gorm.Session{})
			require.NoError(t, db.Migrator().CreateTable(&gadget{}))
			require.NoError(t, errOf(pgtempgorm.Insert(db, []gadget{{PartName: name}})))
			var found []gadget
			require.NoError(t, db.Find(&found).Error)
			require.Len(t, found, 1)
			require.Equal(t, name, found[0].PartName)
		})
	}
	t.Run("TableName", func(t *testing.T) {
		require.NoError(t, db.Migrator().CreateTable(&named{}))
		require.NoError(t, errOf(pgtempgorm.Insert(db, []named{{"x"}})))
		require.Equal(t, []string{"x"}, column(t, db, `SELECT part_name FROM "Odd-Name"`))
	})
}

func TestWithHoldsTheModelsAsTheirTableWould(t *testing.T) {
	for name, s := range map[string]setup{"driver": {}, "stdlib": {stdlib: true}, "PrepareStmt": {stdlib: true, prepare: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := s.open(t)
			users := []user{newUser(6, 0), newUser(12, 0)}
			require.NoError(t, db.Create(&users).Error)
			const fields = "SELECT (id, updated_at, mail, tags, settings, mood, score, photo, work_city, pg_typeof(mood))::text FROM "
			compare := func(db *gorm.DB) error {
				return pgtempgorm.With(db, users, func(tx *gorm.DB, temp *pgtemp.Table) error {
					require.ElementsMatch(t, column(t, tx, fields+"users"), column(t, tx, fields+temp.SQL()))
					require.Nil(t, tx.WithContext(t.Context()).Statement.Model, "nothing of the load is chained to tx")
					return tx.Exec("UPDATE users SET rank = rank + 1 WHERE id IN (SELECT id FROM " + temp.SQL() + ")").Error
				})
			}
			require.NoError(t, compare(db))
			err := db.Transaction(func(tx *gorm.DB) error { return errors.Join(compare(tx), errGuarded) })
			require.EqualError(t, err, errGuarded.Error())
			require.Equal(t, []string{"7", "13"}, column(t, db, "SELECT rank::text FROM users ORDER BY id"), "only the first call commits")
		})
	}
}
