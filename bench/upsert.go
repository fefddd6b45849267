package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type upsertFunc func(ctx context.Context, conn *pgx.Conn, table string, rows []line[int64]) (written int64, err error)

const onConflict = " ON CONFLICT (id) DO UPDATE SET note = excluded.note"

// Upsert writes rows to a table of each contender's own. After the first few cycles
// every key is there already. The rivals neither sort their rows nor count updates.
func Upsert(size int) Case {
	rt := intLines("", items)
	input := rt.inputs(size)
	contender := func(name string, upsert upsertFunc) Contender {
		return Contender{name, func(ctx context.Context, url string) (*Runner, error) {
			conn, err := pgx.Connect(ctx, url)
			if err != nil {
				return nil, err
			}
			input(0)
			table := "target_" + strings.ReplaceAll(name, "-", "_")
			r := &Runner{Cycle: func(ctx context.Context, _, n int) error {
				written, err := upsert(ctx, conn, table, input(n).rows)
				if err == nil && written != int64(size) {
					err = fmt.Errorf("wrote %d rows, want %d", written, size)
				}
				return err
			}}
			r.closers = append(r.closers, func() {
				_, _ = conn.Exec(ctx, "DROP TABLE "+table) // the schema goes at the end anyway
				conn.Close(ctx)
			})
			_, err = conn.Exec(ctx, "CREATE TABLE "+table+" (id int8 PRIMARY KEY, note text)")
			return r, err
		}}
	}
	return Case{Name: fmt.Sprintf("upsert/rows=%d", size), Contenders: []Contender{
		contender(Ours, func(ctx context.Context, conn *pgx.Conn, table string, rows []line[int64]) (int64, error) {
			result, err := pgtemp.Upsert(ctx, conn, table, rows)
			return result.Inserted + result.Updated, err
		}),
		contender(CommitDrop, func(ctx context.Context, conn *pgx.Conn, table string, rows []line[int64]) (written int64, err error) {
			err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
				if _, err := tx.Exec(ctx, "CREATE TEMP TABLE staged (id int8, note text) ON COMMIT DROP"); err != nil {
					return err
				}
				if _, err := tx.CopyFrom(ctx, pgx.Identifier{"staged"}, rt.columns, rt.source(rows)); err != nil {
					return err
				}
				tag, err := tx.Exec(ctx, "INSERT INTO "+table+" SELECT * FROM staged"+onConflict)
				written = tag.RowsAffected()
				return err
			})
			return written, err
		}),
		contender(Unnest, func(ctx context.Context, conn *pgx.Conn, table string, rows []line[int64]) (int64, error) {
			tag, err := conn.Exec(ctx, "INSERT INTO "+table+" SELECT * FROM unnest($1::int8[], $2::text[])"+onConflict, rt.arrays(rows)...)
			return tag.RowsAffected(), err
		}),
	}}
}
