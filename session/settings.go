package session

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

const (
	// computedName stands for a setting whose name the wrapper could not read.
	// The dot makes it count as custom.
	computedName = "whose name set_config computed."
	// unread is the value of a setting that was first set in a transaction still open.
	unread = "\x00"
)

// settings follows what the user sets for the whole session, because a backend that
// has died cannot be asked, and a live one hides custom settings.
type settings struct {
	values map[string]string
	stale  bool
}

func (c *settings) touch(part *sqltext.Statement, args []any) {
	c.stale = c.stale || len(c.values) > 0 && part.Verb == sqltext.Reset
	_, rewriter, args := splitArgs(args)
	for _, setting := range part.Settings {
		name := setting.Name
		if i := setting.Param - 1; i >= 0 && i < len(args) && rewriter == nil {
			name, _ = args[i].(string)
		}
		if name == "" {
			name = computedName
		}
		if c.values == nil {
			c.values = make(map[string]string)
		}
		if _, known := c.values[strings.ToLower(name)]; !known {
			c.values[strings.ToLower(name)] = unread
		}
		c.stale = true
	}
}

// saveSettings reads the settings back once no rollback can change them.
func (s *Session) saveSettings(ctx context.Context) {
	c := &s.settings
	if !c.stale || s.status() != idle {
		return
	}
	if s.dial == nil || s.roaming() {
		*c = settings{} // nothing to carry over
		return
	}
	var f flight
	for name := range c.values {
		if name != computedName {
			f.body = append(f.body, step{sql: "SELECT current_setting($1, true)", args: texts(name), hot: true, row: func(v [][]byte) {
				if c.values[name] = string(v[0]); v[0] == nil || len(v[0]) == 0 && isCustom(name) {
					delete(c.values, name)
				}
			}})
		}
	}
	c.stale = !s.housekeep(ctx, func(ctx context.Context) error { return s.fly(ctx, f) })
}

func isCustom(name string) bool { return strings.Contains(name, ".") }

const settingsSQL = `SELECT lower(name), current_setting(name) FROM pg_settings WHERE source = 'session'
UNION ALL SELECT name, current_setting(name) FROM unnest('{session_authorization,role}'::text[]) name`

// settingsToCarry returns the settings for a new backend, and the custom ones that stand in the way.
func (s *Session) settingsToCarry(ctx context.Context) (carry map[string]string, custom []string, err error) {
	carry = make(map[string]string)
	if !s.conn.IsClosed() && !s.roaming() {
		s.saveSettings(ctx)
		err = s.ask(ctx, settingsSQL, nil, func(v [][]byte) { carry[string(v[0])] = string(v[1]) })
	}
	restored := s.config.Load().HookRestores
	for name, value := range s.settings.values {
		_, listed := carry[name]
		switch {
		case listed || value == unread && name != computedName:
		case isCustom(name):
			if !slices.Contains(restored, name) && !slices.Contains(restored, "*") {
				custom = append(custom, "the custom setting "+strings.TrimSuffix(name, ".")+" (restore it in AfterConnect and name it in HookRestores)")
			}
		case s.conn.IsClosed():
			carry[name] = value
		}
	}
	maps.DeleteFunc(carry, func(name, _ string) bool {
		return strings.HasPrefix(name, "transaction_") && name != "transaction_timeout"
	})
	slices.Sort(custom)
	return carry, custom, err
}

// restoreSettings sets identity last, since the user may have had more rights before taking it on.
func (s *Session) restoreSettings(ctx context.Context, carry map[string]string) error {
	identity := []string{"session_authorization", "role"}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(carry)), func(name string) bool { return slices.Contains(identity, name) })
	var f flight
	for _, name := range append(names, identity...) {
		if value, ok := carry[name]; ok {
			f.body = append(f.body, step{
				sql:  "SELECT set_config($1, $2, false) WHERE current_setting($1, true) IS DISTINCT FROM $2",
				args: texts(name, value),
			})
		}
	}
	return s.fly(ctx, f)
}
