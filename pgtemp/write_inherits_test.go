package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// The key 1 is in the parent, 2 in the child, and 3 in both.
const (
	parentTable = `CREATE TABLE parent (id int8 PRIMARY KEY, name text, n serial);
		INSERT INTO parent VALUES (1, 'parent', 10), (3, 'parent', 30);`
	childTable = `CREATE TABLE child () INHERITS (parent);
		INSERT INTO child VALUES (2, 'child', 20), (3, 'child', 31);`
	parentAndChildRows = "(1,parent,10) (2,child,20) (3,child,31) (3,parent,30)"
)

func TestAKeyThatAChildHoldsIsNotStoredAgain(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		verb string
		opts []pgtemp.WriteOption
	}{
		"Upsert":        {"Upsert", nil},
		"SkipConflicts": {"Upsert", []pgtemp.WriteOption{pgtemp.SkipConflicts()}},
		"Sync":          {"Sync", []pgtemp.WriteOption{pgtemp.Within("t.id < 3")}},
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectWith(t, parentTable)
			mustWrite(t, test.verb, conn, "parent", []product{{1, "parent"}}, test.opts...)
			exec(t, conn, childTable) // which the cached plan knows nothing of

			_, err := writeWith(test.verb, conn, "parent", []product{{1, "new"}, {2, "new"}}, test.opts...)
			require.ErrorContains(t, err, "a table that inherits from it")
			require.Equal(t, parentAndChildRows, contents(t, conn, "parent"))
		})
	}
}

func TestUpsertWritesAParentsOwnRows(t *testing.T) {
	conn := connectWith(t, parentTable+childTable+"CREATE VIEW own AS SELECT * FROM ONLY parent")
	type numbered struct {
		ID   int64
		Name string
		N    int32
	}
	rows := []numbered{{ID: 1, Name: "new"}, {ID: 3, Name: "parent"}, {ID: 4, Name: "new"}}
	result := mustWrite(t, "Upsert", conn, "parent", rows, pgtemp.SkipUnchanged(), pgtemp.Returning("n"))
	require.Equal(t, writeCounts{Inserted: 1, Updated: 1, Skipped: 1}, result)
	require.Equal(t, []numbered{{1, "new", 10}, {3, "parent", 30}, {4, "new", 1}}, rows)
	require.Equal(t, "(2,child,20) (3,child,31)", contents(t, conn, "child"))

	result = mustWrite(t, "Upsert", conn, "own", []product{{2, "new"}}, pgtemp.Key("id"))
	require.Equal(t, writeCounts{Inserted: 1}, result, "a view can leave the children out")
}

func TestSyncOfAParentLeavesNoStaleRowInAChild(t *testing.T) {
	conn := connectWith(t, parentTable+childTable)
	_, err := pgtemp.Sync(ctx, conn, "parent", []product{{3, "new"}}, pgtemp.Within("true"))
	require.ErrorContains(t, err, "a table that inherits from it")

	result := mustWrite(t, "Sync", conn, "parent", []product{{1, "new"}}, pgtemp.Within("true"))
	require.Equal(t, writeCounts{Updated: 1, Deleted: 3}, result)
	require.Equal(t, "(1,new,10)", contents(t, conn, "parent"))
}

func TestUpdateAndDeleteAllowForAKeyInSeveralTables(t *testing.T) {
	conn := connectWith(t, parentTable+childTable)
	_, err := pgtemp.Update(ctx, conn, "parent", []product{{3, "a"}, {3, "b"}})
	require.ErrorIs(t, err, pgtemp.ErrRepeatedKey)
	_, err = pgtemp.Update(ctx, conn, "parent", []product{{3, "a"}}, pgtemp.Returning("name"))
	require.ErrorContains(t, err, "cannot tell which stored row")
	require.Equal(t, parentAndChildRows, contents(t, conn, "parent"))

	rows := []product{{3, "new"}, {9, "absent"}}
	require.Equal(t, writeCounts{Updated: 2, Skipped: 1}, mustWrite(t, "Update", conn, "parent", rows))
	require.Equal(t, writeCounts{Deleted: 2, Skipped: 1}, mustWrite(t, "Delete", conn, "parent", rows))
}
