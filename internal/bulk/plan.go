package bulk

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// plan is a write made ready for one table, one row type and one set of options.
type plan struct {
	spec        *Spec
	table       *catalog.Table
	types       map[string]*catalog.Type // of the table's columns, with their modifiers
	backslashes bool
	// These are as in Rows.
	omits, keepsZeros bool

	key     *key // nil if the write matches no stored rows
	columns []*column
	// sent describes the relation's columns: those with a place, in order, and then ours.
	sent []rowset.Column
	// mark is the column of SoftDelete.
	mark     *catalog.Column
	clauses  clauses
	returned []returned
	// mentioned has the columns of the input row that Set and Where read.
	mentioned []string

	// unchanged is true, or fails if anything that the plan rests on has changed.
	unchanged string
	// check is that as a statement. It locks the table, so that no column changes before the transaction ends.
	check      string
	statements map[variant]string
}

type planKey struct {
	spec, columns string
	structType    reflect.Type
	storeType     reflect.Type

	omits, keepsZeros, stores bool
}

var plans catalog.Cache[planKey, *plan]

func planFor(ctx context.Context, c *catalog.Catalog, spec *Spec, rows Rows) (*plan, error) {
	given, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	key := planKey{spec.signature(), relation.Key(given), rows.structType, rows.StoreType, rows.Omits, rows.KeepsZeros, rows.Store != nil}
	return plans.Get(c, key, func() (*plan, error) {
		table, err := c.Table(ctx, spec.Table)
		if err != nil {
			return nil, err
		}
		p := &plan{
			spec:        spec.withoutArgs(),
			table:       table,
			backslashes: c.Conn.Backslashes(),
			omits:       rows.Omits,
			keepsZeros:  rows.KeepsZeros,
			statements:  make(map[variant]string),
		}
		return p, p.build(ctx, c, rows, given)
	})
}

func (p *plan) build(ctx context.Context, c *catalog.Catalog, rows Rows, given []rowset.Column) error {
	spec := p.spec
	if err := p.resolveTypes(ctx, c); err != nil {
		return err
	}
	keyColumns, err := namedKey(spec, p.table)
	if err != nil {
		return err
	}
	f, err := matchFields(spec, p.table, rows, given, keyColumns)
	if err != nil {
		return err
	}
	if err := p.checkNames(f); err != nil {
		return err
	}
	if !spec.keyless() {
		p.key, err = p.findKey(keyColumns)
		if err != nil {
			return err
		}
	}
	if err := p.chooseMark(); err != nil {
		return err
	}
	if err := p.chooseColumns(f); err != nil {
		return err
	}
	if err := p.chooseReturned(c, f, rows); err != nil {
		return err
	}
	if err := p.bindClauses(ctx, c); err != nil {
		return err
	}
	p.describeRelation(f)
	p.writeChecks()
	return nil
}

func (p *plan) resolveTypes(ctx context.Context, c *catalog.Catalog) error {
	p.types = make(map[string]*catalog.Type)
	for _, column := range p.table.Columns {
		t, err := c.TypeOf(ctx, column.TypeOID, column.Modifier)
		if err != nil {
			return err
		}
		p.types[column.Name] = t
	}
	return nil
}

// checkNames fails unless each column that an option names is there.
func (p *plan) checkNames(f fields) error {
	spec := p.spec
	names := slices.Concat(spec.Key, spec.Returning, spec.NotCompared)
	for _, set := range spec.Set {
		names = append(names, set.Column)
	}
	if spec.SoftDelete != nil {
		names = append(names, *spec.SoftDelete)
	}
	for _, name := range names {
		if p.table.Column(name) == nil {
			return fmt.Errorf("an option names the column %q, which the table lacks; give the name in the table, not that of a Go field (the rows have only %s)", name, f)
		}
	}
	return f.require(spec.Columns, spec.Update)
}

func (p *plan) chooseMark() error {
	if p.spec.SoftDelete == nil {
		return nil
	}
	name := *p.spec.SoftDelete
	p.mark = p.table.Column(name)
	switch {
	case !p.marksWithBool() && (!isTime(p.types[name]) || p.mark.NotNull):
		return fmt.Errorf("option SoftDelete needs a boolean, or a timestamp or a date that can be NULL, which %q is not", name)
	case slices.Contains(p.key.columns, name) || slices.Contains(p.columnsIn(p.key.Predicate), name):
		return fmt.Errorf("the key's index depends on %q, so a marked row that returns could not be found; use an index that does not", name)
	}
	return nil
}

func (p *plan) marksWithBool() bool { return p.types[p.mark.Name].Base.OID == pgtype.BoolOID }

func isTime(t *catalog.Type) bool {
	return t.Base.OID == pgtype.TimestamptzOID || t.Base.OID == pgtype.TimestampOID || t.Base.OID == pgtype.DateOID
}

