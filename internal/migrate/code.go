package migrate

import (
	"regexp"
	"strings"
	"sync"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// names is a set of settings' names, in lower case.
type names map[string]struct{}

func (n *names) add(name string) {
	if *n == nil {
		*n = make(names)
	}
	if !n.has(name) {
		(*n)[strings.Clone(name)] = struct{}{} // or it would keep its whole statement in memory
	}
}

func (n *names) has(name string) bool {
	_, ok := (*n)[name]
	return ok
}

// isDotted reports whether the name is that of a custom setting or of an extension's.
func isDotted(name string) bool { return strings.Contains(name, ".") }

// codeFacts is what the text of code that runs on the server says about settings. The
// reading errs on one side only: it sets aside forms that are known to be harmless, and
// counts all that is left, in strings and comments too.
type codeFacts struct {
	// mentioned has every dotted name. A false one costs an array element in one query.
	mentioned names
	// setBy has the words that follow SET, RESET and set_config, each with a place that has it.
	setBy map[string]string
	// computedBy is a place that calls set_config, for the whole session, with a computed name.
	computedBy string
	// opaqueBy is a place that may change any setting, such as one that runs dynamic SQL.
	opaqueBy string
}

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

const (
	namePart = `[\w$[:^ascii:]]+`
	// argument is text whose parentheses pair up, one deep.
	argument = `(?:[^();]|\([^();]*\))*`
)

// The patterns apply to text that has been through normalize.
var (
	dottedName = lazyRegexp(`[a-z_[:^ascii:]][\w$[:^ascii:]]*(?:\.` + namePart + `)+`)
	// An UPDATE must begin its line or have SET on it, or it could be the end of a comment.
	harmless = lazyRegexp(`(?m)^[ \t]*--[^'$;/\n]*$` +
		`|^[ \t]*update[ \t]+[\w. \t]+\s+set\s+\w+\s*=` +
		`|\bupdate[ \t]+[\w. \t]*\bset[ \t]+\w+\s*=` +
		`|\bexecute\s+(?:function|procedure)\s+[\w.]+\(` +
		`|\bexecute\s+on\b`)
	localSetConfig = lazyRegexp(`^set_config\s*\(` + argument + `,\s*true\s*\)`)
	namedSetConfig = lazyRegexp(`^set_config\s*\(\s*e?'+(` + namePart + `(?:\.` + namePart + `)*)'+\s*(?:::\s*\w+\s*)?,`)
	changingWord   = lazyRegexp(`\b(?:set_config|set|reset|execute|query_to_xml\w*)\b`)
	updatesView    = lazyRegexp(`\bupdate\s+(?:only\s+)?(?:pg_catalog\s*\.\s*)?pg_settings\b`)
)

// normalize folds text as the server folds a setting's name, quoted or not.
func normalize(text string) string { return sqltext.LowerASCII(strings.ReplaceAll(text, `"`, "")) }

// readNames takes in the text of a statement whose SET and set_config are followed by other means.
func (f *codeFacts) readNames(place, text string) {
	text = normalize(text)
	// A dollar sign may be part of a name, or of the quotes around it.
	for _, reading := range []string{text, strings.ReplaceAll(text, "$", " ")} {
		for _, name := range dottedName().FindAllString(reading, -1) {
			f.mentioned.add(name)
		}
	}
	if updatesView().MatchString(text) {
		f.opaqueBy = place
	}
}

// read takes in the text of code. place describes it for an error.
func (f *codeFacts) read(place, text string) {
	f.readNames(place, text)
	text = harmless().ReplaceAllString(normalize(text), " ")
	for _, span := range changingWord().FindAllStringIndex(text, -1) {
		switch text[span[0]:span[1]] {
		case "set_config":
			f.readSetConfig(place, text[span[0]:])
		case "set", "reset":
			f.readSet(place, text[span[1]:])
		default:
			f.opaqueBy = place
		}
	}
}

func (f *codeFacts) readSetConfig(place, call string) {
	if localSetConfig().MatchString(call) {
		return
	}
	match := namedSetConfig().FindStringSubmatch(call)
	if match == nil {
		f.computedBy = place
		return
	}
	f.noteSet(place, match[1])
}

// maxSetLength is how much of a SET statement is read for the setting's name.
const maxSetLength = 1000

// readSet reads what follows SET or RESET. The two name settings alike.
func (f *codeFacts) readSet(place, rest string) {
	rest = rest[:min(len(rest), maxSetLength)]
	statement := sqltext.Scan("set "+rest, false)[0]
	for _, setting := range statement.Settings {
		if setting.Name == "all" {
			f.opaqueBy = place
		} else if setting.Name != "" {
			f.noteSet(place, setting.Name)
		}
	}
}

func (f *codeFacts) noteSet(place, name string) {
	if f.setBy == nil {
		f.setBy = make(map[string]string)
	}
	f.setBy[strings.Clone(name)] = place
	if isDotted(name) {
		f.mentioned.add(name)
	}
}
