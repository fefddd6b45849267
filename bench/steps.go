package bench

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// reportSteps are the queries of a report. Each reads the table of the step before, as %s.
var reportSteps = []struct{ columns, sql string }{
	{"id int8, price int", "SELECT id, price FROM items WHERE id BETWEEN $1 AND $2"},
	{"id int8, next int", "SELECT s.id, i.price AS next FROM %s s JOIN items i ON i.id = s.id + 1"},
	{"id int8, total int", "SELECT s.id, s.next + i.price AS total FROM %s s JOIN items i USING (id)"},
}

// stepFunc runs one step of a report into a table, and returns the table's name.
type stepFunc func(ctx context.Context, step int, sql string, args []any) (table string, err error)

// runReport runs the steps over size items, and checks the last table.
func runReport(ctx context.Context, db queryer, n, size int, step stepFunc) error {
	first := int64(1 + n*7919%(items-size-1))
	table, err := step(ctx, 0, reportSteps[0].sql, []any{first, first + int64(size) - 1})
	for i := 1; err == nil && i < len(reportSteps); i++ {
		table, err = step(ctx, i, fmt.Sprintf(reportSteps[i].sql, table), nil)
	}
	if err != nil {
		return err
	}
	want := input[struct{}]{rows: make([]struct{}, size)}
	for id := first; id < first+int64(size); id++ {
		want.total += id%1000 + (id+1)%1000
	}
	return want.check(db.QueryRow(ctx, "SELECT count(*), sum(total) FROM "+table))
}

// Report is three queries, each into a temp table that the next one reads. The rivals use
// CREATE TABLE AS with ON COMMIT DROP, or kept tables with ON COMMIT DELETE ROWS.
func Report(size int) Case {
	byHand := func(name, setUp string, prefix func(table string) string) Contender {
		return onConn(name, func(ctx context.Context, wrapper *pgtemp.Conn, r *Runner) error {
			conn := wrapper.Conn()
			r.Cycle = func(ctx context.Context, _, n int) error {
				return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
					return runReport(ctx, tx, n, size, func(ctx context.Context, step int, sql string, args []any) (string, error) {
						table := "step" + strconv.Itoa(step)
						// Unlike Exec, Query prepares a statement that has no arguments too.
						rows, _ := tx.Query(ctx, prefix(table)+sql, args...)
						rows.Close()
						return table, rows.Err()
					})
				})
			}
			_, err := conn.Exec(ctx, setUp)
			return err
		})
	}
	var keep string
	for i, step := range reportSteps {
		keep += fmt.Sprintf("CREATE TEMP TABLE step%d (%s) ON COMMIT DELETE ROWS;", i, step.columns)
	}
	return Case{Name: fmt.Sprintf("report/rows=%d", size), Contenders: []Contender{
		byHand(CommitDrop, "", func(table string) string { return "CREATE TEMP TABLE " + table + " ON COMMIT DROP AS " }),
		byHand(DeleteRows, keep, func(table string) string { return "INSERT INTO " + table + " " }),
		onConn(Ours, func(_ context.Context, conn *pgtemp.Conn, r *Runner) error {
			r.Cycle = func(ctx context.Context, _, n int) error {
				var leases []*pgtemp.Table
				defer func() {
					for _, t := range leases {
						t.Release()
					}
				}()
				return runReport(ctx, conn, n, size, func(ctx context.Context, _ int, sql string, args []any) (string, error) {
					t, err := pgtemp.LoadQuery(ctx, conn, sql, args)
					if err != nil {
						return "", err
					}
					leases = append(leases, t)
					return t.SQL(), nil
				})
			}
			return nil
		}),
	}}
}

// The contenders of OtherWays.
const (
	OursSeq    = "LoadSeq"
	OursFrom   = "LoadFrom"
	OursAppend = "Create and Append"
	OursNamed  = "Named"
)

// OtherWays is Cycle by each of the other ways to fill a lease.
func OtherWays(size int) Case {
	j := newJob(intLines("items", items), conditions{}, size)
	columns := []pgtemp.Column{{Name: "id", Type: "int8"}, {Name: "note", Type: "text"}}
	way := func(name string, lease func(context.Context, queryer, []line[int64]) (*pgtemp.Table, error)) *method[line[int64]] {
		return &method[line[int64]]{name: name, onWrapper: true, lease: func(ctx context.Context, db queryer, in *input[line[int64]], _ int) error {
			t, err := lease(ctx, db, in.rows)
			if err != nil {
				return err
			}
			defer t.Release()
			return j.join(ctx, db, t.SQL()+" k", in)
		}}
	}
	named := &method[line[int64]]{name: OursNamed, onWrapper: true, lease: func(ctx context.Context, db queryer, in *input[line[int64]], _ int) error {
		return pgtemp.With(ctx, db, in.rows, func(tx pgx.Tx, _ *pgtemp.Table) error { return j.join(ctx, tx, "wanted k", in) }, pgtemp.Named("wanted"))
	}}
	return j.compare(fmt.Sprintf("other ways/rows=%d", size), append(j.ordinary(), named,
		way(OursSeq, func(ctx context.Context, db queryer, rows []line[int64]) (*pgtemp.Table, error) {
			return pgtemp.LoadSeq(ctx, db, func(yield func(line[int64], error) bool) {
				for _, row := range rows {
					if !yield(row, nil) {
						return
					}
				}
			})
		}),
		way(OursFrom, func(ctx context.Context, db queryer, rows []line[int64]) (*pgtemp.Table, error) {
			return pgtemp.LoadFrom(ctx, db, columns, j.source(rows))
		}),
		way(OursAppend, func(ctx context.Context, db queryer, rows []line[int64]) (*pgtemp.Table, error) {
			t, err := pgtemp.Create(ctx, db, columns)
			if err == nil {
				err = pgtemp.Append(ctx, t, rows)
			}
			return t, err
		}),
	)...)
}
