package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// plpgsql returns the end of a CREATE FUNCTION that runs sql and returns text.
func plpgsql(sql string) string { return "LANGUAGE plpgsql AS $$ BEGIN " + sql + "; RETURN ''; END $$" }

func TestCustomSettingsMadeByServerCodeStopARestart(t *testing.T) {
	t.Parallel()
	newDatabase := databases(t)
	for name, test := range map[string]struct{ body, call string }{
		"set_config":     {`LANGUAGE sql AS $$ SELECT pg_catalog.SET_CONFIG ('App.Tenant', $1, false) $$`, "SELECT f('secret')"},
		"standard body":  {`RETURN set_config('app.tenant', $1, false)`, "SELECT f('secret')"},
		"SET":            {plpgsql(`SET SESSION "app"."tenant"='secret'`), "SELECT f('')"},
		"EXECUTE":        {plpgsql(`EXECUTE format('SET app.tenant TO %L', $1)`), "SELECT f('secret')"},
		"in a string":    {plpgsql(`EXECUTE 'SELECT set_config(''app.tenant'', ''secret'', false)'`), "SELECT f('')"},
		"DO":             {`RETURN ''`, `DO $$ BEGIN SET app.tenant = 'secret'; END $$`},
		"DO in a string": {`RETURN ''`, `DO 'BEGIN EXECUTE ''SET app.tenant = secret''; END'`},
		"quoted call":    {plpgsql(`PERFORM "set_config"(E'app.tenant', $1, false)`), "SELECT f('secret')"},
		"in a variable":  {`LANGUAGE plpgsql AS $$ DECLARE n text := 'app.tenant'; BEGIN EXECUTE format('SET %s = %L', n, $1); RETURN ''; END $$`, "SELECT f('secret')"},
		"only read":      {`RETURN current_setting('app.tenant')`, `DO $$ BEGIN EXECUTE 'SET app.' || 'tenant = secret'; END $$`},
	} {
		t.Run(name, func(t *testing.T) {
			url := newDatabase(t)
			exec(t, plain(t, url), "CREATE FUNCTION f(text) RETURNS text "+test.body)
			conn := connectTo(t, url)
			table := load(t, conn, 1)
			exec(t, conn, test.call)
			err := conn.Restart(ctx)
			require.ErrorIs(t, err, pgtemp.ErrCannotRestart)
			require.ErrorContains(t, err, "the custom setting app.tenant (")
			require.NotContains(t, err.Error(), "secret")
			require.Equal(t, "secret", value[string](t, conn, "SHOW app.tenant"))

			exec(t, conn, "RESET app.tenant")
			restart(t, conn)
			holds(t, conn, table, 1)
		})
	}
}

func TestCustomSettingsThatStoredCodeReadsStopARestart(t *testing.T) {
	t.Parallel()
	newDatabase := databases(t)
	const read = "current_setting('app.Größe', true)"
	for name, sql := range map[string]string{
		"policy":           "CREATE POLICY own ON orders USING (current_setting(tenant, true) = 'x' AND tenant = " + read + ")",
		"policy's check":   "CREATE POLICY own ON orders WITH CHECK ((SELECT current_setting('app.Größe'::varchar)::bool FROM orders))",
		"view":             "CREATE VIEW own AS SELECT * FROM orders WHERE tenant = " + read,
		"default":          "ALTER TABLE orders ALTER tenant SET DEFAULT " + read,
		"constraint":       "ALTER TABLE orders ADD CHECK (tenant = " + read + ")",
		"domain":           "CREATE DOMAIN own AS text DEFAULT " + read,
		"argument default": "CREATE FUNCTION f(a text = " + read + ") RETURNS text RETURN a",
		"trigger": "CREATE TRIGGER own BEFORE UPDATE ON orders FOR EACH ROW WHEN (new.tenant = " + read +
			") EXECUTE FUNCTION suppress_redundant_updates_trigger()",
	} {
		t.Run(name, func(t *testing.T) {
			url := newDatabase(t)
			exec(t, plain(t, url), "CREATE TABLE orders (tenant text); "+sql)
			conn := connectTo(t, url)
			exec(t, conn.Conn(), "SET app.größe = secret")
			refused(t, conn, "the custom setting app.größe (")
			exec(t, conn.Conn(), "RESET app.größe")
			restart(t, conn)

			kill(t, url, conn)
			require.NoError(t, conn.Restart(ctx), "code that only reads changes nothing")
		})
	}
}

func TestCustomSettingsThatStatementsReadStopARestart(t *testing.T) {
	for _, read := range []string{"SELECT Current_Setting('app.direct', true)", "SHOW app.direct"} {
		t.Run(read, func(t *testing.T) {
			conn := connect(t)
			exec(t, conn.Conn(), "SET app.direct = secret")
			require.Equal(t, "secret", value[string](t, conn, read))
			refused(t, conn, "the custom setting app.direct (")
		})
	}
}

func TestRestartIsRefusedWhereCustomSettingsCannotBeFound(t *testing.T) {
	t.Parallel()
	newDatabase := databases(t)
	for name, test := range map[string]struct{ setup, pending, reason string }{
		"computed name": {
			setup:  "CREATE FUNCTION put(k text, v text) RETURNS text RETURN set_config('app.' || k, v, false)",
			reason: "function put",
		},
		"locked table": {
			setup:   "CREATE TABLE orders (tenant text); CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant'))",
			pending: "BEGIN; DROP TABLE orders",
			reason:  "a table is locked",
		},
		"closed catalog": {
			setup:  "REVOKE SELECT ON pg_proc FROM PUBLIC",
			reason: "may not read the catalogs",
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := newDatabase(t)
			admin := plain(t, url)
			exec(t, admin, test.setup)
			exec(t, admin, test.pending)
			asTenant := hookSQL("SET SESSION AUTHORIZATION tenant")

			conn := connectTo(t, url, asTenant)
			table := load(t, conn, 1)
			refused(t, conn, test.reason)
			holds(t, conn, table, 1)

			restart(t, connectTo(t, url, asTenant, pgtemp.HookRestores("*")))
		})
	}
}
