package pgtempgorm_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempgorm"
)

type account struct {
	ID       uint
	Name     string
	Password string
}

func (a *account) BeforeUpdate(tx *gorm.DB) error {
	if a.Password == "" {
		tx.Statement.Omit("Password")
	}
	return nil
}

func TestAnUpdateHookMustChooseTheSameColumnsForEveryModel(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Migrator().CreateTable(&account{}))
	require.NoError(t, db.Create([]account{{1, "a", "old"}, {2, "b", "old"}}).Error)
	const all = "SELECT a::text FROM accounts a ORDER BY id"

	err := errOf(pgtempgorm.Update(db, []account{{1, "c", ""}, {2, "d", "new"}}))
	require.ErrorIs(t, err, errors.ErrUnsupported)
	require.ErrorContains(t, err, "row 2")
	require.Equal(t, []string{"(1,a,old)", "(2,b,old)"}, column(t, db, all))

	require.NoError(t, errOf(pgtempgorm.Update(db, []account{{1, "c", ""}, {2, "d", ""}})))
	require.Equal(t, []string{"(1,c,old)", "(2,d,old)"}, column(t, db, all))
}

type country struct{ ID uint }

type place struct {
	CountryID *uint
	Country   *country
}

type parcel struct {
	ID   uint
	From place `gorm:"embedded;embeddedPrefix:from_"`
	To   place `gorm:"embedded;embeddedPrefix:to_"`
}

func TestAssociationsOfOneNameInTwoEmbeddedStructsAreBothRefused(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Exec("CREATE TABLE parcels (id serial, from_country_id int, to_country_id int)").Error)
	abroad := place{Country: &country{ID: 1}}
	require.ErrorIs(t, errOf(pgtempgorm.Insert(db, []parcel{{From: abroad}})), errors.ErrUnsupported)
	require.ErrorIs(t, errOf(pgtempgorm.Insert(db, []parcel{{To: abroad}})), errors.ErrUnsupported)
}

type invite struct {
	Team string  `gorm:"primaryKey"`
	ID   int64   `gorm:"primaryKey;autoIncrement"`
	Code *string `gorm:"type:uuid"`
}

// AfterSave writes through the hook's own handle.
func (i *invite) AfterSave(tx *gorm.DB) error {
	return tx.Exec("INSERT INTO audit VALUES (?)", i.ID).Error
}

const inviteTables = `CREATE TABLE audit (id int8);
	CREATE TABLE invites (team text, id bigserial, code uuid UNIQUE DEFAULT gen_random_uuid(), PRIMARY KEY (team, id))`

func TestANilIsStoredWhereOnlyTheTableHasADefault(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Exec(inviteTables).Error)
	for _, verb := range []string{"Insert", "Upsert", "Update"} {
		t.Run(verb, func(t *testing.T) {
			require.NoError(t, db.Exec("UPDATE invites SET code = DEFAULT").Error)
			require.NoError(t, errOf(callVerb(verb, db, []invite{{Team: "red", ID: 1}})))
			require.Equal(t, []string{"(red,1,)"}, column(t, db, "SELECT i::text FROM invites i"))
		})
	}
}

func TestANestedTransactionUndoesAWriteAndThatOfItsHooks(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Exec(inviteTables).Error)
	kept := []*invite{{Team: "red"}}
	require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
		err := tx.Transaction(func(inner *gorm.DB) error {
			return errors.Join(errOf(pgtempgorm.Upsert(inner, []*invite{{Team: "blue"}})), errGuarded)
		})
		require.EqualError(t, err, errGuarded.Error())
		return errOf(pgtempgorm.Upsert(tx, kept))
	}))
	require.EqualValues(t, 2, kept[0].ID)
	require.Equal(t, []string{"red 2"}, column(t, db, "SELECT concat(team, ' ', id) FROM invites FULL JOIN audit USING (id)"))
}

type order struct{ ID uint }

func (order) TableName() string { return `"order"` }

func TestATableNameMayBringItsOwnQuotes(t *testing.T) {
	t.Parallel()
	db := setup{}.open(t)
	require.NoError(t, db.Exec(`CREATE TABLE "order" (id serial)`).Error)
	require.NoError(t, db.Create(&order{}).Error)
	require.NoError(t, errOf(pgtempgorm.Insert(db, []order{{}})))
	require.Equal(t, []string{"1", "2"}, column(t, db, `SELECT id::text FROM "order" ORDER BY id`))
}
