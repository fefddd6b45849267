package session

import (
	"context"
	"regexp"
	"strings"
)

// setOnEveryNode restores a setting with SET, which Pgpool-II sends to its standby too.
// After set_config alone, reads there would run as the login role.
func (s *Session) setOnEveryNode(ctx context.Context, name, value string) error {
	differs := false
	const differsSQL = "SELECT WHERE current_setting($1, true) IS DISTINCT FROM $2"
	err := s.ask(ctx, differsSQL, texts(name, value), func([][]byte) { differs = true })
	if err != nil || !differs {
		return err
	}
	return s.fly(ctx, flight{body: steps("SET " + quote(name) + " TO " + setValue(name, value))})
}

// setValue returns the SQL for a value as current_setting shows it. SET quotes each item of
// the settings that are lists of names, so their items must be given one by one.
func setValue(name, value string) string {
	foldsCase := name == "search_path" || name == "temp_tablespaces"
	if !foldsCase && !strings.HasSuffix(name, "_preload_libraries") {
		return literal(value)
	}
	items := regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,]+`).FindAllString(value, -1)
	if len(items) == 0 {
		return literal("")
	}
	return list(items, func(_ int, item string) string {
		if len(item) > 1 && item[0] == '"' {
			return literal(strings.ReplaceAll(item[1:len(item)-1], `""`, `"`))
		}
		if foldsCase {
			return literal(strings.Map(lowerASCII, item))
		}
		return literal(item)
	})
}

// lowerASCII folds case as PostgreSQL does in an unquoted name.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}
