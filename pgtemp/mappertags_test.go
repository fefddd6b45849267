package pgtemp_test

import (
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// taggedAccount has a field Balance with another mapper's tag and no db tag.
type taggedAccount struct {
	ID      int64
	Name    string
	Balance int64 `gorm:"->"`
}

const accountsTable = "CREATE TABLE accounts (id int8 PRIMARY KEY, name text, balance int8); INSERT INTO accounts VALUES (0, 'old', 100)"

// requireUpsertRefused tries a zero row, whose key is that of the only account.
func requireUpsertRefused[T any](t *testing.T) {
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	defer db.Close()
	exec(t, conn, accountsTable)
	rows := make([]T, 1)
	for name, write := range map[string]func() (pgtemp.UpsertResult, error){
		"Upsert":    func() (pgtemp.UpsertResult, error) { return pgtemp.Upsert(ctx, conn, "accounts", rows) },
		"pointers":  func() (pgtemp.UpsertResult, error) { return pgtemp.Upsert(ctx, conn, "accounts", []*T{&rows[0]}) },
		"UpsertSeq": func() (pgtemp.UpsertResult, error) { return pgtemp.UpsertSeq(ctx, conn, "accounts", once(t, rows)) },
		"pgtempsql": func() (pgtemp.UpsertResult, error) { return pgtempsql.Upsert(ctx, db, "accounts", rows) },
		"UpdateOnly, which still inserts the field": func() (pgtemp.UpsertResult, error) {
			return pgtemp.Upsert(ctx, conn, "accounts", rows, pgtemp.UpdateOnly("name"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := write()
			require.ErrorContains(t, err, "Balance")
			require.ErrorContains(t, err, `db:"`)
			require.ErrorContains(t, err, "Columns")
			require.ErrorContains(t, err, "pgtempgorm or pgtempbun")
			require.Equal(t, "(0,old,100)", contents(t, conn, "accounts"))
		})
	}
}

func TestUpsertRefusesAFieldWithOnlyAnotherMappersTag(t *testing.T) {
	t.Parallel()
	type base struct {
		ID   int64
		Name string
	}
	t.Run("gorm, read-only", requireUpsertRefused[taggedAccount])
	t.Run("gorm, embedded", requireUpsertRefused[struct{ taggedAccount }])
	t.Run("gorm, ignored", requireUpsertRefused[struct {
		base
		Balance int64 `gorm:"-"`
	}])
	t.Run("gorm, another column", requireUpsertRefused[struct {
		base
		Balance int64 `gorm:"column:credit"`
	}])
	type credit struct {
		Balance int64 `json:"balance"`
	}
	t.Run("gorm, on the embedded struct", requireUpsertRefused[struct {
		base
		credit `gorm:"embedded;embeddedPrefix:credit_"`
	}])
	t.Run("bun", requireUpsertRefused[struct {
		base
		Balance int64 `bun:",soft_delete,nullzero"`
	}])
	t.Run("go-pg", requireUpsertRefused[struct {
		base
		Balance int64 `pg:"-"`
	}])
	t.Run("xorm", requireUpsertRefused[struct {
		base
		Balance int64 `json:"balance" xorm:"<-"`
	}])
}

func upsertGives[T any](row T, want string, opts ...pgtemp.UpsertOption) func(*testing.T) {
	return func(t *testing.T) {
		conn := connect(t)
		exec(t, conn, accountsTable)
		upsert(t, conn, "accounts", []T{row}, opts...)
		require.Equal(t, want, contents(t, conn, "accounts"))
	}
}

func TestUpsertTakesAnotherMappersFieldOnceItIsSettled(t *testing.T) {
	t.Parallel()
	type leftOut struct {
		ID      int64
		Name    string
		Balance int64 `db:"-" gorm:"->"`
	}
	type declared struct {
		ID      int64
		Name    string `json:"title"`
		Balance int64  `db:"balance" bun:"balance"`
	}
	type taggedKey struct {
		ID   int64 `gorm:"primaryKey"`
		Name string
	}
	row := taggedAccount{Name: "new", Balance: 5}
	t.Run("left out by its db tag", upsertGives(leftOut{Name: "new"}, "(0,new,100)"))
	t.Run("named by its db tag", upsertGives(declared{Name: "new", Balance: 5}, "(0,new,5)"))
	t.Run("left out by Columns", upsertGives(row, "(0,new,100)", pgtemp.Columns("name")))
	t.Run("named by Columns", upsertGives(row, "(0,old,5)", pgtemp.Columns("balance")))
	t.Run("named by Key", upsertGives(taggedKey{Name: "new"}, "(0,new,100)", pgtemp.Key("id")))
}

func TestLeasesAndQueryTakeAnotherMappersFields(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	rows := []taggedAccount{{1, "a", 5}}
	require.Equal(t, "(1,a,5)", contents(t, conn, loadRows(t, conn, rows).SQL()))
	require.NoError(t, pgtemp.With(ctx, conn, rows, func(tx pgx.Tx, table *pgtemp.Table) error {
		require.Equal(t, "(1,a,5)", contents(t, tx, table.SQL()))
		return nil
	}))
	balances, err := collect[int64](pgtemp.Query(ctx, conn, rows, "SELECT balance FROM "+pgtemp.Input))
	require.NoError(t, err)
	require.Equal(t, []int64{5}, balances)
}
