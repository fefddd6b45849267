package pgtemp_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func TestSyncTellsANullKeyFromAnEmptyArray(t *testing.T) {
	type route struct {
		Stops []int32
		Line  *int32
	}
	conn := connectWith(t, "CREATE TABLE routes (stops int[], line int)")
	// Before PostgreSQL 15 NULLs always differ, so a row with one is replaced. The table ends up the same.
	nulls := ""
	if value[int](t, conn, "SELECT current_setting('server_version_num')::int") >= 150000 {
		nulls = "NULLS NOT DISTINCT"
	}
	line := int32(1)
	for indexName, parts := range map[string]string{"column": "(stops, line)", "expression": "((stops[1:9]), line)"} {
		exec(t, conn, "TRUNCATE routes; DROP INDEX IF EXISTS route_key; CREATE UNIQUE INDEX route_key ON routes "+parts+nulls)
		for name, test := range map[string]struct {
			feed []route
			want string
		}{
			"NULL":                {[]route{{nil, &line}}, "(,1)"},
			"empty":               {[]route{{[]int32{}, &line}}, "({},1)"},
			"NULL beside a NULL":  {[]route{{nil, nil}}, "(,)"},
			"empty beside a NULL": {[]route{{[]int32{}, nil}}, "({},)"},
		} {
			t.Run(indexName+"/"+name, func(t *testing.T) {
				exec(t, conn, "DELETE FROM routes; INSERT INTO routes VALUES (NULL, 1), ('{}', 1), (NULL, NULL), ('{}', NULL)")
				mustWrite(t, "Sync", conn, "routes", test.feed, pgtemp.Key("stops", "line"), pgtemp.Within("true"))
				require.Equal(t, test.want, contents(t, conn, "routes"))
			})
		}
	}
}
