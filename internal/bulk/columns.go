package bulk

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
)

// column is a column of the table for which the statement's input has a value.
type column struct {
	*catalog.Column
	// place is where the caller's rows have the value, or -1 if it is always the default.
	place int
	// inserted and updated say when the value is written.
	inserted, updated bool
	// indexed is set if the key's index reads the column, in a part or in its predicate.
	indexed bool
	// zeroIsOmitted is set if a zero or a nil leaves the value to the database.
	zeroIsOmitted bool
}

func (p *plan) column(name string) *column {
	i := slices.IndexFunc(p.columns, func(c *column) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return p.columns[i]
}

// chooseColumns settles which of the fields are sent, and what is done with each.
func (p *plan) chooseColumns(f fields) error {
	spec := p.spec
	var keyInputs, predicateInputs []string
	if p.key != nil {
		keyInputs = p.inputsOf(p.key.Parts...)
		predicateInputs = p.inputsOf(p.key.Predicate)
	}
	for _, name := range keyInputs {
		if f.place(name) < 0 {
			return fmt.Errorf("the rows have no column %q for its key, only %s; add the field, or pass another Key", name, f)
		}
	}
	for _, clause := range slices.Concat(spec.Set, spec.Where) {
		p.mentioned = append(p.mentioned, sqltext.ColumnsOf(inputRow, clause.SQL, p.backslashes)...)
	}
	for place, field := range f.all {
		name := field.Name
		inKey := slices.Contains(keyInputs, name)
		named := slices.Contains(spec.Key, name) || slices.Contains(spec.Columns, name)
		listed := named || slices.Contains(spec.Update, name)
		wanted := listed || spec.Columns == nil
		if spec.Verb == Delete {
			wanted = slices.Contains(p.mentioned, name)
		}
		if !inKey && !wanted || p.mark != nil && name == p.mark.Name {
			continue
		}
		if !named {
			if err := f.checkTags(field); err != nil {
				return err
			}
		}
		stored := p.table.Column(name)
		if stored == nil {
			return fmt.Errorf("it has no column %q; tag the field `db:\"-\"`, or choose others with Columns", name)
		}
		c := &column{Column: stored, place: place, indexed: inKey || slices.Contains(predicateInputs, name)}
		if !p.tableComputes(c, inKey, listed) {
			c.inserted = spec.Verb.inserts()
			c.updated = p.isUpdated(c, listed)
			c.zeroIsOmitted = (c.inserted || c.updated) && p.choosesForZero(stored)
			p.columns = append(p.columns, c)
		}
	}

	// Whether a partial index covers a row depends on the defaults that it will be given.
	for _, name := range predicateInputs {
		if p.column(name) == nil {
			stored := p.table.Column(name)
			p.columns = append(p.columns, &column{Column: stored, place: -1, indexed: true, inserted: stored.Default != ""})
		}
	}
	return p.checkChoice()
}

// tableComputes reports whether a field is to be ignored, because its column cannot be written.
func (p *plan) tableComputes(c *column, inKey, listed bool) bool {
	switch {
	case !p.spec.Verb.inserts():
		return false // it is only read
	case c.Generated:
		return true
	}
	standsForKey := p.key == nil && slices.Contains(p.table.PrimaryKey(), c.Name)
	return c.Always && !inKey && !listed && !standsForKey
}

func (p *plan) isUpdated(c *column, listed bool) bool {
	spec := p.spec
	switch {
	case !spec.Verb.updates() || spec.skipsConflicts() || c.Always || c.Generated:
		return false
	case slices.Contains(p.key.Columns, c.Name):
		return false
	case slices.ContainsFunc(spec.Set, func(set Clause) bool { return set.Column == c.Name }):
		return false
	case spec.Update != nil:
		return slices.Contains(spec.Update, c.Name)
	}
	return !slices.Contains(p.table.PrimaryKey(), c.Name) || spec.Verb == Update && listed
}

// functionCall matches a default that is worked out for each row, such as now().
var functionCall = regexp.MustCompile(`^[^':]*\w\(|^\(*(CURRENT_|LOCALTIME)`)

// choosesForZero reports whether a zero cannot be meant as the column's value: that of a serial
// or an identity, of a uuid key with a default, or one that Returning expects to be generated.
func (p *plan) choosesForZero(c *catalog.Column) bool {
	isUnique := slices.ContainsFunc(p.table.Indexes, func(index catalog.Index) bool { return slices.Contains(index.Columns, c.Name) })
	isUUIDKey := isUnique && c.Default != "" && p.types[c.Name].Base.OID == pgtype.UUIDOID
	if p.keepsZeros {
		return c.Serial() || isUUIDKey && p.key != nil && slices.Contains(p.key.Columns, c.Name)
	}
	isAwaited := slices.Contains(p.spec.Returning, c.Name) && functionCall.MatchString(c.Default)
	return c.Serial() || isUUIDKey || isAwaited
}

// asStored returns a value as the column would store it, but of the base type. An assignment rounds a
// number and cuts spaces that pass a limit. A plain cast would also cut what the assignment refuses.
func (p *plan) asStored(column, value string) string {
	t := p.types[column]
	cast := "(" + value + ")::" + t.Name + "::" + t.Base.Name
	if !t.Limited {
		return cast
	}
	whole := "(" + value + ")::" + t.Base.Name
	limit := p.table.Column(column).MaxLength
	if limit > 0 { // the function that an assignment calls has the type's name, and takes its modifier
		return fmt.Sprintf("%s(%s, %d, false)", t.Base.Name, whole, limit+4)
	}
	withoutSpaces := func(v string) string { return "translate(" + v + `::text, ' "', '') COLLATE "C"` } // an array quotes them
	return "CASE WHEN " + withoutSpaces(cast) + " = " + withoutSpaces(whole) + " THEN " + cast + " ELSE " + whole + " END"
}

// assigns reports whether a stored row can be given new values.
func (p *plan) assigns() bool {
	return p.spec.Set != nil || slices.ContainsFunc(p.columns, func(c *column) bool { return c.updated })
}

// checkChoice refuses the options that would have no effect on the chosen columns, or not the one intended.
func (p *plan) checkChoice() error {
	spec := p.spec
	for _, name := range p.mentioned {
		stored := p.table.Column(name)
		if stored != nil && stored.Default == "" && p.column(name) == nil {
			return fmt.Errorf("the SQL of Set or Where reads excluded.%s, but no field is sent for that column", name)
		}
	}
	for i, set := range spec.Set {
		switch {
		case slices.Contains(p.key.Columns, set.Column):
			return fmt.Errorf("option Set cannot change %q, which is part of the key", set.Column)
		case p.mark != nil && set.Column == p.mark.Name:
			return fmt.Errorf("option Set cannot change %q, which SoftDelete maintains", set.Column)
		case slices.ContainsFunc(spec.Set[:i], func(earlier Clause) bool { return earlier.Column == set.Column }):
			return fmt.Errorf("option Set is given twice for %q", set.Column)
		}
	}
	needsAssignment := spec.Verb == Update || spec.Verb != Delete && spec.Where != nil
	if needsAssignment && !p.assigns() {
		return errors.New("there is no column to update; give the rows a field outside the key, or pass Set")
	}
	return nil
}
