package bench

import (
	"cmp"
	"context"
	"io"
	"strconv"

	"github.com/jackc/pgx/v5"
)

// inTx runs fn in the caller's transaction, or in one of its own.
func inTx(ctx context.Context, db queryer, nth int, fn func(tx queryer) error) error {
	if nth > 0 {
		return fn(db)
	}
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return fn(tx) })
}

// fillAndJoin runs before, COPY, between, the queries and after. Empty statements are left out.
func (j *job[T]) fillAndJoin(ctx context.Context, db queryer, table string, in *input[T], before, between, after string) error {
	exec := func(sql string) (err error) {
		if sql != "" {
			_, err = db.Exec(ctx, sql)
		}
		return err
	}
	if err := exec(before); err != nil {
		return err
	}
	if _, err := db.CopyFrom(ctx, pgx.Identifier{table}, j.columns, j.source(in.rows)); err != nil {
		return err
	}
	if err := exec(between); err != nil {
		return err
	}
	if err := j.join(ctx, db, table+" k", in); err != nil {
		return err
	}
	return exec(after)
}

func (j *job[T]) ordinary() []*method[T] {
	return []*method[T]{j.createDrop(), j.commitDrop(), j.deleteRows(), j.lsFusion()}
}

// createDrop runs in one transaction, so that it waits for the disk once.
func (j *job[T]) createDrop() *method[T] {
	create := "CREATE TEMP TABLE staged " + j.tableDefinition()
	return &method[T]{name: CreateDrop, lease: func(ctx context.Context, db queryer, in *input[T], nth int) error {
		return inTx(ctx, db, nth, func(tx queryer) error {
			return j.fillAndJoin(ctx, tx, "staged", in, create, "ANALYZE staged", "DROP TABLE staged")
		})
	}}
}

func (j *job[T]) commitDrop() *method[T] {
	definition := " " + j.tableDefinition() + " ON COMMIT DROP"
	return &method[T]{name: CommitDrop, lease: func(ctx context.Context, db queryer, in *input[T], nth int) error {
		table := "staged" + strconv.Itoa(nth)
		return inTx(ctx, db, nth, func(tx queryer) error {
			return j.fillAndJoin(ctx, tx, table, in, "CREATE TEMP TABLE "+table+definition, "", "")
		})
	}}
}

// deleteRows is Promscale's method.
func (j *job[T]) deleteRows() *method[T] {
	return &method[T]{
		name: DeleteRows, setUp: "CREATE TEMP TABLE staged " + j.tableDefinition() + " ON COMMIT DELETE ROWS",
		lease: func(ctx context.Context, db queryer, in *input[T], nth int) error {
			before := ""
			if nth > 1 {
				before = "DELETE FROM staged"
			}
			return inTx(ctx, db, nth, func(tx queryer) error { return j.fillAndJoin(ctx, tx, "staged", in, before, "", "") })
		},
	}
}

// lsFusion sends the SQL of lsFusion's table pool, given COPY. It is not lsFusion itself.
func (j *job[T]) lsFusion() *method[T] {
	dead := 0
	return &method[T]{
		name:  LsFusion,
		setUp: "SET synchronous_commit = off; SET default_statistics_target = 10; CREATE TEMP TABLE staged " + j.tableDefinition(),
		lease: func(ctx context.Context, db queryer, in *input[T], nth int) error {
			after := "TRUNCATE staged"
			if nth > 0 {
				if dead += len(in.rows); dead < 100_000 {
					after = "DELETE FROM staged"
				} else {
					dead = 0
				}
			}
			return j.fillAndJoin(ctx, db, "staged", in, "", "ANALYZE staged", after)
		},
	}
}

// pipelined is deleteRows in two round trips, with rows encoded by hand.
func (j *job[T]) pipelined() *method[T] {
	m, sql := j.deleteRows(), j.joinSQL("staged k", 0)
	m.name = Pipelined
	m.lease = func(ctx context.Context, db queryer, in *input[T], _ int) error {
		conn := db.(*pgx.Conn)
		if _, err := conn.PgConn().CopyFrom(ctx, &binaryRows[T]{rows: in.rows, encode: j.binary}, "BEGIN; COPY staged FROM STDIN BINARY"); err != nil {
			return err
		}
		var b pgx.Batch
		b.Queue(sql)
		b.Queue("COMMIT")
		results := conn.SendBatch(ctx, &b)
		return cmp.Or(in.check(results.QueryRow()), results.Close())
	}
	return m
}

// binaryRows encodes straight into pgconn's buffer.
type binaryRows[T any] struct {
	rows    []T
	encode  func([]byte, *T) []byte
	started bool
}

func (b *binaryRows[T]) Read(p []byte) (int, error) {
	out := p[:0]
	if !b.started {
		b.started, out = true, append(out, "PGCOPY\n\377\r\n\000\000\000\000\000\000\000\000\000"...)
	}
	for ; len(b.rows) > 0 && len(out) < len(p)-256; b.rows = b.rows[1:] {
		out = b.encode(out, &b.rows[0])
	}
	if len(b.rows) == 0 {
		return len(out), io.EOF
	}
	return len(out), nil
}

// floor is the same query with no table.
func (j *job[T]) floor() *method[T] {
	from := j.unnest()
	return &method[T]{name: Unnest, lease: func(ctx context.Context, db queryer, in *input[T], _ int) error {
		return j.join(ctx, db, from, in, j.arrays(in.rows)...)
	}}
}
