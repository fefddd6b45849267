// This example exports a pool's figures to OpenTelemetry.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/gopgtemp/go-pgtemp/examples/integrations/shop"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// export reads the group's figures at each collection.
func export(meter metric.Meter, group *pgtemp.Group) error {
	tables, err := meter.Int64ObservableGauge("pgtemp.tables")
	if err != nil {
		return err
	}
	events, err := meter.Int64ObservableCounter("pgtemp.events")
	if err != nil {
		return err
	}
	_, err = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := group.Stats()
		o.ObserveInt64(tables, int64(s.Live), metric.WithAttributes(attribute.String("state", "live")))
		o.ObserveInt64(tables, int64(s.Idle), metric.WithAttributes(attribute.String("state", "idle")))
		for kind, n := range map[pgtemp.EventKind]int64{
			pgtemp.EventHit: s.Hits, pgtemp.EventMiss: s.Misses, pgtemp.EventReset: s.Resets, pgtemp.EventDrop: s.Drops,
			pgtemp.EventHeal: s.Heals, pgtemp.EventLost: s.Lost, pgtemp.EventRepeatedRelease: s.RepeatedReleases,
			pgtemp.EventLeak: s.Leaks, pgtemp.EventRestart: s.Restarts, pgtemp.EventFailure: s.Failures,
		} {
			o.ObserveInt64(events, n, metric.WithAttributes(attribute.Stringer("kind", kind)))
		}
		return nil
	}, tables, events)
	return err
}

func main() { shop.Main(example) }

func example(ctx context.Context, _ *sql.DB) error {
	config, err := pgxpool.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	group := pgtemp.NewGroup()
	group.Configure(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer pool.Close()

	reader := sdk.NewManualReader() // a service would use its exporter's reader
	if err := export(sdk.NewMeterProvider(sdk.WithReader(reader)).Meter("pgtemp"), group); err != nil {
		return err
	}
	for range 3 {
		if err := pgtemp.With(ctx, pool, []int64{1}, func(pgx.Tx, *pgtemp.Table) error { return nil }); err != nil {
			return err
		}
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		return err
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok {
			for _, point := range sum.DataPoints {
				if point.Value > 0 {
					fmt.Println(m.Name, point.Attributes.Encoded(attribute.DefaultEncoder()), point.Value)
				}
			}
		}
	}
	return nil
}
