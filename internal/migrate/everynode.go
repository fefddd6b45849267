package migrate

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// setOnEveryNode assigns a setting with SET, which Pgpool-II sends to its standby too.
// After set_config alone, reads there would run as the login role.
func setOnEveryNode(ctx context.Context, conn *pgx.Conn, name string, value *string) error {
	if value == nil {
		return run(ctx, conn, "RESET "+sqltext.Quote(name))
	}
	differs, err := queryStrings(ctx, conn, "SELECT '' WHERE current_setting($1, true) IS DISTINCT FROM $2", name, *value)
	if err != nil || len(differs) == 0 {
		return err
	}
	return run(ctx, conn, "SET "+sqltext.Quote(name)+" TO "+setValue(name, *value))
}

var listItem = lazyRegexp(`"(?:[^"]|"")*"|[^\s,]+`)

// setValue returns the SQL for a value as current_setting shows it. SET quotes each item of
// the settings that are lists of names, so their items must be given one by one.
func setValue(name, value string) string {
	foldsCase := name == "search_path" || name == "temp_tablespaces"
	if !foldsCase && !strings.HasSuffix(name, "_preload_libraries") {
		return sqltext.Literal(value)
	}
	items := listItem().FindAllString(value, -1)
	if len(items) == 0 {
		return sqltext.Literal("")
	}
	return sqltext.List(items, func(_ int, item string) string {
		switch {
		case len(item) > 1 && item[0] == '"':
			item = strings.ReplaceAll(item[1:len(item)-1], `""`, `"`)
		case foldsCase:
			item = sqltext.LowerASCII(item)
		}
		return sqltext.Literal(item)
	})
}
