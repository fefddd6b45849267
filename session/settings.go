package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// computedName stands for a setting whose name the wrapper could not read.
const computedName = "whose name set_config computed"

// settings follows what the user sets for the whole session, because a backend that
// has died cannot be asked, and a live one hides custom settings.
type settings struct {
	values map[string]*setting
	stale  bool
}

type setting struct {
	value string
	read  bool // false until the server has had a value outside a transaction
	// custom is set unless pg_settings has listed it. An extension's settings have a dot too.
	custom bool
}

func (c *settings) touch(part *sqltext.Statement, args []any) {
	c.stale = c.stale || len(c.values) > 0 && part.Verb == sqltext.Reset
	_, rewriter, args := splitArgs(args)
	for _, set := range part.Settings {
		name := set.Name
		if i := set.Param - 1; i >= 0 && i < len(args) && rewriter == nil {
			name, _ = args[i].(string)
		}
		if name = sqltext.LowerASCII(cmp.Or(name, computedName)); c.values[name] == nil {
			if c.values == nil {
				c.values = make(map[string]*setting)
			}
			c.values[name] = &setting{read: name == computedName, value: "?", custom: name == computedName || strings.Contains(name, ".")}
		}
		c.stale = true
	}
}

func (c *settings) knows(name string) bool { return c.values[name] != nil }

// reset follows a RESET that has committed. RESET ALL leaves the role as it is.
func (c *settings) reset(name string) {
	maps.DeleteFunc(c.values, func(other string, _ *setting) bool {
		return other == name || name == "all" && !slices.Contains(identity, other)
	})
	c.stale = len(c.values) > 0
}

// identity is set last, since the user may have had more rights before taking it on.
var identity = []string{"session_authorization", "role"}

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
	for name, set := range c.values {
		if name == computedName {
			continue
		}
		if set.custom && !set.read {
			f.body = append(f.body, step{sql: "SELECT FROM pg_settings WHERE lower(name) = $1", args: texts(name), row: func([][]byte) { set.custom = false }})
		}
		f.body = append(f.body, step{sql: "SELECT current_setting($1, true)", args: texts(name), hot: true, row: func(v [][]byte) {
			if set.value, set.read = string(v[0]), v[0] != nil; !set.read && !set.custom {
				delete(c.values, name)
			}
		}})
	}
	c.stale = !s.housekeep(ctx, func(ctx context.Context) error { return s.fly(ctx, f) })
}

const settingsSQL = `SELECT lower(name), current_setting(name) FROM pg_settings WHERE source = 'session'
UNION ALL SELECT name, current_setting(name) FROM unnest('{session_authorization,role}'::text[]) name`

// settingsToCarry returns the settings for a new backend, and the custom ones that stand in the way.
func (s *Session) settingsToCarry(ctx context.Context) (carry map[string]string, custom []string, err error) {
	carry = make(map[string]string)
	if !s.conn.IsClosed() && !s.roaming() {
		s.settings.stale = len(s.settings.values) > 0 // an EXECUTE or a function may have changed them
		s.saveSettings(ctx)
		err = s.ask(ctx, settingsSQL, nil, func(v [][]byte) { carry[string(v[0])] = string(v[1]) })
	}
	for name, set := range s.settings.values {
		switch _, listed := carry[name]; {
		case listed || !set.read:
		case !set.custom:
			// The backend is dead, or has yet to load the extension whose setting this is.
			if s.conn.IsClosed() || strings.Contains(name, ".") {
				carry[name] = set.value
			}
		case s.hookRestores(name):
		case set.value == "":
			carry[name] = "" // the new backend may have a default for it
		default:
			custom = append(custom, name)
		}
	}
	maps.DeleteFunc(carry, func(name, _ string) bool {
		return strings.HasPrefix(name, "transaction_") && name != "transaction_timeout"
	})
	slices.Sort(custom)
	return carry, custom, err
}

func (s *Session) hookRestores(name string) bool {
	return slices.ContainsFunc(s.config.Load().HookRestores, func(n string) bool { return n == "*" || strings.EqualFold(n, name) })
}

func (s *Session) restoreSettings(ctx context.Context, carry map[string]string) error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(carry)), func(name string) bool { return slices.Contains(identity, name) })
	var f flight
	for _, name := range append(names, identity...) {
		value, ok := carry[name]
		if ok && s.relayed {
			if err := s.setOnEveryNode(ctx, name, value); err != nil {
				return err
			}
		} else if ok {
			f.body = append(f.body, step{
				sql:  "SELECT set_config($1, $2, false) WHERE current_setting($1, true) IS DISTINCT FROM $2",
				args: texts(name, value),
			})
		}
	}
	return s.fly(ctx, f)
}
