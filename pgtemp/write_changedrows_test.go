package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestWriteGoesByTheRowThatItWaitedFor(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	otherConn := plain(t, url)
	exec(t, conn, `CREATE TABLE p (id int PRIMARY KEY, name text); CREATE VIEW v AS TABLE p;
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, name text)`)
	const (
		rename = "UPDATE p SET name = 'theirs'; UPDATE deferred SET name = 'theirs'"
		remove = "DELETE FROM p; DELETE FROM deferred"
	)
	for name, test := range map[string]struct {
		verb, table, other string
		want               writeCounts
		returned           string
	}{
		"Upsert of a changed row":       {"Upsert", "p", rename, writeCounts{Skipped: 1}, "theirs"},
		"Upsert through a view":         {"Upsert", "v", rename, writeCounts{Skipped: 1}, "theirs"},
		"Upsert of a replaced row":      {"Upsert", "p", remove + "; INSERT INTO p VALUES (1, 'theirs')", writeCounts{Skipped: 1}, "theirs"},
		"Update of a changed row":       {"Update", "p", rename, writeCounts{Skipped: 1}, "theirs"},
		"Update of a deleted row":       {"Update", "p", remove, writeCounts{Skipped: 1}, "ours"},
		"Delete of a deleted row":       {"Delete", "p", remove, writeCounts{Skipped: 1}, "ours"},
		"deferrable key, a changed row": {"Upsert", "deferred", rename, writeCounts{Skipped: 1}, "theirs"},
		"deferrable key, a deleted row": {"Upsert", "deferred", remove, writeCounts{Inserted: 1}, "ours"},
	} {
		t.Run(name, func(t *testing.T) {
			exec(t, conn, remove+"; INSERT INTO p VALUES (1, 'old'); INSERT INTO deferred TABLE p")
			other := begin(t, otherConn)
			exec(t, other, test.other)
			rows := []product{{1, "ours"}}
			var result writeCounts
			require.NoError(t, whileBlocked(t, other, func() (err error) {
				result, err = writeWith(test.verb, conn, test.table, rows, pgtemp.Key("id"), pgtemp.Where("t.name = 'old'"), pgtemp.Returning("name"))
				return err
			}))
			require.Equal(t, test.want, result)
			require.Equal(t, test.returned, rows[0].Name)
		})
	}
}

func TestDeleteThatCannotLockReturnsNoRowThatAnotherTook(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	exec(t, conn, "CREATE TABLE p (id int PRIMARY KEY, name text); INSERT INTO p VALUES (1, 'a'), (2, 'b'), (3, 'c'); REVOKE UPDATE ON p FROM current_user")
	leaveSuperuser(t, conn, "DELETE ON p")
	other := begin(t, plain(t, url))
	exec(t, other, "DELETE FROM p WHERE id = 1")
	rows := []product{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 2}}
	require.NoError(t, whileBlocked(t, other, func() error {
		_, err := pgtemp.Delete(ctx, conn, "p", rows, pgtemp.Where("t.id < 3"), pgtemp.Returning("name"))
		return err
	}))
	require.Equal(t, []product{{1, ""}, {2, "b"}, {3, "c"}, {2, "b"}}, rows)
}

// leaveSuperuser has a superuser, whom no policy or privilege binds, take a role that can read and has the grant.
func leaveSuperuser(t *testing.T, on db, grant string) {
	t.Helper()
	if value[string](t, on, "SHOW is_superuser") == "on" {
		exec(t, on, "GRANT "+grant+" TO pg_read_all_data; SET ROLE pg_read_all_data")
	}
}

