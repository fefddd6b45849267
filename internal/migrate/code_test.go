package migrate

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhatCodeMayChange(t *testing.T) {
	for name, test := range map[string]struct {
		code             string
		sets             []string
		opaque, computed bool
	}{
		"SET":                     {code: `BEGIN set /* a */ "Role" = x; END`, sets: []string{"role"}},
		"RESET":                   {code: "RESET SESSION AUTHORIZATION", sets: []string{"role", "session_authorization"}},
		"RESET ALL":               {code: "RESET ALL", opaque: true},
		"SET LOCAL":               {code: "SET LOCAL ROLE x"},
		"SET at the end":          {code: "'is not set"},
		"after a comment":         {code: "x := 1; -- don't update this\nSET search_path = a", sets: []string{"search_path"}},
		"UPDATE":                  {code: "UPDATE users u SET role = 1;\n  UPDATE users\n  SET role = 2"},
		"upsert":                  {code: "ON CONFLICT (id) DO UPDATE SET role = 1"},
		"UPDATE of pg_settings":   {code: "UPDATE pg_catalog.pg_settings SET setting = 'a'", opaque: true},
		"set_config":              {code: "set_config('App.X'::text, f(a, true), false)", sets: []string{"app.x"}},
		"local set_config":        {code: "set_config(name, lower(a), true)"},
		"set_config in its value": {code: "set_config('a.b', set_config('role', a, false), true)", sets: []string{"role"}},
		"computed name":           {code: "set_config('app.' || k, v, false)", computed: true},
		"dynamic SQL":             {code: "EXECUTE query", opaque: true},
		"a trigger's function":    {code: "FOR EACH ROW EXECUTE FUNCTION public.f()"},
		"a line of comment":       {code: "  -- execute the plan, and set role\nRETURN 1"},
	} {
		t.Run(name, func(t *testing.T) {
			var facts codeFacts
			facts.read("here", test.code)
			require.Equal(t, test.sets, slices.Sorted(maps.Keys(facts.setBy)))
			require.Equal(t, test.opaque, facts.opaqueBy != "")
			require.Equal(t, test.computed, facts.computedBy != "")
		})
	}
}

func TestDottedNamesAreFoundAnywhere(t *testing.T) {
	for _, code := range []string{
		"name := 'App.Tenant'", `SHOW "app"."tenant"`, "$q$app.tenant$q$", "-- See below.\napp.tenant", "SET app . tenant = 1",
	} {
		t.Run(code, func(t *testing.T) {
			var facts codeFacts
			facts.read("here", code)
			require.Contains(t, facts.mentioned, "app.tenant")
		})
	}
}
