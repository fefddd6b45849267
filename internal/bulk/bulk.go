// Package bulk writes rows to a table of the user's. It builds the SQL of each write verb from
// the table's description and a relation, and knows nothing of leases or transaction levels.
//
// A call passes through three stages:
//
//	plan       which fields go to which columns, and by which key; cached for each connection
//	reader     the caller's rows, cut to those columns and checked, on their way to a relation
//	statement  one WITH query, put together from the steps that the verb needs
package bulk

import (
	"errors"
	"fmt"
	"strings"
)

var (
	// ErrRepeatedKey means that the input has a key twice.
	ErrRepeatedKey = errors.New("pgtemp: the input repeats a key")
	// ErrEmptyFeed means that a sync was given no rows.
	ErrEmptyFeed = errors.New("pgtemp: the feed is empty")
	// ErrOutsideScope means that a sync was given a row that does not belong to its scope.
	ErrOutsideScope = errors.New("pgtemp: a row is outside the scope")
)

// Verb is a kind of write. Verbs are bits, so that several make a set.
type Verb uint8

// The verbs.
const (
	Insert Verb = 1 << iota
	Upsert
	Update
	Delete
	Sync
)

var verbNames = map[Verb]string{Insert: "Insert", Upsert: "Upsert", Update: "Update", Delete: "Delete", Sync: "Sync"}

var verbPhrases = map[Verb]string{Insert: "insert into", Upsert: "upsert into", Update: "update of", Delete: "delete from", Sync: "sync of"}

func (v Verb) String() string { return verbNames[v] }
func (v Verb) inserts() bool  { return v&(Insert|Upsert|Sync) != 0 }
func (v Verb) updates() bool  { return v&(Upsert|Update|Sync) != 0 }

// Result counts what a write did.
type Result struct {
	Inserted int64
	Updated  int64
	// Deleted counts the stored rows that were deleted or, with SoftDelete, marked.
	Deleted int64
	// Skipped counts the input rows that wrote nothing: they met a conflict that was to be skipped,
	// matched no row, failed a condition, changed nothing, or lost to another row with their key.
	Skipped int64
}

// writeError says which write an error belongs to.
type writeError struct {
	verb  Verb
	table string
	err   error
}

func (e *writeError) Error() string {
	return fmt.Sprintf("pgtemp: %s %s: %s", verbPhrases[e.verb], e.table, strings.TrimPrefix(e.err.Error(), "pgtemp: "))
}

func (e *writeError) Unwrap() error { return e.err }
