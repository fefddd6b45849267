package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestSyncLosesNoRowToATriggerThatIsNewOrOnAnotherTable(t *testing.T) {
	t.Parallel()
	type member struct{ Email, Name string }
	const columns = "(email text PRIMARY KEY, name text)"
	for name, ddl := range map[string]string{
		"the table": "CREATE TABLE members " + columns,
		"a partition of a partition": "CREATE TABLE members " + columns + ` PARTITION BY RANGE (email);
			CREATE TABLE middle PARTITION OF members DEFAULT PARTITION BY RANGE (email);
			CREATE TABLE stored PARTITION OF middle DEFAULT`,
		"the table of a view": "CREATE TABLE stored " + columns + "; CREATE VIEW members AS TABLE stored",
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectWith(t, ddl)
			opts := []pgtemp.WriteOption{pgtemp.Key("email"), pgtemp.Within("true"), pgtemp.SkipUnchanged()}
			mustWrite(t, "Sync", conn, "members", []member{{"ann@x", "Ann"}, {"bo@x", "Bo"}}, opts...)
			stored := value[string](t, conn, "SELECT coalesce(to_regclass('stored'), 'members')::text")
			exec(t, conn, `CREATE FUNCTION lower_email() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.email := lower(NEW.email); RETURN NEW; END';
				CREATE TRIGGER lower_email BEFORE INSERT ON `+stored+" FOR EACH ROW EXECUTE FUNCTION lower_email()")

			_, err := pgtemp.Sync(ctx, conn, "members", []member{{"Ann@x", "Ann"}, {"bo@x", "Bo"}}, opts...)
			require.ErrorContains(t, err, "trigger has changed a row's key")
			require.Equal(t, "(ann@x,Ann) (bo@x,Bo)", contents(t, conn, "members"))

			result := mustWrite(t, "Sync", conn, "members", []member{{"ann@x", "Ann"}, {"Cy@x", "Cy"}}, opts...)
			require.Equal(t, writeCounts{Inserted: 1, Deleted: 1, Skipped: 1}, result)
		})
	}
}

func TestUpsertFindsARepeatedKeyThatANewTriggerHides(t *testing.T) {
	conn := connectWith(t, "CREATE TABLE p (id int8 PRIMARY KEY, name text)")
	mustWrite(t, "Upsert", conn, "p", []product{{1, "same"}})
	exec(t, conn, "CREATE TRIGGER quiet BEFORE UPDATE ON p FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
	_, err := pgtemp.Upsert(ctx, conn, "p", []product{{1, "same"}, {1, "same"}})
	require.ErrorIs(t, err, pgtemp.ErrRepeatedKey)
}
