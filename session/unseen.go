package session

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// No view lists a backend's custom settings, and the wrapper does not see server code make
// one. But the server answers for any name, so the names come from the code that uses them.
// A false one costs only a question.

// spelling captures a dotted name after set_config, current_setting or SET. Go and
// PostgreSQL read it alike.
const spelling = `(?i)(?:(?:set_config|current_setting)"?\s*\(\s*e?'+|set\s+(?:session\s+)?)([^\s'=;,().]+\.[^\s'=;,()]+)`

var (
	spelled     = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(spelling) })
	settingName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\w$]+(\.[\pL\w$]+)+$`) })
)

const spelledSQL = `SELECT DISTINCT found[1] FROM pg_proc, regexp_matches(prosrc, $2, 'g') found WHERE oid >= $1`

// parsedSQL serves policies and standard function bodies, which are kept as parse trees. It
// returns the first constant after each call, as the numbers of its bytes. To decompile a tree
// would lock its tables, and fail if one were being dropped.
const parsedSQL = `SELECT DISTINCT found[1] FROM (
  SELECT prosqlbody::text FROM pg_proc WHERE oid >= $1 UNION ALL SELECT concat(polqual, polwithcheck) FROM pg_policy
) code(tree), regexp_matches(tree, (
  SELECT format(':funcid (?:%s) [^[]*[[]([-0-9 ]*)', string_agg(oid::text, '|')) FROM pg_proc WHERE proname IN ('set_config', 'current_setting')
), 'g') found`

// candidates are names that may be those of custom settings.
type candidates map[string]struct{}

func (c candidates) add(name string) {
	if name = strings.ReplaceAll(name, `"`, ""); settingName().MatchString(name) {
		c[sqltext.LowerASCII(name)] = struct{}{}
	}
}

// addSpelled adds those in a DO block, of which the server keeps no copy.
func (c candidates) addSpelled(block string) {
	for _, found := range spelled().FindAllStringSubmatch(block, -1) {
		c.add(found[1])
	}
}

// addConstant adds a text constant of a parse tree. Its first four bytes are its length.
func (c candidates) addConstant(numbers string) {
	var datum []byte
	for number := range strings.FieldsSeq(numbers) {
		datum = append(datum, byte(integer([]byte(number))))
	}
	c.add(string(datum[min(4, len(datum)):]))
}

// unseenSettings returns the custom settings that were changed out of the wrapper's sight,
// and that would have another value on next.
func (s *Session) unseenSettings(ctx context.Context, next *Session) (lost []string, err error) {
	if s.conn.IsClosed() || s.roaming() || s.hookRestores("*") {
		return nil, nil
	}
	names, first := maps.Clone(s.inBlocks), strconv.Itoa(firstUserOID)
	err = unlessDenied(s.fly(ctx, flight{body: []step{
		{sql: noTimeout},
		{sql: spelledSQL, args: texts(first, spelling), row: func(v [][]byte) { names.add(string(v[0])) }},
		{sql: parsedSQL, args: texts(first), row: func(v [][]byte) { names.addConstant(string(v[0])) }},
	}}))
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if s.hookRestores(name) || s.settings.knows(name) {
			continue
		}
		here, err := s.readCustom(ctx, name)
		if err != nil {
			return nil, err
		}
		if !here.exists {
			continue
		}
		there, err := next.readCustom(ctx, name)
		if err != nil {
			return nil, err
		}
		// Two defaults may differ, as after an ALTER ROLE. That is no loss.
		if here.text != there.text && (here.changed || there.changed) {
			lost = append(lost, name)
		}
	}
	return lost, nil
}

type customValue struct {
	text    string
	exists  bool
	changed bool // from the backend's default
}

// customSQL learns the default by a reset that ends with the statement.
const customSQL = `SELECT value, value <> set_config($1, NULL, true) FROM current_setting($1, true) value
WHERE value IS NOT NULL AND NOT EXISTS (SELECT FROM pg_settings WHERE lower(name) = $1)`

func (s *Session) readCustom(ctx context.Context, name string) (value customValue, err error) {
	err = s.ask(ctx, customSQL, texts(name), func(v [][]byte) { value = customValue{string(v[0]), true, boolean(v[1])} })
	return value, unlessDenied(err)
}

// unlessDenied passes over what is closed to the session: the source of functions, or
// a setting that an extension keeps out of pg_settings.
func unlessDenied(err error) error {
	if code := serverError(err).Code; code == pgerrcode.InsufficientPrivilege || code == pgerrcode.CantChangeRuntimeParam {
		return nil
	}
	return err
}
