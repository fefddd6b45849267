package pool

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.uber.org/atomic"
)

// PostgreSQL's own limits. The server would cut a longer identifier short
// without an error, so it is refused here.
const (
	maxColumns    = 1600
	maxIdentifier = 63 // bytes
)

// Column is one column of a shape.
type Column struct {
	Name string
	// Type is the SQL name of the resolved type, with schema and modifier.
	Type string
	// OID tells a type from a later one of the same name.
	OID       uint32
	Collation Collation
}

// Collation is how a column's text compares.
type Collation struct {
	// Name is the SQL name, with schema. It is empty for the type's own collation.
	Name string
	// OID tells a collation from a later one of the same name.
	OID uint32
}

// Shape is everything that must match for a table to be reused.
// Do not change a shape once a pool has seen it.
type Shape struct {
	Columns []Column
	Key     []string   // primary key; empty for none
	Indexes [][]string // the columns of each further index
	Class   Class
	// Name, if set, replaces t_N. Such a shape has a single slot.
	Name string
	// Backend keeps the names of one backend's tables from those of any other, so that
	// SQL sent over the wrong connection fails.
	Backend uint64
	// DropOnCommit is set for tables that end with the transaction that made them.
	DropOnCommit bool
	// Locks is how many locks it takes to drop such a table.
	Locks int

	fingerprint atomic.Uint64 // zero until first computed
}

// Validate reports what would keep PostgreSQL from creating the shape as given.
func (s *Shape) Validate() error {
	if n := len(s.Columns); n == 0 || n > maxColumns {
		return fmt.Errorf("pgtemp: a table needs 1 to %d columns, not %d", maxColumns, n)
	}
	if s.Name != "" {
		if err := CheckIdentifier(s.Name); err != nil {
			return fmt.Errorf("pgtemp: table %w", err)
		}
		if _, _, ok := ParseName(s.Name); ok {
			return fmt.Errorf("pgtemp: table name %q is reserved for pooled tables", s.Name)
		}
	}
	known := make(map[string]bool, len(s.Columns))
	for _, c := range s.Columns {
		if err := CheckIdentifier(c.Name); err != nil {
			return fmt.Errorf("pgtemp: column %w", err)
		}
		if known[c.Name] {
			return fmt.Errorf("pgtemp: column %q appears twice; give one another name", c.Name)
		}
		known[c.Name] = true
	}
	if slices.ContainsFunc(s.Indexes, func(index []string) bool { return len(index) == 0 }) {
		return errors.New("pgtemp: an index needs at least one column")
	}
	for _, name := range append(slices.Concat(s.Indexes...), s.Key...) {
		if !known[name] {
			return fmt.Errorf("pgtemp: key or index column %q is not a column of the table", name)
		}
	}
	return nil
}

// CheckIdentifier reports why PostgreSQL could not store name unchanged.
func CheckIdentifier(name string) error {
	switch {
	case name == "":
		return errors.New("name is empty")
	case len(name) > maxIdentifier:
		return fmt.Errorf("name %.80q is %d bytes long; the limit is %d", name, len(name), maxIdentifier)
	case strings.ContainsRune(name, 0) || !utf8.ValidString(name):
		return fmt.Errorf("name %q holds a NUL or invalid UTF-8", name)
	}
	return nil
}

// Fingerprint identifies the shape. It is the same in every process, so that
// clients who meet on one backend agree on what a name means.
func (s *Shape) Fingerprint() uint64 {
	if known := s.fingerprint.Load(); known != 0 {
		return known
	}
	b := fmt.Appendf(nil, "%q %d %q %q %d %t", s.Name, s.Class, s.Key, s.Indexes, s.Backend, s.DropOnCommit)
	for _, c := range s.Columns {
		b = fmt.Appendf(b, " %q %q %d %q %d", c.Name, c.Type, c.OID, c.Collation.Name, c.Collation.OID)
	}
	sum := sha256.Sum256(b)
	s.fingerprint.Store(binary.BigEndian.Uint64(sum[:]))
	return s.fingerprint.Load()
}

// Class is a range of row counts. Leases of very different sizes get different
// tables, so that a plan cached for one does not serve the other.
type Class uint8

const (
	// Large is the class of loads above SmallRows.
	Large Class = 0
	// Unsized is the class of tables that start empty, and that their owners fill.
	Unsized Class = 6
	// SmallRows is the row count of the biggest load outside Large.
	SmallRows = 4096
)

// ClassOf returns the class of a load: up to 16 rows, then steps of four.
func ClassOf(rows int) Class {
	if rows == 0 {
		return Unsized
	}
	if rows > SmallRows {
		return Large
	}
	class := Class(1)
	for limit := 16; rows > limit; limit *= 4 {
		class++
	}
	return class
}
