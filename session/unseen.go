package session

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"
)

// No view lists a backend's custom settings, and the wrapper does not see a function make
// one. But the server answers for any name, so the names come from the code that uses them.

// spelledSQL returns the matches of $1 in users' functions and policies, less what pg_settings
// lists. It decompiles only the trees that can match, because that locks the tables they use.
const spelledSQL = `WITH call(pattern) AS MATERIALIZED (
  SELECT format(':funcid (%s) ', string_agg(oid::text, '|')) FROM pg_proc WHERE proname IN ('set_config', 'current_setting')
), code(source) AS (
  SELECT CASE WHEN prosqlbody::text ~ pattern THEN pg_get_function_sqlbody(oid) ELSE prosrc END FROM pg_proc, call WHERE oid >= 16384
  UNION ALL SELECT pg_get_expr(tree, polrelid) FROM pg_policy, LATERAL (VALUES (polqual), (polwithcheck)) v(tree), call WHERE tree::text ~ pattern
)
SELECT lower(replace(found[1], '"', '')) FROM code, regexp_matches(source, $1, 'gi') found
EXCEPT SELECT lower(name) FROM pg_settings ORDER BY 1`

// impatientSQL keeps a restart from waiting for a migration, which may itself be waiting for us.
const impatientSQL = "SELECT set_config('lock_timeout', '1s', true)"

// settingPattern captures a dotted name after set_config, current_setting or SET.
const settingPattern = `\m(?:(?:set_config|current_setting)\s*\(\s*'+|set\s+(?:session\s+)?)([^\s'=;,().]+\.[^\s'=;,()]+)`

// changedSQL returns a setting's value unless that is its default, which it learns by a
// reset that ends with the statement.
const changedSQL = `SELECT value FROM current_setting($1, true) value
WHERE CASE WHEN value IS NOT NULL THEN value <> set_config($1, NULL, true) END`

// unseenSettings returns the custom settings that were made out of the wrapper's sight,
// and that a move to next would lose.
func (s *Session) unseenSettings(ctx context.Context, next *Session) (lost []string, err error) {
	if s.conn.IsClosed() || s.roaming() {
		return nil, nil
	}
	var names []string
	search := step{sql: spelledSQL, args: texts(settingPattern), row: func(v [][]byte) { names = append(names, string(v[0])) }}
	if err := unlessDenied(s.fly(ctx, flight{body: append(steps(impatientSQL), search)})); err != nil {
		return nil, fmt.Errorf("searching functions and policies for custom settings: %w", err)
	}
	for _, name := range names {
		if s.hookRestores(name) || s.settings.knows(name) {
			continue
		}
		var args [][]byte
		err = unlessDenied(s.ask(ctx, changedSQL, texts(name), func(v [][]byte) { args = texts(name, string(v[0])) }))
		if err == nil && args != nil {
			err = next.ask(ctx, "SELECT WHERE current_setting($1, true) IS DISTINCT FROM $2", args, func([][]byte) { lost = append(lost, name) })
		}
		if err != nil {
			return nil, err
		}
	}
	return lost, nil
}

// unlessDenied passes over what the role may not see: an extension's secret setting,
// or the source of functions.
func unlessDenied(err error) error {
	if serverError(err).Code == pgerrcode.InsufficientPrivilege {
		return nil
	}
	return err
}
