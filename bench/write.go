package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// The rivals of the write verbs, beside Unnest, which neither orders its locks nor looks for repeated keys.
const (
	// OrderedUnnest takes its locks in the order of the key, as the verbs do, so that it cannot deadlock.
	OrderedUnnest = "ordered-unnest"
	// RowBatch is a pgx.Batch with a statement for each row.
	RowBatch = "row-batch"
)

type writeFunc func(ctx context.Context, conn *pgx.Conn, rows []line[int64]) (written int64, err error)

type writer struct {
	name  string
	write writeFunc
}

const (
	fromArrays = "unnest($1::int8[], $2::text[]) k (id, note)"
	onConflict = " ON CONFLICT (id) DO UPDATE SET note = excluded.note"
	upsertRow  = "INSERT INTO target VALUES ($1, $2)" + onConflict
	upsertAll  = "INSERT INTO target SELECT * FROM " + fromArrays
	fillTarget = "INSERT INTO target SELECT id, 'old' FROM unnest($1::int8[]) id"
)

// Writes returns a case for each verb.
func Writes(size int) []Case {
	return []Case{Insert(size), Upsert(size), Update(size), Delete(size), Sync(size)}
}

// Insert adds rows to an empty table.
func Insert(size int) Case {
	return writeCase("insert", size, refill{emptied: true},
		verb(pgtemp.Insert[line[int64]]),
		writer{Unnest, byArrays(upsertAll)},
		writer{RowBatch, byBatch("INSERT INTO target VALUES ($1, $2)")})
}

// Upsert writes rows whose keys are there already.
func Upsert(size int) Case {
	return writeCase("upsert", size, refill{},
		verb(pgtemp.Upsert[line[int64]]),
		writer{CommitDrop, upsertStaged},
		writer{Unnest, byArrays(upsertAll + onConflict)},
		writer{OrderedUnnest, byArrays(upsertAll + " ORDER BY id" + onConflict)},
		writer{RowBatch, byBatch(upsertRow)})
}

// Update changes one column by key.
func Update(size int) Case {
	const locked = "(SELECT k.* FROM " + fromArrays + " JOIN target t USING (id) ORDER BY id FOR NO KEY UPDATE OF t) k"
	return writeCase("update", size, refill{},
		verb(pgtemp.Update[line[int64]]),
		writer{Unnest, byArrays("UPDATE target t SET note = k.note FROM " + fromArrays + " WHERE t.id = k.id")},
		writer{OrderedUnnest, byArrays("UPDATE target t SET note = k.note FROM " + locked + " WHERE t.id = k.id")},
		writer{RowBatch, byBatch("UPDATE target SET note = $2 WHERE id = $1")})
}

// Delete deletes rows by key.
func Delete(size int) Case {
	return writeCase("delete", size, refill{emptied: true, filled: true},
		verb(pgtemp.Delete[line[int64]]),
		writer{Unnest, byArrays("DELETE FROM target WHERE id = ANY ($1)")},
		writer{OrderedUnnest, byArrays("DELETE FROM target WHERE id IN (SELECT id FROM target WHERE id = ANY ($1) ORDER BY id FOR UPDATE)")},
		writer{RowBatch, byBatch("DELETE FROM target WHERE id = $1")})
}

// Sync writes a feed that has every stored row, and so finds none to delete.
func Sync(size int) Case {
	const removal = "WITH gone AS (DELETE FROM target t WHERE NOT EXISTS (SELECT FROM unnest($1::int8[]) k WHERE k = t.id)) "
	batch := func(ctx context.Context, conn *pgx.Conn, rows []line[int64]) (int64, error) {
		var b pgx.Batch
		b.Queue(removal+"SELECT WHERE false", idsOf(rows))
		return sendRows(ctx, conn, &b, upsertRow, rows)
	}
	return writeCase("sync", size, refill{},
		verb(pgtemp.Sync[line[int64]], pgtemp.Within("true")),
		writer{Unnest, byArrays(removal + upsertAll + onConflict)},
		writer{OrderedUnnest, byArrays(removal + upsertAll + " ORDER BY id" + onConflict)},
		writer{RowBatch, batch})
}

// refill says what is done to the table before each cycle, untimed. It starts with every key.
type refill struct{ emptied, filled bool }

