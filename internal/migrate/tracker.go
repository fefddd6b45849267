package migrate

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// Tracker follows what a connection's SQL does to the settings of its session. The zero
// value is ready for a new connection. Only Save sends anything.
type Tracker struct {
	saved *snapshot // nil until a statement has changed a setting
	// dotted has the dotted names that statements have set or reset.
	dotted names
	// extension has the dotted names that pg_settings has listed. A new backend lists
	// them only once it has loaded their library.
	extension names

	// changed has the names that statements have set since the last Save.
	changed names
	// committed is set if those changes may have outlived their transaction.
	committed bool

	computed      bool // set_config was given a name that could not be read
	resetIsLatest bool // RESET ALL was sent, and no such set_config since
	wasReset      bool // RESET ALL was sent
	prepared      bool // a prepared statement changes a setting

	code      codeFacts // of DO blocks and temp functions, which die with the backend
	rawAccess bool
	seen      map[uint64]bool // hashes of the SQL whose names are in code
}

// anyName stands in Tracker.changed for a name that is not known.
const anyName = ""

// These bound the memory that ever new statements can take.
const (
	maxMentioned = 10_000
	maxSeen      = 1000
)

// NoteSQL takes in each string that the connection is given. It is quick for an ordinary one.
func (t *Tracker) NoteSQL(sql string) {
	if !namesSettings(sql) {
		return
	}
	hash := maphash.String(seed, sql)
	if t.seen[hash] {
		return
	}
	if t.seen == nil || len(t.seen) >= maxSeen {
		t.seen = make(map[uint64]bool)
	}
	t.seen[hash] = true
	t.code.readNames("an UPDATE of pg_settings", sql)
	t.limitMentioned()
}

var seed = maphash.MakeSeed()

// namesSettings reports whether sql has current_setting or pg_settings in it, in any letter case.
func namesSettings(sql string) bool {
	for at := 0; ; at++ {
		skip := strings.IndexByte(sql[at:], '_')
		if skip < 0 {
			return false
		}
		at += skip
		if hasAt(sql, at-len("current"), "current_setting") || hasAt(sql, at-len("pg"), "pg_settings") {
			return true
		}
	}
}

func hasAt(text string, start int, word string) bool {
	end := start + len(word)
	return start >= 0 && end <= len(text) && strings.EqualFold(text[start:end], word)
}

// NoteStatement takes in a statement that sqltext.Scan found in sql, before it is sent.
// args are the values of its parameters, or nil if they are not known.
func (t *Tracker) NoteStatement(sql string, statement *sqltext.Statement, args []any) {
	for _, setting := range statement.Settings {
		name := setting.Name
		if setting.Param > 0 && setting.Param <= len(args) {
			name, _ = args[setting.Param-1].(string)
		}
		if name == anyName {
			t.computed = true
			t.resetIsLatest = false
		}
		t.noteChange(sqltext.LowerASCII(name))
	}

	text := sql[statement.Start:statement.End]
	switch {
	case statement.Block:
		t.code.read("a DO block", text)
		t.limitMentioned()
	case statement.Verb == sqltext.Define && tempFunction().MatchString(text):
		t.code.read("a temporary function", text)
		t.limitMentioned()
	case statement.Verb == sqltext.Prepare:
		t.NotePrepared(statement)
	case statement.Verb == sqltext.DiscardAll, statement.Verb == sqltext.Reset && statement.Name == "all":
		t.resetIsLatest = true
		t.wasReset = true
		t.noteChange(anyName)
	case statement.Verb == sqltext.Reset:
		t.noteChange(resetName(statement.Name))
	case hasAt(text, 0, "show"):
		t.code.readNames("SHOW", text)
	case statement.Verb == sqltext.Commit:
		t.committed = t.NeedsSave()
	case statement.Executes != "" && t.prepared:
		t.noteChange(anyName)
		t.committed = true
	}
}

// resetName returns the setting for the first word after RESET.
func resetName(word string) string {
	switch word {
	case "session":
		return sessionUser
	case "time":
		return "timezone"
	default:
		return word
	}
}

var tempFunction = lazyRegexp(`(?i)\b(?:function|procedure)\s+"?pg_temp\b`)

// NotePrepared takes in a statement that is being prepared, which EXECUTE may run later.
func (t *Tracker) NotePrepared(statement *sqltext.Statement) {
	for _, setting := range statement.Settings {
		t.prepared = true
		if isDotted(setting.Name) {
			t.code.mentioned.add(setting.Name)
		}
	}
}

// NoteReset records that a RESET ALL or DISCARD ALL has committed.
func (t *Tracker) NoteReset() {
	if t.resetIsLatest {
		t.computed = false
	}
}

// NoteRawAccess records that SQL may from now on reach the backend without being noted.
func (t *Tracker) NoteRawAccess() { t.rawAccess = true }

// CheckUnattended refuses a move that the user has not asked for, if SQL that was not noted
// may have made a custom setting whose name stands nowhere else.
func (t *Tracker) CheckUnattended(restored Restored) error {
	if t.rawAccess && !restored.hasAllCustom() {
		return fmt.Errorf("%w: SQL sent through Conn() may have made a custom setting; call Restart yourself, or %s", ErrRefused, allCustomAdvice)
	}
	return nil
}

func (t *Tracker) noteChange(name string) {
	t.changed.add(name)
	if isDotted(name) {
		t.dotted.add(name)
	}
}

func (t *Tracker) limitMentioned() {
	if len(t.code.mentioned) > maxMentioned {
		t.code.mentioned = nil
		t.code.computedBy = "SQL with too many dotted names to keep"
	}
}

// NeedsSave reports whether a statement may have changed a setting since the last Save.
func (t *Tracker) NeedsSave() bool { return len(t.changed) > 0 }

// Save reads the settings back in one round trip, for the case that the backend dies.
// Call it outside a transaction, where no rollback can change them.
func (t *Tracker) Save(ctx context.Context, conn *pgx.Conn) error {
	t.committed = t.NeedsSave()
	saved, err := readSnapshot(ctx, conn, slices.Collect(maps.Keys(t.dotted)))
	if err != nil {
		return err
	}
	for name := range saved.listed {
		if isDotted(name) {
			t.extension.add(name)
			t.dotted.add(name)
		}
	}
	t.saved = saved
	t.changed = nil
	t.committed = false
	return nil
}

// SkipSave takes the place of Save where the next query may reach another backend.
func (t *Tracker) SkipSave() { t.committed = t.NeedsSave() }

// NoteMoved records that the connection has gone over to the new backend.
func (t *Tracker) NoteMoved() {
	t.changed = nil
	t.committed = false
	t.rawAccess = false
	t.seen = nil
	t.code = codeFacts{mentioned: t.code.mentioned}
}
