package pgtemp_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

const stockTable = "CREATE TABLE stock (tenant int, code text, stock int DEFAULT 0, PRIMARY KEY (tenant, code)) WITH (autovacuum_enabled = off);"

var addTenant77 = fmt.Sprintf("INSERT INTO stock SELECT 77, 'c' || i FROM generate_series(0, %d) i;", tenantSize-1)

func TestWriteToATenantThatThePlannerCannotSeeTakesLinearTime(t *testing.T) {
	conn := connectWith(t, stockTable+"INSERT INTO stock SELECT i % 10, 'c' || i FROM generate_series(1, 2000) i; ANALYZE stock;"+addTenant77+`
		CREATE VIEW everyone AS TABLE stock; CREATE VIEW own AS SELECT * FROM stock WHERE tenant = 77;`+linearAtMost)
	rows := tenantRows(77, 0, tenantSize)
	update := func(table string, opts ...pgtemp.WriteOption) {
		opts = append(opts, pgtemp.Key("tenant", "code"), pgtemp.Columns("stock"))
		require.Equal(t, writeCounts{Skipped: tenantSize}, mustWrite(t, "Update", conn, table, rows, opts...), table)
	}
	update("everyone", pgtemp.Where("t.tenant = $1 AND t.stock <> excluded.stock", 77))
	update("own", pgtemp.SkipUnchanged())
	exec(t, conn, "ALTER TABLE stock ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY own ON stock USING (tenant = 77)")
	leaveSuperuser(t, conn, "UPDATE ON stock")
	require.True(t, value[bool](t, conn, "SELECT row_security_active('stock')"))
	update("stock", pgtemp.SkipUnchanged())
}

func TestSyncByAPartialIndexNewerThanTheStatisticsTakesLinearTime(t *testing.T) {
	conn := connectWith(t, `CREATE TABLE stock (tenant int, code text NOT NULL) WITH (autovacuum_enabled = off);
		CREATE UNIQUE INDEX ON stock (code) WHERE tenant = 77;
		INSERT INTO stock SELECT i % 10, 'c' || i FROM generate_series(1, 2000) i; ANALYZE stock;`+addTenant77+linearAtMost)
	result := mustWrite(t, "Sync", conn, "stock", tenantRows(77, 0, 1), pgtemp.Key("code"), pgtemp.Columns("tenant"), pgtemp.Within("true"))
	require.Equal(t, writeCounts{Updated: 1, Deleted: tenantSize - 1}, result)
}

func TestWriteByAPlanOfAnEmptyTableTakesLinearTime(t *testing.T) {
	conn := connectWith(t, stockTable+"ANALYZE stock; SET plan_cache_mode = force_generic_plan;"+linearAtMost)
	rows := tenantRows(77, 0, tenantSize)
	require.Equal(t, writeCounts{Skipped: tenantSize}, mustWrite(t, "Update", conn, "stock", rows))
	exec(t, conn, addTenant77)
	require.Equal(t, writeCounts{Updated: tenantSize}, mustWrite(t, "Update", conn, "stock", rows))
}

func TestSyncKeepsItsPlannerSettingsToItself(t *testing.T) {
	const settings = "current_setting('enable_nestloop') || current_setting('jit')"
	conn := connectWith(t, `CREATE TABLE p (id int PRIMARY KEY, name text); ANALYZE p; CREATE VIEW v AS TABLE p; SET jit = on;
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.name := `+settings+`; RETURN NEW; END$$;
		CREATE TRIGGER note BEFORE INSERT ON p FOR EACH ROW EXECUTE FUNCTION note()`)
	tx := begin(t, conn)
	mustWrite(t, "Sync", tx, "v", keys(1), pgtemp.Key("id"), pgtemp.Within("true"))
	require.Equal(t, "(1,onon)", contents(t, tx, "p"))
	require.Equal(t, "onon", value[string](t, tx, "SELECT "+settings))
}
