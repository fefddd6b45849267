package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// RecoverSettings gives the new backend, on which the hook has run, the settings and the
// role that were last saved from a backend that has died.
//
// It refuses if anything could have changed a setting since then, unless the hook restores
// that setting. The dead backend cannot say what ran, so code counts if it merely exists.
func (t *Tracker) RecoverSettings(ctx context.Context, dead, to *pgx.Conn, restored Restored) error {
	if err := t.checkTracked(restored); err != nil {
		return err
	}
	if err := t.checkUnsaved(ctx, to, restored); err != nil {
		return err
	}
	if t.saved != nil {
		fresh, err := readSnapshot(ctx, to, nil)
		if err != nil {
			return err
		}
		todo := t.assignments(fresh, restored)
		// What the hook has restored may be newer than what was saved.
		hookSetRole := fresh.listed[role] != "none" || fresh.listed[sessionUser] != to.Config().User
		for name := range fresh.listed {
			isIdentity := name == role || name == sessionUser
			if restored.has(name) && (hookSetRole || !isIdentity) {
				delete(todo, name)
			}
		}
		if err := todo.apply(ctx, to); err != nil {
			return err
		}
	}
	return checkReportedUser(dead, to, restored)
}

// refuseUnknown is the refusal where the setting that may have changed has no known name.
func refuseUnknown(reason string) error {
	return fmt.Errorf(`%w: the backend is dead and its role and settings are not known, because %s; `+
		`connect anew, or restore them in AfterConnect and declare HookRestores("*", "role", "search_path")`, ErrRefused, reason)
}

func refuseNamed(name, reason string) error {
	if name == sessionUser {
		name = role
	}
	return fmt.Errorf("%w: the backend is dead and its setting %s is not known, because %s; "+
		"connect anew, or restore it in AfterConnect and declare HookRestores(%q)", ErrRefused, name, reason, name)
}

// checkUnsaved refuses if a setting that the hook does not restore could differ from the saved one.
func (t *Tracker) checkUnsaved(ctx context.Context, to *pgx.Conn, restored Restored) error {
	// These decide whose rows a statement sees. A hook that restores them answers for the rest.
	if restored.hasAllCustom() && restored.has(role) && restored.has("search_path") {
		return nil
	}
	if t.rawAccess {
		return refuseUnknown("SQL may have been sent through Conn()")
	}
	facts, err := withStoredCode(ctx, to, t.code)
	var unreadable *unreadableError
	if errors.As(err, &unreadable) {
		return refuseUnknown(err.Error())
	}
	if err != nil {
		return err
	}
	if t.committed {
		for name := range t.changed {
			if name == anyName {
				return refuseUnknown("they were not read back after a statement changed them")
			}
			facts.noteSet("a statement whose effect was not read back", name)
		}
	}
	for _, place := range []string{facts.opaqueBy, facts.computedBy} {
		if place != "" {
			return refuseUnknown(place + " may have changed them")
		}
	}
	if err := checkSetByCode(ctx, to, facts, restored); err != nil {
		return err
	}
	return t.checkReset(ctx, to, facts, restored)
}

// realSettingsSQL drops the words after SET that are not settings, such as a column's name.
// It does not call current_setting, which fails for a setting that is closed to the role.
const realSettingsSQL = `SELECT word FROM unnest($1::text[]) word
WHERE word LIKE '%_._%' OR word IN ('role', 'session_authorization') OR word IN (SELECT lower(name) FROM pg_settings)
ORDER BY word`

func checkSetByCode(ctx context.Context, to *pgx.Conn, facts codeFacts, restored Restored) error {
	words := slices.DeleteFunc(slices.Collect(maps.Keys(facts.setBy)), restored.has)
	if len(words) == 0 {
		return nil
	}
	settings, err := queryStrings(ctx, to, realSettingsSQL, words)
	if err != nil || len(settings) == 0 {
		return err
	}
	name := settings[0]
	return refuseNamed(name, facts.setBy[name]+" may have changed it")
}

// checkReset refuses if the hook has brought back a custom setting that a RESET ALL had cleared.
func (t *Tracker) checkReset(ctx context.Context, to *pgx.Conn, facts codeFacts, restored Restored) error {
	if !t.wasReset {
		return nil
	}
	fresh, err := readSnapshot(ctx, to, t.untracked(facts, restored))
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(fresh.custom)) {
		if fresh.custom[name].changed {
			return refuseNamed(name, "RESET ALL may have cleared it")
		}
	}
	return nil
}

// checkReportedUser compares what each server has reported unasked. That catches some changes
// by code with no text, such as a C function. Inside a transaction a report may be of a SET LOCAL.
func checkReportedUser(dead, to *pgx.Conn, restored Restored) error {
	if restored.has(role) || dead.PgConn().TxStatus() != 'I' {
		return nil
	}
	for _, parameter := range []string{sessionUser, "is_superuser"} {
		if dead.PgConn().ParameterStatus(parameter) != to.PgConn().ParameterStatus(parameter) {
			return refuseNamed(role, "the new backend reports another "+parameter)
		}
	}
	return nil
}
