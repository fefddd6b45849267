package sqltext

import "strings"

// Verb is what a statement does, as far as pgtemp cares.
type Verb uint8

// The verbs. Those from Begin to Opaque control the transaction.
const (
	Other Verb = iota
	Begin
	Commit
	Rollback
	Savepoint
	Release
	RollbackTo
	Opaque // savepoint control with a name in Unicode escapes
	Define // may change a table's definition or attach something to it
	Drop
	Maintain // changes a table's size or statistics wholesale
	Prepare
	Deallocate // Name is empty for ALL
	DiscardTemp
	DiscardAll
	Reset
)

// Controls reports whether the verb opens or closes a transaction level.
func (v Verb) Controls() bool { return Begin <= v && v <= Opaque }

// head is the start of a statement: enough tokens for any that is classified.
type head struct {
	tokens [8]token
	n      int
}

func (h *head) add(t token) {
	if h.n < len(h.tokens) {
		h.tokens[h.n] = t
		h.n++
	}
}

func (h *head) last() token { return h.tokens[h.n-1] }

func (h *head) has(keyword string) bool {
	for _, t := range h.tokens[1:h.n] {
		if t.is(keyword) {
			return true
		}
	}
	return false
}

// classify fills in the verb and what goes with it. The statement goes on in rest, after its first token.
func (h *head) classify(st *Statement, rest lexer) {
	if h.tokens[0].kind != word {
		return
	}
	second := h.tokens[1]
	switch LowerASCII(h.tokens[0].text) {
	case "select":
		st.Reads = true
	case "begin", "start":
		st.Verb = Begin
	case "commit", "end":
		h.ending(st, Commit)
	case "rollback", "abort":
		if h.has("to") {
			h.naming(st, RollbackTo)
		} else {
			h.ending(st, Rollback)
		}
	case "savepoint":
		h.naming(st, Savepoint)
	case "release":
		h.naming(st, Release)
	case "prepare":
		if second.is("transaction") && !h.tokens[2].is("as") && !h.tokens[2].is("(") {
			st.Verb = Commit
		} else {
			st.Verb, st.Name = Prepare, second.identifier()
		}
	case "deallocate":
		st.Verb = Deallocate
		if !h.last().is("all") {
			st.Name = h.last().identifier()
		}
	case "discard":
		if second.is("all") {
			st.Verb = DiscardAll
		} else if second.is("temp") || second.is("temporary") {
			st.Verb = DiscardTemp
		}
	case "do":
		st.Verb, st.Block = Define, true
	case "create", "alter", "grant", "revoke", "comment", "security", "cluster":
		st.Verb = Define
	case "drop":
		st.Verb = Drop
	case "truncate", "analyze", "analyse", "vacuum":
		st.Verb = Maintain
	case "reset":
		st.Verb, st.Name = Reset, rest.dottedName()
	case "set":
		for _, name := range h.settingNames(rest) {
			st.Settings = append(st.Settings, Setting{Name: name})
		}
	}
}

func (h *head) ending(st *Statement, verb Verb) {
	if !h.has("prepared") {
		st.Verb, st.Chain = verb, h.has("chain") && !h.has("no")
	}
}

func (h *head) naming(st *Statement, verb Verb) {
	if h.has("&") {
		st.Verb = Opaque
	} else {
		st.Verb, st.Name = verb, h.last().identifier()
	}
}

// settingNames returns what a SET changes for the rest of the session.
func (h *head) settingNames(rest lexer) []string {
	ts := h.tokens[1:]
	if !ts[1].is(".") {
		if ts[0].is("local") || ts[0].is("transaction") || ts[0].is("constraints") {
			return nil
		}
		if ts[0].is("session") && !ts[1].is("authorization") && !ts[1].is("characteristics") {
			ts = ts[1:]
			rest.next()
		}
	}
	switch name := rest.dottedName(); name {
	case "session":
		if ts[1].is("authorization") {
			return []string{"session_authorization", "role"}
		}
		return []string{"default_transaction_isolation", "default_transaction_read_only", "default_transaction_deferrable"}
	case "time":
		return []string{"timezone"}
	case "schema":
		return []string{"search_path"}
	case "names":
		return []string{"client_encoding"}
	case "xml":
		return []string{"xmloption"}
	default:
		return []string{name}
	}
}

// dottedName reads a setting's name, such as app.tenant.
func (l *lexer) dottedName() string {
	var name strings.Builder
	name.WriteString(l.next().unquoted())
	for l.next().is(".") {
		name.WriteString("." + l.next().unquoted())
	}
	return LowerASCII(name.String())
}