// writeCase gives each writer a table called target, in a schema of its own.
func writeCase(name string, size int, before refill, writers ...writer) Case {
	input := intLines("", items).inputs(size)
	c := Case{Name: fmt.Sprintf("%s/rows=%d", name, size)}
	for _, w := range writers {
		c.Contenders = append(c.Contenders, Contender{w.name, func(ctx context.Context, url string) (*Runner, error) {
			rows := input(0).rows
			r, conn, err := openTarget(ctx, url, rows)
			if err != nil {
				return nil, err
			}
			r.Cycle = func(ctx context.Context, _, _ int) error {
				written, err := w.write(ctx, conn, rows)
				if err == nil && written != int64(size) {
					err = fmt.Errorf("wrote %d rows, want %d", written, size)
				}
				return err
			}
			if before.emptied {
				r.Before = func(ctx context.Context) error { return before.run(ctx, conn, rows) }
			}
			return r, nil
		}})
	}
	return c
}

func (r refill) run(ctx context.Context, conn *pgx.Conn, rows []line[int64]) error {
	empty := "DELETE FROM target"
	if len(rows) > 10_000 {
		empty = "TRUNCATE target" // it costs every cached plan, which only a long cycle does not feel
	}
	_, err := conn.Exec(ctx, empty)
	if err == nil && r.filled {
		_, err = conn.Exec(ctx, fillTarget, idsOf(rows))
	}
	return err
}

func openTarget(ctx context.Context, url string, rows []line[int64]) (*Runner, *pgx.Conn, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, nil, err
	}
	schema := fmt.Sprint("bench_writer_", conn.PgConn().PID())
	r := &Runner{closers: []func(){func() {
		_, _ = conn.Exec(ctx, "DROP SCHEMA "+schema+" CASCADE") // what is left over harms no later run
		conn.Close(ctx)
	}}}
	_, err = conn.Exec(ctx, "CREATE SCHEMA "+schema+"; SET search_path = "+schema+"; CREATE TABLE target (id int8 PRIMARY KEY, note text)")
	if err == nil {
		_, err = conn.Exec(ctx, fillTarget, idsOf(rows))
	}
	if err != nil {
		r.Close()
	}
	return r, conn, err
}

func idsOf(rows []line[int64]) []int64 {
	return column(rows, func(r *line[int64]) int64 { return r.ID })
}

func verb(call func(context.Context, pgtemp.DB, string, []line[int64], ...pgtemp.WriteOption) (pgtemp.WriteResult, error), opts ...pgtemp.WriteOption) writer {
	return writer{Ours, func(ctx context.Context, conn *pgx.Conn, rows []line[int64]) (int64, error) {
		result, err := call(ctx, conn, "target", rows, opts...)
		return result.Inserted + result.Updated + result.Deleted, err
	}}
}

// byArrays sends the ids as $1 and, if the statement has it, the notes as $2.
func byArrays(sql string) writeFunc {
	return func(ctx context.Context, conn *pgx.Conn, rows []line[int64]) (int64, error) {
		args := []any{idsOf(rows)}
		if strings.Contains(sql, "$2") {
			args = append(args, column(rows, func(r *line[int64]) string { return r.Note }))
		}
		tag, err := conn.Exec(ctx, sql, args...)
		return tag.RowsAffected(), err
	}
}

func byBatch(sql string) writeFunc {
	return func(ctx context.Context, conn *pgx.Conn, rows []line[int64]) (int64, error) {
		return sendRows(ctx, conn, new(pgx.Batch), sql, rows)
	}
}

// sendRows adds a statement for each row to the batch, and sends it.
func sendRows(ctx context.Context, conn *pgx.Conn, b *pgx.Batch, sql string, rows []line[int64]) (written int64, err error) {
	hasNote := strings.Contains(sql, "$2")
	for _, row := range rows {
		if hasNote {
			b.Queue(sql, row.ID, row.Note)
		} else {
			b.Queue(sql, row.ID)
		}
	}
	results := conn.SendBatch(ctx, b)
	for range b.Len() {
		tag, _ := results.Exec() // Close returns the first error
		written += tag.RowsAffected()
	}
	return written, results.Close()
}

func upsertStaged(ctx context.Context, conn *pgx.Conn, rows []line[int64]) (written int64, err error) {
	rt := intLines("", items)
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "CREATE TEMP TABLE staged (id int8, note text) ON COMMIT DROP"); err != nil {
			return err
		}
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"staged"}, rt.columns, rt.source(rows)); err != nil {
			return err
		}
		tag, err := tx.Exec(ctx, "INSERT INTO target SELECT * FROM staged"+onConflict)
		written = tag.RowsAffected()
		return err
	})
	return written, err
}
