package pgtemp

import (
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
)

// WriteOption adjusts a write verb. One that makes no sense for the verb is refused.
type WriteOption func(*bulk.Spec)

// UpsertOption is another name for WriteOption.
type UpsertOption = WriteOption

func newSpec(verb bulk.Verb, table string, opts []WriteOption) *bulk.Spec {
	spec := &bulk.Spec{Verb: verb, Table: []string{table}}
	for _, opt := range opts {
		opt(spec)
	}
	return spec
}

// Schema names the table's schema. The default is to follow the search path.
func Schema(name string) WriteOption {
	return func(s *bulk.Spec) { s.Table = []string{name, s.Table[len(s.Table)-1]} }
}

// Key names the columns that tell which stored row an input row stands for. The default is the primary key.
//
// Upsert and Sync need a unique index on them. One that is partial, or on expressions of them such
// as lower(email), serves if it is the only one. Update and Delete compare them with =, and need none.
func Key(columns ...string) WriteOption {
	return func(s *bulk.Spec) { s.Key = slices.Clone(columns) }
}

// Columns limits what is written to the key and these columns. The default is every
// field. For rows that are single values or []any, it names their columns.
func Columns(columns ...string) WriteOption {
	return func(s *bulk.Spec) { s.Columns = append([]string{}, columns...) }
}

// UpdateOnly limits the fields that update a stored row. The default is all that are written,
// but the key and the primary key.
func UpdateOnly(columns ...string) WriteOption {
	return func(s *bulk.Spec) { s.Update = append([]string{}, columns...) }
}

// Set updates a column of a stored row to an SQL expression, in which t is the stored row
// and excluded the input row. Its args are numbered from $1. New rows are not affected.
func Set(column, expression string, args ...any) WriteOption {
	return func(s *bulk.Spec) { s.Set = append(s.Set, bulk.Clause{Column: column, SQL: expression, Args: args}) }
}

// Where updates a stored row, or for Delete deletes it, only if an SQL condition holds, such as
// "excluded.at > t.at". It is written as for Set. If it is repeated, all must hold.
func Where(condition string, args ...any) WriteOption {
	return func(s *bulk.Spec) { s.Where = append(s.Where, bulk.Clause{SQL: condition, Args: args}) }
}

// Within gives the scope of a Sync, as an SQL condition on the stored row t, such as
// "t.supplier = $1". For the whole table, pass "true". If it is repeated, all must hold.
func Within(condition string, args ...any) WriteOption {
	return func(s *bulk.Spec) { s.Within = append(s.Within, bulk.Clause{SQL: condition, Args: args}) }
}

// SoftDelete makes Delete and Sync mark a row in place of deleting it: they set a timestamp or a date
// to now(), or a boolean to true. Sync unmarks and updates a row that is in the feed again.
// A field for the column is ignored.
func SoftDelete(column string) WriteOption { return func(s *bulk.Spec) { s.SoftDelete = &column } }

// AllowEmpty lets a Sync of no rows delete its whole scope. The default is ErrEmptyFeed.
func AllowEmpty() WriteOption { return func(s *bulk.Spec) { s.AllowEmpty = true } }

// Returning writes these columns of each row's stored row into its own fields, whether that was written or
// skipped. A row that Update or Delete finds no match for stays as it is. If one of the columns has a
// default that calls a function, such as now(), a zero in its field leaves the value to the database.
//
// A stream must give a new pointer, map or []any for each row, and these are kept until the call returns.
func Returning(columns ...string) WriteOption {
	return func(s *bulk.Spec) { s.Returning = append(s.Returning, columns...) }
}

// SkipConflicts leaves a stored row alone if it has an input row's key. Insert has no key,
// so there it is SkipAnyConflict.
func SkipConflicts() WriteOption { return func(s *bulk.Spec) { s.SkipConflicts = true } }

// SkipAnyConflict skips a row that conflicts on any unique index or exclusion constraint, and updates nothing.
func SkipAnyConflict() WriteOption { return func(s *bulk.Spec) { s.SkipAnyConflict = true } }

// SkipUnchanged leaves a row alone if the update would store the same values, so that it makes no
// dead row and fires no AFTER UPDATE trigger. The columns in except, such as updated_at, are not
// compared, but are written if another has changed.
func SkipUnchanged(except ...string) WriteOption {
	return func(s *bulk.Spec) {
		s.SkipUnchanged = true
		s.NotCompared = append(s.NotCompared, except...)
	}
}

// FirstWins keeps the first row of a key that the input repeats. The default is ErrRepeatedKey.
func FirstWins() WriteOption { return func(s *bulk.Spec) { s.Repeats = bulk.FirstWins } }

// LastWins keeps the last row of a key that the input repeats.
func LastWins() WriteOption { return func(s *bulk.Spec) { s.Repeats = bulk.LastWins } }
