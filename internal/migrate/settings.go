package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Restored lists the settings that the user has declared their after-connect hook to restore.
// "*" stands for every custom setting, and "role" also for the session user.
type Restored []string

func (r Restored) has(name string) bool {
	if name == sessionUser {
		name = role
	}
	return slices.ContainsFunc(r, func(declared string) bool {
		return strings.EqualFold(declared, name) || declared == "*" && isDotted(name)
	})
}

func (r Restored) hasAllCustom() bool { return r.has("*") }

const allCustomAdvice = `restore custom settings in AfterConnect and give "*" to HookRestores`

// CopySettings gives the new backend, on which the hook has run, the settings and the role
// of a live one. It refuses if a custom setting would be lost, or if it cannot tell.
func (t *Tracker) CopySettings(ctx context.Context, from, to *pgx.Conn, restored Restored) error {
	if err := t.Save(ctx, from); err != nil {
		return err
	}
	if err := t.checkTracked(restored); err != nil {
		return err
	}
	fresh, err := readSnapshot(ctx, to, nil)
	if err != nil {
		return err
	}
	if err := t.assignments(fresh, restored).apply(ctx, to); err != nil {
		return err
	}
	if restored.hasAllCustom() {
		return nil
	}

	facts, err := withStoredCode(ctx, from, t.code)
	var unreadable *unreadableError
	if errors.As(err, &unreadable) {
		return fmt.Errorf("%w: custom settings cannot be found, because %w; to do without, %s", ErrRefused, err, allCustomAdvice)
	}
	if err != nil {
		return err
	}
	if facts.computedBy != "" {
		return fmt.Errorf("%w: %s may have set a custom setting under a computed name; %s", ErrRefused, facts.computedBy, allCustomAdvice)
	}
	return compareCustom(ctx, from, to, t.untracked(facts, restored))
}

// checkTracked refuses if a statement has given a custom setting a value that the hook does not restore.
func (t *Tracker) checkTracked(restored Restored) error {
	if t.computed && !restored.hasAllCustom() {
		return refuseHeld([]string{"a custom setting whose name set_config computed (" + allCustomAdvice + ")"})
	}
	if t.saved == nil {
		return nil
	}
	var lost []string
	for name, value := range t.saved.custom {
		if value.changed && value.text != "" && !t.extension.has(name) && !restored.has(name) {
			lost = append(lost, name)
		}
	}
	return refuseCustom(lost)
}

func refuseCustom(lost []string) error {
	var held []string
	for _, name := range slices.Sorted(slices.Values(lost)) {
		held = append(held, "the custom setting "+name+" (restore it in AfterConnect and name it in HookRestores)")
	}
	return refuseHeld(held)
}

// assignments returns what turns the fresh backend's settings into the saved ones.
func (t *Tracker) assignments(fresh *snapshot, restored Restored) assignments {
	todo := make(assignments)
	for name := range fresh.listed {
		// The user has reset what the hook sets, unless the loops below find a value.
		// temp_buffers is an option of the connection, which outlasts a RESET.
		if !restored.has(name) && name != "temp_buffers" {
			todo[name] = nil
		}
	}
	for name, value := range t.saved.listed {
		todo[name] = &value
	}
	for name, value := range t.saved.custom {
		switch {
		case restored.has(name) && !t.extension.has(name):
		case value.changed:
			todo[name] = &value.text
		default:
			todo[name] = nil
		}
	}
	return todo
}

// untracked returns the names in code that may be those of custom settings that nothing else covers.
func (t *Tracker) untracked(facts codeFacts, restored Restored) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(facts.mentioned)), func(name string) bool {
		return t.dotted.has(name) || restored.has(name) || strings.HasPrefix(name, "pgtemp.")
	})
}

// compareCustom refuses if one of the candidates is a custom setting that the move would change.
// No view lists custom settings, but the server answers for any name.
func compareCustom(ctx context.Context, from, to *pgx.Conn, candidates []string) error {
	if len(candidates) == 0 {
		return nil
	}
	before, err := readSnapshot(ctx, from, candidates)
	if err != nil || len(before.custom) == 0 {
		return err
	}
	after, err := readSnapshot(ctx, to, slices.Collect(maps.Keys(before.custom)))
	if err != nil {
		return err
	}
	var lost []string
	for name, old := range before.custom {
		// Two defaults may differ, as after an ALTER ROLE. That is no loss.
		fresh := after.custom[name]
		if old.text != fresh.text && (old.changed || fresh.changed) {
			lost = append(lost, name)
		}
	}
	return refuseCustom(lost)
}
