// Package bulk writes rows to a table of the user's.
package bulk

import "errors"

// ErrRepeatedKey means that the input has a key twice.
var ErrRepeatedKey = errors.New("pgtemp: the input repeats a key")

// Repeats is what an upsert does when its input has a key twice.
type Repeats uint8

// The policies for repeated keys.
const (
	RefuseRepeats Repeats = iota
	FirstWins
	LastWins
)

// Spec holds an upsert's options. Package pgtemp documents each of them.
type Spec struct {
	Table         []string // the name, after the schema if there is one
	Key           []string
	Columns       []string
	Update        []string
	SkipConflicts bool
	SkipUnchanged bool
	Repeats       Repeats
}

// Result counts what became of the input. The three add up to its length.
type Result struct {
	Inserted int64
	Updated  int64
	// Skipped rows met a conflict that was to be skipped, changed nothing, or lost
	// to another row with their key.
	Skipped int64
}
