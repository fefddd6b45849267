package pgtemp_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestSyncComparesKeysAsTheIndexDoes(t *testing.T) {
	t.Parallel()
	conn := connectTo(t, ownServer(t).URL()) // a database has each extension once
	exec(t, conn, `CREATE SCHEMA off_the_path; CREATE EXTENSION citext SCHEMA off_the_path;
		CREATE DOMAIN code AS varchar(3); CREATE DOMAIN sku AS code; CREATE DOMAIN email AS off_the_path.citext`)
	for name, test := range map[string]struct{ column, stored, given string }{
		"spaces past the limit":         {"varchar(3) PRIMARY KEY", "abc", "abc  "},
		"the same in a nested domain":   {"sku UNIQUE", "abc", "abc  "},
		"the same in an array":          {"varchar(3)[] PRIMARY KEY", "{abc}", `{"abc  "}`},
		"citext off the search path":    {"off_the_path.citext PRIMARY KEY", "abc", "ABC"},
		"a domain over it":              {"email UNIQUE", "abc", "ABC"},
		"a deferrable key of that type": {"off_the_path.citext UNIQUE DEFERRABLE", "abc", "ABC"},
	} {
		t.Run(name, func(t *testing.T) {
			tx := begin(t, conn)
			exec(t, tx, "CREATE TABLE p (id serial, name "+test.column+"); INSERT INTO p (name) VALUES ('"+test.stored+"')")
			opts := []pgtemp.WriteOption{pgtemp.Key("name"), pgtemp.Within("true")}
			require.Equal(t, writeCounts{Skipped: 1}, mustWrite(t, "Sync", tx, "p", []string{test.given}, opts...))

			rows := []product{{Name: test.given}}
			mustWrite(t, "Sync", tx, "p", rows, append(opts, pgtemp.Returning("id"))...)
			require.EqualValues(t, 1, rows[0].ID)
		})
	}
}

func TestSyncLosesNoRowToATriggerNewerThanItsSnapshot(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	other := plain(t, url)
	exec(t, other, "CREATE FUNCTION lower_name() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name := lower(NEW.name); RETURN NEW; END'")
	for _, level := range []pgx.TxIsoLevel{pgx.RepeatableRead, pgx.Serializable} {
		t.Run(string(level), func(t *testing.T) {
			exec(t, other, "DROP TABLE IF EXISTS p; CREATE TABLE p (name text PRIMARY KEY)")
			mustWrite(t, "Sync", conn, "p", []string{"a"}, pgtemp.Within("true"))
			err := pgtemp.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
				exec(t, tx, "SELECT 1")
				exec(t, other, "CREATE TRIGGER lower_name BEFORE INSERT ON p FOR EACH ROW EXECUTE FUNCTION lower_name()")
				_, err := pgtemp.Sync(ctx, tx, "p", []string{"A"}, pgtemp.Within("true"))
				return err
			})
			require.ErrorContains(t, err, "trigger has changed a row's key")
			require.Equal(t, "(a)", contents(t, conn, "p"))
		})
	}
}

func TestSyncLosesNoRowToACascade(t *testing.T) {
	t.Parallel()
	type node struct {
		ID     int
		Parent *int
	}
	const columns = "(id int PRIMARY KEY, parent int REFERENCES p ON DELETE CASCADE)"
	for name, ddl := range map[string]string{
		"a table":    "CREATE TABLE p " + columns,
		"partitions": "CREATE TABLE p " + columns + " PARTITION BY RANGE (id); CREATE TABLE stored PARTITION OF p DEFAULT",
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectWith(t, ddl+`; INSERT INTO p VALUES (1, NULL), (2, 1), (3, 2), (4, 3);
				CREATE TABLE notes (id int REFERENCES p ON DELETE CASCADE); INSERT INTO notes VALUES (1), (2)`)
			before := contents(t, conn, "p")
			all := pgtemp.Within("true")

			_, err := pgtemp.Sync(ctx, conn, "p", []node{{2, ptrTo(1)}}, all)
			require.ErrorContains(t, err, "ON DELETE CASCADE", "the feed has the row")
			_, err = pgtemp.Sync(ctx, conn, "p", []node{{1, nil}}, pgtemp.Within("t.id < 4"), pgtemp.SkipUnchanged(), pgtemp.Returning("id"))
			require.ErrorContains(t, err, "ON DELETE CASCADE", "the row is outside the scope")
			require.Equal(t, before, contents(t, conn, "p"))

			tx := begin(t, conn)
			require.Equal(t, writeCounts{Updated: 1, Deleted: 3}, mustWrite(t, "Sync", tx, "p", []node{{2, nil}}, all))
			require.Equal(t, "(2)", contents(t, tx, "notes"))
			exec(t, tx, "INSERT INTO p VALUES (9); DELETE FROM p WHERE id = 9")
			require.Equal(t, writeCounts{Updated: 1}, mustWrite(t, "Sync", tx, "p", []node{{2, nil}}, all))
		})
	}
}

func TestSyncFollowsANewUniqueIndex(t *testing.T) {
	conn := connectWith(t, "CREATE TABLE p (id int PRIMARY KEY, name text)")
	mustWrite(t, "Sync", conn, "p", []product{{1, "a"}}, pgtemp.Within("true"))
	behindOurBack(t, conn, "CREATE UNIQUE INDEX ON p (name)")
	require.Equal(t, writeCounts{Inserted: 1, Deleted: 1}, mustWrite(t, "Sync", conn, "p", []product{{2, "a"}}, pgtemp.Within("true")))
}
