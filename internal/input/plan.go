package input

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/catalog"
	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/relation"
	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/session"
)

// plan is what is known of a statement's text and its inputs' columns.
type plan struct {
	text  *sqltext.InputStatement
	types *typing

	// The latest result of sql, which the next call is likely to want again.
	lastReplacements []sqltext.Replacement
	lastSQL          string
}

func (p *plan) sql(replacements []sqltext.Replacement) string {
	if !slices.Equal(replacements, p.lastReplacements) {
		p.lastSQL = p.text.Replace(replacements)
		p.lastReplacements = slices.Clone(replacements)
	}
	return p.lastSQL
}

type planKey struct {
	sql         string
	inputs      string
	values      int
	backslashes bool
	// literals is set for the simple protocol, which writes the values into the text.
	literals bool
}

var (
	plans catalog.Cache[planKey, *plan]
	// typings are kept by the text with tables in place of leases, because each lease has a new name.
	typings catalog.Cache[planKey, *typing]
)

// plan asks the server only about a statement that is new, or that has failed since it last asked.
func (b *binder) plan(ctx context.Context) (*plan, error) {
	c := catalog.For(b.session.Conn())
	inputs := make([]byte, 0, 256)
	for _, in := range b.inputs {
		inputs = binary.AppendUvarint(inputs, uint64(in.param))
		inputs = relation.AppendKey(inputs, in.columns)
	}
	key := planKey{sql: b.SQL, inputs: string(inputs), values: len(b.values), backslashes: c.Conn.Backslashes()}
	key.literals = cmp.Or(b.mode, c.Conn.Mode()) == pgx.QueryExecModeSimpleProtocol
	build := func() (*plan, error) { return b.newPlan(ctx, c, key) }
	p, err := plans.Get(c, key, build)
	if err != nil || !p.types.stale.Load() {
		return p, err
	}
	c.Forget()
	return plans.Get(c, key, build)
}

func (b *binder) newPlan(ctx context.Context, c *catalog.Catalog, key planKey) (*plan, error) {
	if c.Conn.Busy() {
		return nil, pipeline.ErrBusy
	}
	typesKey := key
	typesKey.sql = sqltext.WithTableNames(key.sql, key.backslashes)
	types, err := typings.Get(c, typesKey, func() (types *typing, err error) {
		err = b.session.Do(ctx, func(conn *pgx.Conn) (err error) {
			described := key
			described.sql, err = b.withLiveTables(ctx)
			if err != nil {
				return err
			}
			types, err = newTyping(ctx, catalog.For(conn), described, b.inputs)
			return err
		})
		return types, err
	})
	if err != nil {
		return nil, err
	}
	text, err := sqltext.ParseInputs(key.sql, types.inputs, len(b.values)+len(b.inputs)-1, key.backslashes)
	return &plan{text: text, types: types}, err
}

// withLiveTables returns the statement as it would be sent, and sends nothing of it. A lost lease is
// refilled or reported here, since the server can say nothing about a table that is gone.
func (b *binder) withLiveTables(ctx context.Context) (sql string, err error) {
	if sqltext.WithTableNames(b.SQL, catalog.For(b.session.Conn()).Conn.Backslashes()) == b.SQL {
		return b.SQL, nil
	}
	err = b.session.Run(ctx, nil, b.SQL, nil, func(_ session.Sender, text string) error {
		sql = text
		return nil
	})
	return sql, err
}
