package migrate

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// snapshot is a backend's settings at one moment.
type snapshot struct {
	// listed has the session user, the role, and all that pg_settings shows as set by the session.
	listed map[string]string
	// custom has those of the names asked for that exist, and that pg_settings does not show.
	custom map[string]customValue
}

type customValue struct {
	text    string
	changed bool // from the backend's default
}

const (
	sessionUser = "session_authorization"
	role        = "role"
)

// snapshotSQL learns a custom setting's default by a reset that ends with the statement.
// The transaction_ settings, but for the timeout, describe only the current transaction.
const snapshotSQL = `WITH listed AS MATERIALIZED (SELECT lower(name) AS name, source FROM pg_settings)
SELECT name, current_setting(name), false, true FROM listed
  WHERE source = 'session' AND (name NOT LIKE 'transaction%' OR name = 'transaction_timeout')
UNION ALL SELECT name, current_setting(name), false, true FROM unnest('{session_authorization,role}'::text[]) name
UNION ALL SELECT name, value, true, value <> set_config(name, NULL, true)
  FROM unnest($1::text[]) name, current_setting(name, true) value
  WHERE value IS NOT NULL AND name NOT IN (SELECT name FROM listed)`

// readSnapshot reads the listed settings, and the custom ones among the dotted names.
func readSnapshot(ctx context.Context, conn *pgx.Conn, dotted []string) (*snapshot, error) {
	s := &snapshot{listed: make(map[string]string), custom: make(map[string]customValue)}
	return s, s.read(ctx, conn, dotted)
}

func (s *snapshot) read(ctx context.Context, conn *pgx.Conn, dotted []string) error {
	var name, value string
	var custom, changed bool
	err := forEachRow(ctx, conn, snapshotSQL, []any{dotted}, []any{&name, &value, &custom, &changed}, func() {
		if custom {
			s.custom[name] = customValue{value, changed}
		} else {
			s.listed[name] = value
		}
	})

	// An extension may close a setting to this role, which then cannot have changed it.
	// Halving the list finds such a name, and leaves it out.
	code := sqlState(err)
	denied := code == pgerrcode.InsufficientPrivilege || code == pgerrcode.CantChangeRuntimeParam
	if !denied || len(dotted) == 0 {
		return err
	}
	if len(dotted) == 1 {
		return s.read(ctx, conn, nil)
	}
	half := len(dotted) / 2
	if err := s.read(ctx, conn, dotted[:half]); err != nil {
		return err
	}
	return s.read(ctx, conn, dotted[half:])
}

// assignments are the values to give settings. Nil stands for RESET.
type assignments map[string]*string

const assignSQL = "SELECT set_config($1, $2, false) WHERE $2 IS NULL OR current_setting($1, true) IS DISTINCT FROM $2"

func (a assignments) apply(ctx context.Context, conn *pgx.Conn) error {
	order := slices.SortedFunc(maps.Keys(a), func(x, y string) int {
		if rank(x) != rank(y) {
			return rank(x) - rank(y)
		}
		return strings.Compare(x, y)
	})
	for _, name := range order {
		if err := assign(ctx, conn, name, a[name]); err != nil {
			return &assignError{name, err}
		}
	}
	return nil
}

func assign(ctx context.Context, conn *pgx.Conn, name string, value *string) error {
	if !pipeline.For(conn).Direct() {
		return setOnEveryNode(ctx, conn, name, value)
	}
	_, err := conn.Exec(ctx, assignSQL, pgx.QueryExecModeExec, name, value)
	return err
}

// rank orders the assignments. The other values are written in the client's encoding, and
// the user may have set them with more rights than the session user and the role now have.
func rank(name string) int {
	switch name {
	case "client_encoding":
		return 0
	case sessionUser:
		return 2
	case role:
		return 3
	default:
		return 1
	}
}

// assignError leaves out the server's message, which quotes the value.
type assignError struct {
	name string
	err  error
}

func (e *assignError) Error() string {
	if code := sqlState(e.err); code != "" {
		return "the new backend did not accept the setting " + e.name + " (SQLSTATE " + code + ")"
	}
	return "setting " + e.name + ": " + e.err.Error()
}

func (e *assignError) Unwrap() error { return e.err }
