package shoptest

import (
	"database/sql"
	"testing"

	"github.com/XSAM/otelsql"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
	"github.com/gopgtemp/go-pgtemp/pgtemp/pgtempsql"
)

// RunSpans puts otelsql between the ORM and the driver, and looks at what it records.
func RunSpans(t *testing.T, open conformance.Open) {
	t.Helper()
	ctx := t.Context()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	require.NoError(t, err)
	spans := tracetest.NewSpanRecorder()
	provider := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	db := otelsql.OpenDB(pgtempsql.NewConnector(config), otelsql.WithTracerProvider(provider))
	defer db.Close()
	_, err = db.ExecContext(ctx, shop.Schema)
	require.NoError(t, err)

	var sent []string
	count := func(t *pgtemp.Table) string {
		sent = append(sent, "SELECT count(*) FROM "+t.SQL())
		return sent[len(sent)-1]
	}
	require.NoError(t, open(t, db)(ctx, func(tx conformance.Tx) error {
		if _, err := pgtempsql.Upsert(ctx, tx.Handle, "products", []struct{ ID, Name string }{{"1", "fig"}}); err != nil {
			return err
		}
		table, err := pgtempsql.Load(ctx, tx.Handle, []int64{1})
		if err != nil {
			return err
		}
		_, err = tx.Int(count(table))
		return err
	}))
	require.NoError(t, pgtempsql.With(ctx, db, []int64{1}, func(tx *sql.Tx, table *pgtemp.Table) error {
		return tx.QueryRowContext(ctx, count(table)).Scan(new(int))
	}))

	var shown []string
	for _, span := range spans.Ended() {
		require.NotEqual(t, codes.Error, span.Status().Code, span.Name())
		require.Empty(t, span.Events(), span.Name())
		for _, attribute := range span.Attributes() {
			shown = append(shown, attribute.Value.AsString())
		}
	}
	require.Subset(t, shown, sent)
}
