package pgtemp

import (
	"context"
	"iter"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/rowset"
	"github.com/gopgtemp/go-pgtemp/session"
)

// UpsertResult counts the rows that were Inserted, Updated and Skipped. The three add
// up to the length of the input.
type UpsertResult = bulk.Result

// Upsert inserts rows into a table, and updates those whose key is there already. It is
// one statement: all or nothing, and part of db's transaction if one is open. Concurrent
// calls lock their rows in the same order, so they do not deadlock.
//
// table is one name, dots and all; see [Schema]. Each field is written to the column of
// its name, as that column's type. The table computes the columns that have no field, and
// those that are generated or, outside the key, identity ALWAYS.
func Upsert[T any](ctx context.Context, db DB, table string, rows []T, opts ...UpsertOption) (UpsertResult, error) {
	return upsert(ctx, db, table, rowset.Slice(rows), caller(db), opts)
}

// UpsertSeq is Upsert for a stream. It is read once, in constant memory, and must not use
// the same connection.
func UpsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...UpsertOption) (UpsertResult, error) {
	return upsert(ctx, db, table, rowset.Seq(rows), caller(db), opts)
}

func upsert(ctx context.Context, db DB, table string, rows rowset.Source, owner pool.Owner, opts []UpsertOption) (UpsertResult, error) {
	spec := &bulk.Spec{Table: []string{table}}
	for _, opt := range opts {
		opt(spec)
	}
	var result UpsertResult
	err := withSession(ctx, db, func(s *session.Session, exposed bool) (err error) {
		result, err = bulk.Upsert(ctx, s, spec, rows, owner, exposed)
		return err
	})
	if err != nil {
		return UpsertResult{}, err
	}
	return result, nil
}

// UpsertOption adjusts an upsert.
type UpsertOption func(*bulk.Spec)

// Schema names the table's schema. The default is to follow the search path.
func Schema(name string) UpsertOption {
	return func(s *bulk.Spec) { s.Table = []string{name, s.Table[len(s.Table)-1]} }
}

// Key names the columns of the unique index that decides a conflict. The default is the
// primary key. A partial index serves if it is the only one on those columns.
func Key(columns ...string) UpsertOption {
	return func(s *bulk.Spec) { s.Key = slices.Clone(columns) }
}

// Columns limits what is written to the key and these columns. The default is every
// field. For rows that are single values, it names their column.
func Columns(columns ...string) UpsertOption {
	return func(s *bulk.Spec) { s.Columns = append([]string{}, columns...) }
}

// UpdateOnly limits what a conflict updates. The default is all that is written, but the
// key and the primary key.
func UpdateOnly(columns ...string) UpsertOption {
	return func(s *bulk.Spec) { s.Update = append([]string{}, columns...) }
}

// SkipConflicts leaves a row alone if its key is there already.
func SkipConflicts() UpsertOption { return func(s *bulk.Spec) { s.SkipConflicts = true } }

// SkipUnchanged leaves a row alone if the update would store the same values, so that
// it makes no dead row and fires no AFTER UPDATE trigger.
func SkipUnchanged() UpsertOption { return func(s *bulk.Spec) { s.SkipUnchanged = true } }

// FirstWins keeps the first row of a key that the input repeats. The default is ErrRepeatedKey.
func FirstWins() UpsertOption { return func(s *bulk.Spec) { s.Repeats = bulk.FirstWins } }

// LastWins keeps the last row of a key that the input repeats.
func LastWins() UpsertOption { return func(s *bulk.Spec) { s.Repeats = bulk.LastWins } }
