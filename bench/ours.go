package bench

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

func (j *job[T]) options() []pgtemp.Option {
	if j.primaryKey {
		return []pgtemp.Option{pgtemp.PrimaryKey("id")}
	}
	return nil
}

func (j *job[T]) load() *method[T] {
	opts := j.options()
	return &method[T]{name: Ours, onWrapper: true, lease: func(ctx context.Context, db queryer, in *input[T], _ int) error {
		if pool, ok := db.(*pgxpool.Pool); ok {
			conn, err := pgtemp.Acquire(ctx, pool)
			if err != nil {
				return err
			}
			defer conn.Close(ctx)
			db = conn
		}
		t, err := pgtemp.Load(ctx, db, in.rows, opts...)
		if err != nil {
			return err
		}
		defer t.Release()
		return j.join(ctx, db, t.SQL()+" k", in)
	}}
}

func (j *job[T]) with() *method[T] {
	opts := j.options()
	return &method[T]{name: OursWith, onWrapper: true, lease: func(ctx context.Context, db queryer, in *input[T], _ int) error {
		return pgtemp.With(ctx, db, in.rows, func(tx pgx.Tx, t *pgtemp.Table) error { return j.join(ctx, tx, t.SQL()+" k", in) }, opts...)
	}}
}

func (j *job[T]) query() *method[T] {
	sql := j.joinSQL(pgtemp.Input+" k", 0)
	return &method[T]{name: OursQuery, lease: func(ctx context.Context, db queryer, in *input[T], _ int) error {
		rows, _ := pgtemp.Query(ctx, db, in.rows, sql)
		return in.check(onlyRow{rows})
	}}
}

type onlyRow struct{ pgx.Rows }

func (r onlyRow) Scan(dest ...any) error {
	_, err := pgx.ForEachRow(r.Rows, dest, func() error { return nil })
	return err
}
