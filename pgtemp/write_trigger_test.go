package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestSyncLosesNoRowToATriggerThatChangesKeys(t *testing.T) {
	t.Parallel()
	type member struct{ Email, Name string }
	for name, test := range map[string]struct {
		ddl     string
		opts    []pgtemp.WriteOption
		refused bool
	}{
		"updated":             {},
		"unchanged":           {opts: []pgtemp.WriteOption{pgtemp.SkipUnchanged()}, refused: true},
		"conflicts skipped":   {opts: []pgtemp.WriteOption{pgtemp.SkipConflicts()}, refused: true},
		"marked":              {opts: []pgtemp.WriteOption{pgtemp.SkipUnchanged(), pgtemp.SoftDelete("gone")}, refused: true},
		"second unique index": {ddl: "CREATE UNIQUE INDEX ON members (name)", refused: true},
		"deferrable key":      {ddl: "ALTER TABLE members ADD UNIQUE (email) DEFERRABLE", refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := connect(t)
			exec(t, conn, `CREATE TABLE members (id serial PRIMARY KEY, email text UNIQUE, name text, gone date);
				CREATE FUNCTION lower_email() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.email := lower(NEW.email); RETURN NEW; END';
				CREATE TRIGGER lower_email BEFORE INSERT ON members FOR EACH ROW EXECUTE FUNCTION lower_email();
				INSERT INTO members (email, name) VALUES ('ann@x', 'Ann'), ('bo@x', 'Bo');`+test.ddl)
			opts := append([]pgtemp.WriteOption{pgtemp.Key("email"), pgtemp.Within("true")}, test.opts...)
			const live = "SELECT id FROM members WHERE gone IS NULL ORDER BY id"

			_, err := pgtemp.Sync(ctx, conn, "members", []member{{"Ann@x", "Ann"}, {"bo@x", "Bo"}}, opts...)
			if test.refused {
				require.ErrorContains(t, err, "trigger has changed a row's key")
			} else {
				require.NoError(t, err)
			}
			require.Equal(t, []int{1, 2}, column[int](t, conn, live))

			result, err := pgtemp.Sync(ctx, conn, "members", []member{{"ann@x", "Ann"}, {"Cy@x", "Cy"}}, opts...)
			require.NoError(t, err, "a new row's key may change")
			require.EqualValues(t, 1, result.Inserted)
			require.EqualValues(t, 1, result.Deleted)
		})
	}
}