func TestWriteFindsARowThatAPolicyKeepsFromBeingLocked(t *testing.T) {
	conn := connectWith(t, `CREATE TABLE p (id int PRIMARY KEY, name text); INSERT INTO p VALUES (1, 'shared');
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, name text); INSERT INTO deferred TABLE p`)
	for _, table := range []string{"p", "deferred"} {
		exec(t, conn, "ALTER TABLE "+table+" ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
		exec(t, conn, "CREATE POLICY reads ON "+table+" FOR SELECT USING (true)")
		exec(t, conn, "CREATE POLICY inserts ON "+table+" FOR INSERT WITH CHECK (true)")
	}
	exec(t, conn, "CREATE VIEW v AS TABLE p")
	if value[string](t, conn, "SHOW is_superuser") == "on" {
		exec(t, conn, "ALTER VIEW v OWNER TO pg_read_all_data") // policies go by a view's owner
	}
	leaveSuperuser(t, conn, "INSERT, UPDATE, DELETE ON p, deferred")
	for _, test := range []struct{ verb, table string }{{"Upsert", "p"}, {"Upsert", "deferred"}, {"Upsert", "v"}, {"Update", "p"}, {"Delete", "p"}} {
		t.Run(test.verb+" of "+test.table, func(t *testing.T) {
			rows := []product{{1, "ours"}}
			result := mustWrite(t, test.verb, conn, test.table, rows, pgtemp.Key("id"), pgtemp.Where("t.name <> 'shared'"), pgtemp.Returning("name"))
			require.Equal(t, writeCounts{Skipped: 1}, result)
			require.Equal(t, "shared", rows[0].Name)
		})
	}
}

func TestWriteThroughAViewNeedsNoRightToLockItsTable(t *testing.T) {
	conn := connectWith(t, `CREATE TABLE p (id int PRIMARY KEY, name text); INSERT INTO p VALUES (1), (2);
		CREATE VIEW v AS TABLE p; CREATE VIEW handled AS TABLE p;
		CREATE FUNCTION accept() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
		CREATE TRIGGER accept INSTEAD OF UPDATE ON handled FOR EACH ROW EXECUTE FUNCTION accept();
		REVOKE UPDATE ON p FROM current_user`)
	if value[string](t, conn, "SHOW is_superuser") == "on" {
		exec(t, conn, "ALTER VIEW v OWNER TO pg_read_all_data; ALTER VIEW handled OWNER TO pg_read_all_data")
	}
	leaveSuperuser(t, conn, "DELETE ON p")
	require.Equal(t, writeCounts{Deleted: 1}, mustWrite(t, "Delete", conn, "v", keys(1), pgtemp.Key("id")))
	require.Equal(t, writeCounts{Updated: 1}, mustWrite(t, "Update", conn, "handled", []product{{2, "b"}}, pgtemp.Key("id")))
}

func TestUpdateThroughAViewLocksInTheOrderOfTheKey(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	conn := connectTo(t, url)
	exec(t, conn, "CREATE TABLE p (id int PRIMARY KEY, name text); INSERT INTO p VALUES (2), (1); CREATE VIEW v AS TABLE p")
	other := begin(t, plain(t, url))
	exec(t, other, "UPDATE p SET name = 'theirs' WHERE id = 1")
	done := make(chan error, 1)
	go func() {
		_, err := pgtemp.Update(ctx, conn, "v", []product{{2, "b"}, {1, "a"}}, pgtemp.Key("id"))
		done <- err
	}()
	awaitBlocked(t, other, done)
	lockErr := execErr(other, "SELECT FROM p WHERE id = 2 FOR UPDATE NOWAIT")
	require.NoError(t, other.Rollback(ctx))
	require.NoError(t, <-done)
	require.NoError(t, lockErr)
}

func TestUpdateSkipsNoRowThatItsTriggerHasChanged(t *testing.T) {
	conn := connectWith(t, `CREATE TABLE p (id int PRIMARY KEY, name text, touched bool);
		INSERT INTO p SELECT generate_series(1, 2000); ANALYZE p;
		CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE p SET touched = true WHERE id = 2; RETURN NEW; END';
		CREATE TRIGGER touch BEFORE UPDATE ON p FOR EACH ROW WHEN (NEW.id = 1) EXECUTE FUNCTION touch();
		SET enable_hashjoin = off; SET enable_mergejoin = off`)
	_, err := pgtemp.Update(ctx, conn, "p", []product{{1, "a"}, {2, "b"}})
	requireCode(t, err, "27000")
	require.Zero(t, value[int](t, conn, "SELECT count(name) FROM p"))
}

func TestSetDrawsTheSequenceValueThatItReads(t *testing.T) {
	conn := connectWith(t, "CREATE TABLE p (id int PRIMARY KEY, name text, revision serial)")
	for range 2 {
		mustWrite(t, "Upsert", conn, "p", []product{{1, "a"}}, pgtemp.Set("revision", "excluded.revision"))
	}
	require.Equal(t, "(1,a,2)", contents(t, conn, "p"))
}

func TestSkipUnchangedHidesNoValueThatIsTooLong(t *testing.T) {
	conn := connectWith(t, `CREATE TABLE p (id int PRIMARY KEY, name varchar(3), code char(3), tags varchar(3)[], bits varbit(2));
		INSERT INTO p VALUES (1, 'abc', 'abc', '{abc}', '10')`)
	for column, test := range map[string]struct{ same, tooLong string }{
		"name": {"'abc '", "t.name || 'd'"},
		"code": {"'abc '", "t.code || 'd'"},
		"tags": {`'{"abc "}'`, "ARRAY[t.tags[1] || 'd']"},
		"bits": {"B'10'", "t.bits || B'0'"},
	} {
		t.Run(column, func(t *testing.T) {
			require.Equal(t, writeCounts{Skipped: 1}, mustWrite(t, "Update", conn, "p", keys(1), pgtemp.Set(column, test.same), pgtemp.SkipUnchanged()))
			_, err := pgtemp.Update(ctx, conn, "p", keys(1), pgtemp.Set(column, test.tooLong), pgtemp.SkipUnchanged())
			requireCode(t, err, "22001")
		})
	}
}
