package pgtempbun_test

import (
	"context"
	"crypto/rand"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempbun"
)

// salted is stored differently each time, as an encrypted value is.
type salted string

func (s salted) Value() (driver.Value, error) { return string(s) + ":" + rand.Text(), nil }

type secretive struct {
	bun.BaseModel `bun:"table:users"`

	ID   int64 `bun:",pk"`
	Slug salted
}

func (s *secretive) BeforeAppendModel(context.Context, bun.Query) error {
	s.Slug = "hooked"
	return nil
}

func TestAValueThatVariesIsNotTakenForAHooksChange(t *testing.T) {
	t.Parallel()
	db := open(t, false)
	for _, verb := range []string{"Insert", "Update"} {
		t.Run(verb, func(t *testing.T) {
			require.NoError(t, errOf(callVerb(t.Context(), verb, db, []secretive{{ID: 1}})))
			require.Equal(t, []string{"hooked"}, column(t, db, "SELECT split_part(slug, ':', 1) FROM users"))
		})
	}
}

// scoped has no primary key, and a hook that changes its queries.
type scoped struct {
	bun.BaseModel `bun:"table:users"`

	Mail string
	Slug string
}

func (*scoped) BeforeAppendModel(_ context.Context, query bun.Query) error {
	switch query := query.(type) {
	case *bun.UpdateQuery:
		query.Value("slug", "now()")
	case *bun.DeleteQuery:
		query.Where("rank = ?", 1)
	}
	return nil
}

func TestAHooksChangeIsRefusedInAModelWithNoPrimaryKey(t *testing.T) {
	t.Parallel()
	db := open(t, false)
	models := []scoped{{Mail: "a"}}
	require.ErrorIs(t, errOf(pgtempbun.Update(t.Context(), db, models, pgtemp.Key("mail"))), errors.ErrUnsupported)
	require.ErrorIs(t, errOf(pgtempbun.Delete(t.Context(), db, models, pgtemp.Key("mail"))), errors.ErrUnsupported)
}