// The relation's columns of our own.
const (
	// ordinalColumn has each row's place in the input, from 1.
	ordinalColumn = "pgtemp_ordinal"
	// omittedColumn has a letter for each of the plan's columns: t if the row has no value for it.
	omittedColumn = "pgtemp_omitted"
)

// describeRelation has rows travel as base types. The table applies its own modifiers and domains.
func (p *plan) describeRelation(f fields) {
	for _, c := range p.columns {
		if c.place >= 0 {
			p.sent = append(p.sent, rowset.Column{Name: c.Name, Type: p.types[c.Name].Base.Name, GoType: f.all[c.place].GoType})
		}
	}
	if p.omits {
		p.sent = append(p.sent, rowset.Column{Name: omittedColumn, Type: "text", GoType: reflect.TypeFor[string]()})
	}
}

func (p *plan) writeChecks() {
	table := p.table
	conditions := []string{table.SameColumns()}
	usesCatalogSQL := p.omits
	if p.key != nil && p.key.OID != 0 {
		conditions = append(conditions, p.key.Exists(), table.NoNewTriggersOrChildren())
		usesCatalogSQL = usesCatalogSQL || p.key.Predicate != "" || slices.Contains(p.key.Columns, "")
	}
	if p.spec.Verb == Sync && table.Stored { // they decide whether it removes first
		conditions = append(conditions, table.NoNewIndexes())
	}
	if p.readsXmax() || p.reusesSerials() {
		conditions = append(conditions, table.StillCan("SELECT"))
	}
	if p.reusesSerials() {
		conditions = append(conditions, table.StillCan("INSERT"))
	}
	if p.locksRows() && p.spec.Verb&(Delete|Sync) != 0 {
		conditions = append(conditions, table.StillCanLock())
	}
	for i := range table.Columns {
		stored := &table.Columns[i]
		c := p.column(stored.Name)
		usesDefault := c != nil && (c.zeroIsOmitted || c.place < 0) || stored.Serial() && p.reusesSerials()
		switch {
		case !usesDefault:
		case stored.Sequence == "":
			usesCatalogSQL = true
		case stored.CanDefault:
			conditions = append(conditions, stored.StillCanDefault())
		}
	}
	if usesCatalogSQL {
		conditions = append(conditions, table.SameSearchPath())
	}

	// A transaction's snapshot can hide a change from a query of the catalog, but not from the parser.
	// Going by the row type takes no right to read the columns.
	var names []string
	var types []*catalog.Type
	for _, c := range p.columns {
		names = append(names, c.Name)
		types = append(types, p.types[c.Name])
	}
	sameTypes := catalog.SameTypes(sqltext.QuoteAll("(NULL::"+table.RowType+").", names), types)
	p.unchanged = sameTypes + " AND " + catalog.Unchanged.SQL(and(conditions...)) + " = 0"
	p.check = "SELECT " + p.unchanged + catalog.FromNullRow(table.Name)
}

// usesOnConflict reports whether the server finds the stored rows. It cannot for a deferrable key.
func (p *plan) usesOnConflict() bool {
	return p.key != nil && p.spec.Verb.inserts() && !p.key.Deferrable
}

// updatesRows reports whether a stored row that matches may be updated.
func (p *plan) updatesRows() bool { return p.assigns() || p.spec.Verb == Sync && p.mark != nil }

// readsXmax reports whether xmax can tell updates from inserts. Only a plain table returns it.
func (p *plan) readsXmax() bool {
	return p.usesOnConflict() && p.updatesRows() && p.table.Stored && !p.table.Partitioned && p.table.CanSelect
}

// reusesSerials reports whether a row that is stored already is offered with the serial values
// that it has. ON CONFLICT would draw new ones, and throw them away.
func (p *plan) reusesSerials() bool {
	return p.usesOnConflict() && p.table.CanSelect && p.table.CanInsert && slices.ContainsFunc(p.table.Columns, p.isSpareSerial)
}

// isSpareSerial reports whether a value drawn for a row that is stored already would be of no use.
func (p *plan) isSpareSerial(c catalog.Column) bool {
	chosen := p.column(c.Name)
	return c.Serial() && (chosen == nil || !chosen.indexed) && !slices.Contains(p.mentioned, c.Name)
}

// numbersRows reports whether the statement can need each row's place in the input.
func (p *plan) numbersRows() bool {
	if !p.keyIsUnique() {
		return true
	}
	mayOmit := p.omits || slices.ContainsFunc(p.columns, func(c *column) bool { return c.zeroIsOmitted })
	return mayOmit || p.spec.Verb == Sync || p.spec.Repeats != RefuseRepeats || len(p.returned) > 0
}

// locksRows reports whether stored rows can be locked ahead of the write. Through a view that also
// takes UPDATE on the view's table, a right that only a write that updates is sure to have.
func (p *plan) locksRows() bool {
	return p.table.Lockable && p.table.CanLock && (p.table.Stored || p.updatesRows())
}
