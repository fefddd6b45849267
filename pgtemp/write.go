package pgtemp

import (
	"context"
	"iter"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
	"github.com/gopgtemp/go-pgtemp/pool"
	"github.com/gopgtemp/go-pgtemp/session"
)

// WriteResult counts the rows that a write verb Inserted, Updated and Deleted, and the
// input rows that it Skipped.
type WriteResult = bulk.Result

// UpsertResult is another name for WriteResult.
type UpsertResult = WriteResult

// Sync refuses a feed with one of these, and writes nothing.
var (
	// ErrEmptyFeed means that it had no rows, or none with a key, and [AllowEmpty] was not given.
	ErrEmptyFeed = bulk.ErrEmptyFeed
	// ErrOutsideScope means that a row was not [Within] the scope, or had the key of a stored row that is not.
	ErrOutsideScope = bulk.ErrOutsideScope
)

// Insert adds rows to a table, in their order. The table needs no key.
//
// What follows holds for every write verb. A call is one statement: all or nothing, and part of
// db's transaction if one is open. table is one name, dots and all; see [Schema].
//
// A row is a struct, a pointer to one, a single value, a map[string]any, or a []any whose values
// [Columns] names. Each field is written to the column that it matches, as that column's type. The
// table computes the columns that have no field, and those that are generated or, outside the key,
// identity ALWAYS. It also chooses in place of a zero or a nil in a serial or identity column, or
// in a uuid key with a default. To write a zero there, use a pointer to one.
func Insert[T any](ctx context.Context, db DB, table string, rows []T, opts ...WriteOption) (WriteResult, error) {
	return writeSlice(ctx, db, newSpec(bulk.Insert, table, opts), rows, caller(db))
}

// InsertSeq is Insert for a stream. It is read once, in constant memory, and must not use the same connection.
func InsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...WriteOption) (WriteResult, error) {
	return writeSeq(ctx, db, newSpec(bulk.Insert, table, opts), rows, caller(db))
}

// Upsert inserts rows into a table, and updates those whose key is there already. Concurrent
// calls lock their rows in the order of the key, so they do not deadlock. See [Insert] for
// what all verbs share.
func Upsert[T any](ctx context.Context, db DB, table string, rows []T, opts ...WriteOption) (WriteResult, error) {
	return writeSlice(ctx, db, newSpec(bulk.Upsert, table, opts), rows, caller(db))
}

// UpsertSeq is Upsert for a stream. It is read once, in constant memory, and must not use the same connection.
func UpsertSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...WriteOption) (WriteResult, error) {
	return writeSeq(ctx, db, newSpec(bulk.Upsert, table, opts), rows, caller(db))
}

// Update writes each row's fields to the stored rows that have its key, and leaves their other
// columns alone. A row that matches none counts as skipped. See [Insert] for what all verbs share.
func Update[T any](ctx context.Context, db DB, table string, rows []T, opts ...WriteOption) (WriteResult, error) {
	return writeSlice(ctx, db, newSpec(bulk.Update, table, opts), rows, caller(db))
}

// UpdateSeq is Update for a stream. It is read once, in constant memory, and must not use the same connection.
func UpdateSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...WriteOption) (WriteResult, error) {
	return writeSeq(ctx, db, newSpec(bulk.Update, table, opts), rows, caller(db))
}

// Delete deletes the stored rows that have these rows' keys. Single values are keys themselves.
// A row that matches none counts as skipped. See [Insert] for what all verbs share.
func Delete[T any](ctx context.Context, db DB, table string, rows []T, opts ...WriteOption) (WriteResult, error) {
	return writeSlice(ctx, db, newSpec(bulk.Delete, table, opts), rows, caller(db))
}

// DeleteSeq is Delete for a stream. It is read once, in constant memory, and must not use the same connection.
func DeleteSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...WriteOption) (WriteResult, error) {
	return writeSeq(ctx, db, newSpec(bulk.Delete, table, opts), rows, caller(db))
}

// Sync makes the stored rows that are [Within] a scope equal to a feed: it upserts the feed, and
// deletes what that lacks. It refuses a feed that is empty or has a row outside the scope.
// Syncs of one table take turns. See [Insert] for what all verbs share.
func Sync[T any](ctx context.Context, db DB, table string, rows []T, opts ...WriteOption) (WriteResult, error) {
	return writeSlice(ctx, db, newSpec(bulk.Sync, table, opts), rows, caller(db))
}

// SyncSeq is Sync for a stream. It is read once, in constant memory, and must not use the same connection.
func SyncSeq[T any](ctx context.Context, db DB, table string, rows iter.Seq2[T, error], opts ...WriteOption) (WriteResult, error) {
	return writeSeq(ctx, db, newSpec(bulk.Sync, table, opts), rows, caller(db))
}

func writeSlice[T any](ctx context.Context, db DB, spec *bulk.Spec, rows []T, owner pool.Owner) (WriteResult, error) {
	input, err := bulk.FromSlice(spec, rows)
	if err != nil {
		return WriteResult{}, err
	}
	return writeRows(ctx, db, spec, input, owner)
}

func writeSeq[T any](ctx context.Context, db DB, spec *bulk.Spec, rows iter.Seq2[T, error], owner pool.Owner) (result WriteResult, err error) {
	err = bulk.WithSeq(spec, rows, func(input bulk.Rows) (err error) {
		result, err = writeRows(ctx, db, spec, input, owner)
		return err
	})
	return result, err
}

func writeRows(ctx context.Context, db DB, spec *bulk.Spec, rows bulk.Rows, owner pool.Owner) (WriteResult, error) {
	var result WriteResult
	err := withSession(ctx, db, func(s *session.Session, exposed bool) (err error) {
		result, err = bulk.Write(ctx, s, spec, rows, owner, exposed)
		return err
	})
	if err != nil {
		return WriteResult{}, err
	}
	return result, nil
}
